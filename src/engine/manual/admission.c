#include "engine/manual/admission.h"

#include <arpa/inet.h>

#include "job/job.h"

enum { MOST_GPUS = 1024 };

static bool is_address(const char *text)
{
    struct in6_addr parsed;
    return inet_pton(AF_INET, text, &parsed) == 1 || inet_pton(AF_INET6, text, &parsed) == 1;
}

char *hd_admission_refusal(const hd_node_hello_message *host, const hd_node_hello_message *node,
                           int most_procs)
{
    if (!hd_equal(node->id, host->id))
        return hd_copy("it belongs to a job with another --rdzv-id");
    if (node->nodes != host->nodes || node->is_elastic != host->is_elastic)
        return hd_format("its job has --nnodes %s%d", host->is_elastic ? "MIN:" : "", host->nodes);
    if (node->restarts != host->restarts)
        return hd_format("its job has --max-restarts %d", host->restarts);
    if (node->keeps_workdir != host->keeps_workdir || node->collects != host->collects ||
        node->stages_checkpoints != host->stages_checkpoints)
        return hd_copy("its job keeps other files; compare --code, --ship, --file, --output, "
                       "--checkpoint-dir and --store");
    if (node->procs < 1 || node->procs > most_procs)
        return hd_format("a node of its job has at most %d processes", most_procs);
    if (node->node_rank < -1 || node->node_rank >= (host->is_elastic ? 0 : host->nodes) ||
        node->gpus < HD_UNSET || node->gpus > MOST_GPUS || !is_address(node->address))
        return hd_copy("this node's rank, GPUs or address are out of range");
    return NULL;
}

static json_t *pick(const json_t *from, const char *const *keys)
{
    json_t *picked = hd_must(json_object());
    for (; *keys; keys++)
        json_object_set(picked, *keys, json_object_get(from, *keys));
    return picked;
}

json_t *hd_admission_public_outcome(const json_t *summary)
{
    json_t *outcome =
        pick(summary, (const char *[]){"format", "id", "status", "exit_status", "attempts",
                                       "created_ms", "started_ms", "ended_ms", "cause", NULL});
    const json_t *cause = json_object_get(summary, "cause");
    if (json_is_object(cause))
        json_object_set_new(
            outcome, "cause",
            pick(cause, (const char *[]){"task", "process", "host", "kind", "message", "hint",
                                         "exit_status", "attempt", NULL}));
    return outcome;
}
