#include "engine/coordinator_process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/process.h"
#include "base/units.h"
#include "engine/process_handle.h"
#include "env/self.h"

#define KILLED_FILE "%s/killed"

/* It starts as a new program, since the client's signal handlers and connections are not for it. */
int hd_coordinator_process_start(const char *engine, const char *run_id, pid_t *pid, hd_error *err)
{
    HD_AUTO(text) char *self = hd_self_path(err);
    int ends[2];
    if (!self)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return hd_fail(err, errno, "check `ulimit -n`", "starting the coordinator");
    if ((*pid = hd_process_fork_role("howdah-coord", run_id, ends[1], err)) == 0) {
        if (dup2(ends[1], STDIN_FILENO) >= 0)
            execl(self, "howdah", "node", engine, run_id, NULL);
        _exit(HD_EXIT_FAILURE);
    }
    close(ends[1]);
    if (*pid < 0)
        hd_drop_fd(&ends[0]);
    return ends[0];
}

void hd_coordinator_process_send(int socket, const json_t *launch_context)
{
    HD_AUTO(text) char *text = hd_json_line(launch_context);
    hd_write_all(socket, text, strlen(text));
    shutdown(socket, SHUT_WR);
}

json_t *hd_coordinator_process_handle(pid_t pid, const char *application, const char *scratch)
{
    json_t *handle = hd_process_handle(pid);
    hd_json_set_text(handle, "application", application);
    hd_json_set_text(handle, "scratch", scratch);
    return handle;
}

hd_job_state hd_coordinator_process_state(const json_t *handle, char **news)
{
    hd_job_state job_state = hd_process_handle_state(handle);
    HD_AUTO(text) char *path = hd_format(KILLED_FILE, hd_json_text(handle, "scratch", ""));
    hd_error ignored;
    if (job_state == HD_JOB_STATE_DEAD && (*news = hd_file_read(path, HD_KIB, NULL, &ignored)))
        return HD_JOB_STATE_KILLED;
    return job_state;
}

/* Spark's driver, or each host's relay, then ends the slots. */
int hd_coordinator_process_kill(const json_t *handle, const char *why, hd_error *err)
{
    hd_job_state job_state = hd_process_handle_state(handle);
    if (job_state == HD_JOB_STATE_UNKNOWN)
        return hd_fail(err, 0, "stop it on that machine",
                       "the run's coordinator, on %s, does not answer",
                       hd_json_text(handle, "host", ""));
    HD_AUTO(text) char *path = hd_format(KILLED_FILE, hd_json_text(handle, "scratch", ""));
    if (job_state == HD_JOB_STATE_ALIVE) {
        hd_file_replace(path, why, strlen(why), 0600, err); /* without it the run shows as lost */
        kill((pid_t)hd_json_int(handle, "pid", 0), SIGKILL);
    }
    return 0;
}

void hd_coordinator_process_clean_up(const hd_run *run, const json_t *handle)
{
    const char *scratch = hd_json_text(handle, "scratch", "");
    hd_error ignored;
    if (hd_equal(hd_path_name(scratch), run->id))
        hd_tree_remove(scratch, &ignored);
}
