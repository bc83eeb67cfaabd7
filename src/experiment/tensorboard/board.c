#include "experiment/tensorboard/board.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/thread_job.h"
#include "client/caller.h"
#include "experiment/tensorboard/board_app.h"
#include "experiment/tensorboard/board_view.h"
#include "fs/fs.h"
#include "record/endpoint.h"

enum { SHORTEST_PAUSE_MS = 2000, LONGEST_PAUSE_MS = 60000, FIND_MS = 120000 };

typedef struct {
    const hd_board *board;
    struct event_base *loop;
    hd_board_view *view;
    hd_board_app *app;
    hd_http_server *http;
    struct event *overdue;
    bool registered, failed;
    hd_error *err;

    struct event *due;
    hd_thread_job *thread_job;
    int fetched; /* what the thread job's refresh returned */
    hd_error problem;
    bool was_failing;
    int64_t grew_ms;
} server;

static void fetch(void *context)
{
    server *self = context;
    self->fetched = hd_board_view_refresh(self->view, &self->problem);
}

static void on_fetched(void *context)
{
    server *self = context;
    self->thread_job = NULL;
    if (self->fetched < 0 && !self->was_failing) {
        HD_AUTO(text)
        char *warning = hd_format("TensorBoard lacks some events for now: %s", self->problem.text);
        if (!hd_caller_tell("warning", hd_json_string(warning)))
            hd_say("%s", warning);
    }
    self->was_failing = self->fetched < 0;
    int64_t now_ms = hd_clock_steady_ms();
    self->grew_ms = self->fetched > 0 ? now_ms : self->grew_ms;
    /* A store is asked less and less often about runs that have gone quiet. */
    hd_loop_after(self->due,
                  HD_MIN(SHORTEST_PAUSE_MS + (now_ms - self->grew_ms) / 10, LONGEST_PAUSE_MS));
}

HD_CALLBACK(on_due)
{
    server *self = context;
    self->thread_job = hd_thread_job_start(self->loop, fetch, on_fetched, self);
}

static void on_ended(void *context, const hd_error *why)
{
    server *self = context;
    self->failed = true;
    *self->err = *why;
    event_base_loopbreak(self->loop);
}

HD_CALLBACK(on_overdue)
{
    hd_error err;
    hd_fail(&err, 0, "check --python", "TensorBoard's Python has not answered after %s",
            hd_show_duration(FIND_MS).text);
    on_ended(context, &err);
}

static void on_found(void *context)
{
    server *self = context;
    event_del(self->overdue);
    HD_AUTO(text) char *url = hd_http_server_url(self->http);
    const char *endpoint = self->board->endpoint;
    hd_error err;
    if (endpoint && hd_fs_save(endpoint, url, strlen(url), 0600, &err) < 0) {
        on_ended(self, &err);
        return;
    }
    self->registered = endpoint;
    if (hd_caller_tell("url", json_string(url)))
        return;
    hd_say("TensorBoard is at this address until Ctrl-C; whoever has it can read the events");
    puts(url);
    hd_stdout_flush();
}

static void on_request(struct evhttp_request *request, void *context)
{
    hd_board_app_serve(((server *)context)->app, request);
}

static void on_signal(int fd, short what, void *context)
{
    (void)what;
    for (struct signalfd_siginfo info; read(fd, &info, sizeof info) == sizeof info;)
        if (info.ssi_signo != SIGCHLD)
            event_base_loopbreak(context);
}

static void serve(server *self)
{
    HD_AUTO(fd) int signal_fd = hd_process_signal_fd();
    struct event *signals = hd_loop_watch(self->loop, signal_fd, on_signal, self->loop);
    self->overdue = hd_loop_timer(self->loop, on_overdue, self);
    self->due = hd_loop_timer(self->loop, on_due, self);
    hd_loop_after(self->overdue, FIND_MS);
    if (hd_board_view_is_remote(self->view))
        hd_loop_soon(self->due);
    event_base_dispatch(self->loop);
    event_free(signals);
    event_free(self->overdue);
    event_free(self->due);
}

/* A successor may have put its own URL there. */
static void withdraw(const char *endpoint, const char *url)
{
    hd_error err;
    size_t len;
    HD_AUTO(text) char *held = hd_fs_load(endpoint, HD_KIB, &len, &err);
    if ((!held || (hd_equal(held, url) && hd_fs_remove(endpoint, false, &err) < 0)) &&
        err.cause != ENOENT)
        hd_say("the endpoint file is left: %s", err.text);
}

static void wind_up(server *self)
{
    HD_AUTO(text) char *url = self->registered ? hd_http_server_url(self->http) : NULL;
    hd_board_app_free(self->app);
    hd_http_server_close(self->http);
    if (url)
        withdraw(self->board->endpoint, url);
    hd_fs_interrupt();
    hd_thread_job_join(self->thread_job);
    hd_board_view_free(self->view);
    event_base_free(self->loop);
}

/* Before any thread is started. Under nohup, a hang-up stays ignored. */
static void take_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    hd_process_adopt_orphans();
    signal(SIGPIPE, SIG_IGN);
}

int hd_board_serve(const hd_board *board, hd_error *err)
{
    server self = {board, hd_loop_new(err), .err = err, .grew_ms = hd_clock_steady_ms()};
    if (!self.loop)
        return -1;
    take_signals();
    HD_AUTO(text) char *token = hd_http_server_new_token();
    hd_http_server_setup http = {.address = board->address,
                                 .everywhere = board->address && hd_getenv(HD_ENDPOINT_EVERYWHERE),
                                 .ports = board->ports,
                                 .token = token,
                                 .takes_posts = true,
                                 .handle = on_request,
                                 .context = &self};
    hd_board_app_setup app = {board->python, NULL, &board->arguments, &self, on_found, on_ended};
    if ((self.http = hd_http_server_open(self.loop, &http, err)) &&
        (self.view = hd_board_view_new(&board->urls, &board->names, err))) {
        app.logdir = hd_board_view_path(self.view);
        self.app = hd_board_app_start(self.loop, &app, err);
    }
    if (self.app)
        serve(&self);
    int result = self.app && !self.failed ? 0 : -1;
    wind_up(&self);
    return result;
}
