#include "engine/manual/nodes.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "base/file.h"
#include "engine/manual/admission.h"
#include "engine/manual/port.h"
#include "engine/own_slot.h"
#include "engine/process_handle.h"
#include "engine/rendezvous.h"

#define SAME_FLAGS_HINT "give all nodes the same flags, but each its own --node-rank"

/* How long the host's own slot may take to exit once it is released. */
enum { EXIT_MS = 5000 };

typedef struct engine engine;

typedef struct node {
    engine *engine;
    hd_link *link; /* to its client; NULL for the host */
    hd_message *hello;
    hd_address reached; /* the host's address, as this node dialled it */
    int slot;           /* -1 while it waits for one */
    char place[17];     /* its agent must know this */
    bool has_joined, is_leaving, is_released;
    TAILQ_ENTRY(node) others; /* in the order of arrival */
} node;

struct engine {
    hd_engine_host host;
    const hd_job *job;
    hd_rendezvous_port *port;
    TAILQ_HEAD(, node) nodes;
    node *own;
    node **holders; /* by slot */
    int *grants;    /* by slot; 0 unless it is asked for */
    int fewest, joined;
    bool is_elastic, has_begun;
    hd_strings roles;
    struct event *due, *deadline;
    hd_scratch scratch;
    pid_t supervisor; /* of the host's slot; 0 unless it runs */
};

#define EACH_NODE(self, one)                                                                       \
    for (node * (one) = TAILQ_FIRST(&(self)->nodes), *next_;                                       \
         (one) && (next_ = TAILQ_NEXT(one, others), true); (one) = next_)

static const hd_node_hello_message *hello_of(const node *one)
{
    return &one->hello->node_hello;
}

static node *add_node(engine *self, hd_message *hello)
{
    node *one = HD_NEW(node);
    *one = (node){self, .hello = hello, .slot = -1};
    TAILQ_INSERT_TAIL(&self->nodes, one, others);
    hd_loop_soon(self->due);
    return one;
}

static void drop_node(node *one)
{
    engine *self = one->engine;
    TAILQ_REMOVE(&self->nodes, one, others);
    if (one->slot >= 0)
        self->holders[one->slot] = NULL;
    hd_link_free(one->link);
    hd_message_free(one->hello);
    free(one);
    hd_loop_soon(self->due);
}

static void dismiss(hd_link *link, int status, const char *message, const char *hint)
{
    hd_link_send(link, HD_MESSAGE(HD_MSG_NODE_DISMISSED, .fault.status = status,
                                  .fault.message = message, .fault.hint = hint));
}

static void fail(const engine *self, int slot, hd_fault_kind kind, const char *message,
                 const char *hint)
{
    self->host.cluster->fail(self->host.context, slot, kind, message, hint);
}

/* The node may be freed by this. */
static void lose(const node *one, const char *message)
{
    const engine *self = one->engine;
    if (one->slot >= 0 && !one->is_released)
        self->host.lost(self->host.context, one->slot, self->grants[one->slot], HD_FAULT_LOST,
                        message);
}

/* Giving out slots */

static int role_number(engine *self, const char *role)
{
    size_t number = 0;
    while (number < self->roles.count && !hd_equal(self->roles.items[number], role))
        number++;
    if (number == self->roles.count)
        hd_strings_add(&self->roles, role);
    return (int)number;
}

static void start_own_slot(engine *self)
{
    const node *own = self->own;
    hd_own_slot slot = {self->job,          self->host.run->id,
                        own->place,         {own->slot, self->grants[own->slot]},
                        self->host.address, .supervise = self->host.supervise_slot};
    hd_error err;
    pid_t pid = hd_own_slot_start(&slot, &self->scratch, &err);
    self->supervisor = HD_MAX(pid, 0);
    if (pid < 0)
        fail(self, -1, HD_FAULT_ENGINE, err.text, err.hint);
}

static void place(engine *self, node *one, int slot)
{
    const hd_node_hello_message *hello = hello_of(one);
    self->holders[one->slot = slot] = one;
    self->job->shapes[slot] =
        (hd_slot_shape){hello->procs, hello->gpus, role_number(self, hello->role)};
    hd_random_name(one->place, sizeof one->place);
    self->host.cluster->placed(self->host.context, slot, one->place, hello->name);
    if (one == self->own) {
        start_own_slot(self);
        return;
    }
    bool is_host_first = hd_rendezvous_is_host_first(self->job);
    hd_link_send(one->link,
                 HD_MESSAGE(HD_MSG_NODE_ADMITTED, .slot = slot, .grant = self->grants[slot],
                            .node_admitted = {self->host.run->id, one->place, is_host_first}));
}

static bool is_vacant(const engine *self, int slot)
{
    return self->grants[slot] && !self->holders[slot];
}

static void place_nodes(engine *self)
{
    EACH_NODE (self, one)
        if (one->slot < 0 && hello_of(one)->node_rank >= 0 &&
            is_vacant(self, hello_of(one)->node_rank))
            place(self, one, hello_of(one)->node_rank);
    int slot = 0;
    EACH_NODE (self, one) {
        while (slot < self->job->slot_count && !is_vacant(self, slot))
            slot++;
        if (one->slot < 0 && slot < self->job->slot_count)
            place(self, one, slot);
    }
}

static bool is_present(const node *one)
{
    return !one->is_leaving && !one->is_released;
}

/* No slot is given until enough nodes have come, so that one may still leave and come again. */
HD_CALLBACK(on_due)
{
    engine *self = context;
    int present = 0;
    EACH_NODE (self, one) {
        present += is_present(one);
        if (!one->is_released || !self->grants[one->slot])
            continue;
        if (one == self->own) {
            fail(self, -1, HD_FAULT_ENGINE, "the node that holds the rendezvous has lost its slot",
                 "start the nodes again");
            return;
        }
        dismiss(one->link, HD_EXIT_FAILURE, "the run has lost this node, and goes on without it",
                "run the command again to join once more");
        drop_node(one);
    }
    if (present >= self->fewest)
        event_del(self->deadline);
    else if (!evtimer_pending(self->deadline, NULL) && (self->is_elastic || !self->has_begun))
        hd_loop_after(self->deadline, hd_rendezvous_of(self->job)->timeout_ms);
    self->has_begun = self->has_begun || present >= self->fewest;
    if (self->has_begun)
        place_nodes(self);
}

HD_CALLBACK(on_deadline)
{
    const engine *self = context;
    HD_AUTO(strings) hd_strings names = {0};
    EACH_NODE (self, one) {
        const hd_node_hello_message *hello = hello_of(one);
        if (is_present(one))
            hd_strings_take(&names, hello->node_rank < 0
                                        ? hd_copy(hello->name)
                                        : hd_format("%d (%s)", hello->node_rank, hello->name));
    }
    HD_AUTO(text) char *list = hd_strings_join(&names, ", ");
    HD_AUTO(text)
    char *message =
        hd_format("only %zu of %d nodes came within %s: %.1500s", names.count, self->fewest,
                  hd_show_duration(hd_rendezvous_of(self->job)->timeout_ms).text, list);
    fail(self, -1, HD_FAULT_START_TIMEOUT, message,
         "run the command on every node, or raise --rdzv-conf timeout=SECONDS");
}

/* What the nodes say */

/* An elastic job goes on without the node, once its processes have had their grace time. */
static void on_stop(node *one, const hd_failure_message *stop)
{
    const engine *self = one->engine;
    HD_AUTO(text)
    char *message = self->is_elastic ? hd_format("has left: it was %.200s", stop->message)
                                     : hd_format("%.200s, on %s (%.100s)", stop->message,
                                                 hd_job_task_name(self->job, one->slot).text,
                                                 hello_of(one)->name);
    one->is_leaving = self->is_elastic;
    if (!self->is_elastic)
        self->host.cluster->stop(self->host.context, stop->force, message);
    else if (stop->force || !one->has_joined)
        lose(one, message);
    else
        fail(self, one->slot, HD_FAULT_PREEMPTED, message, NULL);
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    (void)link;
    node *one = context;
    bool holds_slot = one->slot >= 0 && !one->is_released;
    if (message && message->kind == HD_MSG_STOP && holds_slot) {
        on_stop(one, &message->fault);
    } else if (message && message->kind == HD_MSG_LOST) {
        lose(one, message->fault.message);
    } else if (!message && holds_slot) {
        one->is_leaving = true;
        lose(one, "was lost: its launcher was killed, or cannot be reached");
    } else if (!message) {
        drop_node(one);
    }
}

/* NULL if it may join. The caller frees. */
static char *refusal_of(const engine *self, const hd_node_hello_message *hello)
{
    char *refusal = hd_admission_refusal(hello_of(self->own), hello, hd_job_most_procs(self->job));
    if (refusal)
        return refusal;
    int count = 0;
    EACH_NODE (self, one) {
        if (hello->node_rank >= 0 && hello_of(one)->node_rank == hello->node_rank)
            return hd_format("another node has --node-rank %d", hello->node_rank);
        count++;
    }
    if (self->is_elastic ? count >= 2 * self->job->slot_count + HD_MOST_ROLES
                         : self->has_begun || count == self->job->slot_count)
        return hd_copy("its job has all the nodes that it can take");
    if (self->roles.count == HD_MOST_ROLES && !hd_strings_has(&self->roles, hello->role))
        return hd_format("its job has %d values of --role already", HD_MOST_ROLES);
    return NULL;
}

static void on_hello(engine *self, hd_link *link, const hd_message *hello,
                     const hd_address *reached)
{
    HD_AUTO(text) char *refusal = refusal_of(self, &hello->node_hello);
    if (refusal) {
        HD_AUTO(text) char *message = hd_format("the rendezvous refused this node: %s", refusal);
        dismiss(link, HD_EXIT_USAGE, message, SAME_FLAGS_HINT);
        hd_link_free(link);
        return;
    }
    role_number(self, hello->node_hello.role);
    node *one = add_node(self, hd_message_copy(hello));
    one->link = link;
    one->reached = *reached;
    hd_link_redirect(link, HD_NODE_TO_RENDEZVOUS, on_message, one);
}

static void on_agent(engine *self, hd_link *link, const hd_message *joined)
{
    node *one = joined->slot < self->job->slot_count ? self->holders[joined->slot] : NULL;
    if (!one || one == self->own || one->has_joined || !hd_equal(one->place, joined->place.place)) {
        hd_link_free(link);
        return;
    }
    one->has_joined = true;
    if (!self->is_elastic && ++self->joined == self->job->slot_count - 1)
        hd_rendezvous_port_stop_listening(self->port);
    self->host.cluster->admit(self->host.context, link, joined);
}

static void on_arrival(void *context, hd_link *link, const hd_message *first,
                       const hd_address *reached)
{
    if (first->kind == HD_MSG_NODE_HELLO)
        on_hello(context, link, first, reached);
    else if (first->kind == HD_MSG_JOINED)
        on_agent(context, link, first);
    else
        hd_link_free(link);
}

/* What the coordinator calls */

void *hd_manual_open(const hd_engine_host *host, json_t **handle, hd_error *err)
{
    const hd_job *job = host->job;
    engine *self = HD_NEW(engine);
    hd_rendezvous_port *port = hd_rendezvous_port_open(host->loop, job, on_arrival, self, err);
    if (!port) {
        free(self);
        return NULL;
    }
    *self = (engine){*host,
                     job,
                     port,
                     .holders = hd_alloc(job->slot_count, sizeof(node *)),
                     .grants = hd_alloc(job->slot_count, sizeof(int)),
                     .fewest = (int)job->roles->fewest ?: job->slot_count,
                     .is_elastic = job->roles->fewest,
                     .due = hd_loop_timer(host->loop, on_due, self),
                     .deadline = hd_loop_timer(host->loop, on_deadline, self)};
    TAILQ_INIT(&self->nodes);
    self->own = add_node(self, hd_rendezvous_hello(job, ""));
    self->own->hello->node_hello.node_rank = hd_rendezvous_host_slot(job);
    role_number(self, hello_of(self->own)->role);
    *handle = hd_process_handle(getpid());
    return self;
}

void hd_manual_request(void *state, int slot, int grant)
{
    engine *self = state;
    self->grants[slot] = grant;
    hd_loop_soon(self->due);
}

/* A node that stays is told the outcome if the run ends, and is dismissed if it goes on. */
void hd_manual_release(void *state, int slot, int grant)
{
    (void)grant;
    engine *self = state;
    node *one = self->holders[slot];
    self->grants[slot] = 0;
    if (one && one->is_leaving) {
        dismiss(one->link, HD_EXIT_STOPPED, "this node has left the run", NULL);
        drop_node(one);
    } else if (one) {
        one->is_released = true;
    }
}

void hd_manual_reap(void *state)
{
    engine *self = state;
    int status;
    if (!self->supervisor || waitpid(self->supervisor, &status, WNOHANG) <= 0)
        return;
    self->supervisor = 0;
    HD_AUTO(text)
    char *end = hd_process_describe_end(status),
         *message = hd_format("was lost: its supervisor %s", end);
    lose(self->own, message);
}

void hd_manual_observe(void *state, const hd_message *event)
{
    const engine *self = state;
    if (event->kind != HD_MSG_ATTEMPT_CLOSED || !event->end.restarts)
        return;
    HD_AUTO(text)
    char *news = hd_format("attempt %d %s: %s; restarting", event->attempt, event->end.status,
                           hd_json_text(event->end.cause, "message", ""));
    EACH_NODE (self, one)
        if (one->slot >= 0 && is_present(one))
            hd_link_send(one->link, HD_MESSAGE(HD_MSG_NOTICE, .notice.message = news));
}

static bool is_loopback(const char *address)
{
    return !*address || hd_net_is_loopback(address);
}

/* A node on this machine may know only its loopback address, which is of no use to the others. */
const char *hd_manual_address_of(void *state, int slot)
{
    const engine *self = state;
    if (!self->holders[slot])
        return "";
    const char *address = hello_of(self->holders[slot])->address;
    EACH_NODE (self, other) {
        if (!is_loopback(address))
            break;
        if (*other->reached.text && (!*address || !is_loopback(other->reached.text)))
            address = other->reached.text;
    }
    return *address ? address : "127.0.0.1";
}

bool hd_manual_is_authenticated(void *state, int slot)
{
    const engine *self = state;
    return slot == hd_rendezvous_host_slot(self->job) || hd_rendezvous_is_authenticated(self->job);
}

void hd_manual_close(void *state, const json_t *summary)
{
    engine *self = state;
    HD_AUTO(json)
    json_t *outcome = hd_rendezvous_is_authenticated(self->job)
                          ? json_incref((json_t *)summary)
                          : hd_admission_public_outcome(summary);
    EACH_NODE (self, one) {
        hd_link_send(one->link, HD_MESSAGE(HD_MSG_OUTCOME, .outcome.summary = outcome));
        drop_node(one);
    }
    hd_rendezvous_port_free(self->port);
    if (self->supervisor)
        hd_process_wait(self->supervisor, EXIT_MS, NULL);
    hd_process_end_descendants(0, self->host.is_exempt, NULL, self->host.context);
    hd_scratch_remove(&self->scratch);
    event_free(self->due);
    event_free(self->deadline);
    hd_strings_clear(&self->roles);
    free(self->holders);
    free(self->grants);
    free(self);
}
