#ifndef HD_ENGINE_LAUNCH_CONTEXT_H
#define HD_ENGINE_LAUNCH_CONTEXT_H
#include "record/run.h"

/* All that a role on a cluster's node must know of its run. It holds the job's secrets and the
 * run's, so it must travel privately. */

/* Adds the caller's variables that a node needs to reach the store. */
void hd_launch_context_add_settings(hd_job *job);

/* The same for nodes that share no filesystem with the client, so a path is refused as a store. */
int hd_launch_context_check(hd_job *job, hd_error *err);

/* In the client. The caller owns the result, and may add members. */
json_t *hd_launch_context_pack(const hd_job *job, const hd_run *run, hd_error *err);

/* For nodes whose own Hadoop settings may be absent, or lack what the client's have. The first
 * adds those and the Hadoop user to the launch context, and the second makes them this process's
 * and its children's. */
int hd_launch_context_add_hadoop(json_t *launch_context, hd_error *err);
int hd_launch_context_use_hadoop(const json_t *launch_context, const char *scratch, hd_error *err);

/* On a node. The run's spool is made in `scratch`, and so is the job's working directory, unless
 * the nodes share the client's. The job's variables that concern Howdah itself are exported. The
 * caller frees both, even after a failure. */
int hd_launch_context_unpack(const json_t *launch_context, const char *scratch, bool shares_files,
                             hd_job **job, hd_run **run, hd_error *err);

/* For nodes that lack the user's home: if the run's files are on S3, it gets the AWS profile. */
int hd_launch_context_add_aws(json_t *launch_context, const hd_job *job, hd_error *err);

#endif
