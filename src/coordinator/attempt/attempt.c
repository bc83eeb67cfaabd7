#include "coordinator/attempt/attempt.h"

#include "base/units.h"
#include "coordinator/attempt/kv_server.h"
#include "coordinator/attempt/layout.h"
#include "coordinator/attempt/nans.h"
#include "coordinator/attempt/survey.h"
#include "coordinator/pool/gpus.h"
#include "coordinator/record/logs.h"
#include "coordinator/services/signals.h"
#include "coordinator/services/snapshots.h"

struct hd_attempt {
    const hd_coordinator_parts *parts;
    hd_attempt_setup setup;
    const hd_job *job;
    hd_members *members;
    hd_layout *layout;
    hd_causes *causes;
    hd_kv_server *kv;  /* NULL until a process needs it */
    hd_nans *nans;     /* NULL until a process reports one */
    hd_survey *survey; /* the latest, or NULL */
    int64_t progress_ms;
    bool cannot_start;

    void *service; /* the framework's, while the attempt runs */
    hd_port service_port;
    hd_appender service_log;
    hd_address service_address; /* these two are from the `attempt_started` event */
    int service_port_number;
};

hd_attempt *hd_attempt_new(const hd_coordinator_parts *parts, hd_attempt_setup setup)
{
    hd_attempt *self = HD_NEW(hd_attempt);
    hd_members *members = hd_members_new(parts->pool, parts->job->slot_count, setup.members);
    *self = (hd_attempt){parts,
                         setup,
                         setup.members.job,
                         members,
                         hd_layout_new(setup.members.job),
                         hd_causes_new(members, setup.gang, setup.members.attempt),
                         .service_port = HD_NO_PORT,
                         .service_log.fd = -1};
    return self;
}

void hd_attempt_end(hd_attempt *self)
{
    if (self->service) {
        self->setup.framework->service->close(HD_TAKE(self->service));
        hd_slot_pool_forward(self->parts->pool, self->parts->address.text,
                             self->service_port.number, false);
    }
    hd_port_release(&self->service_port);
    hd_appender_close(&self->service_log);
    hd_kv_server_free(HD_TAKE(self->kv));
    hd_survey_free(HD_TAKE(self->survey));
    hd_nans_end(HD_TAKE(self->nans));
}

void hd_attempt_free(hd_attempt *self)
{
    hd_attempt_end(self);
    hd_causes_free(self->causes);
    hd_layout_free(self->layout);
    hd_members_free(self->members);
    free(self);
}

const hd_members *hd_attempt_members(const hd_attempt *self)
{
    return self->members;
}

hd_causes *hd_attempt_causes(const hd_attempt *self)
{
    return self->causes;
}

static hd_role_kind kind_of(const hd_attempt *self, int member)
{
    return hd_job_role_of(self->job, member)->kind;
}

int hd_attempt_rank(const hd_attempt *self, int member)
{
    bool has_rank =
        kind_of(self, member) == HD_KIND_TASK && !hd_gang_is_absent(self->setup.gang, member);
    return has_rank ? hd_layout_rank(self->layout, member) : -1;
}

/* From agents to the gang */

static void post(const hd_attempt *self, const hd_message *event)
{
    self->setup.post(self->setup.context, event);
}

static void fail_process(const hd_attempt *self, int member, int proc, hd_failure_message failure)
{
    int slot = hd_members_slot(self->members, member);
    post(self, HD_MESSAGE(HD_MSG_FAULT, .slot = slot, .attempt = self->setup.members.attempt,
                          .proc = proc, .grant = hd_slot_pool_grant(self->parts->pool, slot),
                          .fault = failure));
}

void hd_attempt_fail(hd_attempt *self, hd_fault_kind kind, const char *message, const char *hint)
{
    post(self, HD_MESSAGE(HD_MSG_FAULT, .attempt = self->setup.members.attempt,
                          .fault = {kind, message, hint && *hint ? hint : NULL}));
}

void hd_attempt_note_progress(hd_attempt *self, int slot)
{
    if (kind_of(self, hd_members_find(self->members, slot)) == HD_KIND_TASK)
        self->progress_ms = hd_recorder_now_ms(self->parts->recorder);
}

int64_t hd_attempt_progress_ms(const hd_attempt *self)
{
    return self->progress_ms;
}

static hd_kv_server *kv_of(hd_attempt *self)
{
    if (!self->kv)
        self->kv = hd_kv_server_new(self->parts->loop, self->members, self->setup.gang,
                                    hd_layout_world_size(self->layout), self->parts->epoch);
    return self->kv;
}

/* The framework may object to an exit that the agent took for clean. */
static void hear_exit(hd_attempt *self, int member, const hd_message *exited)
{
    if (kind_of(self, member) == HD_KIND_SIDECAR && exited->status.status &&
        hd_gang_order(self->setup.gang, member) == HD_ORDER_START)
        hd_recorder_warn(
            self->parts->recorder, "the sidecar %s failed with status %d; the run goes on",
            hd_job_process_name(self->job, member, exited->proc).text, exited->status.status);
    hd_failure_message objection = {HD_FAULT_FRAMEWORK};
    if (kind_of(self, member) == HD_KIND_TASK && exited->status.clean) {
        hd_kv_server_rank_left(kv_of(self), member, exited->proc);
        if (self->service)
            objection.message = self->setup.framework->service->objection(
                self->service, hd_attempt_rank(self, member) + exited->proc, &objection.hint);
    }
    hd_message event = *exited;
    if (objection.message) {
        event.status.clean = false;
        fail_process(self, member, exited->proc, objection);
    }
    post(self, &event);
}

static const char *frameworks_hint(const hd_attempt *self, const hd_failure_message *failure)
{
    const hd_framework *framework = self->setup.framework;
    const char *hint = framework->explain ? framework->explain(failure->lines ?: "") : NULL;
    if (!hint && self->service && framework->service->explain)
        hint = framework->service->explain(self->service, failure->status);
    return hint;
}

static void hear_fault(hd_attempt *self, int member, const hd_message *fault)
{
    hd_message event = *fault;
    const hd_failure_message *failure = &fault->fault;
    bool never_started = failure->kind == HD_FAULT_SETUP || failure->kind == HD_FAULT_NOT_FOUND ||
                         failure->kind == HD_FAULT_NOT_EXECUTABLE;
    /* A sidecar is never the run's cause, and one that did not start has no log to say why. */
    if (kind_of(self, member) == HD_KIND_SIDECAR && never_started)
        hd_recorder_warn(self->parts->recorder, "the sidecar %s %s%s%s",
                         hd_job_task_name(self->job, member).text, failure->message,
                         failure->hint ? "; " : "", failure->hint ?: "");
    else if (hd_gang_is_absent(self->setup.gang, member))
        hd_recorder_warn(self->parts->recorder, "%s %s; the run goes on without it",
                         hd_job_task_name(self->job, member).text, failure->message);
    else if (kind_of(self, member) == HD_KIND_TASK && fault->proc >= 0 && !failure->hint)
        event.fault.hint = frameworks_hint(self, failure);
    post(self, &event);
}

void hd_attempt_ask_for_stacks(const hd_attempt *self, hd_stack_query *query)
{
    for (int member = 0; member < self->job->slot_count; member++) {
        hd_order order = hd_gang_order(self->setup.gang, member);
        if (order >= HD_ORDER_START && order <= HD_ORDER_KILL)
            hd_stack_query_ask(query, hd_members_slot(self->members, member),
                               hd_job_task_name(self->job, member));
    }
}

static void take_stacks(hd_attempt *self, const hd_action *action)
{
    hd_survey_free(self->survey);
    self->survey = hd_survey_start(
        self->parts, self->members, action,
        (hd_survey_owner){self->setup.members.attempt, self->setup.post, self->setup.context});
    hd_attempt_ask_for_stacks(self, hd_survey_query(self->survey));
}

void hd_attempt_hear(hd_attempt *self, const hd_message *message)
{
    int member = hd_members_find(self->members, message->slot);
    switch (message->kind) {
    case HD_MSG_KV_SET:
    case HD_MSG_KV_WAIT:
    case HD_MSG_KV_BARRIER:
    case HD_MSG_KV_CANCEL:
    case HD_MSG_KV_RECALL:
        if (message->proc >= 0)
            hd_kv_server_serve(kv_of(self), member, message);
        break;
    case HD_MSG_STATUS:
        if (message->status.metrics || message->status.result)
            hd_attempt_note_progress(self, message->slot);
        break;
    case HD_MSG_NAN:
        if (!self->nans)
            self->nans = hd_nans_new(self->parts->loop, self->parts->recorder, self->job);
        hd_nans_hear(self->nans, member, message);
        break;
    case HD_MSG_HELD_UP:
        if (hd_gang_phase(self->setup.gang) == HD_RUNNING && !hd_survey_query(self->survey))
            take_stacks(self, NULL);
        break;
    case HD_MSG_EXITED:
        hear_exit(self, member, message);
        break;
    case HD_MSG_FAULT:
        hear_fault(self, member, message);
        break;
    default:
        if (hd_message_takes(message, HD_JOURNAL))
            post(self, message);
    }
}

static hd_fault to_fault(hd_attempt *self, const hd_message *event,
                         const hd_failure_message *failure)
{
    hd_fault fault = {failure->kind, hd_members_find(self->members, event->slot), event->proc,
                      .host = -1, .note = hd_causes_add(self->causes, failure)};
    if (failure->after_eviction) { /* it must not take the eviction's place as the cause */
        fault.kind = HD_FAULT_PREEMPTED;
        fault.seen_ms = INT64_MAX / 2;
        return fault;
    }
    fault.status = failure->status;
    fault.suspect = failure->suspect;
    fault.secondary = failure->secondary;
    fault.step = failure->step;
    fault.seen_ms = failure->hung_up_ms;
    if (event->slot >= 0 && failure->host_us > 0) {
        fault.host = hd_slot_pool_host_number(self->parts->pool, event->slot);
        fault.host_us = failure->host_us;
    }
    return fault;
}

/* HD_EVENT_TYPES for an event that does not concern the gang. */
static hd_event_type type_of(hd_message_kind kind)
{
    static const hd_message_kind kinds[HD_EVENT_TYPES] = {
        [HD_ON_BEGIN] = HD_MSG_BEGUN,
        [HD_ON_TICK] = HD_MSG_TICK,
        [HD_ON_STOP] = HD_MSG_STOP,
        [HD_ON_FAULT] = HD_MSG_FAULT,
        [HD_ON_JOINED] = HD_MSG_JOINED,
        [HD_ON_LOST] = HD_MSG_LOST,
        [HD_ON_READY] = HD_MSG_READY,
        [HD_ON_CLEARED] = HD_MSG_CLEARED,
        [HD_ON_EXITED] = HD_MSG_EXITED,
        [HD_ON_DRAINED] = HD_MSG_DRAINED,
        [HD_ON_SAVED] = HD_MSG_SAVED,
        [HD_ON_STACKS] = HD_MSG_STACKS_TAKEN,
        [HD_ON_COMPLETE] = HD_MSG_SEARCH_COMPLETE,
        [HD_ON_INQUIRY] = HD_MSG_INQUIRY,
    };
    hd_event_type type = 0;
    while (type < HD_EVENT_TYPES && kinds[type] != kind)
        type++;
    return type;
}

hd_actions hd_attempt_step(hd_attempt *self, const hd_message *event)
{
    bool is_current = event->attempt == self->setup.members.attempt;
    /* A trial's gang counts its own attempts. */
    hd_event input = {type_of(event->kind), event->time_ms,
                      hd_members_find(self->members, event->slot), event->proc,
                      .attempt = is_current ? hd_gang_attempt(self->setup.gang) : INT32_MIN};
    if (event->kind == HD_MSG_FAULT || event->kind == HD_MSG_LOST || event->kind == HD_MSG_STOP) {
        input.fault = to_fault(self, event, &event->fault);
        input.force = event->fault.force;
        input.is_eviction = event->slot < 0 && event->fault.reason;
    } else if (event->kind == HD_MSG_INQUIRY) {
        input.is_answered = event->inquiry.is_answered;
    } else if (event->kind == HD_MSG_SAVED && event->saved.message) {
        input.fault =
            to_fault(self, event,
                     &(hd_failure_message){HD_FAULT_SAVE, event->saved.message, event->saved.hint});
    } else if (event->kind == HD_MSG_SAVED || event->kind == HD_MSG_EXITED) {
        input.clean = event->kind == HD_MSG_SAVED || event->status.clean;
        input.made_progress = event->kind == HD_MSG_EXITED && event->status.made_progress;
    } else if (event->kind == HD_MSG_TICK) {
        input.progress_ms = event->tick.progress_ms;
        input.transfer_ms = event->tick.transfer_ms;
    } else if (event->kind == HD_MSG_READY && is_current && input.slot >= 0) {
        hd_layout_set_ready(self->layout, input.slot, &event->ready);
    } else if (event->kind == HD_MSG_STACKS_TAKEN && is_current) {
        hd_causes_set_stacks(self->causes, event->stacks.stacks);
    }
    return input.type == HD_EVENT_TYPES ? (hd_actions){0} : hd_gang_step(self->setup.gang, &input);
}

/* The framework's service */

static void print_for_service(void *context, const char *text)
{
    hd_attempt *self = context;
    HD_AUTO(text)
    char *name = hd_format("%s%s%s.stdout", self->job->label, *self->job->label ? "." : "",
                           self->setup.framework->service->name);
    hd_attempt_logs_print(self->parts->logs, &self->service_log, name, text);
    self->progress_ms = hd_recorder_now_ms(self->parts->recorder); /* it prints for the tasks */
}

static void fail_for_service(void *context, const char *message, const char *hint)
{
    hd_attempt_fail(context, HD_FAULT_FRAMEWORK, message, hint);
}

static int rank_for_service(void *context, int member)
{
    const hd_attempt *self = context;
    return hd_layout_rank(self->layout, member);
}

/* The member that has the process with this rank, or -1. */
static int member_with_rank(const hd_attempt *self, int rank)
{
    for (int member = 0; member < self->job->slot_count; member++) {
        int first = hd_attempt_rank(self, member);
        if (kind_of(self, member) == HD_KIND_TASK && first >= 0 && rank >= first &&
            rank < first + hd_job_role_of(self->job, member)->procs)
            return member;
    }
    return -1;
}

static void blame_for_service(void *context, int rank, int status, const char *message)
{
    const hd_attempt *self = context;
    int member = member_with_rank(self, rank);
    if (member < 0)
        return;
    int proc = rank - hd_attempt_rank(self, member);
    /* Its agent can add its last lines, and the time by its host's clock. */
    hd_failure_message failure = {HD_FAULT_EXIT, message, .status = status & 255};
    if (!hd_members_send(self->members, member,
                         HD_MESSAGE(HD_MSG_BLAME, .proc = proc, .fault = failure)))
        fail_process(self, member, proc, failure);
}

static const char *address_for_service(void *context, int rank)
{
    const hd_attempt *self = context;
    int member = member_with_rank(self, rank);
    return member < 0
               ? NULL
               : hd_slot_pool_address(self->parts->pool, hd_members_slot(self->members, member));
}

static int open_service(hd_attempt *self, hd_launch_message *launch, hd_error *err)
{
    const hd_service *service = self->setup.framework->service;
    const char *address = self->parts->address.text;
    hd_port *port = &self->service_port;
    if (hd_port_reserve(address, false, self->job->ports, port->number, port, err) == 0) {
        hd_service_host host = {self->parts->loop,
                                self->job,
                                hd_layout_world_size(self->layout),
                                port->socket,
                                self,
                                print_for_service,
                                fail_for_service,
                                rank_for_service,
                                blame_for_service,
                                address_for_service};
        launch->service_address = address;
        launch->service_port = port->number;
        self->service = service->open(&host, err);
    }
    if (self->service)
        hd_slot_pool_forward(self->parts->pool, address, port->number, true);
    return self->service ? 0 : hd_wrap(err, "the %s could not start", service->name);
}

/* From the gang to agents */

void hd_attempt_launch(hd_attempt *self, hd_launch_message *launch, const hd_error *problem)
{
    hd_error err;
    if (!problem && self->setup.framework->service && open_service(self, launch, &err) < 0)
        problem = &err;
    if ((self->cannot_start = problem))
        hd_attempt_fail(self, HD_FAULT_SETUP, problem->text, problem->hint);
}

void hd_attempt_start(hd_attempt *self, const hd_launch_message *launch)
{
    const hd_slot_pool *pool = self->parts->pool;
    for (int member = 0; member < self->job->slot_count; member++) {
        int slot = hd_members_slot(self->members, member);
        hd_layout_set_host(self->layout, member, hd_slot_pool_host_number(pool, slot),
                           hd_slot_pool_address(pool, slot));
        if (hd_gang_is_absent(self->setup.gang, member))
            hd_layout_leave_out(self->layout, member);
    }
    hd_layout_assign(self->layout);
    snprintf(self->service_address.text, sizeof self->service_address.text, "%s",
             launch->service_address ?: "");
    self->service_port_number = launch->service_port;
    /* The attempt that holds a sweep's slots has no files of its own. */
    for (int member = 0; member < self->job->slot_count && !self->job->lanes; member++)
        if (hd_gang_order(self->setup.gang, member) == HD_ORDER_START)
            hd_snapshots_join(self->parts->snapshots, hd_members_slot(self->members, member),
                              hd_attempt_rank(self, member));
}

static void send_order(const hd_attempt *self, int member)
{
    hd_order_message order = {hd_gang_order(self->setup.gang, member)};
    if (order.order == HD_ORDER_START && self->cannot_start)
        return;
    if (order.order == HD_ORDER_START) {
        hd_layout_describe(self->layout, member, &order);
        hd_gpu_shares_describe(self->parts->gpus, hd_members_slot(self->members, member), &order);
        order.service_address = self->service_port_number ? self->service_address.text : NULL;
        order.service_port = self->service_port_number;
        order.trial_number = self->setup.trial_number;
        order.trial_attempt = self->setup.trial_attempt;
        order.params = self->setup.params;
    }
    hd_members_send(self->members, member, HD_MESSAGE(HD_MSG_ORDER, .order = order));
}

void hd_attempt_perform(hd_attempt *self, const hd_action *action)
{
    if (action->verb == HD_DO_ORDER) {
        send_order(self, action->slot);
    } else if (action->verb == HD_DO_TAKE_STACKS || action->verb == HD_DO_FIND_ABSENT ||
               action->verb == HD_DO_WARN_OF_SILENCE) {
        take_stacks(self, action);
    } else if (action->verb == HD_DO_END_STACKS && hd_survey_query(self->survey)) {
        hd_stack_query_hurry(hd_survey_query(self->survey));
    } else if (action->verb == HD_DO_WARN_OF_RESIZE) {
        hd_user_signals_send_warning(self->parts->signals);
    } else if (action->verb == HD_DO_END_LINGER) {
        const hd_role *role = hd_job_role_of(self->job, action->slot);
        hd_recorder_warn(
            self->parts->recorder, "stopping the %s %s, %s after the tasks ended (--linger)",
            hd_role_kind_names[role->kind], hd_job_task_name(self->job, action->slot).text,
            hd_show_duration(role->linger_ms).text);
    }
}
