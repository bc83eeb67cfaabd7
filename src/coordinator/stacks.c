/* Gathers the stacks of all slots, for clients and for the report of a stall. */
#include "record/stacks.h"

#include "coordinator/state.h"

/* A cause is written several times over, so it keeps fewer. */
enum { MOST_GROUPS = 200, MOST_GROUPS_IN_CAUSE = 40 };

struct hd_gathering {
    bool with_threads, for_stall;
    int attempt, owing;
    bool *owes; /* by slot */
    json_t *fold;
    struct event *deadline;
    int query;
};

void hd_stacks_abandon(hd_coordinator *self)
{
    struct hd_gathering *gathering = HD_TAKE(self->gathering);
    if (!gathering)
        return;
    event_free(gathering->deadline);
    json_decref(gathering->fold);
    free(gathering->owes);
    free(gathering);
}

HD_CALLBACK(on_gathered)
{
    hd_coordinator *self = context;
    struct hd_gathering *gathering = self->gathering;
    for (int slot = 0; slot < self->job->slot_count; slot++)
        if (gathering->owes[slot])
            hd_stacks_add(gathering->fold, "process", hd_job_task_name(self->job, slot).text, NULL,
                          "its agent did not answer");
    hd_peers_tell_stacks(self, json_pack("{ss so}", "event", "stacks", "stacks",
                                         hd_stacks_list(gathering->fold, MOST_GROUPS)));
    json_t *event = gathering->for_stall
                        ? json_pack("{ss si so}", "event", "stalled", "attempt", gathering->attempt,
                                    "stacks", hd_stacks_list(gathering->fold, MOST_GROUPS_IN_CAUSE))
                        : NULL;
    hd_stacks_abandon(self);
    if (event)
        hd_coordinator_handle(self, event);
}

void hd_stacks_gather(hd_coordinator *self, bool with_threads, bool for_stall)
{
    const struct hd_gathering *old = self->gathering;
    if (old && !for_stall && old->with_threads >= with_threads)
        return;
    hd_stacks_abandon(self);
    struct hd_gathering *gathering = self->gathering = HD_NEW(struct hd_gathering);
    *gathering = (struct hd_gathering){with_threads,
                                       for_stall,
                                       hd_gang_attempt(self->gang),
                                       .owes = hd_alloc(self->job->slot_count, sizeof(bool)),
                                       hd_must(json_object()),
                                       hd_loop_timer(self->loop, on_gathered, self)};
    /* An agent is asked by both a sweep and its trial, so they count together. */
    gathering->query = ++(self->outer ?: self)->stack_queries;
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        hd_order order = hd_gang_order(self->gang, slot);
        if (order != HD_ORDER_START && order != HD_ORDER_STOP)
            continue;
        gathering->owes[slot] = true;
        gathering->owing++;
        hd_peers_tell_agent(self, slot,
                            json_pack("{ss si sb}", "event", "stacks", "query", gathering->query,
                                      "threads", with_threads));
    }
    hd_loop_after(gathering->deadline, gathering->owing ? HD_STACKS_MS * 2 / 3 : 0);
}

void hd_stacks_hear(hd_coordinator *self, int slot, const json_t *answer)
{
    struct hd_gathering *gathering = self->gathering;
    if (!gathering || !gathering->owes[slot] || hd_json_int(answer, "query", 0) != gathering->query)
        return;
    gathering->owes[slot] = false;
    hd_stacks_merge(gathering->fold, json_object_get(answer, "stacks"));
    if (--gathering->owing == 0)
        hd_loop_after(gathering->deadline, 0);
}
