#include "fs/webhdfs/refusal.h"

#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "fs/driver.h"
#include "fs/hdfs/exception.h"

static void explain_exception(const hd_reply *reply, const json_t *remote, const char *token,
                              hd_error *err)
{
    const char *exception = hd_json_text(remote, "exception", "");
    const char *message = hd_json_text(remote, "message", "");
    hd_hdfs_explain(exception, message, reply->status >= 500 ? EAGAIN : EIO, err);
    hd_fs_hide(err, token);
}

void hd_webhdfs_explain(const hd_reply *reply, const char *address, const char *token,
                        hd_error *err)
{
    HD_AUTO(json) json_t *body = json_loadb(reply->body, reply->body_len, 0, NULL);
    const json_t *remote = json_object_get(body, "RemoteException");
    HD_AUTO(text) char *host = hd_request_host(address);
    int cause = hd_reply_cause(reply);
    if (reply->kerberos_failure)
        hd_fs_fail_as(err, EACCES,
                      "run kinit; the host's name must be the one in its HTTP/ principal",
                      "%s wants a Kerberos ticket: %s", host, reply->kerberos_failure);
    else if (remote)
        explain_exception(reply, remote, token, err);
    else if (cause == EACCES)
        hd_fs_fail_as(err, cause, token ? HD_HDFS_TOKEN_HINT : "run kinit, or set HADOOP_USER_NAME",
                      "%s did not accept us: HTTP %ld", host, reply->status);
    else if (cause == EAGAIN)
        hd_fs_fail_as(err, cause, NULL, "%s answered HTTP %ld", host, reply->status);
    else if (strstr(reply->body, "Hadoop IPC port"))
        hd_fs_fail_as(err, EPROTO,
                      "write hdfs:// with this port, or give the NameNode's web port, often 9870",
                      "%s is a NameNode's RPC port, which does not serve WebHDFS", host);
    else
        hd_fs_fail_as(err, EPROTO, HD_WEBHDFS_OFF_HINT,
                      "WebHDFS is off at %s: it answered HTTP %ld with something else", host,
                      reply->status);
}
