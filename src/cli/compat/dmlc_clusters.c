#include "cli/compat/dmlc_clusters.h"

#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "job/option.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define ENTER_FOLDER                                                                               \
    "cd \"$0\" || { echo 'give --sync-dst-dir to ship the folder' >&2; exit 1; }; exec \"$@\""

/* Sets a key of the job, and has messages about it name the flag. */
static int set(hd_job *job, const char *key, const char *text, const char *flag, hd_error *err)
{
    HD_AUTO(text) char *place = hd_format("--%s", flag);
    return text ? hd_option_set(job, NULL, hd_option_find(key, false, err), text,
                                (hd_origin){place}, err)
                : 0;
}

/* A line is HOST or HOST:PORT, and dmlc-submit ignores any "slots=" after that. Returns the value
 * of --hosts, which the caller frees. */
static char *read_hosts(const char *path, hd_error *err)
{
    size_t len;
    HD_AUTO(text) char *text = hd_file_read(path, HD_MIB, &len, err);
    if (!text || strlen(text) < len) {
        hd_refuse(err, "give a file of UTF-8 text, with a host on each line", "--host-file: %s",
                  text ? "it has a NUL" : err->text);
        return NULL;
    }
    HD_AUTO(strings) hd_strings hosts = {0};
    HD_AUTO(json) json_t *seen = hd_must(json_object());
    char *rest = text + (hd_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, " \t");
        line[strcspn(line, " \t#")] = '\0';
        if (!*line || json_object_get(seen, line))
            continue;
        json_object_set_new_nocheck(seen, line, json_true());
        hd_strings_take(&hosts, hd_format("ssh://%s", line));
    }
    if (hosts.count)
        return hd_strings_join(&hosts, ",");
    hd_refuse(err, "write a host on each line", "--host-file: %s names no host", path);
    return NULL;
}

static int apply_ssh(const hd_args *args, hd_job *job, hd_error *err)
{
    const char *path = hd_args_value(args, "host-file");
    if (!path)
        return hd_refuse(err, "give --host-file FILE, with a host on each line",
                         "--cluster ssh has no hosts");
    HD_AUTO(text) char *hosts = read_hosts(path, err);
    /* Scripts pass "None" for no folder. */
    bool ships = !hd_equal(hd_args_value(args, "sync-dst-dir") ?: "None", "None");
    return !hosts || set(job, "hosts", hosts, "host-file", err) < 0
               ? -1
               : set(job, "code", ships ? "." : NULL, "sync-dst-dir", err);
}

/* All pods of a run have one image and one template. */
static int set_for_all(const hd_args *args, hd_job *job, const char *what, const char *key,
                       hd_error *err)
{
    HD_AUTO(text)
    char *workers = hd_format("kube-worker-%s", what), *servers = hd_format("kube-server-%s", what);
    const char *value = hd_args_value(args, workers), *other = hd_args_value(args, servers);
    if (other && hd_job_find_role(job, "server") && !hd_equal(value, other))
        return hd_refuse(err, "give both the same, or only the workers'",
                         "--%s differs from --%s, and a run's pods have one %s", servers, workers,
                         what);
    return set(job, key, value, workers, err);
}

static int apply_kubernetes(const hd_args *args, hd_job *job, hd_error *err)
{
    if (set(job, "namespace", hd_args_value(args, "kube-namespace"), "kube-namespace", err) < 0 ||
        set_for_all(args, job, "image", "image", err) < 0)
        return -1;
    return set_for_all(args, job, "template", "pod-template", err);
}

static const hd_dmlc_cluster clusters[] = {
    {"ssh",
     (const char *const[]){"host-file", "sync-dst-dir", NULL},
     apply_ssh,
     {(char *[]){"OMP_NUM_THREADS", "KMP_AFFINITY", "LD_LIBRARY_PATH"}, 3},
     .reserves_nothing = true,
     .works_in_place = true},
    {"kubernetes",
     (const char *const[]){"kube-namespace", "kube-worker-image", "kube-server-image",
                           "kube-worker-template", "kube-server-template", NULL},
     apply_kubernetes, .reserves_nothing = true},
    {0},
};

const hd_dmlc_cluster *hd_dmlc_cluster_of(const hd_job *job)
{
    const hd_dmlc_cluster *cluster = clusters;
    while (cluster->name && !hd_equal(cluster->name, job->engine))
        cluster++;
    return cluster;
}

int hd_dmlc_cluster_apply(const hd_args *args, hd_job *job, hd_error *err)
{
    const hd_dmlc_cluster *own = hd_dmlc_cluster_of(job);
    for (const hd_dmlc_cluster *other = clusters; other->name; other++)
        for (const char *const *flag = other->flags; other != own && *flag; flag++)
            if (hd_args_has(args, *flag))
                hd_say("--%s has no effect: it is for --cluster %s", *flag, other->name);
    return own->apply ? own->apply(args, job, err) : 0;
}

void hd_dmlc_cluster_wrap(const hd_job *job, hd_strings *command)
{
    if (!hd_dmlc_cluster_of(job)->works_in_place || hd_job_has_own_workdir(job))
        return;
    HD_AUTO(text) char *here = hd_path_absolute(".", NULL);
    HD_AUTO(strings) hd_strings plain = *command;
    *command = (hd_strings){0};
    hd_strings_extend(command, &(hd_strings){(char *[]){"sh", "-c", ENTER_FOLDER, here}, 4});
    hd_strings_extend(command, &plain);
}
