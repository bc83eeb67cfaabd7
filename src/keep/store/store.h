#ifndef HD_KEEP_STORE_STORE_H
#define HD_KEEP_STORE_STORE_H
#include "base/pool.h"
#include "keep/snapshot/tree.h"
#include "record/run.h"

/* One tree of kept files in the store: a run's, or a trial's. While tasks run, content is in
 * objects that are named by their digests, and a snapshot lists the files. Calls block. */

typedef struct {
    char *run;                           /* the URL of its record */
    char *kept;                          /* of the snapshots and the objects */
    char *outputs, *checkpoints, *aside; /* of the plain files */
} hd_kept_place;

/* `checkpoints` is the run's. The trial is -1 outside a sweep. */
hd_kept_place hd_kept_place_at(const char *run_url, const char *checkpoints, int trial);
hd_kept_place hd_kept_place_of(const hd_run *run, const hd_job *job, int trial);
void hd_drop_kept_place(hd_kept_place *place);

/* The caller frees. */
char *hd_kept_object_url(const hd_kept_place *place, const char *digest);

/* {0} is the empty one before the first. */
typedef struct {
    int64_t number; /* its coordinator's epoch, and below that a count */
    json_t *header;
    hd_kept_tree tree; /* sorted */
} hd_snapshot;

#define HD_FIRST_OF_EPOCH(epoch) ((int64_t)(epoch) << 32)

void hd_drop_snapshot(hd_snapshot *snapshot);

/* Loads the latest snapshot, or an empty one if there is none. */
int hd_snapshot_load(const hd_kept_place *place, hd_snapshot *snapshot, hd_error *err);

/* The cause is ESTALE if an epoch after this snapshot's has one. */
int hd_snapshot_check_epoch(const hd_kept_place *place, const hd_snapshot *snapshot, hd_error *err);

/* Stores it under the next number of this epoch, and removes earlier ones. The cause is ESTALE if
 * a later epoch has one. */
int hd_snapshot_commit(const hd_kept_place *place, hd_snapshot *snapshot, int64_t epoch,
                       hd_error *err);

/* Loads the latest snapshot and commits it again, so that no writer of an earlier epoch deletes
 * what it needs. Epoch 0 means the one after the latest snapshot's. */
int hd_snapshot_take_over(const hd_kept_place *place, int64_t epoch, hd_snapshot *snapshot,
                          hd_error *err);

/* Adds the digests of a tree's objects to a JSON object, as its keys. */
void hd_kept_list_objects(const hd_kept_tree *tree, json_t *digests);

/* The same for the objects that the store has. */
int hd_kept_find_objects(const hd_kept_place *place, json_t *digests, hd_error *err);

/* Deletes the objects that the tree does not use: all of them, or with `earlier` only those that
 * it used. */
int hd_kept_sweep(const hd_kept_place *place, const hd_kept_tree *tree, const hd_kept_tree *earlier,
                  hd_error *err);

/* Appends a file's content to a descriptor. */
int hd_kept_read(const hd_kept_place *place, const hd_kept_file *file, int fd, hd_error *err);
int hd_kept_read_piece(const hd_kept_place *place, const hd_piece *piece, int fd, hd_error *err);

/* Makes `path` a copy of a file, with its date. */
int hd_kept_download(const hd_kept_place *place, const hd_kept_file *file, const char *path,
                     hd_error *err);
int hd_kept_set_attributes(const hd_kept_file *file, const char *path, hd_error *err);

bool hd_kept_is_full(const hd_error *err);

/* hd_pool_run for work that writes to the store. HDFS counts each open file against a quota as a
 * whole block, so if the store is full, all of the work is called again, one at a time. */
int hd_kept_write_all(size_t count, int streams, hd_pool_work *work, void *context, hd_error *err);

/* Returns the mode for a file that is created at this URL in the store. */
int hd_kept_mode(const char *url);

/* Syncs a local file and its directory entry, so that both survive a power cut. Does nothing for
 * other URLs. */
int hd_kept_sync(const char *url, hd_error *err);

/* An open file with no name, in this folder. */
int hd_kept_temporary_file(const char *folder, hd_error *err);

/* Appends part of a file. The cause is ESTALE if it is too short. */
int hd_kept_copy_range(int from, int64_t offset, int64_t size, int to, hd_error *err);

#endif
