#include "fs/hdfs/namenode.h"

#include <string.h>

#include "base/lock.h"
#include "fs/driver.h"
#include "fs/hdfs/exception.h"
#include "fs/http/retry.h"
#include "hadoop/rpc/failover.h"

#define PROTOCOL "org.apache.hadoop.hdfs.protocol.ClientProtocol"
enum { TIDYING_MS = 5000 };

/* A connection, for one call at a time. */
typedef struct client {
    hd_failover failover;
    const hd_hdfs *hdfs;
    pid_t owner; /* a forked child may neither use its parent's sockets nor close their numbers */
    struct client *next;
} client;

static hd_lock lock;
static client *idle;

static client *take_idle(const hd_hdfs *hdfs)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    for (client **link = &idle, *found; (found = *link); link = &found->next) {
        if (found->hdfs == hdfs && found->owner == lock.owner) {
            *link = found->next;
            return found;
        }
    }
    return NULL;
}

static client *borrow(const hd_hdfs *hdfs, hd_call_flags flags)
{
    client *own = flags & HD_CALL_BY_TICKET ? NULL : take_idle(hdfs);
    if (!own) {
        own = HD_NEW(client);
        *own = (client){.hdfs = hdfs, .owner = getpid()};
        own->failover = (hd_failover){
            .absence = "no NameNode can be reached",
            .addresses = &hdfs->service->namenodes.rpcs,
            .target = {.protocol = PROTOCOL, .principal_key = "dfs.namenode.kerberos.principal"},
            .rpc = hd_rpc_new(),
        };
    }
    hd_failover *failover = &own->failover;
    size_t active = hdfs->active;
    if (failover->active != active)
        hd_rpc_close(failover->rpc);
    failover->active = active;
    bool is_tidying = flags & HD_CALL_TIDYING;
    failover->target.timeout_ms = HD_MIN(hdfs->patience_ms, is_tidying ? TIDYING_MS : INT32_MAX);
    failover->target.cancel = is_tidying ? NULL : hd_fs_check_interrupt;
    hd_failover_begin(failover);
    return own;
}

static void give_back(client *own, hd_call_flags flags)
{
    if (flags & HD_CALL_BY_TICKET || !hd_rpc_is_open(own->failover.rpc)) {
        hd_rpc_free(own->failover.rpc);
        free(own);
        return;
    }
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    own->next = idle;
    idle = own;
}

static int find_token(hd_hdfs *hdfs, hd_token **token, hd_error *err)
{
    HD_AUTO(text) char *text = NULL;
    if (hd_hdfs_service_token(hdfs->service, &text, err) < 0)
        return -1;
    return text && !(*token = hd_token_from_url(text, err)) ? -1 : 0;
}

/* Gives the error the cause that fs.h or hd_retry_again goes by. */
static void explain(hd_hdfs *hdfs, const hd_failover *failover, hd_error *err)
{
    const char *exception = hd_rpc_exception(failover->rpc);
    if (hd_rpc_is_open(failover->rpc) || failover->met_standby)
        hdfs->namenode_answered = true;
    if (exception && hd_rpc_is_open(failover->rpc)) {
        HD_AUTO(text) char *message = hd_copy(err->text);
        const char *name = strrchr(exception, '$') ?: strrchr(exception, '.');
        hd_hdfs_explain(name ? name + 1 : exception, message, err->cause ?: EIO, err);
    } else if (exception && err->cause == EACCES && failover->target.token) {
        hd_hint(err, HD_HDFS_TOKEN_HINT);
    } else if (failover->met_standby) {
        hd_hint(err, "no NameNode is active: see `hdfs haadmin -getAllServiceState`");
    } else if (err->cause == EAGAIN && !exception) {
        err->cause = failover->met_silence     ? ETIMEDOUT
                     : hdfs->namenode_answered ? EAGAIN
                                               : ECONNREFUSED;
        if (!hdfs->namenode_answered && !err->hint[0])
            hd_hint(err, "check that it runs, and that HADOOP_CONF_DIR has the cluster's "
                         "configuration; to name a web port, write webhdfs://HOST:PORT/path");
    }
}

static void *try_call(hd_hdfs *hdfs, hd_failover *failover, const char *method,
                      const ProtobufCMessage *request, const ProtobufCMessageDescriptor *reply,
                      hd_call_flags flags, hd_error *err)
{
    HD_AUTO(memory) hd_token *token = NULL;
    if ((!(flags & HD_CALL_TIDYING) && hd_fs_check_interrupt(err) < 0) ||
        (!(flags & HD_CALL_BY_TICKET) && find_token(hdfs, &token, err) < 0))
        return NULL;
    failover->target.token = token;
    void *answer = hd_failover_call(failover, method, request, reply, err);
    if (hd_rpc_is_open(failover->rpc))
        hdfs->active = failover->active;
    if (answer)
        hdfs->namenode_answered = true;
    else
        explain(hdfs, failover, err);
    failover->target.token = NULL;
    return answer;
}

void *hd_namenode_call(hd_hdfs *hdfs, const char *method, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *reply, hd_call_flags flags, hd_error *err)
{
    if (!hdfs->service->namenodes.rpcs.count) {
        hd_fs_fail_as(err, HD_HDFS_USE_WEB, "set dfs.namenode.rpc-address",
                      "the configuration has no RPC address for it");
        return NULL;
    }
    client *own = borrow(hdfs, flags);
    hd_retry retry = {0};
    void *answer;
    do {
        own->failover.connect_ms =
            hd_hdfs_connect_ms(hdfs, hdfs->namenode_answered || retry.failures);
        if ((answer = try_call(hdfs, &own->failover, method, request, reply, flags, err)))
            break;
        if (!hdfs->namenode_answered && !retry.failures)
            hd_hdfs_turn_to_web(hdfs, &hdfs->names_by_web_ms, err);
    } while (!(flags & (HD_CALL_ONCE | HD_CALL_TIDYING)) && hd_retry_again(&retry, err));
    give_back(own, flags);
    return answer;
}

int hd_namenode_do(hd_hdfs *hdfs, const char *method, const ProtobufCMessage *request,
                   hd_call_flags flags, hd_error *err)
{
    HD_AUTO(proto)
    void *answer =
        hd_namenode_call(hdfs, method, request, &hd__namenode__empty__descriptor, flags, err);
    return answer ? 0 : -1;
}

static Hd__Hdfs__Status *find(hd_hdfs *hdfs, const char *method, const ProtobufCMessage *request,
                              hd_error *err)
{
    HD_AUTO(proto)
    Hd__Namenode__Found *found =
        hd_namenode_call(hdfs, method, request, &hd__namenode__found__descriptor, 0, err);
    if (found && !found->status)
        hd_fs_fail(err, ENOENT, NULL);
    return found ? HD_TAKE(found->status) : NULL;
}

Hd__Hdfs__Status *hd_namenode_status(hd_hdfs *hdfs, const char *path, hd_error *err)
{
    Hd__Namenode__Name request = HD__NAMENODE__NAME__INIT;
    request.name = (char *)path;
    return find(hdfs, "getFileInfo", &request.base, err);
}

/* Hadoop 2 has no call for both, so the file must be the same before and after its locations. */
static Hd__Hdfs__Status *locate_in_steps(hd_hdfs *hdfs, const char *path, hd_error *err)
{
    Hd__Namenode__LocateRange request = HD__NAMENODE__LOCATE_RANGE__INIT;
    request.path = (char *)path;
    request.length = INT64_MAX;
    for (int tries = 0; tries < HD_FS_FRESH_STARTS; tries++) {
        HD_AUTO(proto) Hd__Hdfs__Status *before = hd_namenode_status(hdfs, path, err);
        if (!before || before->type == HD_HDFS_DIRECTORY)
            return HD_TAKE(before);
        HD_AUTO(proto)
        Hd__Namenode__LocatedRange *range =
            hd_namenode_call(hdfs, "getBlockLocations", &request.base,
                             &hd__namenode__located_range__descriptor, 0, err);
        HD_AUTO(proto) Hd__Hdfs__Status *after = range ? hd_namenode_status(hdfs, path, err) : NULL;
        if (!after)
            return NULL;
        if (after->id == before->id && !before->locations) {
            before->locations = HD_TAKE(range->locations);
            return HD_TAKE(before);
        }
    }
    hd_fs_refuse_changed(err);
    return NULL;
}

Hd__Hdfs__Status *hd_namenode_locate(hd_hdfs *hdfs, const char *path, hd_error *err)
{
    Hd__Namenode__Locate request = HD__NAMENODE__LOCATE__INIT;
    request.path = (char *)path;
    request.with_tokens = true;
    if (!hdfs->is_hadoop_2) {
        Hd__Hdfs__Status *status = find(hdfs, "getLocatedFileInfo", &request.base, err);
        if (status || err->cause != ENOSYS)
            return status;
        hdfs->is_hadoop_2 = true;
    }
    return locate_in_steps(hdfs, path, err);
}

const Hd__Hdfs__Defaults *hd_namenode_defaults(hd_hdfs *hdfs, hd_error *err)
{
    if (hdfs->defaults)
        return hdfs->defaults;
    Hd__Namenode__Empty request = HD__NAMENODE__EMPTY__INIT;
    HD_AUTO(proto)
    Hd__Namenode__ServerDefaults *reply =
        hd_namenode_call(hdfs, "getServerDefaults", &request.base,
                         &hd__namenode__server_defaults__descriptor, 0, err);
    if (!reply)
        return NULL;
    if (atomic_compare_exchange_strong(&hdfs->defaults, &(Hd__Hdfs__Defaults *){NULL},
                                       reply->defaults))
        reply->defaults = NULL;
    return hdfs->defaults;
}
