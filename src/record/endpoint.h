#ifndef HD_RECORD_ENDPOINT_H
#define HD_RECORD_ENDPOINT_H
#include "record/run.h"

/* An endpoint file, TensorBoard.taskN, holds the URL of the TensorBoard in slot N while that lives.
 */
#define HD_ENDPOINT_PREFIX "TensorBoard.task"
/* The notice that announces one has the URL after this. */
#define HD_ENDPOINT_NOTICE "TensorBoard is at "
/* With this variable set, a TensorBoard listens on all addresses, since a tunnel ends at loopback.
 */
#define HD_ENDPOINT_EVERYWHERE "HOWDAH_BOARD_EVERYWHERE"

/* Both act on the run's directory on this disk. A mirror does the same in the store. */
int hd_endpoint_publish(const hd_run *run, int slot, const char *url, hd_error *err);
void hd_endpoint_withdraw(const hd_run *run, int slot);

/* An object from file name to URL, of those in a run's directory. The caller owns it. */
json_t *hd_endpoints_load(const char *dir, hd_error *err);

/* Removes what a coordinator that died has left, on this disk and in the store, where it can. */
void hd_endpoints_remove(const hd_run *run);

#endif
