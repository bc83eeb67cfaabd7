#include "engine/ssh/daemon.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/net.h"
#include "base/process.h"
#include "engine/ssh/listeners.h"
#include "engine/ssh/session.h"
#include "engine/ssh/tasks.h"
#include "env/cache/cache.h"

enum { FIRST_PATIENCE_MS = 60000, HANDOVER_MS = 5000, BACKLOG = 16 };

typedef struct {
    struct event_base *loop;
    hd_ssh_tunnel *tunnel;
    hd_ssh_listeners *listeners;
    hd_ssh_tasks *tasks;
    int session; /* a socket to the session's process, which exits when it closes */
    char *disk;
    int64_t patience_ms;
    struct event *abandoned;
    int signal; /* that is ending it */
    bool is_finishing;
} host_daemon;

static void finish(host_daemon *self)
{
    self->is_finishing = true;
    hd_ssh_tasks_terminate(self->tasks);
}

HD_CALLBACK(on_abandoned)
{
    finish(context);
}

static void on_dropped(void *context)
{
    host_daemon *self = context;
    hd_drop_fd(&self->session);
    /* A relay that left before its first message was cancelled, and will not be back. */
    hd_loop_after(self->abandoned, self->disk ? self->patience_ms : 0);
}

static void on_session(int listener, short what, void *context)
{
    (void)what;
    host_daemon *self = context;
    HD_AUTO(fd) int session = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int ends[2]; /* its standard input and output */
    if (session < 0 || !hd_net_peer_is_our_user(session) ||
        poll(&(struct pollfd){session, POLLIN}, 1, HANDOVER_MS) <= 0 ||
        !hd_net_receive_descriptors(session, ends, HD_COUNT(ends)))
        return;
    hd_write_all(ends[1], HD_SSH_ATTACHED, strlen(HD_SSH_ATTACHED)); /* a failure drops it */
    hd_ssh_tunnel_attach(self->tunnel, ends[0], ends[1]);
    event_del(self->abandoned);
    hd_drop_fd(&self->session);
    self->session = session;
    session = -1;
}

static void on_message(void *context, const hd_message *message)
{
    host_daemon *self = context;
    if (message->kind == HD_MSG_SSH_SETUP) {
        self->patience_ms = message->ssh.patience_ms;
        /* /tmp is often in memory. */
        hd_replace(&self->disk, message->ssh.disk ?: hd_getenv("TMPDIR") ?: "/var/tmp");
        hd_ssh_listeners_add_store(self->listeners, message->ssh.target);
    } else if (message->kind == HD_MSG_SSH_LISTEN) {
        hd_ssh_listeners_add(self->listeners, message->ssh.target);
    } else if (message->kind == HD_MSG_SSH_UNLISTEN) {
        hd_ssh_listeners_remove(self->listeners, message->ssh.target);
    } else if (message->kind == HD_MSG_SSH_START && self->disk && !self->is_finishing) {
        hd_ssh_tasks_start(self->tasks, message, self->disk);
    } else if (message->kind == HD_MSG_SSH_RELEASE) {
        hd_ssh_tasks_release(self->tasks, message->slot, message->grant);
    } else if (message->kind == HD_MSG_SSH_FINISH) {
        finish(self);
    }
}

static void on_task_ended(void *context, int slot, int grant, const char *problem)
{
    const host_daemon *self = context;
    HD_AUTO(text)
    char *shutdown = self->signal ? hd_format("was lost: howdah-host got %s, as in a shutdown",
                                              hd_show_signal(self->signal).text)
                                  : NULL;
    hd_ssh_tunnel_send(self->tunnel, HD_MESSAGE(HD_MSG_SSH_ENDED, .slot = slot, .grant = grant,
                                                .ssh.problem = shutdown ?: problem));
}

static void on_signal(int fd, short what, void *context)
{
    (void)what;
    host_daemon *self = context;
    for (int signal; (signal = hd_process_next_signal(fd));) {
        if (signal == SIGTERM || signal == SIGINT) {
            self->signal = signal;
            finish(self);
        }
    }
    hd_ssh_tasks_reap(self->tasks);
}

static int run_daemon(const char *run_id, int listener)
{
    hd_process_raise_file_limit();
    hd_error err;
    host_daemon self = {hd_loop_new(&err), .session = -1, .patience_ms = FIRST_PATIENCE_MS};
    if (!self.loop)
        return HD_EXIT_FAILURE;
    /* Slots start from this program for as long as the run lasts, so gc must leave it. */
    HD_AUTO(cache) hd_cache *cache = hd_cache_open_for_holds(&err);
    HD_AUTO(fd)
    int hold = cache ? hd_cache_hold(cache, "runtimes", getenv(HD_SSH_RUNTIME) ?: "", &err) : -1;
    unsetenv(HD_SSH_NEW_DAEMON);
    unsetenv(HD_SSH_RUNTIME);
    self.tunnel =
        hd_ssh_tunnel_new(self.loop, &(hd_ssh_tunnel_owner){&self, HD_COORDINATOR_TO_SSH,
                                                            on_message, NULL, on_dropped});
    self.listeners = hd_ssh_listeners_new(self.loop, self.tunnel);
    self.tasks = hd_ssh_tasks_new(self.loop, run_id, &(hd_ssh_tasks_owner){&self, on_task_ended});
    HD_AUTO(fd) int signal_fd = hd_process_signal_fd();
    struct event *signals = hd_loop_watch(self.loop, signal_fd, on_signal, &self);
    struct event *sessions = hd_loop_watch(self.loop, listener, on_session, &self);
    self.abandoned = hd_loop_timer(self.loop, on_abandoned, &self);
    hd_loop_after(self.abandoned, self.patience_ms);
    while (!(self.is_finishing && hd_ssh_tasks_are_gone(self.tasks)) &&
           event_base_loop(self.loop, EVLOOP_ONCE) == 0)
        continue;
    hd_ssh_tunnel_send(self.tunnel, HD_MESSAGE(HD_MSG_SSH_FINISHED));
    event_free(self.abandoned);
    event_free(sessions);
    event_free(signals);
    hd_ssh_tasks_free(self.tasks);
    hd_ssh_listeners_free(self.listeners);
    hd_ssh_tunnel_free(self.tunnel);
    event_base_free(self.loop);
    free(self.disk);
    return 0; /* the session stays until this process has gone */
}

static int start_daemon(const char *name, const char *run_id, hd_error *err)
{
    HD_AUTO(fd) int listener = hd_net_bind_name(SOCK_STREAM, name);
    if (listener < 0 || listen(listener, BACKLOG) < 0)
        return hd_fail(err, errno, NULL, "listening for ssh sessions");
    pid_t pid = hd_process_fork_role("howdah-host", run_id, listener, err);
    if (pid == 0)
        hd_process_exit(run_daemon(run_id, listener));
    return pid < 0 ? -1 : 0;
}

bool hd_ssh_is_session(void)
{
    return hd_getenv(HD_SSH_NEW_DAEMON) || hd_getenv(HD_SSH_DAEMON);
}

int hd_ssh_attach_session(hd_error *err)
{
    HD_AUTO(text) char *new_name = hd_copy(hd_getenv(HD_SSH_NEW_DAEMON));
    HD_AUTO(text) char *run_id = hd_copy(hd_getenv(HD_SSH_RUN) ?: "");
    unsetenv(HD_SSH_RUN);
    if (new_name && start_daemon(new_name, run_id, err) < 0)
        return -1;
    HD_AUTO(fd) int daemon = hd_net_connect_name(new_name ?: hd_getenv(HD_SSH_DAEMON));
    if (daemon < 0 && errno != ECONNREFUSED)
        return hd_fail(err, errno, NULL, "reaching howdah-host");
    if (daemon < 0 || !hd_net_peer_is_our_user(daemon))
        return hd_write_all(STDOUT_FILENO, HD_SSH_GONE, strlen(HD_SSH_GONE)) < 0
                   ? hd_fail(err, errno, NULL, "answering")
                   : 0;
    if (!hd_net_send_descriptors(daemon, ".", (int[]){STDIN_FILENO, STDOUT_FILENO}, 2))
        return hd_fail(err, errno, NULL, "reaching howdah-host");
    while (poll(&(struct pollfd){daemon, POLLIN}, 1, -1) < 0 && errno == EINTR)
        continue;
    return 0;
}
