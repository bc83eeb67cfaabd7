#ifndef HD_ENGINE_HADOOP_H
#define HD_ENGINE_HADOOP_H
#include "job/option.h"

/* What the engines for Hadoop clusters share: the Kerberos login, and the store on HDFS. */

typedef struct {
    hd_strings filesystems;
    char *keytab, *principal;
} hd_hadoop_options;

extern hd_option_group hd_hadoop_option_group;
const hd_hadoop_options *hd_hadoop_options_of(const hd_job *job);

/* Checks those options, and logs in with the keytab if there is one. */
int hd_hadoop_log_in(const hd_job *job, hd_error *err);

/* "s3a://BUCKET/" if that is Hadoop's default filesystem, or else NULL. The caller frees. */
char *hd_hadoop_default_bucket(void);

/* A folder in the user's home on the default filesystem. The caller frees. */
char *hd_hadoop_default_store(hd_error *err);

#endif
