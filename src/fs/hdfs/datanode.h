#ifndef HD_FS_HDFS_DATANODE_H
#define HD_FS_HDFS_DATANODE_H
#include "fs/hdfs/cluster.h"
#include "fs/hdfs/data_link.h"
#include "fs/hdfs/datanode.pb-c.h"

/* Reaching DataNodes, and what this process remembers of them. For any thread. */

enum { HD_DATANODE_WRITE = 80, HD_DATANODE_READ = 81 };
enum { HD_DATANODE_SUCCESS = 0, HD_DATANODE_CHECKSUM_OK = 6 };

/* "host:port" of its transfer protocol. The caller frees. */
char *hd_datanode_address(const hd_hdfs *hdfs, const Hd__Hdfs__Node *node);

/* Connects, and authenticates as the cluster demands. */
hd_data_link *hd_datanode_connect(hd_hdfs *hdfs, const Hd__Hdfs__Node *node,
                                  const Hd__Hdfs__Token *token, hd_error *err);

/* Starts an operation. Returns any response, which HD_AUTO(proto) frees, and sets the error too if
 * that is a refusal. */
Hd__Datanode__Response *hd_datanode_ask(hd_hdfs *hdfs, hd_data_link *link, int operation,
                                        const ProtobufCMessage *request, hd_error *err);

/* Takes over a connection that is between operations. */
void hd_datanode_keep(const char *address, hd_data_link *link);
/* Returns one of those, which the DataNode may have closed; or NULL. */
hd_data_link *hd_datanode_reuse(const char *address);

/* A DataNode that has failed is the last choice for a minute. */
void hd_datanode_note_failure(const Hd__Hdfs__Node *node);
bool hd_datanode_has_failed(const Hd__Hdfs__Node *node);

/* How much readers may see of a block that is being written; -1 if no DataNode says. */
int64_t hd_datanode_visible_length(hd_hdfs *hdfs, const Hd__Hdfs__Located *located);

/* After a failure to read or write a block: if no DataNode has ever answered, turns to WebHDFS as
 * hd_hdfs_turn_to_web does, or else adds a hint. */
void hd_datanode_explain_absence(hd_hdfs *hdfs, hd_error *err);

static inline hd_token hd_token_from_proto(const Hd__Hdfs__Token *token)
{
    return (hd_token){hd_bytes_from_proto(token->identifier), hd_bytes_from_proto(token->password),
                      hd_bytes_from_proto(token->kind), hd_bytes_from_proto(token->service)};
}

#endif
