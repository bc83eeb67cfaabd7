#include "client/stop.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/units.h"
#include "channel/address.h"
#include "client/settle.h"
#include "gang/gang.h"
#include "record/lease.h"

enum { LOOK_MS = 100, CONNECT_MS = 5000, EXIT_MS = 2000 };

static int ask(const hd_run *run, bool force, hd_error *err)
{
    HD_AUTO(lease) hd_lease lease = {0};
    int fd = hd_lease_load(run, &lease, err) < 0 ? -1 : hd_channel_connect(lease.address, err);
    if (fd < 0 && err->cause == ECONNREFUSED)
        return hd_hint(err, "a local run can be stopped only on its own machine, %.100s",
                       hd_json_text(lease.handle, "host", "?"));
    HD_AUTO(text)
    char *line =
        hd_format("{\"event\":\"stop\",\"force\":%s,\"message\":\"stopped by `howdah stop`\"}\n",
                  force ? "true" : "false");
    if (fd >= 0)
        send(fd, line, strlen(line), MSG_NOSIGNAL);
    return fd;
}

/* The coordinator hangs up when it has cleaned up, and is otherwise silent. */
static bool await_hang_up(int fd, int wait_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, wait_ms) > 0;
}

static int64_t longest_stop_ms(const hd_run *run, bool force)
{
    hd_error ignored;
    HD_AUTO(job) hd_job *job = force ? NULL : hd_run_load_job(run, &ignored);
    return 3 * HD_KILL_MS + (job ? job->grace_ms + (job->outputs.count ? HD_SAVE_MS : 0) : 0);
}

json_t *hd_client_stop(const hd_run *run, bool force, hd_error *err)
{
    int64_t start_ms = hd_clock_steady_ms(), limit_ms = longest_stop_ms(run, force);
    HD_AUTO(fd) int fd = -1;
    for (bool reached = false;;) {
        HD_AUTO(json) json_t *summary = hd_settle(run, err);
        if (summary && hd_summary_is_final(summary) && fd >= 0)
            await_hang_up(fd, EXIT_MS);
        if (!summary || hd_summary_is_final(summary))
            return HD_TAKE(summary);
        int64_t waited_ms = hd_clock_steady_ms() - start_ms;
        /* It may not have begun yet, or be making way for a successor. */
        if (fd < 0 && (fd = ask(run, force, err)) < 0 && !reached && waited_ms > CONNECT_MS)
            return NULL;
        if (waited_ms > limit_ms) {
            hd_fail(err, 0,
                    "if its coordinator is suspended or hung, kill it: the agents then clean up",
                    "the run %s has not stopped after %s", run->id,
                    hd_show_duration(waited_ms).text);
            return NULL;
        }
        reached = reached || fd >= 0;
        if (await_hang_up(fd, LOOK_MS))
            hd_drop_fd(&fd);
    }
}
