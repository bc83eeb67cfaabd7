#include "engine/yarn/master.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread_job.h"
#include "engine/yarn/keytab.h"
#include "engine/yarn/renewal.h"
#include "engine/yarn/slots.h"
#include "engine/yarn/tokens.h"
#include "engine/yarn/tracking.h"
#include "hadoop/rpc/manager.h"

enum { BEAT_MS = 1000, EAGER_BEAT_MS = 50, FINISH_BEAT_MS = 20 };
/* After an agent has hung up, its container's end is asked for this often, and for this long. */
enum { HUNG_UP_BEAT_MS = 20, HUNG_UP_MS = 1500 };
enum { CALL_PATIENCE_MS = 2000, FINISH_PATIENCE_MS = 120000 };
enum { SUCCEEDED = 1, FAILED, KILLED };

#define NOT_REGISTERED "ApplicationMasterNotRegisteredException"

typedef struct {
    hd_engine_host host;
    hd_yarn_slots *slots;
    hd_http_server *tracking; /* NULL if it got no port */
    struct event *beat;
    bool registered, refused;
    bool knows_nodes; /* a ResourceManager has said how many it has */
    int last_reply;
    int64_t awaits_ending_until_ms;

    /* While a call is under way, these belong to its thread. */
    hd_thread_job *calling;
    hd_manager *manager;
    ProtobufCMessage *request, *reply; /* a request is kept until it is answered */
    hd_error problem;
} hd_master;

static Yarn__Register *registration(const hd_master *self)
{
    HD_AUTO(text) char *url = self->tracking ? hd_http_server_url(self->tracking) : NULL;
    return hd_yarn_copy(&HD_YARN(Register, register, .host = (char *)(hd_getenv("NM_HOST") ?: ""),
                                 .port = -1, .tracking_url = url)
                             .base);
}

static void call(void *context)
{
    hd_master *self = context;
    bool registers = self->request->descriptor == &yarn__register__descriptor;
    self->reply = hd_manager_call(
        self->manager, registers ? "registerApplicationMaster" : "allocate", self->request,
        registers ? &yarn__register_reply__descriptor : &yarn__allocate_reply__descriptor,
        CALL_PATIENCE_MS, &self->problem);
}

static void refuse(hd_master *self, const hd_error *why)
{
    self->refused = true;
    self->host.cluster->refused(self->host.context, why);
}

static void begin_anew(hd_master *self)
{
    self->registered = true;
    self->last_reply = 0;
    hd_yarn_slots_forget_told(self->slots);
}

static void on_registered(hd_master *self, const Yarn__RegisterReply *reply)
{
    /* Just after a restart, a ResourceManager may know too few of its nodes to say. */
    bool is_first = !self->knows_nodes && !reply->n_earlier;
    begin_anew(self);
    hd_yarn_slots_on_registered(self->slots, reply);
    /* No client can learn a queue's own limit. */
    HD_AUTO(text) char *whose = hd_format("the queue %s", reply->queue);
    hd_error why;
    if (is_first &&
        hd_yarn_check_largest(self->host.job, hd_yarn_size(reply->largest), whose, &why) < 0)
        refuse(self, &why);
}

static void on_allocated(hd_master *self, const Yarn__AllocateReply *reply)
{
    self->last_reply = reply->number;
    if (reply->token) {
        hd_token rolled = hd_yarn_token(reply->token);
        hd_manager_set_token(self->manager, &rolled);
    }
    self->knows_nodes = reply->node_count;
    if (reply->n_endings)
        self->awaits_ending_until_ms = 0;
    hd_yarn_slots_on_allocated(self->slots, reply);
}

static bool is_registered_twice(const hd_master *self)
{
    return strstr(self->problem.text, "already registered");
}

static void on_problem(hd_master *self)
{
    if (hd_manager_threw(self->manager, NOT_REGISTERED)) {
        self->registered = false;
    } else if (is_registered_twice(self)) { /* the first answer was lost */
        begin_anew(self);
    } else if (hd_manager_threw(self->manager, "InvalidResourceRequestException") ||
               hd_manager_threw(self->manager, "InvalidLabelResourceRequestException")) {
        hd_wrap(&self->problem, "YARN refused the request for containers");
        hd_hint(&self->problem, "check --label and the resources against the --queue");
        refuse(self, &self->problem);
    } else {
        hd_error_print(&self->problem);
        self->host.cluster->deposed(self->host.context);
    }
}

static void on_called(void *context)
{
    hd_master *self = context;
    HD_AUTO(proto) ProtobufCMessage *reply = HD_TAKE(self->reply);
    self->calling = NULL;
    /* If it did arrive, only the very same request gets its answer again. Training goes on
     * meanwhile. */
    if (!reply && self->problem.cause == EAGAIN) {
        hd_loop_after(self->beat, EAGER_BEAT_MS);
        return;
    }
    HD_AUTO(proto) ProtobufCMessage *answered = HD_TAKE(self->request);
    bool was_registered = self->registered;
    if (!reply)
        on_problem(self);
    else if (was_registered)
        on_allocated(self, (const Yarn__AllocateReply *)reply);
    else
        on_registered(self, (const Yarn__RegisterReply *)reply);
    int64_t since_ms = hd_yarn_slots_waiting_since_ms(self->slots);
    int64_t waited_ms = hd_clock_steady_ms() - since_ms;
    if (was_registered != self->registered)
        hd_loop_soon(self->beat);
    else if (hd_clock_steady_ms() < self->awaits_ending_until_ms)
        hd_loop_after(self->beat, HUNG_UP_BEAT_MS);
    else
        hd_loop_after(self->beat,
                      since_ms ? HD_MIN(EAGER_BEAT_MS + waited_ms / 50, BEAT_MS) : BEAT_MS);
}

HD_CALLBACK(on_beat)
{
    hd_master *self = context;
    if (self->calling || self->refused)
        return;
    if (!self->request)
        self->request = self->registered ? &hd_yarn_slots_ask(self->slots, self->last_reply)->base
                                         : &registration(self)->base;
    self->calling = hd_thread_job_start(self->host.loop, call, on_called, self);
}

void hd_master_request(void *engine, int slot, int grant)
{
    const hd_master *self = engine;
    hd_yarn_slots_request(self->slots, slot, grant);
}

void hd_master_release(void *engine, int slot, int grant)
{
    (void)grant;
    const hd_master *self = engine;
    hd_yarn_slots_release(self->slots, slot);
}

void hd_master_hung_up(void *engine)
{
    hd_master *self = engine;
    self->awaits_ending_until_ms = hd_clock_steady_ms() + HUNG_UP_MS;
    hd_loop_soon(self->beat);
}

bool hd_master_avoid(void *engine, const char *host)
{
    const hd_master *self = engine;
    return hd_yarn_slots_avoid(self->slots, host);
}

int hd_master_own_address(const hd_job *job, hd_address *address, hd_error *err)
{
    HD_AUTO(manager) hd_manager *manager = hd_manager_new(HD_MANAGER_SCHEDULER, err);
    return manager
               ? hd_net_address_toward(hd_manager_address(manager), job->interface, address, err)
               : -1;
}

void *hd_master_open(const hd_engine_host *host, json_t **handle, hd_error *err)
{
    const hd_token *token =
        hd_credentials_token_of_kind(hd_own_container()->credentials, HD_AM_TOKEN);
    hd_container_id id;
    if (!token || !hd_yarn_read_container(hd_own_container()->id, &id)) {
        hd_fail(err, 0, NULL, "this container is not an ApplicationMaster's");
        return NULL;
    }
    hd_manager *manager = hd_manager_new(HD_MANAGER_SCHEDULER, err);
    if (!manager)
        return NULL;
    hd_manager_set_token(manager, token);
    hd_master *self = HD_NEW(hd_master);
    *self =
        (hd_master){*host, .manager = manager, .beat = hd_loop_timer(host->loop, on_beat, self)};
    self->slots = hd_yarn_slots_new(&self->host, self->beat);
    hd_address address;
    hd_error problem;
    if (hd_master_own_address(host->job, &address, &problem) < 0 ||
        !(self->tracking = hd_tracking_open(&self->host, address.text, &problem)))
        hd_say("there will be no tracking page: %s", problem.text);
    hd_loop_soon(self->beat);
    hd_renewal_start(&self->host);
    *handle = json_pack("{ss}", "application", hd_yarn_app_name(&id.app).text);
    return self;
}

/* If this fails, YARN starts a successor, which finds the run ended and tries again. */
static int unregister(hd_master *self, const Yarn__Finish *finish, hd_error *err)
{
    for (int64_t until_ms = hd_clock_steady_ms() + FINISH_PATIENCE_MS;
         hd_clock_steady_ms() < until_ms; hd_clock_sleep_ms(FINISH_BEAT_MS)) {
        HD_AUTO(proto)
        Yarn__Done *reply = hd_manager_call(self->manager, "finishApplicationMaster", &finish->base,
                                            &yarn__done__descriptor, FINISH_PATIENCE_MS, err);
        if (reply && reply->done)
            return 0;
        if (reply)
            continue;
        if (!hd_manager_threw(self->manager, NOT_REGISTERED))
            return -1;
        self->request = &registration(self)->base;
        call(self);
        hd_drop_proto(&self->request);
        hd_drop_proto(&self->reply);
    }
    return hd_fail(err, ETIMEDOUT, NULL, "telling YARN of the run's end");
}

void hd_master_close(void *engine, const json_t *summary)
{
    hd_master *self = engine;
    /* YARN is given no final URL either, so its link then leads to its own page on the run. */
    hd_http_server_close(HD_TAKE(self->tracking));
    hd_thread_job_join(self->calling);
    hd_drop_proto(&self->request);
    hd_drop_proto(&self->reply);
    const char *status = hd_json_text(summary, "status", "");
    HD_AUTO(text)
    char *words = hd_format("run %s %s%s%s", self->host.run->id, status,
                            hd_equal(status, "succeeded") ? "" : ": ",
                            hd_json_text(json_object_get(summary, "cause"), "message", ""));
    int outcome = hd_equal(status, "succeeded") ? SUCCEEDED
                  : hd_equal(status, "stopped") ? KILLED
                                                : FAILED;
    hd_yarn_keytab_remove(hd_own_container());
    hd_error err;
    if (unregister(self, &HD_YARN(Finish, finish, .diagnostics = words, .outcome = outcome), &err) <
        0)
        hd_error_print(&err);
    hd_yarn_slots_free(self->slots);
    hd_renewal_stop();
    event_free(self->beat);
    hd_manager_free(self->manager);
    free(self);
}
