#include "fs/hdfs/datanode.h"

#include <string.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/lock.h"
#include "base/net.h"
#include "fs/driver.h"
#include "fs/hdfs/handshake.h"
#include "fs/hdfs/namenode.h"
#include "hadoop/rpc/rpc.h"
#include "hadoop/security/kerberos.h"

#define SASL_URI "hdfs/0"
enum {
    VERSION = 28,
    FIRST_UNPRIVILEGED_PORT = 1024,
    KEPT_MS = 3000, /* a DataNode waits four seconds for the next operation */
    FAILED_MS = 60000,
    KEY_MS = 60000, /* a key is good for hours */
};

static hd_lock lock;

static char *address_at(const hd_hdfs *hdfs, const Hd__Hdfs__NodeId *id, uint32_t port)
{
    return hd_net_endpoint(hdfs->uses_host_names ? id->host : id->ip, (int)port);
}

char *hd_datanode_address(const hd_hdfs *hdfs, const Hd__Hdfs__Node *node)
{
    return address_at(hdfs, node->id, node->id->transfer_port);
}

/* With dfs.encrypt.data.transfer, a key from the NameNode takes the block token's place in SASL.
 * The login that is made of the last one is kept. */
static hd_mechanism *login_by_key(hd_hdfs *hdfs, hd_error *err)
{
    static hd_lock key_lock;
    static struct login {
        const hd_hdfs *hdfs;
        int64_t until_ms;
        char *user, *password;
    } * kept;
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&key_lock);
    if (!kept || kept->hdfs != hdfs || hd_clock_steady_ms() > kept->until_ms) {
        Hd__Namenode__Empty request = HD__NAMENODE__EMPTY__INIT;
        HD_AUTO(proto)
        Hd__Namenode__IssuedKey *issued =
            hd_namenode_call(hdfs, "getDataEncryptionKey", &request.base,
                             &hd__namenode__issued_key__descriptor, 0, err);
        if (issued && !issued->key)
            hd_fs_fail_as(err, EIO, NULL, "the NameNode wants transfers encrypted, but has no key");
        if (!issued || !issued->key || hd_crypto_load(err) < 0)
            return NULL;
        const Hd__Hdfs__TransferKey *key = issued->key;
        HD_AUTO(text) char *nonce = hd_base64(key->nonce.data, key->nonce.len);
        struct login *old = kept, *fresh = HD_NEW(struct login);
        *fresh = (struct login){hdfs, hd_clock_steady_ms() + KEY_MS,
                                hd_format("%d %s %s", key->id, key->pool, nonce),
                                hd_base64(key->key.data, key->key.len)};
        kept = fresh;
        if (old) {
            free(old->user);
            free(old->password);
            free(old);
        }
    }
    hd_protections privacy = {{HD_PRIVACY}, "dfs.encrypt.data.transfer"};
    return hd_digest_md5_login(kept->user, kept->password, SASL_URI, &privacy, err);
}

/* As in Hadoop, a DataNode on one of root's ports needs no further proof. */
static bool needs_sasl(const hd_hdfs *hdfs, const Hd__Hdfs__Node *node,
                       const Hd__Hdfs__Token *token)
{
    return hdfs->protections.levels[0] && token->identifier.len && hd_kerberos_is_required() &&
           node->id->transfer_port >= FIRST_UNPRIVILEGED_PORT;
}

hd_data_link *hd_datanode_connect(hd_hdfs *hdfs, const Hd__Hdfs__Node *node,
                                  const Hd__Hdfs__Token *token, hd_error *err)
{
    const Hd__Hdfs__Defaults *defaults = hd_namenode_defaults(hdfs, err);
    if (!defaults)
        return NULL;
    HD_AUTO(mechanism) hd_mechanism *mechanism = NULL;
    if (defaults->encrypts_transfers || needs_sasl(hdfs, node, token)) {
        hd_token own = hd_token_from_proto(token);
        mechanism = defaults->encrypts_transfers
                        ? login_by_key(hdfs, err)
                        : hd_digest_md5_new(&own, SASL_URI, &hdfs->protections, err);
        if (!mechanism)
            return NULL;
    }
    HD_AUTO(text) char *address = hd_datanode_address(hdfs, node);
    int fd = hd_socket_connect(address, hd_hdfs_connect_ms(hdfs, hdfs->datanode_answered),
                               hd_fs_check_interrupt, err);
    if (fd < 0)
        return NULL;
    HD_AUTO(data_link) hd_data_link *link = hd_data_link_new(fd, hdfs->patience_ms);
    if (mechanism && hd_handshake(link, HD_TAKE(mechanism), err) < 0)
        return NULL;
    return HD_TAKE(link);
}

Hd__Datanode__Response *hd_datanode_ask(hd_hdfs *hdfs, hd_data_link *link, int operation,
                                        const ProtobufCMessage *request, hd_error *err)
{
    const unsigned char prefix[] = {0, VERSION, operation};
    if (hd_data_link_send_message(link, (hd_bytes){prefix, sizeof prefix}, request, err) < 0)
        return NULL;
    Hd__Datanode__Response *response =
        hd_data_link_take_message(link, &hd__datanode__response__descriptor, err);
    if (!response)
        return NULL;
    hdfs->datanode_answered = true;
    const char *reason = response->message ?: "";
    if (response->status != HD_DATANODE_SUCCESS)
        hd_fs_fail_as(err, EAGAIN, NULL, "it refused with status %d%s%.*s", response->status,
                      *reason ? ": " : "", (int)strcspn(reason, "\n"), reason);
    return response;
}

static struct kept {
    uint64_t address; /* hashed */
    hd_data_link *link;
    int64_t until_ms;
    pid_t owner; /* a forked child may neither use its parent's sockets nor close their numbers */
} kept[2 * HD_FS_STREAMS];

static void discard(struct kept *place)
{
    hd_data_link *link = HD_TAKE(place->link);
    if (link && place->owner != lock.owner)
        link->fd = -1;
    hd_data_link_free(link);
}

void hd_datanode_keep(const char *address, hd_data_link *link)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    struct kept *place = kept;
    for (size_t i = 1; place->link && i < HD_COUNT(kept); i++)
        if (!kept[i].link || kept[i].until_ms < place->until_ms)
            place = &kept[i];
    discard(place);
    *place = (struct kept){hd_hash(address, strlen(address)), link, hd_clock_steady_ms() + KEPT_MS,
                           lock.owner};
}

hd_data_link *hd_datanode_reuse(const char *address)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    uint64_t wanted = hd_hash(address, strlen(address));
    int64_t now_ms = hd_clock_steady_ms();
    for (struct kept *place = kept; place < kept + HD_COUNT(kept); place++) {
        if (place->owner != lock.owner || place->until_ms < now_ms)
            discard(place);
        else if (place->link && place->address == wanted)
            return HD_TAKE(place->link);
    }
    return NULL;
}

/* A table by hash, in which a collision only makes us forget a failure. */
static struct failure {
    _Atomic uint64_t node;
    _Atomic int64_t until_ms;
} failures[256];

void hd_datanode_note_failure(const Hd__Hdfs__Node *node)
{
    uint64_t hash = hd_hash(node->id->uuid, strlen(node->id->uuid));
    failures[hash % HD_COUNT(failures)].node = hash;
    failures[hash % HD_COUNT(failures)].until_ms = hd_clock_steady_ms() + FAILED_MS;
}

bool hd_datanode_has_failed(const Hd__Hdfs__Node *node)
{
    uint64_t hash = hd_hash(node->id->uuid, strlen(node->id->uuid));
    const struct failure *known = &failures[hash % HD_COUNT(failures)];
    return known->node == hash && known->until_ms > hd_clock_steady_ms();
}

int64_t hd_datanode_visible_length(hd_hdfs *hdfs, const Hd__Hdfs__Located *located)
{
    hd_token token = hd_token_from_proto(located->token);
    Hd__Datanode__Replica request = HD__DATANODE__REPLICA__INIT;
    request.block = located->block;
    for (size_t i = 0; i < located->n_nodes; i++) {
        const Hd__Hdfs__NodeId *id = located->nodes[i]->id;
        HD_AUTO(text) char *address = address_at(hdfs, id, id->rpc_port);
        hd_rpc_target target = {address, "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol",
                                token.identifier.len ? &token : NULL,
                                .timeout_ms = hd_hdfs_connect_ms(hdfs, false),
                                .cancel = hd_fs_check_interrupt};
        hd_error ignored;
        HD_AUTO(rpc) hd_rpc *rpc = hd_rpc_connect(&target, &ignored);
        HD_AUTO(proto)
        Hd__Datanode__VisibleLength *visible =
            rpc ? hd_rpc_call(rpc, "getReplicaVisibleLength", &request.base,
                              &hd__datanode__visible_length__descriptor, &ignored)
                : NULL;
        if (visible && visible->length >= 0)
            return visible->length;
    }
    return -1;
}

void hd_datanode_explain_absence(hd_hdfs *hdfs, hd_error *err)
{
    if (hdfs->datanode_answered || err->cause == EINTR ||
        hd_hdfs_turn_to_web(hdfs, &hdfs->content_by_web_ms, err) || err->hint[0])
        return;
    hd_hint(err, "check dfs.data.transfer.protection and dfs.client.use.datanode.hostname; if this "
                 "machine cannot reach the DataNodes, use an HttpFS gateway, as in "
                 "webhdfs://GATEWAY:14000/path");
}
