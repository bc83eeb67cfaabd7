#ifndef HD_CLI_COMPAT_DMLC_CLUSTERS_H
#define HD_CLI_COMPAT_DMLC_CLUSTERS_H
#include "cli/command.h"
#include "job/job.h"

/* What dmlc-submit does only on one kind of cluster. */
typedef struct {
    const char *name;
    const char *const *flags; /* that are for it alone; ends with NULL */
    int (*apply)(const hd_args *args, hd_job *job, hd_error *err);
    hd_strings variables;  /* of the caller's, which it carries besides the usual ones */
    bool reserves_nothing; /* its tasks have no limit on cores and memory */
    bool works_in_place;   /* its tasks start in the caller's folder, which the hosts have too */
} hd_dmlc_cluster;

/* That of the job's engine. One that is like any other has no name. */
const hd_dmlc_cluster *hd_dmlc_cluster_of(const hd_job *job);

/* Applies its own flags, and warns of those of the others. */
int hd_dmlc_cluster_apply(const hd_args *args, hd_job *job, hd_error *err);

/* If it works in place and the job ships no files, has the command start in the caller's folder. */
void hd_dmlc_cluster_wrap(const hd_job *job, hd_strings *command);

#endif
