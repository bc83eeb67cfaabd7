#ifndef HD_CHANNEL_ADDRESS_H
#define HD_CHANNEL_ADDRESS_H
#include "base/error.h"

/* Where a coordinator can be reached. The one form is "unix:NAME", a socket with no file, so
 * nothing is left to clean up. Both ends ask the kernel who the other is, and speak only to
 * their own user. All descriptors are non-blocking. */

/* Listens under a new random name. The caller frees *address. */
int hd_channel_listen(char **address, hd_error *err);

/* The next connection from our own user, or -1 when none is waiting. */
int hd_channel_accept(int listener);

/* Cause is EAGAIN if the coordinator is there but busy. */
int hd_channel_connect(const char *address, hd_error *err);

#endif
