#ifndef HD_FRAMEWORK_HOROVOD_H
#define HD_FRAMEWORK_HOROVOD_H
#include "framework/framework.h"

/* The variables that Horovod has whether it runs over Gloo or MPI. */
void hd_horovod_wire_logs(const hd_member *member, hd_env *env);

/* The HTTP store through which Gloo's ranks find each other. */
extern const hd_service hd_horovod_store;

#endif
