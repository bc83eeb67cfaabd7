#ifndef HD_CLIENT_FOLLOW_BOARD_FORWARDS_H
#define HD_CLIENT_FOLLOW_BOARD_FORWARDS_H
#include "record/run.h"

/* Ports of this machine that lead to the TensorBoards of a run whose nodes it cannot reach. */
typedef struct hd_board_forwards hd_board_forwards;

/* If the notice announces such a TensorBoard, adds a forward to the list, which starts as NULL, and
 * returns the words to show in the notice's place. Otherwise it returns NULL. The caller frees. */
char *hd_board_forwards_add(hd_board_forwards **list, const hd_run *run, const char *notice);

void hd_board_forwards_free(hd_board_forwards *list);

#endif
