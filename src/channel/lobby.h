#ifndef HD_CHANNEL_LOBBY_H
#define HD_CHANNEL_LOBBY_H
#include <stddef.h>

/* The connections that have yet to prove who they are. Newcomers take its seats in rotation, and
 * one that is still in the seat is shut down, which its owner sees as a peer that hung up. So
 * strangers hold few descriptors and little memory, and cannot keep anyone out by staying. */
typedef struct hd_lobby hd_lobby;

hd_lobby *hd_lobby_new(size_t seats);
/* Accepts NULL. */
void hd_lobby_free(hd_lobby *lobby);

/* The socket stays the caller's, who may close it without a word. */
void hd_lobby_enter(hd_lobby *lobby, int fd);
/* It has proved itself. One that is not in the lobby is fine. */
void hd_lobby_admit(hd_lobby *lobby, int fd);

#endif
