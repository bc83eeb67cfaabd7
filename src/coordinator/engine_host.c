#include "coordinator/engine_host.h"

#include <signal.h>

#include "agent/agent.h"
#include "coordinator/services/signals.h"

static hd_slot_pool *pool_of(const hd_engine_lender *self)
{
    return self->parts->pool;
}

static hd_recorder *recorder_of(const hd_engine_lender *self)
{
    return self->parts->recorder;
}

static void lost(void *context, int slot, int grant, hd_fault_kind kind, const char *message)
{
    hd_slot_pool_engine_lost(pool_of(context), slot, grant, kind, message);
}

static bool is_exempt(void *context, pid_t child)
{
    const hd_engine_lender *self = context;
    return self->is_own_child(self->context, child);
}

HD_PRINTF(2) static void notice(void *context, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    hd_recorder_notice(recorder_of(context), false, fmt, args);
    va_end(args);
}

HD_PRINTF(2) static void inform(void *context, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    hd_recorder_notice(recorder_of(context), true, fmt, args);
    va_end(args);
}

static void refused(void *context, const hd_error *why)
{
    const hd_engine_lender *self = context;
    hd_attempt_fail(hd_controller_attempt(self->controller), HD_FAULT_ENGINE, why->text, why->hint);
}

void hd_engine_host_depose(void *lender)
{
    /* The uploader still sends the journal. All else is the successor's. */
    hd_recorder_flush(recorder_of(lender));
    /* With any other status, YARN would count a preemption as our own failure. */
    _exit(128 + SIGTERM);
}

static void placed(void *context, int slot, const char *place, const char *host)
{
    hd_slot_pool_place(pool_of(context), hd_slot_pool_slot_at(pool_of(context), slot), place, host);
}

static const char *placement(void *context, int slot)
{
    return hd_slot_pool_placement(pool_of(context), hd_slot_pool_slot_at(pool_of(context), slot));
}

static bool has_joined(void *context, int slot)
{
    return hd_slot_pool_has_joined(pool_of(context), hd_slot_pool_slot_at(pool_of(context), slot));
}

static void excuse_silence(void *context)
{
    hd_slot_pool_excuse_silence(pool_of(context));
}

static void admit(void *context, hd_link *link, const hd_message *joined)
{
    hd_slot_pool_admit(pool_of(context), link, joined);
}

static void fail(void *context, int engine_slot, hd_fault_kind kind, const char *message,
                 const char *hint)
{
    const hd_engine_lender *self = context;
    if (engine_slot < 0) {
        hd_attempt_fail(hd_controller_attempt(self->controller), kind, message, hint);
        return;
    }
    int slot = hd_slot_pool_slot_at(pool_of(self), engine_slot);
    hd_controller_hear(self->controller,
                       HD_MESSAGE(HD_MSG_FAULT, .slot = slot,
                                  .grant = hd_slot_pool_grant(pool_of(self), slot),
                                  .attempt = hd_controller_attempt_number(self->controller),
                                  .fault = {kind, message, hint}));
}

static void stop(void *context, bool force, const char *message)
{
    const hd_engine_lender *self = context;
    hd_controller_stop(self->controller, force, message);
}

static void share(void *context, const char *name, const void *bytes, size_t len)
{
    hd_slot_pool_share(pool_of(context), name, bytes, len);
}

static double progress(void *context)
{
    return hd_summary_progress(hd_recorder_summary(recorder_of(context)));
}

static void evict(void *context, const hd_eviction *eviction)
{
    const hd_engine_lender *self = context;
    hd_evictions_begin(hd_controller_evictions(self->controller), eviction);
}

static void answered(void *context)
{
    const hd_engine_lender *self = context;
    hd_evictions_note_answer(hd_controller_evictions(self->controller));
}

static void requeue_allowed(void *context)
{
    const hd_engine_lender *self = context;
    hd_user_signals_send_waiting(self->parts->signals);
}

static const json_t *summary(void *context)
{
    return hd_summary_json(hd_recorder_summary(recorder_of(context)));
}

hd_engine_host hd_engine_host_of(hd_engine_lender *lender, const char *address)
{
    static const hd_cluster_host cluster = {.notice = notice,
                                            .inform = inform,
                                            .refused = refused,
                                            .deposed = hd_engine_host_depose,
                                            .placed = placed,
                                            .placement = placement,
                                            .has_joined = has_joined,
                                            .excuse_silence = excuse_silence,
                                            .admit = admit,
                                            .fail = fail,
                                            .stop = stop,
                                            .share = share,
                                            .progress = progress,
                                            .evict = evict,
                                            .answered = answered,
                                            .requeue_allowed = requeue_allowed,
                                            .summary = summary};
    const hd_coordinator_parts *parts = lender->parts;
    return (hd_engine_host){parts->loop, parts->job, parts->run,    address,  lender,
                            lost,        is_exempt,  hd_agents_run, &cluster, hd_agents_supervise};
}
