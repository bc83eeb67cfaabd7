#ifndef HD_FS_HDFS_NAMENODE_H
#define HD_FS_HDFS_NAMENODE_H
#include "fs/hdfs/cluster.h"
#include "fs/hdfs/namenode.pb-c.h"

/* Calls to a cluster's active NameNode, from any thread. A call is retried through restarts and
 * failovers, and takes effect at most once. Errors have the causes of fs.h, and may have the cause
 * HD_HDFS_USE_WEB. HD_AUTO(proto) frees what is returned. */

typedef enum {
    HD_CALL_BY_TICKET = 1, /* no delegation token will do */
    HD_CALL_ONCE = 2,      /* each NameNode is tried only once */
    HD_CALL_TIDYING = 4,   /* tried once and briefly, even after hd_fs_interrupt */
} hd_call_flags;

void *hd_namenode_call(hd_hdfs *hdfs, const char *method, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *reply, hd_call_flags flags, hd_error *err);

/* For a call whose reply says nothing. */
int hd_namenode_do(hd_hdfs *hdfs, const char *method, const ProtobufCMessage *request,
                   hd_call_flags flags, hd_error *err);

enum { HD_HDFS_DIRECTORY = 1 }; /* a status's type */

/* The cause is ENOENT if nothing has this path. */
Hd__Hdfs__Status *hd_namenode_status(hd_hdfs *hdfs, const char *path, hd_error *err);
/* The same, and for a file with the locations of its blocks. */
Hd__Hdfs__Status *hd_namenode_locate(hd_hdfs *hdfs, const char *path, hd_error *err);

/* Borrowed for the life of the process. */
const Hd__Hdfs__Defaults *hd_namenode_defaults(hd_hdfs *hdfs, hd_error *err);

#endif
