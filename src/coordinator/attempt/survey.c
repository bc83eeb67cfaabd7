#include "coordinator/attempt/survey.h"

#include "coordinator/attempt/positions.h"
#include "coordinator/record/recorder.h"
#include "record/stacks.h"

/* A cause is written several times over, so it keeps fewer stacks than a client is sent. */
enum { MOST_STACKS_IN_CAUSE = 40 };

struct hd_survey {
    const hd_coordinator_parts *parts;
    const hd_members *members;
    hd_action action;
    hd_survey_owner owner;
    hd_stack_query *query;
    bool seeks_deadlock;
    hd_positions *positions; /* NULL if only stacks are wanted */
};

static void on_positions(void *context, int slot, json_t *positions)
{
    const hd_survey *self = context;
    hd_positions_add(self->positions, hd_members_find(self->members, slot), positions);
}

static void post_fault(void *context, const hd_message *fault)
{
    const hd_survey *self = context;
    hd_message event = *fault;
    event.slot = hd_members_slot(self->members, fault->slot);
    event.attempt = self->owner.attempt;
    event.grant = hd_slot_pool_grant(self->parts->pool, event.slot);
    self->owner.post(self->owner.context, &event);
}

static bool has_frames(const json_t *stacks)
{
    for (size_t i = 0; i < json_array_size(stacks); i++)
        if (json_object_get(json_array_get(stacks, i), "frames"))
            return true;
    return false;
}

static void on_stacks(void *context, json_t *fold)
{
    hd_survey *self = context;
    self->query = NULL;
    if (self->seeks_deadlock) {
        hd_positions_blame_deadlock(self->positions, post_fault, self);
        return;
    }
    if (self->action.verb == HD_DO_WARN_OF_SILENCE) {
        HD_AUTO(text)
        char *warning = hd_positions_describe_silence(self->positions, self->action.silent_ms);
        hd_recorder_warn(self->parts->recorder, "%s", warning);
        return;
    }
    bool has_stalled = self->action.silent_ms;
    if (self->positions)
        hd_positions_blame(self->positions, has_stalled, post_fault, self);
    HD_AUTO(json) json_t *stacks = hd_stacks_list(fold, MOST_STACKS_IN_CAUSE);
    if (!has_stalled && !has_frames(stacks))
        json_array_clear(stacks);
    self->owner.post(
        self->owner.context,
        HD_MESSAGE(HD_MSG_STACKS_TAKEN, .attempt = self->owner.attempt, .stacks.stacks = stacks));
}

hd_survey *hd_survey_start(const hd_coordinator_parts *parts, const hd_members *members,
                           const hd_action *action, hd_survey_owner owner)
{
    hd_survey *self = HD_NEW(hd_survey);
    bool seeks_deadlock = !action;
    const hd_action find = {HD_DO_FIND_ABSENT};
    action = action ?: &find;
    /* Asking every thread takes time, which only a stall has. */
    bool with_threads = action->verb == HD_DO_FIND_ABSENT && action->silent_ms;
    *self = (hd_survey){parts,
                        members,
                        *action,
                        owner,
                        hd_stack_query_start(parts->stacks, with_threads, on_stacks, self),
                        seeks_deadlock};
    if (action->verb != HD_DO_TAKE_STACKS) {
        self->positions = hd_positions_new(hd_members_job(members));
        hd_stack_query_want_positions(self->query, on_positions);
    }
    return self;
}

void hd_survey_free(hd_survey *self)
{
    if (!self)
        return;
    hd_stack_query_cancel(self->query);
    hd_positions_free(self->positions);
    free(self);
}

hd_stack_query *hd_survey_query(const hd_survey *self)
{
    return self ? self->query : NULL;
}
