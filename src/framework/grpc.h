#ifndef HD_FRAMEWORK_GRPC_H
#define HD_FRAMEWORK_GRPC_H
#include "framework/framework.h"

/* gRPC sends even a call to loopback through any web proxy that is set, and retries for ever. This
 * exempts the gang's addresses, and leaves the proxy to all else. */
void hd_grpc_avoid_proxy(const hd_member *member, hd_env *env);

#endif
