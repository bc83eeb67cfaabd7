#include "engine/ssh/slots.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/ssh/placement.h"
#include "engine/ssh/relay.h"
#include "engine/ssh/scope.h"
#include "engine/ssh/submit.h"
#include "protocol/address.h"

enum {
    RETRY_MS = 5000,
    CLOSE_MS = 20000,
    /* An sshd, such as a jump host's, starts to refuse logins when ten are under way. */
    LOGINS_AT_ONCE = 8,
};

typedef enum {
    UNTRIED,
    CONNECTING,
    CONNECTED,
    DROPPED, /* its slots go on, and its relay tries to get back */
    FAILED,  /* it has no slot, and is tried again while a slot waits */
} host_state;

typedef struct slots slots;

typedef struct {
    slots *slots;
    int number;
    host_state state;
    bool is_avoided;
    pid_t pid; /* of its relay, or 0 */
    hd_link *link;
    int64_t retry_ms;
    hd_error *problem; /* the last, or NULL */
} host;

struct slots {
    hd_engine_host lent;
    hd_ssh_hosts list;
    host *hosts;
    hd_ssh_placement placement;
    int *grants;
    bool *is_started; /* by slot: its host has been told */
    hd_fs_scope scope;
    json_t *endpoints; /* that the hosts are to listen on, as keys */
    struct event *due, *beat;
    const host *last_failed;
    bool has_begun, is_refused;
};

#define EACH_HOST(one)                                                                             \
    for (host * (one) = self->hosts; (one) < self->hosts + self->list.count; (one)++)
#define EACH_SLOT(slot) for (int(slot) = 0; (slot) < hd_job_pool_size(self->lent.job); (slot)++)

static const json_t *launch_context;
static int client = -1;

void hd_ssh_slots_prepare(const json_t *context, int socket)
{
    launch_context = context;
    client = socket;
}

void hd_ssh_slots_tell_client(const hd_error *problem)
{
    HD_AUTO(json)
    json_t *json =
        hd_message_encode(problem ? HD_MESSAGE(HD_MSG_SSH_FAILED, .ssh = {.problem = problem->text,
                                                                          .hint = problem->hint})
                                  : HD_MESSAGE(HD_MSG_SSH_CONNECTED));
    if (client >= 0)
        json_dumpfd(json, client, 0);
    hd_drop_fd(&client);
}

static const char *label_of(const host *one)
{
    return one->slots->list.items[one->number].label;
}

/* Relays */

static void note_problem(host *one, const char *text, const char *hint)
{
    one->problem = one->problem ?: HD_NEW(hd_error);
    hd_fail(one->problem, 0, hint, "%s", text);
}

/* A slot that never started there can go elsewhere, and no attempt is the worse for it. */
static void give_up(host *one)
{
    slots *self = one->slots;
    host_state was = one->state;
    one->state = FAILED;
    one->retry_ms = hd_clock_steady_ms() + RETRY_MS;
    self->last_failed = one;
    hd_loop_soon(self->due);
    if (!one->problem) {
        HD_AUTO(text) char *text = hd_format("the run's processes on %s have ended", label_of(one));
        note_problem(one, text, NULL);
    }
    if (was != FAILED)
        self->lent.cluster->notice(self->lent.context, "%s%s%s", one->problem->text,
                                   *one->problem->hint ? "; " : "", one->problem->hint);
    HD_AUTO(text) char *message = hd_format("was lost: %s", one->problem->text);
    EACH_SLOT (slot) {
        if (self->placement.host_of[slot] != one->number)
            continue;
        bool was_started = self->is_started[slot];
        self->is_started[slot] = false;
        hd_ssh_placement_reset(&self->placement, slot,
                               was_started ? HD_SSH_UNWANTED : HD_SSH_WAITING);
        if (was_started)
            self->lent.lost(self->lent.context, slot, self->grants[slot], HD_FAULT_LOST, message);
    }
}

static void on_message(void *context, hd_link *link, const hd_message *message)
{
    (void)link;
    host *one = context;
    slots *self = one->slots;
    const hd_engine_host *lent = &self->lent;
    if (!message) {
        hd_link_free(HD_TAKE(one->link));
        hd_process_wait(one->pid, RETRY_MS, NULL); /* the socket closed as it exited */
        one->pid = 0;
        give_up(one);
    } else if (message->kind == HD_MSG_SSH_FAILED) {
        note_problem(one, message->ssh.problem, message->ssh.hint);
    } else if (message->kind == HD_MSG_SSH_CONNECTED) {
        if (one->state != CONNECTING)
            lent->cluster->inform(lent->context, "connected to %s again", label_of(one));
        one->state = CONNECTED;
        free(HD_TAKE(one->problem));
        hd_loop_soon(self->due);
    } else if (message->kind == HD_MSG_SSH_DROPPED) {
        one->state = DROPPED;
        if (message->ssh.problem)
            lent->cluster->inform(lent->context, "%s; trying again", message->ssh.problem);
        else
            lent->cluster->inform(lent->context, "the ssh connection to %s has dropped",
                                  label_of(one));
    } else if (message->kind == HD_MSG_SSH_ENDED && message->slot < hd_job_pool_size(lent->job) &&
               self->placement.host_of[message->slot] == one->number) {
        lent->lost(lent->context, message->slot, message->grant, HD_FAULT_LOST,
                   message->ssh.problem);
    }
}

static int start_relay(host *one, hd_error *err)
{
    slots *self = one->slots;
    const hd_engine_host *lent = &self->lent;
    hd_ssh_relay_setup setup = {{lent->job, &self->list.items[one->number], lent->run->id,
                                 hd_json_text(launch_context, "runtime", "")},
                                hd_json_text(launch_context, "store_socket", ""),
                                &self->scope};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return hd_fail(err, errno, "check `ulimit -n`", "starting howdah-ssh");
    pid_t pid = hd_process_fork_role("howdah-ssh", lent->run->id, ends[1], err);
    if (pid == 0)
        hd_process_exit(hd_ssh_relay_run(&setup, ends[1]));
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    one->pid = pid;
    one->link = hd_link_open(lent->loop, ends[0], HD_SSH_TO_COORDINATOR, on_message, one);
    const char *endpoint;
    const json_t *unused;
    json_object_foreach (self->endpoints, endpoint, unused)
        hd_link_send(one->link, HD_MESSAGE(HD_MSG_SSH_LISTEN, .ssh.target = endpoint));
    return 0;
}

/* Returns whether any host that has slots has yet to answer. */
static bool connect_hosts(slots *self)
{
    HD_AUTO(memory) bool *is_needed = hd_alloc(self->list.count, sizeof(bool));
    bool has_waiting = false, is_awaited = false;
    EACH_SLOT (slot) {
        int number = self->placement.host_of[slot];
        has_waiting |= number == HD_SSH_WAITING;
        if (number >= 0)
            is_needed[number] = true;
    }
    int logins = 0;
    EACH_HOST (one)
        logins += one->pid && (one->state == CONNECTING || one->state == FAILED);
    EACH_HOST (one) {
        is_awaited |= is_needed[one->number] && one->state <= CONNECTING;
        bool retries = one->state == FAILED && has_waiting && !one->is_avoided &&
                       hd_clock_steady_ms() >= one->retry_ms;
        if (one->pid || !(is_needed[one->number] || retries) || logins++ >= LOGINS_AT_ONCE)
            continue;
        one->state = retries ? FAILED : CONNECTING;
        hd_error err;
        if (start_relay(one, &err) < 0) {
            note_problem(one, err.text, err.hint);
            give_up(one);
        }
    }
    return is_awaited;
}

/* Slots */

static void start_slot(slots *self, int slot, const host *one)
{
    const hd_engine_host *lent = &self->lent;
    HD_AUTO(text) char *place = hd_format("slot-%d-%d", slot, self->grants[slot]);
    HD_AUTO(json) json_t *own = hd_must(json_copy(json_object_get(launch_context, "for_slots")));
    hd_json_set_text(own, "address", lent->address);
    hd_json_set_text(own, "place", place);
    hd_json_set_text(own, "host", label_of(one));
    hd_json_set_int(own, "tasks", self->placement.loads[one->number].tasks);
    self->is_started[slot] = true;
    lent->cluster->placed(lent->context, slot, place, label_of(one));
    hd_link_send(one->link, HD_MESSAGE(HD_MSG_SSH_START, .slot = slot, .grant = self->grants[slot],
                                       .ssh.launch_context = own));
}

/* At the start, a host that fails is more likely a mistake than a machine that will be back. */
static void refuse(slots *self)
{
    const hd_error *problem = self->last_failed->problem;
    self->is_refused = true;
    hd_ssh_slots_tell_client(problem);
    self->lent.cluster->refused(self->lent.context, problem);
}

HD_CALLBACK(on_due)
{
    slots *self = context;
    if (self->is_refused)
        return;
    EACH_HOST (one)
        self->placement.loads[one->number].is_closed = one->is_avoided || one->state >= DROPPED;
    hd_ssh_placement_fill(&self->placement);
    if (!self->has_begun && self->last_failed && self->last_failed->problem &&
        hd_ssh_placement_short_role(&self->placement)) {
        refuse(self);
        return;
    }
    if (!connect_hosts(self)) {
        self->has_begun = true;
        hd_ssh_slots_tell_client(NULL);
    }
    EACH_SLOT (slot) {
        int number = self->placement.host_of[slot];
        if (number >= 0 && !self->is_started[slot] && self->hosts[number].state == CONNECTED)
            start_slot(self, slot, &self->hosts[number]);
    }
}

/* If every host is cut off, it is likelier that this machine is, and no other host would help. */
HD_CALLBACK(on_beat)
{
    slots *self = context;
    bool has_connected = false, has_dropped = false;
    EACH_HOST (one) {
        has_connected |= one->state == CONNECTED;
        has_dropped |= one->state == DROPPED;
    }
    if (has_dropped && !has_connected)
        self->lent.cluster->excuse_silence(self->lent.context);
    hd_loop_soon(self->due);
    hd_loop_after(self->beat, RETRY_MS / 2);
}

void hd_ssh_slots_request(void *engine, int slot, int grant)
{
    slots *self = engine;
    hd_ssh_slots_release(self, slot, self->grants[slot]);
    self->grants[slot] = grant;
    hd_ssh_placement_reset(&self->placement, slot, HD_SSH_WAITING);
    hd_loop_soon(self->due);
}

void hd_ssh_slots_release(void *engine, int slot, int grant)
{
    slots *self = engine;
    if (self->is_started[slot])
        hd_link_send(self->hosts[self->placement.host_of[slot]].link,
                     HD_MESSAGE(HD_MSG_SSH_RELEASE, .slot = slot, .grant = grant));
    self->is_started[slot] = false;
    hd_ssh_placement_reset(&self->placement, slot, HD_SSH_UNWANTED);
}

bool hd_ssh_slots_avoid(void *engine, const char *label)
{
    slots *self = engine;
    HD_AUTO(ssh_placement)
    hd_ssh_placement without = hd_ssh_placement_new(self->lent.job, &self->list);
    host *avoided = NULL;
    EACH_HOST (one) {
        avoided = hd_equal(label_of(one), label) ? one : avoided;
        without.loads[one->number].is_closed =
            one == avoided || one->is_avoided || one->state >= DROPPED;
    }
    EACH_SLOT (slot)
        hd_ssh_placement_reset(&without, slot, HD_SSH_WAITING);
    hd_ssh_placement_fill(&without);
    if (!avoided || hd_ssh_placement_short_role(&without))
        return false;
    avoided->is_avoided = true;
    return true;
}

void hd_ssh_slots_forward(void *engine, const char *endpoint, bool is_open)
{
    slots *self = engine;
    if (is_open)
        json_object_set_new(self->endpoints, endpoint, json_true());
    else
        json_object_del(self->endpoints, endpoint);
    EACH_HOST (one) {
        hd_link_send(one->link, HD_MESSAGE(is_open ? HD_MSG_SSH_LISTEN : HD_MSG_SSH_UNLISTEN,
                                           .ssh.target = endpoint));
        hd_link_flush(one->link); /* ahead of the orders that name it */
    }
}

/* The engine */

/* The hosts listen on the same address, so it is one of loopback's that nothing else there uses. */
int hd_ssh_slots_own_address(const hd_job *job, hd_address *address, hd_error *err)
{
    (void)job;
    (void)err;
    const char *id = hd_json_text(launch_context, "id", "");
    uint64_t hash = hd_hash(id, strlen(id));
    snprintf(address->text, sizeof address->text, "127.%d.%d.%d", (int)(1 + hash % 254),
             (int)(hash >> 16 & 255), (int)(1 + (hash >> 32) % 254));
    return 0;
}

void *hd_ssh_slots_open(const hd_engine_host *lent, json_t **handle, hd_error *err)
{
    HD_AUTO(ssh_hosts) hd_ssh_hosts list = {0};
    HD_AUTO(fs_scope) hd_fs_scope scope = {0};
    if (hd_ssh_hosts_of(lent->job, &list, err) < 0 ||
        hd_ssh_scope_of(lent->job, lent->run, &scope, err) < 0) {
        hd_ssh_slots_tell_client(err);
        return NULL;
    }
    int size = hd_job_pool_size(lent->job);
    slots *self = HD_NEW(slots);
    *self = (slots){*lent,
                    list,
                    hd_alloc(list.count, sizeof(host)),
                    .grants = hd_alloc(size, sizeof(int)),
                    .is_started = hd_alloc(size, sizeof(bool)),
                    .scope = scope,
                    .endpoints = hd_must(json_object()),
                    .due = hd_loop_timer(lent->loop, on_due, self),
                    .beat = hd_loop_timer(lent->loop, on_beat, self)};
    list = (hd_ssh_hosts){0};
    scope = (hd_fs_scope){0};
    self->placement = hd_ssh_placement_new(lent->job, &self->list);
    EACH_HOST (one)
        *one = (host){self, (int)(one - self->hosts)};
    hd_ssh_slots_forward(self, hd_address_endpoint(lent->address), true);
    hd_loop_after(self->beat, RETRY_MS / 2);
    *handle = hd_ssh_handle(getpid(), hd_json_text(launch_context, "scratch", ""));
    return self;
}

/* The relay of a host that is cut off goes on trying for a while, and is not waited for. */
void hd_ssh_slots_close(void *engine, const json_t *summary)
{
    (void)summary;
    slots *self = engine;
    hd_ssh_slots_tell_client(NULL);
    EACH_HOST (one)
        hd_link_free(one->link);
    int64_t until_ms = hd_clock_steady_ms() + CLOSE_MS;
    EACH_HOST (one) {
        if (one->pid && one->state != DROPPED)
            hd_process_wait(one->pid, until_ms - hd_clock_steady_ms(), NULL);
        free(one->problem);
    }
    event_free(self->due);
    event_free(self->beat);
    json_decref(self->endpoints);
    hd_drop_fs_scope(&self->scope);
    hd_drop_ssh_placement(&self->placement);
    hd_drop_ssh_hosts(&self->list);
    free(self->is_started);
    free(self->grants);
    free(self->hosts);
    free(self);
}
