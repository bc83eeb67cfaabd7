#include "fs/hdfs/cluster.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/units.h"
#include "fs/driver.h"
#include "fs/http/retry.h"
#include "fs/webhdfs/call.h"

#define PROTECTION_KEY "dfs.data.transfer.protection"
#define TIMEOUT_KEY "dfs.client.socket-timeout"
enum {
    FIRST_CONNECT_MS = 3000,
    CONNECT_MS = 10000,
    USUAL_SOCKET_TIMEOUT_MS = 60000,
    LONGEST_WAIT_MS = 24 * 3600 * 1000,
    BY_WEB_MS = 10 * 60 * 1000,
};

static int read_settings(hd_hdfs *hdfs, hd_error *err)
{
    int64_t patience_ms, timeout_ms = 0;
    HD_AUTO(text) char *timeout = hd_hadoop_get(hdfs->config, TIMEOUT_KEY);
    HD_AUTO(text) char *protection = hd_hadoop_get(hdfs->config, PROTECTION_KEY);
    if (hd_retry_patience(&patience_ms, err) < 0 ||
        (protection &&
         hd_protections_read(hdfs->config, PROTECTION_KEY, &hdfs->protections, err) < 0))
        return -1;
    if (timeout && hd_parse_count(timeout, 0, INT32_MAX, &timeout_ms, err) < 0)
        return hd_wrap(err, TIMEOUT_KEY);
    hdfs->patience_ms = (int)HD_MIN(patience_ms, LONGEST_WAIT_MS);
    hdfs->socket_timeout_ms = (int)HD_MIN(timeout_ms, LONGEST_WAIT_MS) ?: USUAL_SOCKET_TIMEOUT_MS;
    hdfs->uses_host_names = hd_hadoop_is(hdfs->config, "dfs.client.use.datanode.hostname", "true");
    return 0;
}

hd_hdfs *hd_hdfs_of(const hd_url *url, hd_error *err)
{
    static hd_lock lock;
    static hd_hdfs *known;
    hd_hdfs_service *service = hd_hdfs_service_of(url, err);
    if (!service)
        return NULL;
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    for (hd_hdfs *hdfs = known; hdfs; hdfs = hdfs->next)
        if (hdfs->service == service)
            return hdfs;
    HD_AUTO(memory) hd_hdfs *hdfs = HD_NEW(hd_hdfs);
    hdfs->service = service;
    if (!(hdfs->config = hd_hadoop_config_current(err)) || read_settings(hdfs, err) < 0)
        return NULL;
    hdfs->root = (hd_url){hd_copy(url->scheme), hd_copy(url->authority), hd_copy("/")};
    hdfs->next = known;
    return known = HD_TAKE(hdfs);
}

hd_hdfs *hd_hdfs_native(const hd_url *url, hd_error *err)
{
    if (hd_equal(url->scheme, "hdfs")) {
        hd_hdfs *hdfs = hd_hdfs_of(url, err);
        if (!hdfs ||
            (hdfs->service->namenodes.rpcs.count && hd_clock_steady_ms() >= hdfs->names_by_web_ms))
            return hdfs;
    }
    hd_fs_fail_as(err, HD_HDFS_USE_WEB, NULL, "it is reached through WebHDFS");
    return NULL;
}

int hd_hdfs_connect_ms(const hd_hdfs *hdfs, bool has_answered)
{
    return HD_MIN(hdfs->patience_ms, has_answered ? CONNECT_MS : FIRST_CONNECT_MS);
}

/* Beside a router, Hadoop's default web port may be that of one subcluster's NameNode, which knows
 * nothing of the mount table. So it is trusted only beside an RPC port that NameNodes use. */
static bool knows_web(const hd_hdfs *hdfs)
{
    const hd_namenodes *namenodes = &hdfs->service->namenodes;
    for (size_t i = 0; namenodes->guessed && i < namenodes->rpcs.count; i++)
        if (!hd_ends_with(namenodes->rpcs.items[i], ":8020") &&
            !hd_ends_with(namenodes->rpcs.items[i], ":9000"))
            return false;
    return !hd_hadoop_is(hdfs->config, "dfs.webhdfs.enabled", "false");
}

/* Returns 0 if WebHDFS serves us, and otherwise the cause. */
static int probe_web(hd_hdfs *hdfs)
{
    if (!knows_web(hdfs))
        return EPROTO;
    HD_AUTO(webhdfs_call)
    hd_webhdfs_call call = {&hdfs->root, "GET", "/", "op=GETFILESTATUS", .tidying = true};
    hd_error problem;
    if (!hdfs->web_answered && hd_webhdfs_try(&call, &problem) < 0)
        return problem.cause ?: EPROTO;
    hdfs->web_answered = true;
    return 0;
}

bool hd_hdfs_has_web(hd_hdfs *hdfs)
{
    return probe_web(hdfs) == 0;
}

bool hd_hdfs_turn_to_web(hd_hdfs *hdfs, _Atomic int64_t *until_ms, hd_error *err)
{
    int cause = err->cause == EINTR ? EINTR : probe_web(hdfs);
    /* A standby, or a refusal of our ticket, says more than an RPC port that is out of reach. */
    bool says_more =
        !hdfs->namenode_answered && hd_retry_may_pass(err) && (cause == EAGAIN || cause == EACCES);
    if (cause && !says_more)
        return false;
    if (until_ms)
        *until_ms = hd_clock_steady_ms() + BY_WEB_MS;
    err->cause = HD_HDFS_USE_WEB;
    return true;
}
