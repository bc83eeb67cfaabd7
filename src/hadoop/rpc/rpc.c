#include "hadoop/rpc/rpc.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "hadoop/rpc/sasl.h"
#include "hadoop/security/kerberos.h"

enum { VERSION = 9, SERVICE_CLASS = 0, NO_SASL = 0, SASL = 0xdf };

struct hd_rpc {
    hd_frames frames;
    char *address, *protocol;
    char client_id[sizeof(((hd_frames *)NULL)->client_id)];
    int32_t next_call;
};

hd_rpc *hd_rpc_new(void)
{
    hd_rpc *rpc = HD_NEW(hd_rpc);
    rpc->frames = (hd_frames){.fd = -1, .broken = true};
    hd_random_name(rpc->client_id, sizeof rpc->client_id);
    return rpc;
}

void hd_rpc_free(hd_rpc *rpc)
{
    if (!rpc)
        return;
    hd_frames_clear(&rpc->frames);
    free(rpc->address);
    free(rpc->protocol);
    free(rpc);
}

/* A token or a ticket has said who we are, so then only someone whom we act for is named. */
static int send_context(hd_rpc *rpc, const hd_rpc_target *target, bool proved, hd_error *err)
{
    HD_AUTO(text) char *own = proved ? NULL : hd_hadoop_user();
    char *other = target->token ? NULL : (char *)hd_getenv("HADOOP_PROXY_USER");
    if (!proved && !own)
        return hd_refuse(err, "set HADOOP_USER_NAME", "this process's user has no name");
    Hd__Rpc__User user = HD__RPC__USER__INIT;
    user.effective = other ?: own;
    user.real = other ? own : NULL;
    Hd__Rpc__Context context = HD__RPC__CONTEXT__INIT;
    context.user = user.effective ? &user : NULL;
    context.protocol = rpc->protocol;
    return hd_frames_send(&rpc->frames, HD_CALL_CONTEXT, &context.base, NULL, err);
}

static int greet(hd_rpc *rpc, const hd_rpc_target *target, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return -1;
    bool sasl = target->token || hd_kerberos_is_required();
    const unsigned char hello[] = {
        'h', 'r', 'p', 'c', VERSION, SERVICE_CLASS, sasl ? SASL : NO_SASL};
    if (hd_socket_send(rpc->frames.fd, (hd_bytes){hello, sizeof hello},
                       hd_deadline_in(target->timeout_ms, target->cancel), err) < 0)
        return -1;
    int proved = sasl ? hd_sasl_negotiate(&rpc->frames, target, config, err) : 0;
    return proved < 0 ? -1 : send_context(rpc, target, proved, err);
}

int hd_rpc_open(hd_rpc *rpc, int fd, const hd_rpc_target *target, hd_error *err)
{
    hd_frames_clear(&rpc->frames);
    rpc->frames = (hd_frames){fd, target->timeout_ms, target->cancel};
    memcpy(rpc->frames.client_id, rpc->client_id, sizeof rpc->client_id);
    hd_replace(&rpc->address, target->address);
    hd_replace(&rpc->protocol, target->protocol);
    rpc->frames.broken = fd < 0 || greet(rpc, target, err) < 0;
    return rpc->frames.broken ? hd_wrap(err, "%s", rpc->address) : 0;
}

hd_rpc *hd_rpc_connect(const hd_rpc_target *target, hd_error *err)
{
    HD_AUTO(rpc) hd_rpc *rpc = hd_rpc_new();
    int fd = hd_socket_connect(target->address, target->timeout_ms, target->cancel, err);
    return hd_rpc_open(rpc, fd, target, err) < 0 ? NULL : HD_TAKE(rpc);
}

void *hd_rpc_call(hd_rpc *rpc, const char *method, const ProtobufCMessage *request,
                  const ProtobufCMessageDescriptor *reply, hd_error *err)
{
    hd_replace(&rpc->frames.exception, NULL);
    if (rpc->frames.broken) {
        hd_fail(err, 0, NULL, "the connection to %s was lost", rpc->address ?: "the server");
        err->cause = EAGAIN;
        return NULL;
    }
    Hd__Rpc__Method header = HD__RPC__METHOD__INIT;
    header.name = (char *)method;
    header.protocol = rpc->protocol;
    header.version = 1;
    int32_t id = rpc->next_call;
    rpc->next_call = id == INT32_MAX ? 0 : id + 1;
    void *answer = NULL;
    if (hd_frames_send(&rpc->frames, id, &header.base, request, err) == 0)
        answer = hd_frames_receive(&rpc->frames, id, reply, err);
    if (rpc->frames.broken)
        hd_wrap(err, "%s", rpc->address);
    return answer;
}

void hd_rpc_set_limits(hd_rpc *rpc, const hd_rpc_target *target)
{
    rpc->frames.timeout_ms = target->timeout_ms;
    rpc->frames.cancel = target->cancel;
}

void hd_rpc_number_call(hd_rpc *rpc, int32_t number)
{
    rpc->next_call = number;
}

void hd_rpc_close(hd_rpc *rpc)
{
    hd_frames_clear(&rpc->frames);
}

const char *hd_rpc_exception(const hd_rpc *rpc)
{
    return rpc->frames.exception;
}

bool hd_rpc_is_open(const hd_rpc *rpc)
{
    return !rpc->frames.broken;
}

bool hd_rpc_threw(const hd_rpc *rpc, const char *name)
{
    return hd_frames_threw(&rpc->frames, name);
}
