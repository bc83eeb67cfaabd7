#ifndef HD_RECORD_MIRROR_H
#define HD_RECORD_MIRROR_H
#include "record/run.h"

/* Copies a spooled run to its store. Growing files go as immutable segments, since S3 cannot
 * append; others go whole when they have changed. It learns from the store how far an earlier
 * mirror got, so anyone may finish the work. Calls block. */
typedef struct hd_mirror hd_mirror;

/* Borrows the run. NULL while another process is mirroring it. */
hd_mirror *hd_mirror_new(const hd_run *run);
void hd_mirror_free(hd_mirror *mirror);
HD_DEFINE_DROP(mirror, hd_mirror, hd_mirror_free)

int hd_mirror_send_lease(hd_mirror *mirror, hd_error *err);

/* Sends all that is new. Whatever a stored file refers to is stored before it: logs before
 * their order, that before the events, and those before the summary. */
int hd_mirror_send(hd_mirror *mirror, hd_error *err);

/* The same without the summary. */
int hd_mirror_send_history(hd_mirror *mirror, hd_error *err);

/* For the spool of a cluster's node, which has its tasks' reports and log directory to send. Its
 * lease is only a copy. */
int hd_mirror_send_from_node(hd_mirror *mirror, hd_error *err);

/* Each pass makes a segment of every log that grew, and a store minds many small files. So the
 * passes grow rarer as a run grows old. */
int64_t hd_mirror_interval_ms(int64_t age_ms);

/* Sends the rest of a run that has ended, and removes the spool. */
int hd_mirror_finish(hd_mirror *mirror, hd_error *err);

/* How far logs may run ahead of the store: HOWDAH_SPOOL_LIMIT, or the default. */
int hd_mirror_read_limit(int64_t *bytes, hd_error *err);

/* How many bytes of logs the store has, as of the last segment sent. */
int64_t hd_mirror_sent_bytes(const hd_run *run);

#endif
