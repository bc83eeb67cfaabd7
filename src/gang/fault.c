#include "gang/fault.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static bool from_outside(const hd_fault *fault)
{
    bool killed = fault->status == 128 + SIGKILL || fault->status == 128 + SIGTERM;
    return hd_faults[fault->kind].from_outside || killed;
}

/* A dying process closes its sockets before its parent can see that it is dead, so a peer can
 * be seen to react first. A death is dated this much earlier than a raise to allow for that. */
static int64_t likely_time_us(const hd_fault *fault)
{
    bool died = from_outside(fault) || fault->kind == HD_FAULT_SIGNAL;
    return fault->host_us - (from_outside(fault) ? 100000 : died ? 20000 : 0);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_host_then_time(const void *left, const void *right)
{
    const hd_fault *a = left, *b = right;
    return compare(a->host, b->host) ?: compare(likely_time_us(a), likely_time_us(b))
                                     ?: compare(a->slot, b->slot) ?: compare(a->proc, b->proc);
}

/* An engine that fails takes its slots with it, and their links may close before it says so. */
static int weight(const hd_fault *fault)
{
    return from_outside(fault) + (fault->kind == HD_FAULT_ENGINE);
}

static int by_likelihood(const void *left, const void *right)
{
    const hd_fault *a = left, *b = right;
    return compare(weight(b), weight(a)) ?: compare(a->seen_ms, b->seen_ms)
                                         ?: by_host_then_time(a, b);
}

static void keep(hd_fault *faults, size_t *kept, size_t index)
{
    hd_fault displaced = faults[*kept];
    faults[(*kept)++] = faults[index];
    faults[index] = displaced;
}

static size_t find_first(hd_fault *faults, size_t count)
{
    /* A secondary failure is to blame only if there is nothing else. */
    size_t kept = 0;
    for (hd_secondary grade = HD_PRIMARY; grade <= HD_SECONDARY && !kept; grade++)
        for (size_t i = 0; i < count; i++)
            if (HD_MIN(faults[i].secondary, HD_SECONDARY) == grade)
                keep(faults, &kept, i);
    count = kept;

    /* One clock orders a host's faults. Each host counts from the first news of any of them. */
    qsort(faults, count, sizeof *faults, by_host_then_time);
    int64_t first_ms = INT64_MAX;
    kept = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t seen_ms = faults[i].seen_ms;
        if (kept == 0 || faults[i].host < 0 || faults[i].host != faults[kept - 1].host)
            keep(faults, &kept, i);
        else if (seen_ms < faults[kept - 1].seen_ms)
            faults[kept - 1].seen_ms = seen_ms;
        first_ms = seen_ms < first_ms ? seen_ms : first_ms;
    }

    /* Between hosts there is only the order of the news, which a network can change. */
    count = kept;
    kept = 0;
    for (size_t i = 0; i < count; i++)
        if (faults[i].seen_ms <= first_ms + HD_UNORDERED_MS)
            keep(faults, &kept, i);
    qsort(faults, kept, sizeof *faults, by_likelihood);
    return kept;
}

/* A NaN spreads from rank to rank, and each agent reads reports at its own pace. */
static size_t find_first_nan(hd_fault *faults, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (faults[i].kind == HD_FAULT_NAN &&
            (compare(faults[i].step, faults->step) ?: compare(faults[i].slot, faults->slot)
                                                    ?: compare(faults[i].proc, faults->proc)) < 0)
            keep(faults, &(size_t){0}, i);
    return 1;
}

/* What the processes went on to do can refute what was inferred from where they were. */
static bool is_plausible(const hd_fault *inferred, const hd_fault *faults, size_t count)
{
    bool some_timed_out = false;
    hd_secondary own = HD_PRIMARY;
    for (const hd_fault *one = faults; one < faults + count; one++) {
        some_timed_out |= one->secondary == HD_SECONDARY_TIMEOUT || one->kind == HD_FAULT_STALL;
        if (one->slot == inferred->slot && one->proc == inferred->proc)
            own = HD_MAX(own, one->secondary);
    }
    if (inferred->kind == HD_FAULT_LEFT_EARLY)
        return own == HD_PRIMARY; /* or it left because of a peer */
    /* A rank that is merely busy breaks no connection, and one that timed out was waiting. */
    return inferred->kind == HD_FAULT_MISMATCH || (some_timed_out && own != HD_SECONDARY_TIMEOUT);
}

size_t hd_fault_blame(hd_fault *faults, size_t count)
{
    hd_fault absent[HD_MOST_ABSENT];
    size_t absent_count = 0, observed = 0;
    for (size_t i = 0; i < count && absent_count < HD_MOST_ABSENT; i++)
        if (hd_faults[faults[i].kind].inferred && is_plausible(&faults[i], faults, count))
            absent[absent_count++] = faults[i];
    for (size_t i = 0; i < count; i++)
        if (!hd_faults[faults[i].kind].inferred)
            keep(faults, &observed, i);
    size_t first = find_first(faults, observed);
    if (first && faults->kind == HD_FAULT_NAN)
        return find_first_nan(faults, observed);
    bool is_stall = first && faults->kind == HD_FAULT_STALL;
    if (!first || !absent_count || (!is_stall && faults->secondary < HD_SECONDARY))
        return first;
    for (size_t i = 0; i < absent_count; i++) {
        absent[i].status = faults->status;
        absent[i].kind = is_stall ? HD_FAULT_STALL : absent[i].kind;
    }
    memcpy(faults, absent, absent_count * sizeof *absent);
    return absent_count;
}
