/* A coordinator's life: building its parts, taking charge, and winding up. */
#include "coordinator/coordinator.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/units.h"
#include "coordinator/acceptor.h"
#include "coordinator/clients.h"
#include "coordinator/engine_host.h"
#include "coordinator/pool/gpus.h"
#include "coordinator/pool/spares.h"
#include "coordinator/record/logs.h"
#include "coordinator/record/provenance.h"
#include "coordinator/record/uploader.h"
#include "coordinator/router.h"
#include "coordinator/services/boards.h"
#include "coordinator/services/breakpoints.h"
#include "coordinator/services/sessions.h"
#include "coordinator/services/signals.h"
#include "coordinator/services/snapshots.h"
#include "record/endpoint.h"
#include "record/lease.h"
#include "record/notify.h"

/* The lease lasts four times this. */
enum { BEATS_TO_RENEW = 3 };
/* How long the last notification may hold the allocation. The client's notifier then posts it. */
enum { NOTIFY_MS = 15000 };

typedef struct {
    hd_coordinator_parts parts;
    const hd_engine *engine;
    hd_keep_plan keep_plan;
    hd_lease lease;
    bool is_deposed;
    hd_controller *controller;
    hd_router router;
    hd_engine_lender lender;
    hd_clients *clients;
    hd_acceptor *acceptor;
    hd_uploader *uploader;
    hd_notifier notifier;
    hd_provenance_probe *provenance;
    struct event *beat;
    int beats;
} coordinator;

/* One that was frozen or cut off may have been replaced meanwhile, and must then write nothing. */
static bool is_in_charge(void *context)
{
    coordinator *self = context;
    HD_AUTO(lease) hd_lease stored = {0};
    hd_error ignored;
    if (self->engine->traits.has_successors &&
        hd_lease_load(self->parts.run, &stored, &ignored) == 0)
        self->is_deposed = self->is_deposed || stored.epoch > self->lease.epoch;
    if (self->is_deposed)
        event_base_loopbreak(self->parts.loop);
    return !self->is_deposed;
}

static bool is_own_child(void *context, pid_t child)
{
    const coordinator *self = context;
    return child == hd_uploader_pid(self->uploader) || child == self->notifier.pid ||
           child == hd_provenance_probe_pid(self->provenance) ||
           child == hd_snapshots_pid(self->parts.snapshots);
}

/* Building and freeing the parts */

static void build(coordinator *self, int client)
{
    hd_coordinator_parts *parts = &self->parts;
    const hd_job *job = parts->job;
    hd_engine_traits traits = self->engine->traits;
    parts->recorder = hd_recorder_new(parts->loop, parts->run, job, is_in_charge, self);
    parts->logs = hd_attempt_logs_new(parts->run, job, parts->recorder);
    parts->pool = hd_slot_pool_new(job, self->engine, parts->recorder, parts->epoch);
    parts->spares = hd_spares_new(parts->loop, job, parts->pool, parts->recorder);
    parts->gpus = hd_gpu_shares_new(job, traits.is_remote, parts->pool, parts->recorder);
    parts->stacks = hd_stack_queries_new(parts->loop, parts->pool, job->slot_count);
    parts->boards = hd_boards_new(parts->run, job, parts->recorder);
    parts->signals = hd_user_signals_new(parts->pool, job->slot_count, parts->recorder);
    parts->breakpoints = hd_breakpoint_queue_new(parts);
    parts->sessions = hd_session_relay_new(parts);
    self->keep_plan = hd_keep_plan_for(job, parts->run, traits.is_remote, traits.shares_files);
    self->keep_plan.stages_checkpoints |= traits.serves_store;
    parts->snapshots = hd_snapshots_new(parts, self->keep_plan);
    self->controller = hd_controller_new(parts, self->engine);
    self->router = (hd_router){parts, self->controller};
    hd_slot_pool_listen(parts->pool, hd_router_route, &self->router);
    hd_breakpoint_queue_listen(parts->breakpoints, hd_router_rest, &self->router);
    self->lender = (hd_engine_lender){parts, self->controller, is_own_child, self};
    self->clients = hd_clients_new(parts, self->controller, client);
}

/* Ends all that still adds to the record. */
static void close_services(coordinator *self)
{
    hd_controller_close(self->controller);
    hd_snapshots_free(HD_TAKE(self->parts.snapshots));
    hd_boards_free(HD_TAKE(self->parts.boards));
    hd_run_release_space(self->parts.run);
}

static void close_links(coordinator *self)
{
    hd_acceptor_close(HD_TAKE(self->acceptor));
    hd_clients_free(HD_TAKE(self->clients));
    hd_slot_pool_hang_up(self->parts.pool, false);
}

static void free_parts(coordinator *self)
{
    hd_coordinator_parts *parts = &self->parts;
    hd_controller_free(self->controller);
    hd_session_relay_free(parts->sessions);
    hd_breakpoint_queue_free(parts->breakpoints);
    hd_user_signals_free(parts->signals);
    hd_stack_queries_free(parts->stacks);
    hd_gpu_shares_free(parts->gpus);
    hd_spares_free(parts->spares);
    hd_slot_pool_free(parts->pool);
    hd_attempt_logs_free(parts->logs);
    hd_recorder_free(parts->recorder);
    hd_drop_notifier(&self->notifier);
    hd_drop_lease(&self->lease);
    event_base_free(parts->loop);
}

/* Taking charge */

static int take_next_epoch(coordinator *self, hd_error *err)
{
    HD_AUTO(lease) hd_lease earlier = {0};
    int loaded = hd_lease_load(self->parts.run, &earlier, err);
    self->parts.epoch = self->lease.epoch = earlier.epoch + 1;
    return loaded < 0 && err->cause != ENOENT ? -1 : 0;
}

static void on_arrival(void *context, hd_link *link, const hd_message *first)
{
    coordinator *self = context;
    if (first->kind == HD_MSG_JOINED)
        hd_slot_pool_admit(self->parts.pool, link, first);
    else
        hd_clients_admit(self->clients, link, first);
}

static int start_listening(coordinator *self, hd_error *err)
{
    hd_coordinator_parts *parts = &self->parts;
    if (self->engine->own_address
            ? self->engine->own_address(parts->job, &parts->address, err) < 0
            : hd_net_interface_address(parts->job->interface, &parts->address, err) < 0)
        return -1;
    self->acceptor = hd_acceptor_open(parts->loop, parts->job, &parts->address,
                                      self->engine->traits.listens_everywhere,
                                      self->engine->traits.is_remote ? parts->run->secret : NULL,
                                      on_arrival, self, &self->lease.address, err);
    return self->acceptor ? 0 : -1;
}

static void on_store_news(void *recorder, const char *message)
{
    hd_recorder_warn(recorder, "%s", message);
}

static json_t *load_summary(const hd_run *run, hd_error *err)
{
    return hd_run_load(run, HD_SUMMARY_FILE, err);
}

static int take_charge(coordinator *self, hd_error *err)
{
    const hd_coordinator_parts *parts = &self->parts;
    hd_error ignored;                      /* the client's notifier then posts alone */
    if (self->engine->traits.is_submitted) /* before the engine starts any thread */
        hd_notifier_start(&self->notifier, parts->job, parts->run, HD_NOTIFIER_COORDINATOR,
                          load_summary, &ignored);
    if (start_listening(self, err) < 0)
        return -1;
    hd_engine_host host = hd_engine_host_of(&self->lender, self->lease.address);
    if (hd_slot_pool_open_engine(parts->pool, &host, &self->lease.handle, err) < 0 ||
        hd_lease_renew(parts->run, &self->lease, err) < 0 ||
        hd_controller_recover(self->controller, !self->keep_plan.keeps_workdir, err) < 0)
        return -1;
    if (parts->epoch > 1) /* the agents tell again of the boards that are still there */
        hd_endpoints_remove(parts->run);
    if (hd_run_is_spooled(parts->run) &&
        !(self->uploader =
              hd_uploader_start(parts->loop, parts->run, on_store_news, parts->recorder, err)))
        return -1;
    hd_controller_begin(self->controller, hd_json_text(self->lease.handle, "application", NULL));
    return 0;
}

/* Serving */

HD_CALLBACK(on_beat)
{
    coordinator *self = context;
    if (!is_in_charge(self))
        return;
    hd_acceptor_beat(self->acceptor);
    hd_clients_beat(self->clients);
    hd_slot_pool_beat(self->parts.pool);
    hd_uploader_tend(self->uploader);
    hd_snapshots_tend(self->parts.snapshots);
    hd_error ignored; /* tried again long before it expires */
    if (++self->beats % BEATS_TO_RENEW == 0)
        hd_lease_renew(self->parts.run, &self->lease, &ignored);
    hd_loop_after(self->beat, HD_BEAT_MS);
}

static void on_signal(int fd, short what, void *context)
{
    (void)what;
    coordinator *self = context;
    for (struct signalfd_siginfo info; read(fd, &info, sizeof info) == sizeof info;) {
        if (info.ssi_signo == SIGCHLD) {
            hd_slot_pool_reap(self->parts.pool);
        } else if (self->engine->inquire) {
            hd_evictions_note_signal(hd_controller_evictions(self->controller));
        } else if (self->engine->traits.is_submitted) {
            /* A cluster signals to kill the run, but also to move the coordinator. A reader asks it
             * which. */
            hd_engine_host_depose(&self->lender);
        } else {
            HD_AUTO(text)
            char *message = hd_format("stopped because its coordinator got %s",
                                      hd_show_signal((int)info.ssi_signo).text);
            hd_controller_stop(self->controller, false, message);
        }
    }
}

static void on_user_signal(int fd, short what, void *signals)
{
    (void)what;
    for (int signal; (signal = hd_process_next_signal(fd));)
        hd_user_signals_pass_on(signals, signal, true);
}

static void serve(coordinator *self)
{
    const hd_coordinator_parts *parts = &self->parts;
    HD_AUTO(fd) int signal_fd = hd_process_signal_fd();
    struct event *signals = hd_loop_watch(parts->loop, signal_fd, on_signal, self);
    HD_AUTO(fd) int user_signal_fd = hd_process_user_signal_fd();
    struct event *user_signals =
        hd_loop_watch(parts->loop, user_signal_fd, on_user_signal, parts->signals);
    self->beat = hd_loop_timer(parts->loop, on_beat, self);
    hd_loop_after(self->beat, HD_BEAT_MS);
    hd_clients_tell_owner(self->clients, HD_MESSAGE(HD_MSG_BEGUN));
    self->provenance =
        hd_provenance_probe_start(parts->loop, parts->run, parts->job, parts->recorder);
    while (!hd_controller_is_done(self->controller) && !self->is_deposed &&
           event_base_loop(parts->loop, EVLOOP_ONCE) == 0)
        continue;
    event_free(signals);
    event_free(user_signals);
    event_free(self->beat);
}

/* Winding up */

static void record_own_failure(const coordinator *self, const hd_error *err)
{
    HD_AUTO(json)
    json_t *cause =
        json_pack("{sn ss so so si}", "task", "kind", hd_faults[HD_FAULT_SETUP].name, "message",
                  hd_json_string(err->text), "hint",
                  hd_json_string(err->hint[0] ? err->hint : NULL), "exit_status", HD_EXIT_FAILURE);
    hd_recorder_write(self->parts.recorder,
                      HD_MESSAGE(HD_MSG_FINISHED, .end = {cause, "failed", HD_EXIT_FAILURE}));
}

static void wind_up(coordinator *self)
{
    hd_recorder *recorder = self->parts.recorder;
    hd_provenance_probe_finish(HD_TAKE(self->provenance)); /* the agents are exiting meanwhile */
    hd_error err;
    bool is_saved = hd_recorder_save(recorder, &err) == 0;
    HD_AUTO(json) json_t *summary = hd_summary_outline(hd_recorder_summary(recorder));
    hd_slot_pool_close_engine(self->parts.pool, summary);
    hd_clients_tell_owner(
        self->clients,
        HD_MESSAGE(HD_MSG_OUTCOME, .outcome = {summary, is_saved ? NULL : err.text}));
    hd_uploader_finish(HD_TAKE(self->uploader));
    close_links(self);
}

/* Sends the agents away, and shows readers a run that waits in a queue. */
static void requeue(coordinator *self)
{
    hd_slot_pool_hang_up(self->parts.pool, true);
    hd_summary_set(hd_recorder_summary(self->parts.recorder), "status", json_string("pending"));
    hd_replace(&self->lease.address, NULL);
    hd_error ignored; /* readers then find the address dead */
    hd_lease_renew(self->parts.run, &self->lease, &ignored);
}

/* The record goes first: once the cluster knows of the end, it may kill us and revoke our rights.
 */
static void wind_up_on_cluster(coordinator *self)
{
    if (hd_controller_awaits_successor(self->controller))
        requeue(self);
    hd_provenance_probe_finish(HD_TAKE(self->provenance));
    hd_error err;
    if (hd_recorder_save(self->parts.recorder, &err) < 0)
        hd_error_print(&err);
    hd_uploader_finish(HD_TAKE(self->uploader));
    hd_clients_tell_readers(self->clients, HD_MESSAGE(HD_MSG_OUTCOME));
    close_links(self);
    hd_notifier_wake(&self->notifier, NOTIFY_MS);
    hd_slot_pool_close_engine(self->parts.pool,
                              hd_summary_json(hd_recorder_summary(self->parts.recorder)));
}

int hd_coordinator_run(const hd_job *job, const hd_run *run, int client)
{
    hd_process_raise_file_limit();
    hd_error err;
    coordinator self = {.parts = {.run = run, .job = job}};
    if (!(self.engine = hd_engine_find(job->engine, &err)) ||
        !hd_framework_find(job->framework, &err) || !(self.parts.loop = hd_loop_new(&err)))
        return hd_error_print(&err);
    bool has_epoch = take_next_epoch(&self, &err) == 0;
    build(&self, client);
    if (has_epoch && take_charge(&self, &err) == 0)
        serve(&self);
    else if (self.engine->traits.is_submitted) /* it shows our last words, and may try elsewhere */
        _exit(hd_error_print(&err));
    else
        record_own_failure(&self, &err);
    if (!is_in_charge(&self)) /* all that it holds is its successor's now */
        _exit(HD_EXIT_FAILURE);
    close_services(&self);
    (self.engine->traits.is_submitted ? wind_up_on_cluster : wind_up)(&self);
    free_parts(&self);
    return 0;
}
