#ifndef HD_ENGINE_SSH_SCOPE_H
#define HD_ENGINE_SSH_SCOPE_H
#include "fs/served/server.h"
#include "record/run.h"

/* What a run's hosts need of this machine's files: what was shipped, the run's own folder, its
 * checkpoints, and the files of the runs that it resumes. */
int hd_ssh_scope_of(const hd_job *job, const hd_run *run, hd_fs_scope *scope, hd_error *err);

#endif
