/* dmlc-submit finds its flags on both sides of the command, and leaves the rest to it. */
#include <string.h>

#include "cli/dmlc_submit.h"

#define IDLE "has no effect: "
#define FOR_OTHERS IDLE "it is for another kind of cluster"
#define FIRST_OF_OURS "pyenv"

const hd_flag hd_dmlc_flags[] = {
    {"cluster", 0, "NAME", "local or yarn (default: DMLC_SUBMIT_CLUSTER)"},
    {"num-workers", 0, "N", "required"},
    {"worker-cores", 0, "N", "for each worker (default 1)"},
    {"worker-memory", 0, "SIZE", "for each worker (default 1g)"},
    {"num-servers", 0, "N", "ps-lite's servers; with none, a rabit tracker runs (default 0)"},
    {"server-cores", 0, "N", "for each server, and the scheduler (default 1)"},
    {"server-memory", 0, "SIZE", "for each server, and the scheduler (default 1g)"},
    {"jobname", 0, "NAME", "the run's name (default: DMLC[nworker=N]:PROGRAM)"},
    {"queue", 0, "QUEUE", "queue, on a cluster"},
    {"env", 0, "NAME[=VALUE]", "set a variable, or pass on your own; repeatable"},
    {"files", 0, "FILE", "put this in the working directory; repeatable"},
    {"archives", 0, "FILE", "unpack this in the working directory; repeatable"},
    {"auto-file-cache", 0, "BOOL", "ship the files that the command names (default true)"},
    {"ship-libcxx", 0, "DIR", "ship DIR/libstdc++.so.6, and have programs load it"},
    {"hdfs-tempdir", 0, "DIR", "on a cluster, keep the store in DIR/howdah-USER on HDFS"},
    {"host-ip", 0, "ADDRESS", "locally, use the interface that has this address"},
    {"local-num-attempt", 0, "N", "locally, restart the gang up to N times"},
    {"log-level", 0, "LEVEL", IDLE "there is one level"},
    {"log-file", 0, "FILE", IDLE "the record keeps the logs, and `howdah logs` prints them"},
    {"yarn-app-classpath", 0, "PATH", IDLE "Howdah runs no Java"},
    {"yarn-app-dir", 0, "DIR", IDLE "Howdah runs no Java"},
    {"host-file", 0, "FILE", FOR_OTHERS},
    {"sync-dst-dir", 0, "DIR", FOR_OTHERS},
    {"sge-log-dir", 0, "DIR", FOR_OTHERS},
    {"mesos-master", 0, "ADDRESS", FOR_OTHERS},
    {"slurm-worker-nodes", 0, "N", FOR_OTHERS},
    {"slurm-server-nodes", 0, "N", FOR_OTHERS},
    {"kube-namespace", 0, "NAME", FOR_OTHERS},
    {"kube-worker-image", 0, "IMAGE", FOR_OTHERS},
    {"kube-server-image", 0, "IMAGE", FOR_OTHERS},
    {"kube-worker-template", 0, "FILE", FOR_OTHERS},
    {"kube-server-template", 0, "FILE", FOR_OTHERS},
    {FIRST_OF_OURS, 0, "SOURCE", "as for run, like all below; these go before the command"},
    {"code", 0, "DIR", "ship this project, and start in a copy of it"},
    {"output", 0, "PATH", "save this file or folder in the record; repeatable"},
    {"store", 0, "URL", "where records go (default: HOWDAH_STORE)"},
    {"keytab", 0, "FILE", "log in to Kerberos with this"},
    {"principal", 0, "NAME", "the keytab's principal"},
    {"interface", 0, "NAME", "network interface for the gang"},
    {"port-range", 0, "FIRST-LAST", "ports for the tasks and the tracker"},
    {"start-timeout", 0, "TIME", "for the gang to be complete (default 10m)"},
    {"timeout", 0, "TIME", "for the whole run"},
    HD_START_FLAGS,
    {0},
};

bool hd_dmlc_flag_is_idle(const hd_flag *flag)
{
    return hd_starts_with(flag->help, IDLE);
}

/* Once the command has begun, a word is ours only if it is exactly one of dmlc-submit's flags.
 * Before that, the start of one is enough if no other starts so. */
static const hd_flag *find_flag(const char *word, bool in_command)
{
    if (!hd_starts_with(word, "--"))
        return NULL;
    size_t len = strcspn(word += 2, "="), near_count = 0;
    const hd_flag *near = NULL;
    bool is_ours = false;
    for (const hd_flag *flag = hd_dmlc_flags; flag->name; flag++) {
        is_ours = is_ours || hd_equal(flag->name, FIRST_OF_OURS);
        if (strncmp(flag->name, word, len) != 0 || (is_ours && in_command))
            continue;
        if (!flag->name[len])
            return flag;
        if (!is_ours && near_count++ == 0)
            near = flag;
    }
    return near_count == 1 && !in_command ? near : NULL;
}

void hd_dmlc_arrange(char **argv, hd_strings *arranged)
{
    HD_AUTO(strings) hd_strings command = {0}, strays = {0};
    for (bool flags_ended = false; *argv; argv++) {
        const char *word = *argv, *value = strchr(word, '=');
        const hd_flag *flag = flags_ended ? NULL : find_flag(word, command.count);
        if (!flags_ended && hd_equal(word, "--")) {
            flags_ended = true;
            if (command.count)
                hd_strings_add(&command, word);
        } else if (flag) {
            hd_strings_take(arranged, hd_format("--%s%s", flag->name, value ?: ""));
            if (flag->value && !value && argv[1])
                hd_strings_add(arranged, *++argv);
        } else if (flags_ended || command.count || *word != '-') {
            hd_strings_add(&command, word);
        } else {
            /* Without "=" there is no telling where the command starts, so the parser refuses. */
            hd_strings_add(value ? &strays : arranged, word);
        }
    }
    hd_strings_add(arranged, "--");
    hd_strings_extend(arranged, &command);
    if (command.count)
        hd_strings_extend(arranged, &strays);
}
