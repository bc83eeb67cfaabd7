#include "hadoop/rpc/failover.h"

#include <errno.h>

#include "base/clock.h"

static void *call_active(hd_failover *client, const char *method, const ProtobufCMessage *request,
                         const ProtobufCMessageDescriptor *reply, hd_error *err)
{
    hd_rpc *rpc = client->rpc;
    hd_rpc_target target = client->target;
    target.address = client->addresses->items[client->active];
    /* A connection that was kept may have been closed as idle, which says nothing of the server. */
    for (bool is_kept = hd_rpc_is_open(rpc);; is_kept = false) {
        int64_t began_ms = hd_clock_steady_ms();
        int fd =
            is_kept ? 0 : hd_socket_connect(target.address, client->connect_ms, target.cancel, err);
        void *answer = NULL;
        if (is_kept || hd_rpc_open(rpc, fd, &target, err) == 0) {
            hd_rpc_set_limits(rpc, &target);
            hd_rpc_number_call(rpc, client->call_number);
            answer = hd_rpc_call(rpc, method, request, reply, err);
        }
        if (answer || hd_rpc_is_open(rpc) || err->cause == EINTR)
            return answer;
        bool was_silent =
            hd_clock_steady_ms() - began_ms >= (fd < 0 ? client->connect_ms : target.timeout_ms);
        client->met_silence |= was_silent;
        if (!is_kept || was_silent)
            return NULL;
    }
}

void hd_failover_begin(hd_failover *client)
{
    client->call_number = client->call_number == INT32_MAX ? 0 : client->call_number + 1;
}

void *hd_failover_call(hd_failover *client, const char *method, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *reply, hd_error *err)
{
    HD_AUTO(strings) hd_strings reasons = {0};
    client->met_standby = client->met_silence = false;
    for (size_t turn = 0; turn < client->addresses->count; turn++) {
        void *answer = call_active(client, method, request, reply, err);
        /* A server that is only busy is still the active one. */
        if (answer || err->cause != EAGAIN || hd_rpc_threw(client->rpc, "RetriableException"))
            return answer;
        hd_strings_add(&reasons, err->text);
        client->met_standby |= hd_rpc_exception(client->rpc) != NULL;
        hd_rpc_close(client->rpc);
        client->active = (client->active + 1) % client->addresses->count;
    }
    HD_AUTO(text) char *all = hd_strings_join(&reasons, "; ");
    /* The error has a hint only if the KDC could not be reached. */
    hd_fail(err, 0, err->hint[0] ? err->hint : client->hint, "%s: %s", client->absence, all);
    err->cause = EAGAIN;
    return NULL;
}
