#include "agent/process/position.h"

#include <inttypes.h>
#include <string.h>

#include "agent/process/frames.h"
#include "agent/uplink/uplink.h"
#include "base/clock.h"
#include "framework/phrases.h"
#include "gang/absence.h"

/* The hook sends no more frames than are compared. */
enum { COMPARED_FRAMES = 40, SHOWN_FRAMES = 10, SHOWN_LINES = 30, LAST_OUTPUT_LINES = 5 };

struct hd_position_tracker {
    const hd_agent_context *agent;
    const hd_child *child;
    const hd_diagnosis *diagnosis;
    pid_t member;
    json_t *told; /* NULL while the hook's answer is awaited, or if it has no hook */
    int64_t told_ms, left_ms;
    bool was_asked, warned;
};

hd_position_tracker *hd_position_tracker_new(const hd_agent_context *agent, const hd_child *child,
                                             const hd_diagnosis *diagnosis)
{
    hd_position_tracker *self = HD_NEW(hd_position_tracker);
    *self = (hd_position_tracker){agent, child, diagnosis};
    return self;
}

void hd_position_tracker_free(hd_position_tracker *self)
{
    json_decref(self->told);
    free(self);
}

static bool says(const hd_position_tracker *self, hd_activity activity)
{
    return hd_equal(hd_json_text(self->told, "state", NULL), hd_activity_names[activity]);
}

/* A Python that the member started, as to evaluate a checkpoint, may well train by itself. */
static void warn_of_training_alone(hd_position_tracker *self, const char *warning)
{
    if (self->member || self->warned)
        return;
    self->warned = true;
    hd_uplink_warn(self->agent->uplink, "%s", warning);
}

void hd_position_tracker_note(hd_position_tracker *self, const hd_hook_message *message)
{
    if (message->event == HD_HOOK_ALONE) {
        warn_of_training_alone(self, message->text);
        return;
    }
    HD_AUTO(json) json_t *told = json_loads(message->text, 0, NULL);
    if (hd_json_flag(told, "is_held_up")) {
        hd_uplink_send(self->agent->uplink, HD_MESSAGE(HD_MSG_HELD_UP));
        return;
    }
    json_decref(self->told);
    self->told = HD_TAKE(told);
    self->told_ms = message->at_us / 1000;
    self->left_ms = says(self, HD_LEFT) ? self->left_ms ?: self->told_ms : 0;
    self->member = message->pid;
    self->was_asked = false;
}

pid_t hd_position_tracker_member(const hd_position_tracker *self)
{
    return self->member;
}

void hd_position_tracker_ask(hd_position_tracker *self)
{
    if (!self->member || says(self, HD_LEFT))
        return;
    json_decref(HD_TAKE(self->told));
    self->was_asked = hd_hook_socket_ask(self->agent->node->hook_socket, self->member);
}

bool hd_position_tracker_awaits_answer(const hd_position_tracker *self)
{
    return self->was_asked && hd_child_status_of(self->child)->running;
}

void hd_position_tracker_waive(const hd_position_tracker *self)
{
    if (self->member && hd_child_status_of(self->child)->running)
        hd_hook_socket_waive(self->agent->node->hook_socket, self->member);
}

static bool is_complaint(const char *error)
{
    return error && hd_diagnosis_grade(error, error) >= HD_SECONDARY;
}

static hd_activity activity_of(const hd_position_tracker *self, const char *dump,
                               const char *problem, bool is_suspended)
{
    const hd_child_status *status = hd_child_status_of(self->child);
    const hd_diagnosis_facts *facts = hd_diagnosis_facts_of(self->diagnosis);
    HD_AUTO(text) char *innermost = hd_frames_innermost(self->agent, dump, 1);
    if (facts->has_failed)
        return facts->secondary >= HD_SECONDARY ? HD_WAITING : HD_UNSEEN;
    if (status->terminated || status->killed || !status->pid)
        return HD_UNSEEN;
    if (is_complaint(hd_json_text(self->told, "error", NULL)))
        return HD_WAITING;
    if (!status->running || says(self, HD_LEFT))
        return HD_LEFT;
    if (says(self, HD_WAITING) || hd_phrases_match(innermost ?: "", HD_PHRASE_WAITING_FRAME))
        return HD_WAITING;
    return is_suspended || says(self, HD_WORKING) ? HD_WORKING
           : dump || problem                      ? HD_ALIVE
                                                  : HD_UNSEEN;
}

static char *last_lines(const char *text)
{
    return hd_last_lines(text, strlen(text), SHOWN_LINES);
}

/* A rank that swallows its error has often printed it. */
static char *lines_of_leaving(const hd_position_tracker *self)
{
    HD_AUTO(text) char *output = hd_diagnosis_last_lines(self->diagnosis);
    HD_AUTO(text) char *last = hd_last_lines(output, strlen(output), LAST_OUTPUT_LINES);
    HD_AUTO(text) char *place = last_lines(hd_json_text(self->told, "lines", ""));
    return hd_format("%s%s%s", last, *place ? "\nIt left from (most recent call last):\n" : "",
                     place);
}

static void add_text(json_t *position, const char *key, char *taken)
{
    if (taken)
        hd_json_set_text(position, key, taken);
    free(taken);
}

static void add_place(const hd_position_tracker *self, const char *dump, json_t *position)
{
    HD_AUTO(text) char *frames = hd_frames_innermost(self->agent, dump, COMPARED_FRAMES);
    if (!frames)
        return;
    add_text(position, "stack", hd_format("%" PRIx64, hd_hash(frames, strlen(frames))));
    add_text(position, "place", hd_frames_locate(self->agent, dump));
    add_text(position, "lines", hd_frames_innermost(self->agent, dump, SHOWN_FRAMES));
}

json_t *hd_position_tracker_describe(const hd_position_tracker *self, const char *dump,
                                     const char *problem, bool is_suspended)
{
    const hd_child_status *status = hd_child_status_of(self->child);
    const hd_diagnosis_facts *facts = hd_diagnosis_facts_of(self->diagnosis);
    hd_activity activity = activity_of(self, dump, problem, is_suspended);
    int64_t now_ms = hd_clock_steady_ms();
    int64_t since_ms = activity == HD_LEFT
                           ? self->left_ms ?: facts->exited_us / 1000
                           : self->told_ms - hd_json_int(self->told, "waited_ms", 0);
    json_t *position = hd_must(
        json_pack("{si ss sI sb sb ss* sO*}", "proc", status->proc, "activity",
                  hd_activity_names[activity], "for_ms", (json_int_t)(now_ms - since_ms), "exited",
                  !status->running, "saw_mismatch", facts->saw_mismatch, "problem", problem,
                  "collectives", json_object_get(self->told, "collectives")));
    json_object_set_new(position, "timed_out",
                        json_boolean(facts->secondary == HD_SECONDARY_TIMEOUT));
    add_text(position, "complaint", hd_copy(facts->has_failed ? facts->complaint : NULL));
    /* One that has given up is compared by where it waited, not by where it is now. */
    const char *first_error = hd_json_text(self->told, "first_error", NULL);
    bool has_given_up = is_complaint(first_error) || facts->has_failed;
    const char *raised_at = hd_json_text(self->told, "stack", NULL);
    add_place(self, facts->crash ?: has_given_up && raised_at ? raised_at : dump, position);
    if (first_error && !is_complaint(first_error)) {
        if (facts->has_failed) /* the place is that of the error, and not of what followed */
            json_object_del(position, "place");
        add_text(position, "error", hd_last_lines(first_error, strcspn(first_error, "\n"), 1));
        add_text(position, "lines", last_lines(hd_json_text(self->told, "lines", "")));
    } else if (activity == HD_LEFT) {
        add_text(position, "lines", lines_of_leaving(self));
    }
    return position;
}
