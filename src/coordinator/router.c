#include "coordinator/router.h"

#include "coordinator/pool/spares.h"
#include "coordinator/record/logs.h"
#include "coordinator/services/boards.h"
#include "coordinator/services/breakpoints.h"
#include "coordinator/services/sessions.h"
#include "coordinator/services/signals.h"
#include "coordinator/services/snapshots.h"

static void store_log(const hd_router *self, const hd_message *piece)
{
    hd_message *answer = HD_MESSAGE(HD_MSG_LOGGED, .attempt = piece->attempt);
    if (hd_attempt_logs_store(self->parts->logs, piece, &answer->log))
        hd_controller_note_progress(self->controller, piece->slot);
    hd_slot_pool_send(self->parts->pool, piece->slot, answer);
}

static void note_telemetry(const hd_router *self, const hd_message *message)
{
    hd_attempt_logs_note(self->parts->logs, message);
    if (message->kind == HD_MSG_OUTPUT)
        hd_controller_note_progress(self->controller, message->slot);
    else if (message->kind == HD_MSG_GPU_USE)
        hd_recorder_summarize(self->parts->recorder, message);
}

void hd_router_rest(void *router, int slot)
{
    hd_controller_note_progress(((const hd_router *)router)->controller, slot);
}

void hd_router_route(void *router, const hd_message *message)
{
    const hd_router *self = router;
    const hd_coordinator_parts *parts = self->parts;
    bool is_current = message->attempt == hd_controller_attempt_number(self->controller);
    if (message->slot >= parts->job->slot_count && message->kind != HD_MSG_NOTICE) {
        hd_spares_hear(parts->spares, message);
        return;
    }
    switch (message->kind) {
    case HD_MSG_BEAT:
    case HD_MSG_STANDING_BY: /* repeated by a spare that has been promoted since */
        break;
    case HD_MSG_NOTICE:
        (message->notice.is_news ? hd_recorder_inform : hd_recorder_warn)(parts->recorder, "%s",
                                                                          message->notice.message);
        break;
    case HD_MSG_IMPORT_LOG:
        hd_spares_set_import_log(parts->spares, message->share.payload);
        break;
    case HD_MSG_LOG:
        store_log(self, message);
        break;
    case HD_MSG_OUTPUT:
    case HD_MSG_USAGE:
    case HD_MSG_GPU_USE:
        if (is_current)
            note_telemetry(self, message);
        break;
    case HD_MSG_TENSORBOARD:
        hd_boards_hear(parts->boards, message);
        break;
    case HD_MSG_SIGNAL:
        hd_user_signals_pass_on(parts->signals, message->signal.signal, true);
        break;
    case HD_MSG_STACKS:
        hd_stack_queries_hear(parts->stacks, message);
        break;
    case HD_MSG_PAUSED:
    case HD_MSG_RESUMED:
        hd_breakpoint_queue_hear(parts->breakpoints, message);
        break;
    case HD_MSG_SESSION_OPENED:
    case HD_MSG_SESSION_ABSENT:
    case HD_MSG_SESSION_DATA:
    case HD_MSG_SESSION_ACK:
    case HD_MSG_SESSION_CLOSE:
    case HD_MSG_SAMPLE:
        hd_session_relay_from_agent(parts->sessions, message);
        break;
    case HD_MSG_JOINED:
    case HD_MSG_LOST:
        hd_breakpoint_queue_forget(parts->breakpoints, message->slot);
        hd_session_relay_drop_slot(parts->sessions, message->slot);
        hd_controller_hear(self->controller, message);
        break;
    case HD_MSG_STATUS:
        if (is_current && !message->turn) /* a trial's board is not announced */
            hd_boards_hear(parts->boards, message);
        hd_controller_hear(self->controller, message);
        break;
    default:
        if (hd_message_takes(message, HD_SYNC_TO_AGENT))
            hd_snapshots_hear(parts->snapshots, message);
        else
            hd_controller_hear(self->controller, message);
    }
}
