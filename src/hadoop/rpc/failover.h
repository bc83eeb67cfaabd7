#ifndef HD_HADOOP_RPC_FAILOVER_H
#define HD_HADOOP_RPC_FAILOVER_H

#include "base/text.h"
#include "hadoop/rpc/rpc.h"

/* A client of several servers of which one is active, such as NameNodes or ResourceManagers. Its
 * owner fills it in, and may change it between calls. */
typedef struct {
    const char *absence, *hint;  /* for the error when none is active */
    const hd_strings *addresses; /* "host:port" of each */
    hd_rpc_target target;        /* without an address */
    int connect_ms;
    hd_rpc *rpc; /* from hd_rpc_new; the owner frees it */
    /* The server that answered last, or is asked next. Close the rpc before changing it. */
    size_t active;
    int32_t call_number;

    /* Of the last call. */
    bool met_standby; /* a server said that it is not the active one */
    bool met_silence; /* a server took all the time that it was given */
} hd_failover;

/* Begins a new call. Until the next, a NameNode takes every try for a repetition of the first. */
void hd_failover_begin(hd_failover *client);

/* As hd_rpc_call. It connects when needed, and tries each server at most once. */
void *hd_failover_call(hd_failover *client, const char *method, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *reply, hd_error *err);

#endif
