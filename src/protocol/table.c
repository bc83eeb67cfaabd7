/* The one table of messages: the name of each, who may send it, and its members. */
#include "protocol/table.h"

#include <stddef.h>

/* clang-format off */
#define TYPE_OF(path) _Generic(((hd_message *)0)->path,                                            \
    int: HD_FIELD_INT, int64_t: HD_FIELD_INT64, double: HD_FIELD_REAL, bool: HD_FIELD_FLAG,        \
    const char *: HD_FIELD_TEXT, json_t *: HD_FIELD_ANY, unsigned: HD_FIELD_INT)

/* A member's key is its name in C, and its type follows from its declaration. */
#define MAY(part, member, ...)                                                                     \
    {.key = #member, .offset = offsetof(hd_message, part.member), .type = TYPE_OF(part.member),    \
     __VA_ARGS__}
#define NEEDS(part, member, ...) MAY(part, member, .is_needed = true, __VA_ARGS__)
#define ENVELOPE(member, ...)                                                                      \
    {.key = #member, .offset = offsetof(hd_message, member), .type = TYPE_OF(member), __VA_ARGS__}
#define FIELDS(...) (const hd_field[]){__VA_ARGS__, {0}}

#define OBJECT .type = HD_FIELD_OBJECT
#define BYTES .type = HD_FIELD_BYTES
#define LIST .type = HD_FIELD_LIST, .item_types = ~0U
#define LIST_OF(item) .type = HD_FIELD_LIST, .item_types = 1U << JSON_##item
#define FAULT_KIND .type = HD_FIELD_NAMED, .name = fault_name, .most = HD_FAULT_KINDS - 1
#define ORDER .type = HD_FIELD_NAMED, .name = order_name, .most = HD_ORDERS - 1

static const char *fault_name(int kind)
{
    return hd_faults[kind].name;
}

static const char *order_name(int order)
{
    return (const char *[HD_ORDERS]){"wait", "prepare", "start", "stop", "kill", "save"}[order];
}

const hd_field hd_envelope_fields[] = {
    ENVELOPE(slot, .absent = -1), ENVELOPE(attempt, .absent = -1), ENVELOPE(proc, .absent = -1),
    ENVELOPE(grant), ENVELOPE(turn), ENVELOPE(epoch), ENVELOPE(time_ms), {0}};

enum {
    SLOT = HD_NEEDS_SLOT | HD_NEEDS_GRANT,
    ATTEMPT = HD_NEEDS_ATTEMPT,
    PROCESS = HD_NEEDS_ATTEMPT | HD_NEEDS_PROC,
};

#define UP HD_AGENT_TO_COORDINATOR
#define DOWN HD_COORDINATOR_TO_AGENT
#define ASKS HD_CLIENT_TO_COORDINATOR
#define ANSWERS HD_COORDINATOR_TO_CLIENT
#define KEEP_DOWN (HD_COORDINATOR_TO_AGENT | HD_AGENT_TO_SYNC)
#define KEEP_UP (HD_SYNC_TO_AGENT | HD_AGENT_TO_COORDINATOR)

#define REPORTS                                                                                    \
    MAY(status, peak_bytes), MAY(status, cpu_ms), MAY(status, metrics, OBJECT),                    \
    MAY(status, params, OBJECT), MAY(status, result), MAY(status, rungs, LIST),                    \
    MAY(status, tensorboard), MAY(status, metrics_left_out)
#define FAULT_DETAILS                                                                              \
    NEEDS(fault, message), MAY(fault, hint), MAY(fault, status, .most = 255), MAY(fault, reason),  \
    MAY(fault, after_eviction)
#define KV_REQUEST                                                                                 \
    MAY(kv, process), MAY(kv, id), MAY(kv, passed), MAY(kv, timeout_ms, .absent = -1)
#define END NEEDS(end, cause), NEEDS(end, status), NEEDS(end, exit_status)
#define SIZE MAY(session, rows, .most = 65535), MAY(session, columns, .most = 65535)
#define KEEP NEEDS(keep, committed), MAY(keep, is_shed)
#define COMMIT NEEDS(commit, lane), NEEDS(commit, trial)

const hd_message_row hd_message_table[HD_MSG_KINDS] = {
    [HD_MSG_PLACED] = {"placed", NULL, HD_JOURNAL, SLOT,
        FIELDS(NEEDS(place, place), MAY(place, host))},
    [HD_MSG_JOINED] = {"joined", NULL, HD_NEWCOMER_TO_COORDINATOR | HD_JOURNAL, SLOT,
        FIELDS(NEEDS(place, host), NEEDS(place, address), MAY(place, place), MAY(place, task),
               MAY(place, started))},
    [HD_MSG_LOST] = {"lost", NULL, UP | HD_NODE_TO_RENDEZVOUS | HD_JOURNAL, 0,
        FIELDS(MAY(fault, kind, FAULT_KIND, .absent = HD_FAULT_LOST), FAULT_DETAILS,
               MAY(fault, hung_up_ms))},
    [HD_MSG_RELEASE] = {"release", NULL, DOWN},
    [HD_MSG_ASSIGN] = {"assign", NULL, DOWN, HD_NEEDS_SLOT},
    [HD_MSG_STANDING_BY] = {"standing_by", NULL, UP | HD_JOURNAL},
    [HD_MSG_PROMOTED] = {"promoted", NULL, HD_JOURNAL, SLOT, FIELDS(NEEDS(promoted, spare))},
    [HD_MSG_IMPORT_LOG] = {"import_log", NULL, UP | DOWN, 0, FIELDS(MAY(share, payload, BYTES))},
    [HD_MSG_BEAT] = {"beat", NULL, UP | DOWN | ANSWERS},
    [HD_MSG_SHARE] = {"share", NULL, DOWN, 0,
        FIELDS(NEEDS(share, name), MAY(share, payload, BYTES))},

    [HD_MSG_ORDER] = {"order", NULL, DOWN, ATTEMPT,
        FIELDS(NEEDS(order, order, ORDER), MAY(order, rank), MAY(order, world_size),
               MAY(order, role_rank), MAY(order, role_size), MAY(order, group),
               MAY(order, group_count), MAY(order, address),
               MAY(order, host_rank), MAY(order, host_size), MAY(order, first_address),
               MAY(order, first_port), MAY(order, cluster, BYTES), MAY(order, service_address),
               MAY(order, service_port), MAY(order, gpus, LIST_OF(OBJECT)),
               MAY(order, gpu_plan, OBJECT), MAY(order, one_node), MAY(order, trial_number),
               MAY(order, trial_attempt), MAY(order, params, OBJECT), MAY(order, first_folder))},
    [HD_MSG_READY] = {"ready", NULL, UP | HD_JOURNAL, ATTEMPT,
        FIELDS(NEEDS(ready, port, .most = 65535), MAY(ready, gpus, LIST_OF(OBJECT)),
               MAY(ready, gpu_costs), MAY(ready, gpus_are_listed), MAY(ready, broken_gpus),
               MAY(ready, gpu_problem), MAY(ready, hint), MAY(ready, folder))},
    [HD_MSG_STARTED] = {"started", NULL, UP | HD_JOURNAL, ATTEMPT,
        FIELDS(NEEDS(started, pids, LIST_OF(INTEGER)))},
    [HD_MSG_STATUS] = {"status", NULL, UP, PROCESS, FIELDS(REPORTS)},
    [HD_MSG_FAULT] = {"fault", NULL, UP | HD_JOURNAL, ATTEMPT,
        FIELDS(NEEDS(fault, kind, FAULT_KIND), FAULT_DETAILS, MAY(fault, lines),
               MAY(fault, suspect), MAY(fault, secondary, .key = "echo", .most = HD_SECONDARY_TIMEOUT),
               MAY(fault, host_us), MAY(fault, step), MAY(fault, noticed))},
    [HD_MSG_CLEARED] = {"cleared", NULL, UP | HD_JOURNAL, PROCESS},
    [HD_MSG_HELD_UP] = {"held_up", NULL, UP, ATTEMPT},
    [HD_MSG_EXITED] = {"exited", NULL, UP | HD_JOURNAL, PROCESS,
        FIELDS(NEEDS(status, status, .most = 255), NEEDS(status, clean),
               MAY(status, made_progress), REPORTS)},
    [HD_MSG_DRAINED] = {"drained", NULL, UP | HD_JOURNAL, ATTEMPT},
    [HD_MSG_SAVED] = {"saved", NULL, UP | HD_JOURNAL, ATTEMPT,
        FIELDS(MAY(saved, message), MAY(saved, hint))},
    [HD_MSG_BLAME] = {"blame", NULL, DOWN, PROCESS,
        FIELDS(NEEDS(fault, message), NEEDS(fault, status))},
    [HD_MSG_SIGNAL] = {"signal", NULL, UP | DOWN | ASKS, 0,
        FIELDS(NEEDS(signal, signal), MAY(signal, warning))},

    [HD_MSG_NOTICE] = {"notice", NULL, HD_SYNC_TO_AGENT | UP | HD_RENDEZVOUS_TO_NODE | HD_JOURNAL, 0,
        FIELDS(NEEDS(notice, message), MAY(notice, is_news))},
    [HD_MSG_OUTPUT] = {"output", NULL, UP, ATTEMPT,
        FIELDS(NEEDS(log, name), NEEDS(log, size), MAY(log, ended))},
    [HD_MSG_LOG] = {"log", NULL, UP, ATTEMPT,
        FIELDS(NEEDS(log, name), NEEDS(log, offset), MAY(log, ended), MAY(log, payload, BYTES))},
    [HD_MSG_LOGGED] = {"logged", NULL, DOWN, ATTEMPT,
        FIELDS(NEEDS(log, name), NEEDS(log, size), MAY(log, later))},
    [HD_MSG_USAGE] = {"usage", NULL, UP, ATTEMPT,
        FIELDS(NEEDS(usage, cores), NEEDS(usage, memory_bytes))},
    [HD_MSG_GPU_USE] = {"gpu_use", NULL, UP, ATTEMPT,
        FIELDS(NEEDS(gpu_use, used, LIST_OF(OBJECT)))},
    [HD_MSG_TENSORBOARD] = {"tensorboard", NULL, UP, 0, FIELDS(MAY(board, tensorboard))},
    [HD_MSG_NAN] = {"nan", NULL, UP, PROCESS,
        FIELDS(NEEDS(nan, metric), NEEDS(nan, message), MAY(nan, step))},
    [HD_MSG_STACKS_QUERY] = {"stacks", NULL, ASKS | DOWN, 0,
        FIELDS(MAY(stacks, query), MAY(stacks, threads), MAY(stacks, with_positions))},
    [HD_MSG_STACKS] = {"stacks", NULL, UP | ANSWERS, 0,
        FIELDS(MAY(stacks, query), NEEDS(stacks, stacks, LIST_OF(OBJECT)),
               MAY(stacks, positions, LIST_OF(OBJECT)))},

    [HD_MSG_KV_SET] = {"exchange", "set", HD_PROCESS_TO_AGENT | UP, ATTEMPT,
        FIELDS(KV_REQUEST, NEEDS(kv, key), NEEDS(kv, value), MAY(kv, version))},
    [HD_MSG_KV_WAIT] = {"exchange", "wait", HD_PROCESS_TO_AGENT | UP, ATTEMPT,
        FIELDS(KV_REQUEST, NEEDS(kv, key))},
    [HD_MSG_KV_BARRIER] = {"exchange", "barrier", HD_PROCESS_TO_AGENT | UP, ATTEMPT,
        FIELDS(KV_REQUEST)},
    [HD_MSG_KV_CANCEL] = {"exchange", "cancel", UP, PROCESS, FIELDS(NEEDS(kv, id))},
    [HD_MSG_KV_RECALL] = {"exchange", "recall", UP, PROCESS, FIELDS(NEEDS(kv, passed))},
    [HD_MSG_KV_ANSWER] = {"answer", NULL, DOWN | HD_AGENT_TO_PROCESS, 0,
        FIELDS(MAY(kv, id), MAY(kv, value), MAY(kv, version), MAY(kv, passed), MAY(kv, error),
               MAY(kv, timed_out))},

    [HD_MSG_WELCOME] = {"welcome", NULL, HD_AGENT_TO_PROCESS, 0,
        FIELDS(NEEDS(welcome, variables, LIST_OF(STRING)), NEEDS(welcome, coordinator))},
    [HD_MSG_ADOPTED_ENDED] = {"ended", NULL, HD_PROCESS_TO_AGENT},
    [HD_MSG_ADOPTED_RAISED] = {"raised", NULL, HD_PROCESS_TO_AGENT, 0,
        FIELDS(NEEDS(fault, message), MAY(fault, lines))},
    [HD_MSG_ADOPTED_LEFT] = {"left", NULL, HD_PROCESS_TO_AGENT, 0, FIELDS(NEEDS(fault, message))},

    [HD_MSG_HELLO] = {"hello", NULL, ASKS | ANSWERS},
    [HD_MSG_STOP] = {"stop", NULL, ASKS | HD_NODE_TO_RENDEZVOUS | HD_JOURNAL, 0,
        FIELDS(NEEDS(fault, message), MAY(fault, hint), MAY(fault, force), MAY(fault, reason))},
    [HD_MSG_DETACH] = {"detach", NULL, ASKS},
    [HD_MSG_READ] = {"read", NULL, ASKS, 0,
        FIELDS(NEEDS(log, name), NEEDS(log, offset), NEEDS(log, length))},
    [HD_MSG_BYTES] = {"bytes", NULL, ANSWERS, 0, FIELDS(MAY(log, payload, BYTES))},
    [HD_MSG_STORED] = {"stored", NULL, ANSWERS},
    [HD_MSG_OUTCOME] = {"finished", NULL, ANSWERS | HD_RENDEZVOUS_TO_NODE, 0,
        FIELDS(MAY(outcome, summary, OBJECT), MAY(outcome, unsaved))},

    [HD_MSG_SESSION_OPEN] = {"session", "open", ASKS | DOWN, 0,
        FIELDS(MAY(session, id), NEEDS(session, purpose, .most = HD_SESSION_INPUT),
               MAY(session, process), MAY(session, command, LIST_OF(STRING)), MAY(session, client),
               MAY(session, has_terminal), MAY(session, term), SIZE, MAY(session, breakpoint),
               MAY(session, position), MAY(session, offset))},
    [HD_MSG_SESSION_OPENED] = {"session", "opened", UP | ANSWERS, 0,
        FIELDS(MAY(session, id), MAY(session, process), MAY(session, place),
               MAY(session, position), MAY(session, offset))},
    [HD_MSG_SESSION_ABSENT] = {"session", "absent", UP | ANSWERS, 0, FIELDS(MAY(session, id))},
    [HD_MSG_SESSION_DATA] = {"session", "data", ASKS | DOWN | UP | ANSWERS, 0,
        FIELDS(MAY(session, id), MAY(session, payload, BYTES), MAY(session, is_stderr),
               MAY(session, ended))},
    [HD_MSG_SESSION_ACK] = {"session", "ack", ASKS | DOWN | UP | ANSWERS, 0,
        FIELDS(MAY(session, id), NEEDS(session, offset))},
    [HD_MSG_SESSION_RESIZE] = {"session", "resize", ASKS | DOWN, 0, FIELDS(MAY(session, id), SIZE)},
    [HD_MSG_SESSION_CLOSE] = {"session", "close", DOWN | UP | ANSWERS, 0,
        FIELDS(MAY(session, id), MAY(session, status, .most = 255), MAY(session, error),
               MAY(session, hint))},
    [HD_MSG_EXEC] = {"exec", NULL, HD_JOURNAL, 0,
        FIELDS(MAY(session, process), MAY(session, command, LIST_OF(STRING)),
               MAY(session, client))},
    [HD_MSG_PAUSED] = {"paused", NULL, HD_PROCESS_TO_AGENT | UP | HD_JOURNAL, ATTEMPT,
        FIELDS(MAY(pause, number), NEEDS(pause, process), NEEDS(pause, place),
               MAY(pause, has_input), MAY(pause, is_taken))},
    [HD_MSG_PROMPT] = {"prompt", NULL, DOWN | HD_AGENT_TO_PROCESS, 0,
        FIELDS(MAY(pause, number), MAY(pause, terminal), MAY(pause, error))},
    [HD_MSG_RESUMED] = {"resumed", NULL, HD_PROCESS_TO_AGENT | UP, 0, FIELDS(MAY(pause, number))},
    [HD_MSG_SAMPLE_QUERY] = {"sample", NULL, ASKS | DOWN, 0, FIELDS(MAY(sample, lease_ms))},
    [HD_MSG_SAMPLE] = {"sample", NULL, UP | ANSWERS, 0,
        FIELDS(NEEDS(sample, processes, LIST_OF(OBJECT)))},

    [HD_MSG_BEGUN] = {"begun", NULL, ANSWERS | HD_JOURNAL, 0,
        FIELDS(MAY(begun, format), MAY(begun, application))},
    [HD_MSG_TICK] = {"tick", NULL, HD_JOURNAL, 0,
        FIELDS(MAY(tick, progress_ms), MAY(tick, transfer_ms))},
    [HD_MSG_STACKS_TAKEN] = {"stacks_taken", NULL, HD_JOURNAL, ATTEMPT,
        FIELDS(NEEDS(stacks, stacks, LIST_OF(OBJECT)))},
    [HD_MSG_SEARCH_COMPLETE] = {"search_complete", NULL, HD_JOURNAL, ATTEMPT},
    [HD_MSG_INQUIRY] = {"inquiry", NULL, HD_JOURNAL, 0, FIELDS(NEEDS(inquiry, is_answered))},
    [HD_MSG_ATTEMPT_OPENED] = {"attempt_opened", NULL, HD_JOURNAL, ATTEMPT},
    [HD_MSG_ATTEMPT_STARTED] = {"attempt_started", NULL, HD_JOURNAL, ATTEMPT,
        FIELDS(MAY(launch, service_address), MAY(launch, service_port), MAY(launch, gpus, LIST),
               MAY(launch, gpu_plans, LIST), MAY(launch, one_node), MAY(launch, size),
               MAY(launch, absent, LIST_OF(INTEGER)))},
    [HD_MSG_ATTEMPT_CLOSED] = {"attempt_closed", NULL, HD_JOURNAL, ATTEMPT,
        FIELDS(END, NEEDS(end, restarts), NEEDS(end, delay_ms))},
    [HD_MSG_FINISHED] = {"finished", NULL, HD_JOURNAL, 0, FIELDS(END)},

    [HD_MSG_KEEP_RESTORE] = {"keep", "restore", KEEP_DOWN, 0,
        FIELDS(KEEP, NEEDS(keep, ticket), NEEDS(keep, trial), NEEDS(keep, since_ms),
               MAY(keep, params, OBJECT), MAY(keep, has_tree), MAY(keep, problem),
               MAY(keep, hint))},
    [HD_MSG_KEEP_PROBE] = {"keep", "probe", KEEP_DOWN, 0,
        FIELDS(KEEP, NEEDS(keep, round), MAY(keep, suspends))},
    [HD_MSG_KEEP_CAPTURE] = {"keep", "capture", KEEP_DOWN, 0,
        FIELDS(KEEP, NEEDS(keep, round), NEEDS(keep, mode), NEEDS(keep, rank),
               NEEDS(keep, held, LIST_OF(STRING)), MAY(keep, takes_held), MAY(keep, is_last))},
    [HD_MSG_KEEP_SEND] = {"keep", "send", KEEP_DOWN, 0, FIELDS(KEEP, NEEDS(keep, round))},
    [HD_MSG_KEEP_GRANT] = {"keep", "grant", KEEP_DOWN, 0,
        FIELDS(KEEP, NEEDS(keep, round), NEEDS(keep, ours))},
    [HD_MSG_KEEP_ABORT] = {"keep", "abort", KEEP_DOWN, 0, FIELDS(KEEP)},
    [HD_MSG_KEEP_COMMITTED] = {"keep", "committed", KEEP_DOWN, 0,
        FIELDS(KEEP, MAY(keep, removes))},
    [HD_MSG_KEEP_SAVED] = {"keep", "saved", DOWN, 0, FIELDS(KEEP)},

    [HD_MSG_KEEP_HELLO] = {"keep", "hello", KEEP_UP, 0, FIELDS(NEEDS(kept, ticket))},
    [HD_MSG_KEEP_DUE] = {"keep", "due", KEEP_UP, 0, FIELDS(MAY(kept, is_save))},
    [HD_MSG_KEEP_ANSWER] = {"keep", "answer", KEEP_UP, 0,
        FIELDS(NEEDS(kept, round), NEEDS(kept, outcome), NEEDS(kept, held, LIST_OF(STRING)),
               MAY(kept, digest), MAY(kept, found, LIST_OF(INTEGER)),
               MAY(kept, unreadable, LIST_OF(STRING)), MAY(kept, problem), MAY(kept, hint),
               MAY(kept, names))},
    [HD_MSG_KEEP_CLAIM] = {"keep", "claim", KEEP_UP, 0,
        FIELDS(NEEDS(kept, round), NEEDS(kept, digests, LIST_OF(STRING)))},
    [HD_MSG_KEEP_DOUBT] = {"keep", "doubt", KEEP_UP, 0, FIELDS(NEEDS(kept, round))},
    [HD_MSG_KEEP_PROGRESS] = {"keep", "progress", KEEP_UP},
    [HD_MSG_KEEP_COMPLETE] = {"keep", "complete", KEEP_UP},
    [HD_MSG_KEEP_RESTORED] = {"restored", NULL, HD_SYNC_TO_AGENT, 0,
        FIELDS(NEEDS(kept, ticket), MAY(kept, problem), MAY(kept, hint))},

    [HD_MSG_SYNC_PREPARE] = {"prepare", NULL, HD_AGENT_TO_SYNC, 0, FIELDS(NEEDS(sync, ticket))},
    [HD_MSG_SYNC_STARTED] = {"started", NULL, HD_AGENT_TO_SYNC, 0,
        FIELDS(NEEDS(sync, pids, LIST_OF(INTEGER)))},
    [HD_MSG_SYNC_STOPPING] = {"stopping", NULL, HD_AGENT_TO_SYNC, 0, FIELDS(NEEDS(sync, at_ms))},
    [HD_MSG_SYNC_KILLED] = {"killed", NULL, HD_AGENT_TO_SYNC, 0, FIELDS(NEEDS(sync, at_ms))},
    [HD_MSG_SYNC_EXITED] = {"exited", NULL, HD_AGENT_TO_SYNC},
    [HD_MSG_SYNC_CONNECTED] = {"connected", NULL, HD_AGENT_TO_SYNC},

    [HD_MSG_COMMIT_OPEN] = {"open", NULL, HD_COORDINATOR_TO_COMMITTER, 0, FIELDS(COMMIT)},
    [HD_MSG_COMMIT_MERGE] = {"commit", NULL, HD_COORDINATOR_TO_COMMITTER, ATTEMPT,
        FIELDS(COMMIT, NEEDS(commit, round), NEEDS(commit, mode),
               NEEDS(commit, parts, LIST_OF(OBJECT)), MAY(commit, insists), MAY(commit, holds),
               MAY(commit, tasks), MAY(commit, missing), MAY(commit, missing_slot))},
    [HD_MSG_COMMIT_SHED] = {"shed", NULL, HD_COORDINATOR_TO_COMMITTER, 0, FIELDS(COMMIT)},
    [HD_MSG_COMMIT_PUBLISH] = {"publish", NULL, HD_COORDINATOR_TO_COMMITTER, 0, FIELDS(COMMIT)},
    [HD_MSG_COMMIT_PROGRESS] = {"progress", NULL, HD_COMMITTER_TO_COORDINATOR},
    [HD_MSG_COMMIT_REPLY] = {"reply", NULL, HD_COMMITTER_TO_COORDINATOR, 0,
        FIELDS(NEEDS(committed, lane), NEEDS(committed, trial), NEEDS(committed, outcome),
               MAY(committed, round), MAY(committed, files), MAY(committed, bytes),
               MAY(committed, has_tree), MAY(committed, removes), MAY(committed, set_aside),
               MAY(committed, missing), MAY(committed, problem), MAY(committed, hint),
               MAY(committed, may_pass))},

    [HD_MSG_SPARK_HELLO] = {"hello", NULL,
        HD_SPARK_TO_COORDINATOR | HD_COORDINATOR_TO_SPARK_CLIENT, 0,
        FIELDS(NEEDS(spark, application), NEEDS(spark, master), NEEDS(spark, address),
               NEEDS(spark, settings, OBJECT), MAY(spark, gives_slots_back))},
    [HD_MSG_SPARK_START] = {"start", NULL, HD_COORDINATOR_TO_SPARK, HD_NEEDS_GRANT,
        FIELDS(NEEDS(spark, count), NEEDS(spark, address), NEEDS(spark, description),
               NEEDS(spark, gives_slots_back), NEEDS(spark, launch_context, OBJECT),
               MAY(spark, profile, OBJECT))},
    [HD_MSG_SPARK_ROOM] = {"room", NULL, HD_SPARK_TO_COORDINATOR, HD_NEEDS_GRANT,
        FIELDS(NEEDS(spark, slots))},
    [HD_MSG_SPARK_ENDED] = {"ended", NULL, HD_SPARK_TO_COORDINATOR, HD_NEEDS_GRANT,
        FIELDS(MAY(spark, problem))},
    [HD_MSG_SPARK_DIED] = {"died", NULL, HD_SPARK_TO_COORDINATOR, 0, FIELDS(MAY(spark, problem))},
    [HD_MSG_SPARK_FINISH] = {"finish", NULL, HD_COORDINATOR_TO_SPARK, 0,
        FIELDS(NEEDS(spark, patience_ms))},
    [HD_MSG_SPARK_REFUSED] = {"refused", NULL, HD_COORDINATOR_TO_SPARK_CLIENT, 0,
        FIELDS(NEEDS(spark, problem), MAY(spark, hint), NEEDS(spark, status))},

    [HD_MSG_SSH_SETUP] = {"setup", NULL, HD_COORDINATOR_TO_SSH, 0,
        FIELDS(NEEDS(ssh, target), MAY(ssh, disk), NEEDS(ssh, patience_ms))},
    [HD_MSG_SSH_LISTEN] = {"listen", NULL, HD_COORDINATOR_TO_SSH, 0, FIELDS(NEEDS(ssh, target))},
    [HD_MSG_SSH_UNLISTEN] = {"unlisten", NULL, HD_COORDINATOR_TO_SSH, 0,
        FIELDS(NEEDS(ssh, target))},
    [HD_MSG_SSH_START] = {"start", NULL, HD_COORDINATOR_TO_SSH, SLOT,
        FIELDS(NEEDS(ssh, launch_context, OBJECT))},
    [HD_MSG_SSH_RELEASE] = {"release", NULL, HD_COORDINATOR_TO_SSH, SLOT},
    [HD_MSG_SSH_ENDED] = {"ended", NULL, HD_SSH_TO_COORDINATOR, SLOT, FIELDS(NEEDS(ssh, problem))},
    [HD_MSG_SSH_FINISH] = {"finish", NULL, HD_COORDINATOR_TO_SSH},
    [HD_MSG_SSH_FINISHED] = {"finished", NULL, HD_SSH_TO_COORDINATOR},
    [HD_MSG_SSH_CONNECTED] = {"connected", NULL, HD_SSH_TO_COORDINATOR},
    [HD_MSG_SSH_DROPPED] = {"dropped", NULL, HD_SSH_TO_COORDINATOR, 0, FIELDS(MAY(ssh, problem))},
    [HD_MSG_SSH_FAILED] = {"failed", NULL, HD_SSH_TO_COORDINATOR, 0,
        FIELDS(NEEDS(ssh, problem), MAY(ssh, hint))},

    [HD_MSG_NODE_HELLO] = {"hello", NULL, HD_NODE_TO_RENDEZVOUS, 0,
        FIELDS(NEEDS(node_hello, id), NEEDS(node_hello, nodes), NEEDS(node_hello, restarts),
               MAY(node_hello, is_elastic), MAY(node_hello, keeps_workdir),
               MAY(node_hello, stages_checkpoints), MAY(node_hello, collects),
               NEEDS(node_hello, node_rank), NEEDS(node_hello, procs), NEEDS(node_hello, gpus),
               NEEDS(node_hello, role), NEEDS(node_hello, name), NEEDS(node_hello, address))},
    [HD_MSG_NODE_ADMITTED] = {"admitted", NULL, HD_RENDEZVOUS_TO_NODE, SLOT,
        FIELDS(NEEDS(node_admitted, run), NEEDS(node_admitted, place),
               MAY(node_admitted, is_host_first))},
    [HD_MSG_NODE_DISMISSED] = {"dismissed", NULL, HD_RENDEZVOUS_TO_NODE, 0,
        FIELDS(NEEDS(fault, status, .most = 255), NEEDS(fault, message), MAY(fault, hint))},

    [HD_MSG_BOARD_FOUND] = {"found", NULL, HD_TENSORBOARD_TO_BOARD},
    [HD_MSG_BOARD_FAILED] = {"failed", NULL, HD_TENSORBOARD_TO_BOARD, 0,
        FIELDS(NEEDS(fault, message), NEEDS(fault, hint), NEEDS(fault, status, .most = 255))},
    [HD_MSG_HTTP_REQUEST] = {"request", NULL, HD_BOARD_TO_TENSORBOARD, 0,
        FIELDS(NEEDS(http, id), NEEDS(http, method), NEEDS(http, path), NEEDS(http, query),
               NEEDS(http, headers, LIST), MAY(http, payload, BYTES))},
    [HD_MSG_HTTP_PART] = {"part", NULL, HD_TENSORBOARD_TO_BOARD, 0,
        FIELDS(NEEDS(http, id), MAY(http, payload, BYTES))},
    [HD_MSG_HTTP_REPLY] = {"reply", NULL, HD_TENSORBOARD_TO_BOARD, 0,
        FIELDS(NEEDS(http, id), NEEDS(http, status, .most = 599), NEEDS(http, headers, LIST))},
};
/* clang-format on */
