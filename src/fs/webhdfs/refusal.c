#include "fs/webhdfs/refusal.h"

#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "fs/driver.h"

#define TOKEN_HINT                                                                                 \
    "the token in HADOOP_TOKEN_FILE_LOCATION is no longer good: get a new one, or unset it and "   \
    "run kinit"
#define OWNER_HINT                                                                                 \
    "check the owner and mode with `howdah fs ls`; you act as HADOOP_USER_NAME, or as your "       \
    "Kerberos principal"

/* The first that fits counts. Some exceptions arrive wrapped, and only the message tells. */
static const struct {
    const char *exception, *in_message;
    int cause;
    const char *hint;
} meanings[] = {
    {"StandbyException", NULL, EAGAIN,
     "no NameNode is active: see `hdfs haadmin -getAllServiceState`"},
    {"SecurityException", "StandbyException", EAGAIN},
    {"ObserverRetryOnActiveException", NULL, EAGAIN},
    {"RetriableException", NULL, EAGAIN},
    {"SafeModeException", NULL, EAGAIN},
    {"IOException", "in startup mode", EAGAIN},
    {"IOException", "Failed to find datanode", EAGAIN},
    {"FileNotFoundException", "is not a file", EISDIR},
    {"FileNotFoundException", NULL, ENOENT},
    {"ParentNotDirectoryException", NULL, ENOTDIR},
    {"AccessControlException", "is not a directory", ENOTDIR},
    {"AccessControlException", NULL, EACCES, OWNER_HINT},
    {"InvalidToken", NULL, EACCES, TOKEN_HINT},
    {"SecurityException", "InvalidToken", EACCES, TOKEN_HINT},
    {"SecurityException", NULL, EACCES},
    {"AuthorizationException", NULL, EACCES},
    {"FileAlreadyExistsException", NULL, EEXIST},
    {"IOException", "must both be directories", EISDIR},
    {"PathIsNotEmptyDirectoryException", NULL, ENOTEMPTY},
    {"DSQuotaExceededException", NULL, EDQUOT, "free some space, or ask for a larger quota"},
    {"NSQuotaExceededException", NULL, EDQUOT, "remove some files, or ask for a larger quota"},
    {"InvalidPathException", NULL, EINVAL},
    {"IllegalArgumentException", NULL, EINVAL},
    {"PathComponentTooLongException", NULL, ENAMETOOLONG},
};

static void explain_exception(const hd_reply *reply, const json_t *remote, const char *token,
                              hd_error *err)
{
    const char *exception = hd_json_text(remote, "exception", "");
    const char *message = hd_json_text(remote, "message", "");
    int cause = reply->status >= 500 ? EAGAIN : EIO;
    const char *hint = NULL;
    for (size_t i = 0; i < HD_COUNT(meanings); i++) {
        if (hd_equal(meanings[i].exception, exception) &&
            (!meanings[i].in_message || strstr(message, meanings[i].in_message))) {
            cause = meanings[i].cause;
            hint = meanings[i].hint;
            break;
        }
    }
    /* A Java stack may follow the first line. */
    hd_fs_fail_as(err, cause, hint, "%.*s (%s)", (int)strcspn(message, "\n"), message, exception);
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
        hd_fs_fail_as(err, cause, token ? TOKEN_HINT : "run kinit, or set HADOOP_USER_NAME",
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
