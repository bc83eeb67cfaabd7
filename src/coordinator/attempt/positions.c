#include "coordinator/attempt/positions.h"

#include <inttypes.h>

#include "base/units.h"
#include "gang/absence.h"

/* Both arrays have an entry for each process, by member. */
struct hd_positions {
    const hd_job *job;
    int *firsts; /* by member, its first entry; and then the count */
    size_t count;
    hd_position *positions; /* which borrow from the reports */
    struct report {
        int member, proc;
        json_t *json; /* NULL if none has come */
    } * reports;
};

hd_positions *hd_positions_new(const hd_job *job)
{
    hd_positions *self = HD_NEW(hd_positions);
    int *firsts = hd_alloc(job->slot_count + 1, sizeof(int));
    for (int member = 0; member < job->slot_count; member++)
        firsts[member + 1] = firsts[member] + hd_job_shape_of(job, member).procs;
    size_t count = firsts[job->slot_count];
    *self = (hd_positions){job, firsts, count, hd_alloc(count, sizeof(hd_position)),
                           hd_alloc(count, sizeof(struct report))};
    return self;
}

void hd_positions_free(hd_positions *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        json_decref(self->reports[i].json);
    free(self->reports);
    free(self->positions);
    free(self->firsts);
    free(self);
}

static hd_position decode(const json_t *json)
{
    hd_position position = {
        .has_error = hd_json_text(json, "error", NULL),
        .saw_mismatch = hd_json_flag(json, "saw_mismatch"),
        .stack = hd_json_text(json, "stack", NULL),
        .for_ms = HD_MIN(HD_MAX(hd_json_int(json, "for_ms", 0), 0), INT64_MAX / 4),
    };
    for (hd_activity activity = 0; activity < HD_ACTIVITIES; activity++)
        if (hd_equal(hd_activity_names[activity], hd_json_text(json, "activity", NULL)))
            position.activity = activity;
    const json_t *list = json_object_get(json, "collectives");
    position.collective_count = HD_MIN(json_array_size(list), (size_t)HD_RECENT_COLLECTIVES);
    for (size_t i = 0; i < position.collective_count; i++) {
        const json_t *one = json_array_get(list, i);
        position.collectives[i] =
            (hd_collective){hd_json_text(one, "group", ""), hd_json_int(one, "number", 0),
                            hd_json_text(one, "operation", "")};
    }
    return position;
}

void hd_positions_add(hd_positions *self, int member, json_t *list)
{
    const hd_role *role = hd_job_role_of(self->job, member);
    for (size_t i = 0; i < json_array_size(list) && role->kind == HD_KIND_TASK; i++) {
        json_t *json = json_array_get(list, i);
        int64_t proc = hd_json_int(json, "proc", -1);
        if (proc < 0 || proc >= self->firsts[member + 1] - self->firsts[member])
            continue;
        int number = self->firsts[member] + (int)proc;
        json_decref(self->reports[number].json);
        self->reports[number] = (struct report){member, (int)proc, json_incref(json)};
        self->positions[number] = decode(json);
    }
}

static char *with_name(const hd_positions *self, size_t number, const char *words)
{
    const struct report *report = &self->reports[number];
    return hd_format("%s %s", hd_job_process_name(self->job, report->member, report->proc).text,
                     words);
}

/* What the process entered at the turn of the mismatch; NULL if there is none. */
static const hd_collective *entered_by(const hd_position *position, const hd_absence *found)
{
    for (size_t i = 0; i < position->collective_count && found->entered; i++)
        if (hd_equal(position->collectives[i].group, found->entered->group) &&
            position->collectives[i].number == found->entered->number)
            return &position->collectives[i];
    return NULL;
}

static char *describe_deed(const json_t *report, const hd_absence *found,
                           const hd_collective *entered)
{
    const char *place = hd_json_text(report, "place", NULL);
    if (found->kind == HD_FAULT_LEFT_EARLY)
        return hd_copy(hd_json_flag(report, "exited") ? "exited with status 0"
                                                      : "left its process group");
    if (found->kind == HD_FAULT_MISMATCH)
        return hd_format("entered %s%s%s", entered ? entered->operation : "another collective",
                         place ? " from " : "", place ?: "");
    if (found->is_late)
        return hd_copy("came too late,");
    return place ? hd_format("was in %s", place)
                 : hd_format("was absent (%s)", hd_json_text(report, "problem", "it has no stack"));
}

static char *describe_others(const hd_absence *found, const hd_collective *awaited)
{
    bool is_one = found->others == 1;
    const char *verb = found->kind == HD_FAULT_MISMATCH ? (awaited ? "entered" : "waited")
                       : found->others_wait             ? "waited for it"
                                                        : "were at one place";
    HD_AUTO(text)
    char *collective = awaited ? hd_format("%s %s, collective %" PRId64 " of group %s",
                                           found->kind == HD_FAULT_MISMATCH ? "" : " in",
                                           awaited->operation, awaited->number, awaited->group)
                               : NULL;
    return found->others ? hd_format(" while %zu other process%s %s%s", found->others,
                                     is_one ? "" : "es", verb, collective ?: "")
                         : hd_copy("");
}

/* In words that follow the process's name. */
static char *describe(const hd_positions *self, const hd_absence *found, size_t number)
{
    const json_t *report = self->reports[number].json;
    const hd_collective *entered = entered_by(&self->positions[number], found);
    /* Where the two sides of a mismatch are equally many, both are named. */
    bool is_other_side = entered && hd_equal(entered->operation, found->awaited->operation);
    HD_AUTO(text) char *deed = describe_deed(report, found, entered);
    HD_AUTO(text)
    char *others = describe_others(found, is_other_side ? found->entered : found->awaited);
    const char *error = hd_json_text(report, "error", NULL);
    return error ? hd_format("raised %s, and then %s%s", error, deed, others)
                 : hd_format("%s%s", deed, others);
}

static const char *hint_for(const hd_absence *found, const hd_position *position)
{
    if (position->has_error)
        return "the exception was caught or held up; let it end the process, with no collective on "
               "its way out";
    if (found->kind == HD_FAULT_LEFT_EARLY)
        return "every rank must take the same steps: look for a swallowed error, uneven data, or a "
               "stop that one rank decided alone";
    if (found->kind == HD_FAULT_MISMATCH)
        return "every rank must call the same collectives in the same order: look for a condition "
               "on the rank, or uneven data";
    return "if it was only slow, raise the timeout of the process group";
}

/* A timeout says more than the broken connections that follow from it. */
static char *find_complaint(const hd_positions *self, size_t absent)
{
    size_t best = absent;
    for (size_t i = 0; i < self->count; i++)
        if (i != absent && hd_json_text(self->reports[i].json, "complaint", NULL) &&
            (best == absent || (hd_json_flag(self->reports[i].json, "timed_out") &&
                                !hd_json_flag(self->reports[best].json, "timed_out"))))
            best = i;
    return best == absent
               ? NULL
               : with_name(self, best, hd_json_text(self->reports[best].json, "complaint", ""));
}

void hd_positions_blame(const hd_positions *self, bool has_stalled,
                        void (*take)(void *context, const hd_message *fault), void *context)
{
    hd_absence found = hd_absence_find(self->positions, self->count);
    for (const size_t *number = found.absent; number < found.absent + found.count; number++) {
        const struct report *report = &self->reports[*number];
        HD_AUTO(text) char *words = describe(self, &found, *number);
        HD_AUTO(text)
        char *stall = hd_format("%s; no task wrote output or a report for %s", words,
                                hd_show_duration(self->job->stall_timeout_ms).text);
        HD_AUTO(text) char *noticed = find_complaint(self, *number);
        bool is_slow = found.kind == HD_FAULT_ABSENT && !self->positions[*number].has_error;
        take(context,
             HD_MESSAGE(HD_MSG_FAULT, .slot = report->member, .proc = report->proc,
                        .fault = {.kind = found.kind,
                                  .message = has_stalled ? stall : words,
                                  .hint = has_stalled && is_slow
                                              ? "if it was only slow, raise --stall-timeout"
                                              : hint_for(&found, &self->positions[*number]),
                                  /* A stall's report has all the stacks anyway. */
                                  .lines = has_stalled && is_slow
                                               ? NULL
                                               : hd_json_text(report->json, "lines", NULL),
                                  .noticed = noticed}));
    }
}

void hd_positions_blame_deadlock(const hd_positions *self,
                                 void (*take)(void *context, const hd_message *fault),
                                 void *context)
{
    hd_absence found = hd_absence_find(self->positions, self->count);
    if (!hd_absence_is_deadlock(&found, self->positions))
        return;
    const struct report *report = &self->reports[found.absent[0]];
    HD_AUTO(text) char *words = describe(self, &found, found.absent[0]);
    take(context, HD_MESSAGE(HD_MSG_FAULT, .slot = report->member, .proc = report->proc,
                             .fault = {.kind = HD_FAULT_EXCEPTION,
                                       .reason = hd_faults[found.kind].name,
                                       .status = 1, /* as if the exception had ended it */
                                       .message = words,
                                       .hint = hint_for(&found, &self->positions[found.absent[0]]),
                                       .lines = hd_json_text(report->json, "lines", NULL)}));
}

char *hd_positions_describe_silence(const hd_positions *self, int64_t silent_ms)
{
    hd_absence found = hd_absence_find(self->positions, self->count);
    size_t shown = found.count ? found.absent[0] : 0;
    while (!found.count && shown + 1 < self->count && !self->positions[shown].stack)
        shown++;
    const json_t *report = self->reports[shown].json;
    const char *place = hd_json_text(report, "place", NULL),
               *lines = hd_json_text(report, "lines", NULL);
    HD_AUTO(text)
    char *words = found.count ? describe(self, &found, shown)
                  : place     ? hd_format("was in %s, and no process stands out", place)
                              : NULL;
    HD_AUTO(text) char *sentence = words ? with_name(self, shown, words) : NULL;
    return hd_format("no task has written output or a report for %s. The run goes on; "
                     "--stall-timeout would end it%s%s%s%s",
                     hd_show_duration(silent_ms).text, words ? ". " : "", sentence ?: "",
                     words && lines ? ":\n" : "", words ? lines ?: "" : "");
}
