#include "gang/absence.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* Ranks of a healthy gang may reach a collective this far apart. */
enum { USUAL_SPREAD_MS = 2000 };

const char *const hd_activity_names[HD_ACTIVITIES] = {"unseen", "alive", "working", "waiting",
                                                      "left"};

/* A process, in a list that is sorted so that processes which agree are neighbours. */
typedef struct {
    const hd_position *position;
    size_t index;
    const hd_collective *collective;
    size_t alike; /* how many agree with it, itself included */
} entry;

typedef int comparison(const void *left, const void *right);

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_turns(const hd_collective *a, const hd_collective *b)
{
    return strcmp(a->group, b->group) ?: compare(a->number, b->number);
}

static int by_collective(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    return compare_turns(a->collective, b->collective)
               ?: strcmp(a->collective->operation, b->collective->operation);
}

static int by_stack(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    return strcmp(a->position->stack ?: "", b->position->stack ?: "");
}

static int by_suspicion(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    int64_t earlier = a->position->activity == HD_LEFT && !a->collective
                          ? compare(b->position->for_ms, a->position->for_ms)
                          : 0;
    return compare(b->position->has_error, a->position->has_error)
               ?: compare((int64_t)a->alike, (int64_t)b->alike)
               ?: (int)earlier
                  ?: compare((int64_t)a->index, (int64_t)b->index);
}

static void count_alike(entry *entries, size_t count, comparison *order)
{
    qsort(entries, count, sizeof *entries, order);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && order(&entries[start], &entries[end]) == 0)
            end++;
        for (size_t i = start; i < end; i++)
            entries[i].alike = end - start;
    }
}

/* Names the most suspect entry, and those that nothing sets apart from it. */
static void name_absent(hd_absence *found, hd_fault_kind kind, entry *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, by_suspicion);
    found->kind = kind;
    for (const entry *one = entries; one < entries + HD_MIN(count, (size_t)HD_MOST_ABSENT); one++)
        if (one->alike == entries->alike &&
            one->position->has_error == entries->position->has_error)
            found->absent[found->count++] = one->index;
}

static void name_mismatch(hd_absence *found, entry *entries, size_t count)
{
    name_absent(found, HD_FAULT_MISMATCH, entries, count);
    found->entered = entries->collective;
    found->others = 0;
    for (const entry *one = entries; one < entries + count; one++) {
        if (by_collective(one, entries) != 0 && one->alike > found->others) {
            found->awaited = one->collective;
            found->others = one->alike;
        }
    }
}

/* Ranks that entered different operations at the same turn of a group. */
static void find_mismatch(const hd_position *positions, size_t count, entry *entries,
                          hd_absence *found)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < positions[i].collective_count; k++)
            entries[total++] = (entry){&positions[i], i, &positions[i].collectives[k]};
    count_alike(entries, total, by_collective);
    for (size_t start = 0, end = 0; start < total && !found->count; start = end) {
        while (end < total && !compare_turns(entries[start].collective, entries[end].collective))
            end++;
        if (entries[start].alike < end - start)
            name_mismatch(found, entries + start, end - start);
    }
}

static size_t select_entries(const hd_position *positions, size_t count, hd_activity first,
                             hd_activity last, entry *entries)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (positions[i].activity >= first && positions[i].activity <= last)
            entries[total++] = (entry){&positions[i], i};
    return total;
}

static void find_left(const hd_position *positions, size_t count, entry *entries, hd_absence *found)
{
    name_absent(found, HD_FAULT_LEFT_EARLY, entries,
                select_entries(positions, count, HD_LEFT, HD_LEFT, entries));
}

/* A process of which only the stack is known is waiting too if it is where a waiting one is. */
static void find_elsewhere(const hd_position *positions, size_t count, entry *entries,
                           hd_absence *found)
{
    size_t total = select_entries(positions, count, HD_ALIVE, HD_WAITING, entries), kept = 0;
    count_alike(entries, total, by_stack);
    hd_activity wanted = HD_ALIVE;
    for (size_t i = 0; i < total; i++)
        if (entries[i].position->activity == HD_WORKING)
            wanted = HD_WORKING;
    for (size_t start = 0, end = 0; start < total; start = end) {
        bool waits = false;
        end = start + entries[start].alike;
        for (size_t i = start; i < end && entries[i].position->stack; i++)
            waits = waits || entries[i].position->activity == HD_WAITING;
        for (size_t i = start; i < end; i++)
            if (entries[i].position->activity == wanted && (wanted == HD_WORKING || !waits))
                entries[kept++] = entries[i];
    }
    name_absent(found, HD_FAULT_ABSENT, entries, kept);
}

static const hd_collective *last_collective(const hd_position *position)
{
    size_t count = position->collective_count;
    return count ? &position->collectives[count - 1] : NULL;
}

static void find_late(const hd_position *positions, size_t count, const hd_position *earliest,
                      entry *entries, hd_absence *found)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const hd_collective *last = last_collective(&positions[i]);
        if (last && compare_turns(last, found->awaited) == 0 &&
            2 * positions[i].for_ms < earliest->for_ms - USUAL_SPREAD_MS)
            entries[kept++] = (entry){&positions[i], i};
    }
    name_absent(found, HD_FAULT_ABSENT, entries, kept);
    found->is_late = kept > 0;
}

/* Keeps the entries whose stack is not that of most. Returns how many have that one, or 0. */
static size_t keep_minority(entry *entries, size_t *count)
{
    size_t total = *count, majority = 0;
    count_alike(entries, total, by_stack);
    *count = 0;
    for (size_t i = 0; i < total; i++) {
        if (entries[i].position->stack && 2 * entries[i].alike > total && total > 1)
            majority = entries[i].alike;
        else if (entries[i].position->stack)
            entries[(*count)++] = entries[i];
    }
    return majority;
}

/* The rank that finds a mismatch aborts, and its record of collectives is lost. Its stack is not.
 */
static void find_mismatch_by_stack(const hd_position *positions, size_t count, entry *entries,
                                   hd_absence *found)
{
    size_t kept = select_entries(positions, count, HD_ALIVE, HD_WAITING, entries);
    size_t majority = keep_minority(entries, &kept);
    if (!majority || !kept)
        return;
    name_absent(found, HD_FAULT_MISMATCH, entries, kept);
    found->others = majority;
    found->awaited = NULL;
}

/* With no sign of who waits, a process stands out if most of the others are at one place, or if
 * they have all finished. */
static void find_odd(const hd_position *positions, size_t count, entry *entries, hd_absence *found)
{
    size_t left = select_entries(positions, count, HD_LEFT, HD_LEFT, entries);
    size_t kept = select_entries(positions, count, HD_ALIVE, HD_WORKING, entries);
    found->others = keep_minority(entries, &kept);
    name_absent(found, HD_FAULT_ABSENT, entries, found->others || left + 1 == count ? kept : 0);
}

hd_absence hd_absence_find(const hd_position *positions, size_t count)
{
    hd_absence found = {0};
    const hd_position *earliest = NULL;
    bool saw_mismatch = false;
    for (const hd_position *one = positions; one < positions + count; one++) {
        if (one->activity != HD_WAITING)
            continue;
        found.others++;
        saw_mismatch = saw_mismatch || one->saw_mismatch;
        if (one->collective_count && (!earliest || one->for_ms > earliest->for_ms))
            earliest = one;
    }
    found.others_wait = found.others > 0;
    found.awaited = earliest ? last_collective(earliest) : NULL;
    HD_AUTO(memory) entry *entries = hd_alloc(count * HD_RECENT_COLLECTIVES + 1, sizeof(entry));
    if (!found.others_wait) {
        find_odd(positions, count, entries, &found);
        return found;
    }
    if (saw_mismatch)
        find_mismatch_by_stack(positions, count, entries, &found);
    if (!found.count)
        find_mismatch(positions, count, entries, &found);
    if (!found.count)
        find_left(positions, count, entries, &found);
    if (!found.count)
        find_elsewhere(positions, count, entries, &found);
    if (!found.count && earliest)
        find_late(positions, count, earliest, entries, &found);
    for (size_t i = 0; i < found.count && found.is_late; i++)
        found.others -= positions[found.absent[i]].activity == HD_WAITING;
    return found;
}

bool hd_absence_is_deadlock(const hd_absence *found, const hd_position *positions)
{
    if (!found->count || found->kind != HD_FAULT_MISMATCH || !found->entered || !found->awaited)
        return false;
    const hd_position *culprit = &positions[found->absent[0]];
    /* Sizes follow the name, and tensors of different shapes may still fit. */
    const char *entered = found->entered->operation, *awaited = found->awaited->operation;
    size_t len = strcspn(entered, " ");
    return culprit->has_error && culprit->activity == HD_WAITING &&
           culprit->for_ms >= HD_DEADLOCK_MS && found->entered == last_collective(culprit) &&
           (len != strcspn(awaited, " ") || strncmp(entered, awaited, len) != 0);
}
