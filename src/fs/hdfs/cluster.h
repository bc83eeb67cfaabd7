#ifndef HD_FS_HDFS_CLUSTER_H
#define HD_FS_HDFS_CLUSTER_H
#include <errno.h>
#include <stdatomic.h>

#include "base/lock.h"
#include "fs/hdfs/hdfs.pb-c.h"
#include "fs/url.h"
#include "fs/webhdfs/service.h"
#include "hadoop/security/mechanism.h"

/* The cause of a failure that WebHDFS is known to get around. Nothing was changed by the call. */
enum { HD_HDFS_USE_WEB = EPROTONOSUPPORT };

/* One HDFS, as its own protocols reach it. It lives as long as the process, and threads share it.
 */
typedef struct hd_hdfs {
    hd_url root;
    hd_hdfs_service *service; /* its NameNodes, its token, and the settings for new files */
    const hd_hadoop_config *config;

    /* The client's settings. */
    int patience_ms;            /* HOWDAH_FS_TIMEOUT */
    int socket_timeout_ms;      /* how long a DataNode waits for its peers */
    hd_protections protections; /* of the links to DataNodes; none if they need no SASL */
    bool uses_host_names;       /* of DataNodes, in place of their IP addresses */

    /* What this process has learnt. */
    atomic_bool namenode_answered, datanode_answered, web_answered;
    atomic_bool is_hadoop_2;
    _Atomic size_t active; /* the NameNode that answered last */
    _Atomic(Hd__Hdfs__Defaults *) defaults;
    /* Until these times on the steady clock, names or content go through WebHDFS. */
    _Atomic int64_t names_by_web_ms, content_by_web_ms;

    struct hd_hdfs *next;
} hd_hdfs;

/* The URL's scheme is hdfs, and it has an authority. No server is asked. */
hd_hdfs *hd_hdfs_of(const hd_url *url, hd_error *err);

/* The same for a URL of any of HDFS's schemes, unless WebHDFS is to be used for it now. The cause
 * is then HD_HDFS_USE_WEB. */
hd_hdfs *hd_hdfs_native(const hd_url *url, hd_error *err);

/* How long to wait for a connection. Until a server of its kind has answered, a firewall may be
 * dropping our packets, and WebHDFS should be tried soon. */
int hd_hdfs_connect_ms(const hd_hdfs *hdfs, bool has_answered);

/* Whether WebHDFS is on and can be reached. Until it has answered once, each call asks it. */
bool hd_hdfs_has_web(hd_hdfs *hdfs);

/* After a failure that WebHDFS may not share: if that is there, the cause becomes HD_HDFS_USE_WEB,
 * and *until_ms, which may be NULL, is set some minutes ahead. Returns whether it was so. */
bool hd_hdfs_turn_to_web(hd_hdfs *hdfs, _Atomic int64_t *until_ms, hd_error *err);

#endif
