#ifndef HD_RPC_H
#define HD_RPC_H

#include <protobuf-c/protobuf-c.h>

#include "base/error.h"
#include "base/memory.h"
#include "hadoop/tokens.h"

/* One connection that speaks Hadoop's RPC. Calls block, and are for one thread at a time.
 *
 * err->cause is EAGAIN if the server is away, silent or a standby, so that the same call may
 * succeed later or elsewhere; EACCES if it refused our credentials; and otherwise 0. */
typedef struct hd_rpc hd_rpc;

typedef struct {
    const char *address;       /* "host:port" */
    const char *protocol;      /* the name of its Java interface */
    const hd_token *token;     /* or NULL, for Kerberos or simple authentication, as configured */
    const char *principal_key; /* the setting that names the server's principal; may be NULL */
    int timeout_ms;            /* for the connection, and for each reply */
} hd_rpc_target;

hd_rpc *hd_rpc_connect(const hd_rpc_target *target, hd_error *err);
void hd_rpc_free(hd_rpc *rpc);
HD_DEFINE_DROP(rpc, hd_rpc, hd_rpc_free)

/* The reply, which HD_AUTO(proto) frees. A remote exception gives its message, without the stack
 * trace. */
void *hd_rpc_call(hd_rpc *rpc, const char *method, const ProtobufCMessage *request,
                  const ProtobufCMessageDescriptor *reply, hd_error *err);

/* Whether the last call failed with an exception of this class, named without its package. */
bool hd_rpc_threw(const hd_rpc *rpc, const char *name);

#endif
