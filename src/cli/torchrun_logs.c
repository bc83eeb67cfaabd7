#include <string.h>

#include "cli/torchrun.h"
#include "job/option.h"

enum { STDOUT = 1, STDERR = 2, BOTH = 3 };

/* "3" is for every local rank, and "0:1,1:2" for some. */
static int read_streams(const hd_args *args, const char *flag, int procs, int *streams,
                        hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(hd_torchrun_value(args, flag));
    bool for_all = list && !strpbrk(list, ":,");
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        int64_t rank = 0, which;
        if ((!for_all && hd_parse_count(strsep(&item, ":"), 0, INT32_MAX, &rank, err) < 0) ||
            hd_parse_count(item ?: "", 0, BOTH, &which, err) < 0)
            return hd_refuse(err, "give 1 for stdout, 2 for stderr or 3 for both; by rank, 0:1,1:2",
                             "--%s: cannot read \"%.60s\"", flag, hd_torchrun_value(args, flag));
        for (int i = 0; i < procs; i++)
            streams[i] = for_all || i == rank ? (int)which : streams[i];
    }
    return 0;
}

static int read_filter(const hd_args *args, int procs, bool *hidden, hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(hd_torchrun_value(args, "local-ranks-filter"));
    for (int i = 0; i < procs; i++)
        hidden[i] = list != NULL;
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        int64_t rank;
        if (hd_parse_count(item, 0, INT32_MAX, &rank, err) < 0)
            return hd_wrap(err, "--local-ranks-filter");
        if (rank < procs)
            hidden[rank] = false;
    }
    return 0;
}

int hd_torchrun_read_logs(const hd_args *args, hd_job *job, hd_error *err)
{
    int procs = (int)job->top.procs, redirected[HD_MOST_PROCS] = {0}, teed[HD_MOST_PROCS] = {0};
    bool hidden[HD_MOST_PROCS];
    if (read_streams(args, "redirects", procs, redirected, err) < 0 ||
        read_streams(args, "tee", procs, teed, err) < 0 ||
        read_filter(args, procs, hidden, err) < 0)
        return -1;
    for (int i = 0; i < procs; i++) {
        int muted = hidden[i] ? BOTH : redirected[i] & ~teed[i];
        const char *stream = muted == BOTH ? "std*" : muted == STDOUT ? "stdout" : "stderr";
        if (muted)
            hd_strings_take(&job->muted, procs > 1 ? hd_format("*.%d.%s", i, stream)
                                                   : hd_format("*.%s", stream));
    }
    const char *dir = hd_torchrun_value(args, "log-dir");
    if (dir && hd_args_has(args, "store"))
        return hd_refuse(err, "give one of them", "--log-dir and --store both say where logs go");
    if (hd_equal(dir, "/dev/null"))
        return hd_refuse(err, "leave it out; `howdah rm` removes a run's record",
                         "--log-dir /dev/null cannot be honoured: logs are always recorded");
    return dir ? hd_option_set(job, NULL, hd_option_find("store", false, err), dir,
                               (hd_origin){"--log-dir"}, err)
               : 0;
}
