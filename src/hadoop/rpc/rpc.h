#ifndef HD_HADOOP_RPC_RPC_H
#define HD_HADOOP_RPC_RPC_H

#include <protobuf-c/protobuf-c.h>

#include "base/error.h"
#include "base/memory.h"
#include "hadoop/rpc/socket.h"
#include "hadoop/security/tokens.h"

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
    hd_cancel *cancel;         /* may be NULL */
} hd_rpc_target;

hd_rpc *hd_rpc_connect(const hd_rpc_target *target, hd_error *err);
/* The same in two steps, for a caller that has a socket or wants to know what a refusal threw.
 * The socket must not block, and takes the place of any earlier one. It may be the -1 of a failed
 * hd_socket_connect, whose error is then passed on. */
hd_rpc *hd_rpc_new(void);
int hd_rpc_open(hd_rpc *rpc, int fd, const hd_rpc_target *target, hd_error *err);
void hd_rpc_free(hd_rpc *rpc);
HD_DEFINE_DROP(rpc, hd_rpc, hd_rpc_free)

/* Makes a call and returns its reply, which HD_AUTO(proto) frees. A remote exception becomes an
 * error with its message, without the stack trace. */
void *hd_rpc_call(hd_rpc *rpc, const char *method, const ProtobufCMessage *request,
                  const ProtobufCMessageDescriptor *reply, hd_error *err);

/* Takes the target's timeout and its cancel function, for the calls that follow. */
void hd_rpc_set_limits(hd_rpc *rpc, const hd_rpc_target *target);

/* Gives the next call this number. A NameNode that has seen the number from this hd_rpc, on any of
 * its connections, repeats its earlier reply and does nothing. */
void hd_rpc_number_call(hd_rpc *rpc, int32_t number);

/* It may be opened again. */
void hd_rpc_close(hd_rpc *rpc);

/* False before the connection is opened, and after a failure has closed it. */
bool hd_rpc_is_open(const hd_rpc *rpc);

/* Whether the last call failed with an exception of this class, named without its package. */
bool hd_rpc_threw(const hd_rpc *rpc, const char *name);
/* The full name of that class, borrowed; or NULL. */
const char *hd_rpc_exception(const hd_rpc *rpc);

#endif
