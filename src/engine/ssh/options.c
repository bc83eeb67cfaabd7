#include "engine/ssh/options.h"

#define FIELD(type, field) HD_GROUP_FIELD(type, hd_ssh_options, field)

enum { DISCONNECT_TIMEOUT_MS = 30 * 60 * 1000 };

static const hd_option rows[] = {
    {"hosts", 0, "A,B,C", "the hosts to reach by ssh; A:4 gives A four slots", FIELD(TEXT, hosts),
     .doctor_help = "the hosts to check, by ssh"},
    {"hostfile", 0, "FILE", "the same, in lines such as `node1 slots=8`", FIELD(PATH, hostfile),
     .doctor_help = "the same, from a file"},
    {"ssh-option", 0, "KEY=VALUE", "a setting for ssh, as with its -o; repeatable",
     FIELD(LIST, ssh), .secrecy = HD_MAY_HOLD_SECRETS, .doctor_help = "a setting for ssh"},
    {"disconnect-timeout", 0, "TIME", "how long tasks go on while ssh is cut off (default 30m)",
     FIELD(DURATION, disconnect_timeout_ms), 1000},
    {0},
};

hd_option_group hd_ssh_option_group = {rows, sizeof(hd_ssh_options)};

const hd_ssh_options *hd_ssh_options_of(const hd_job *job)
{
    return hd_option_group_values(&hd_ssh_option_group, job);
}

int64_t hd_ssh_disconnect_timeout_ms(const hd_job *job)
{
    int64_t given_ms = hd_ssh_options_of(job)->disconnect_timeout_ms;
    return given_ms == HD_UNSET ? DISCONNECT_TIMEOUT_MS : given_ms;
}
