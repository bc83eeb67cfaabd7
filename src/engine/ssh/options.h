#ifndef HD_ENGINE_SSH_OPTIONS_H
#define HD_ENGINE_SSH_OPTIONS_H
#include "job/option.h"

typedef struct {
    char *hosts, *hostfile;
    hd_strings ssh;
    int64_t disconnect_timeout_ms;
} hd_ssh_options;

extern hd_option_group hd_ssh_option_group;
const hd_ssh_options *hd_ssh_options_of(const hd_job *job);

/* --disconnect-timeout, or its default. */
int64_t hd_ssh_disconnect_timeout_ms(const hd_job *job);

#endif
