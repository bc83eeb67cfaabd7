#ifndef HD_ENGINE_SSH_HOSTS_H
#define HD_ENGINE_SSH_HOSTS_H
#include "job/job.h"

/* The hosts that --hosts or --hostfile names. */

typedef struct {
    char *name;
    char *user; /* NULL, like a port of 0, leaves it to ssh */
    int64_t port;
    int64_t slots; /* how many processes it takes; HD_UNSET for an even share of the tasks */
    char *label;   /* in messages and the record: the name, with any port */
} hd_ssh_host;

typedef struct {
    hd_ssh_host *items;
    int count;
} hd_ssh_hosts;

/* There is at least one, unless it fails. */
int hd_ssh_hosts_of(const hd_job *job, hd_ssh_hosts *hosts, hd_error *err);

/* As --hosts takes them. The caller frees. */
char *hd_ssh_hosts_text(const hd_ssh_hosts *hosts);

void hd_drop_ssh_hosts(hd_ssh_hosts *hosts);

#endif
