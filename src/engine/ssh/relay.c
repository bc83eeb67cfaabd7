#include "engine/ssh/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "engine/ssh/options.h"
#include "engine/ssh/tunnel.h"
#include "protocol/link.h"

enum {
    LONGEST_PAUSE_MS = 5000,
    FINISH_MS = 60000, /* for reaching a host after the run's end; its daemon then times out */
    EXIT_MS = 2000,
    THREADS_MS = 5000,
};

typedef struct {
    const hd_ssh_relay_setup *setup;
    hd_ssh_target target;
    struct event_base *loop;
    hd_link *coordinator; /* NULL once it has gone */
    hd_ssh_tunnel *tunnel;
    hd_ssh_session session;
    json_t *endpoints; /* that the host may connect to, as keys */
    struct event *reconnect;
    int64_t pause_ms, give_up_ms;
    bool is_done;
} relay;

static void tell(const relay *self, const hd_message *message)
{
    hd_link_send(self->coordinator, message);
    hd_link_flush(self->coordinator);
}

static void fail(relay *self, const hd_error *err)
{
    tell(self, HD_MESSAGE(HD_MSG_SSH_FAILED, .ssh = {.problem = err->text, .hint = err->hint}));
    self->is_done = true;
}

static int open_session(relay *self, hd_error *err)
{
    int socket = hd_ssh_session_open(&self->target, &self->session, err);
    if (socket < 0)
        return -1;
    hd_ssh_tunnel_attach(self->tunnel, socket, fcntl(socket, F_DUPFD_CLOEXEC, 0));
    self->target.is_first = false;
    self->target.cancel = -1;
    tell(self, HD_MESSAGE(HD_MSG_SSH_CONNECTED));
    return 0;
}

HD_CALLBACK(on_reconnect)
{
    relay *self = context;
    hd_error err;
    if (open_session(self, &err) == 0)
        return;
    if (err.cause == ESRCH || hd_clock_steady_ms() > self->give_up_ms) {
        fail(self, &err);
        return;
    }
    if (!self->pause_ms)
        tell(self, HD_MESSAGE(HD_MSG_SSH_DROPPED, .ssh.problem = err.text));
    self->pause_ms = HD_MIN(self->pause_ms * 2 + 250, LONGEST_PAUSE_MS);
    event_base_update_cache_time(self->loop);
    hd_loop_after(self->reconnect, self->pause_ms);
}

static void on_dropped(void *context)
{
    relay *self = context;
    if (self->is_done)
        return;
    hd_ssh_session_close(&self->session, 0);
    tell(self, HD_MESSAGE(HD_MSG_SSH_DROPPED));
    self->give_up_ms =
        hd_clock_steady_ms() +
        (self->coordinator ? hd_ssh_disconnect_timeout_ms(self->target.job) : FINISH_MS);
    hd_loop_after(self->reconnect, self->pause_ms = 0);
}

static void on_hosts_message(void *context, const hd_message *message)
{
    relay *self = context;
    if (message->kind == HD_MSG_SSH_FINISHED)
        self->is_done = true;
    else
        tell(self, message);
}

static void on_coordinators_message(void *context, hd_link *link, const hd_message *message)
{
    (void)link;
    relay *self = context;
    if (!message) {
        hd_link_free(HD_TAKE(self->coordinator));
        self->give_up_ms = HD_MIN(self->give_up_ms, hd_clock_steady_ms() + FINISH_MS);
    } else if (message->kind == HD_MSG_SSH_LISTEN) {
        json_object_set_new(self->endpoints, message->ssh.target, json_true());
    } else if (message->kind == HD_MSG_SSH_UNLISTEN) {
        json_object_del(self->endpoints, message->ssh.target);
    }
    hd_ssh_tunnel_send(self->tunnel, message ?: HD_MESSAGE(HD_MSG_SSH_FINISH));
}

typedef struct {
    int socket;
    const hd_fs_scope *scope;
} store_call;

static void *serve_store(void *context)
{
    store_call *call = context;
    hd_fs_serve(call->socket, call->scope);
    close(call->socket);
    free(call);
    return NULL;
}

static int connect_to_store(const relay *self)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    store_call *call = HD_NEW(store_call);
    *call = (store_call){ends[1], self->setup->scope};
    pthread_t thread;
    if (hd_thread_start(&thread, serve_store, call) == 0) {
        pthread_detach(thread);
    } else {
        close(ends[1]);
        free(call);
    }
    return ends[0];
}

static int on_connection(void *context, const char *target)
{
    const relay *self = context;
    if (hd_equal(target, self->setup->store_socket))
        return connect_to_store(self);
    hd_error ignored; /* the host sees its connection close */
    int socket = json_object_get(self->endpoints, target) ? hd_net_connect(target, &ignored) : -1;
    if (socket >= 0)
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return socket;
}

static void serve(relay *self)
{
    const hd_job *job = self->target.job;
    hd_ssh_tunnel_send(
        self->tunnel,
        HD_MESSAGE(HD_MSG_SSH_SETUP, .ssh = {.target = self->setup->store_socket,
                                             .disk = hd_json_text(job->env, "TMPDIR", NULL),
                                             .patience_ms = hd_ssh_disconnect_timeout_ms(job)}));
    hd_error err;
    if (open_session(self, &err) < 0)
        fail(self, &err);
    while (!self->is_done && event_base_loop(self->loop, EVLOOP_ONCE) == 0)
        continue;
}

int hd_ssh_relay_run(const hd_ssh_relay_setup *setup, int coordinator)
{
    hd_error err;
    relay self = {setup, setup->target, hd_loop_new(&err)};
    if (!self.loop)
        return HD_EXIT_FAILURE;
    char random[21];
    hd_random_name(random, sizeof random);
    HD_AUTO(text) char *daemon = hd_format("howdah-%s", random);
    self.target.daemon = daemon;
    self.target.is_first = true;
    self.target.cancel = coordinator;
    self.coordinator = hd_link_open(self.loop, fcntl(coordinator, F_DUPFD_CLOEXEC, 0),
                                    HD_COORDINATOR_TO_SSH, on_coordinators_message, &self);
    self.tunnel = hd_ssh_tunnel_new(self.loop, &(hd_ssh_tunnel_owner){&self, HD_SSH_TO_COORDINATOR,
                                                                      on_hosts_message,
                                                                      on_connection, on_dropped});
    self.endpoints = hd_must(json_object());
    self.reconnect = hd_loop_timer(self.loop, on_reconnect, &self);
    serve(&self);
    hd_ssh_tunnel_free(self.tunnel);
    /* A write that was cut short removes its draft. */
    for (int waited_ms = 0; hd_threads_are_running() && waited_ms < THREADS_MS; waited_ms++)
        hd_clock_sleep_ms(1);
    hd_ssh_session_close(&self.session, EXIT_MS);
    event_free(self.reconnect);
    json_decref(self.endpoints);
    hd_link_free(self.coordinator);
    event_base_free(self.loop);
    return 0;
}
