#include "engine/rendezvous.h"

#include <ctype.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/units.h"
#include "engine/engine.h"
#include "keep/plan.h"

#define PUBLIC_KEY "howdah nodes that have no secret"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SECRET_HINT "make one with `openssl rand -hex 32 > FILE`, and copy it to every node"

/* Whoever sees a handshake can test guesses at the secret. */
enum { SHORTEST_SECRET = 32 };

typedef struct {
    char *secret_file;
    const hd_rendezvous *rendezvous;
} values;

static const hd_option rows[] = {
    {"secret-file", 0, NULL, NULL, HD_GROUP_FIELD(PATH, values, secret_file),
     .secrecy = HD_NAMES_SECRET_FILE},
    {0},
};

hd_option_group hd_rendezvous_option_group = {rows, sizeof(values)};

static const values *values_of(const hd_job *job)
{
    return hd_option_group_values(&hd_rendezvous_option_group, job);
}

void hd_rendezvous_attach(const hd_rendezvous *rendezvous, hd_job *job)
{
    for (const hd_engine *const *engine = hd_engines; *engine; engine++)
        if ((*engine)->traits.is_started_by_hand)
            hd_replace(&job->engine, (*engine)->name);
    ((values *)values_of(job))->rendezvous = rendezvous;
}

const hd_rendezvous *hd_rendezvous_of(const hd_job *job)
{
    return values_of(job)->rendezvous;
}

int hd_rendezvous_host_slot(const hd_job *job)
{
    return HD_MAX(hd_rendezvous_of(job)->node_rank, 0);
}

bool hd_rendezvous_is_host_first(const hd_job *job)
{
    return hd_rendezvous_host_slot(job) == 0 && !hd_rendezvous_of(job)->local_address;
}

bool hd_rendezvous_is_authenticated(const hd_job *job)
{
    return values_of(job)->secret_file;
}

char *hd_rendezvous_key(const hd_job *job, hd_error *err)
{
    const char *path = values_of(job)->secret_file;
    if (!path)
        return hd_copy(PUBLIC_KEY);
    size_t len;
    HD_AUTO(text) char *content = hd_file_read(path, HD_MIB, &len, err);
    if (!content) {
        hd_refuse(err, SECRET_HINT, "--secret-file: %s", err->text);
        return NULL;
    }
    const char *start = content, *end = content + len;
    start += hd_starts_with(content, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    if (end - start < SHORTEST_SECRET) {
        hd_refuse(err, SECRET_HINT, "--secret-file: %s has fewer than %d characters", path,
                  SHORTEST_SECRET);
        return NULL;
    }
    if (hd_crypto_load(err) < 0)
        return NULL;
    hd_mac mac = hd_hmac_sha256(start, end - start, "howdah nodes");
    return hd_base64(mac.bytes, sizeof mac.bytes);
}

hd_message *hd_rendezvous_hello(const hd_job *job, const char *address)
{
    const hd_rendezvous *rendezvous = hd_rendezvous_of(job);
    HD_AUTO(run) hd_run *run = hd_run_at(job->store, "");
    hd_keep_plan plan = hd_keep_plan_for(job, run, true, true);
    struct utsname names;
    uname(&names);
    hd_node_hello_message hello = {
        .id = rendezvous->id,
        .nodes = job->slot_count,
        .is_elastic = hd_job_elastic_role(job),
        .restarts = (int)job->restarts,
        .keeps_workdir = plan.keeps_workdir,
        .stages_checkpoints = plan.stages_checkpoints,
        .collects = plan.collects,
        .node_rank = rendezvous->node_rank,
        .procs = (int)job->roles->procs,
        .gpus = (int)job->roles->gpus,
        .role = rendezvous->role,
        .name = names.nodename,
        .address = rendezvous->local_address ?: address,
    };
    return hd_message_copy(HD_MESSAGE(HD_MSG_NODE_HELLO, .node_hello = hello));
}

void hd_rendezvous_wire(hd_job *job, bool is_host_first)
{
    const hd_rendezvous *rendezvous = hd_rendezvous_of(job);
    if (is_host_first)
        hd_json_set_text(job->env, "MASTER_ADDR", rendezvous->host);
    /* Rank 0's store takes the port over, unless more nodes may come there. */
    if (!hd_job_elastic_role(job))
        json_object_set_new(job->env, "MASTER_PORT", json_sprintf("%d", rendezvous->port));
}

static hd_address address_of(const struct sockaddr *where, socklen_t len)
{
    hd_address address = {""};
    getnameinfo(where, len, address.text, sizeof address.text, NULL, 0, NI_NUMERICHOST);
    return address;
}

int hd_rendezvous_resolve(const char *host, hd_address *address, hd_error *err)
{
    struct addrinfo *all;
    int result = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);
    if (result != 0)
        return hd_fail(err, 0, NULL, "%s: %s", host, gai_strerror(result));
    const struct addrinfo *chosen = all;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    chosen = chosen->ai_family == AF_INET ? chosen : all;
    *address = address_of(chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(all);
    return 0;
}

int hd_rendezvous_reserve_port(const hd_address *address, int number, hd_port *port, hd_error *err)
{
    if (hd_port_reserve(address->text, true, (hd_port_range){number, number}, 0, port, err) == 0)
        return 0;
    return hd_fail(err, 0, HD_RENDEZVOUS_PORT_HINT, "port %d is in use, or not allowed", number);
}

hd_address hd_rendezvous_keep_alive(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){10}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){10}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){60000}, sizeof(int));
    struct sockaddr_storage own = {AF_UNSPEC};
    socklen_t len = sizeof own;
    getsockname(socket, (struct sockaddr *)&own, &len);
    return address_of((struct sockaddr *)&own, len);
}
