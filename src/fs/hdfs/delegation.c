#include "fs/hdfs/delegation.h"

#include <string.h>

#include "fs/driver.h"
#include "fs/hdfs/datanode.h"
#include "fs/hdfs/namenode.h"
#include "fs/webhdfs/call.h"

static Hd__Namenode__Delegation *issue_by_rpc(hd_hdfs *hdfs, const char *renewer, hd_error *err)
{
    Hd__Namenode__Name request = HD__NAMENODE__NAME__INIT;
    request.name = (char *)renewer;
    return hd_namenode_call(hdfs, "getDelegationToken", &request.base,
                            &hd__namenode__delegation__descriptor, HD_CALL_BY_TICKET, err);
}

static int issue_by_web(const hd_url *url, const char *renewer, hd_token **token, hd_error *err)
{
    HD_AUTO(text) char *encoded = hd_url_encode(renewer, false);
    HD_AUTO(text) char *query = hd_format("op=GETDELEGATIONTOKEN&renewer=%s", encoded);
    HD_AUTO(webhdfs_call) hd_webhdfs_call call = {url, "GET", "/", query, .by_ticket = true};
    if (hd_webhdfs_retry(&call, err) < 0)
        return -1;
    const char *text = hd_json_text(json_object_get(call.answer, "Token"), "urlString", NULL);
    return text && !(*token = hd_token_from_url(text, err)) ? -1 : 0;
}

int hd_hdfs_issue_token(const hd_url *url, const char *renewer, hd_token **token, hd_error *err)
{
    *token = NULL;
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    HD_AUTO(proto)
    Hd__Namenode__Delegation *issued = hdfs ? issue_by_rpc(hdfs, renewer, err) : NULL;
    if (!issued)
        return err->cause == HD_HDFS_USE_WEB ? issue_by_web(url, renewer, token, err) : -1;
    if (issued->token) {
        hd_token borrowed = hd_token_from_proto(issued->token);
        *token = hd_token_copy(&borrowed);
    }
    return 0;
}

static int extend_by_web(const hd_url *url, const hd_token *token, int64_t *expires_ms,
                         hd_error *err)
{
    HD_AUTO(text) char *text = hd_token_for_url(token, err);
    if (!text)
        return -1;
    HD_AUTO(text) char *query = hd_format("op=RENEWDELEGATIONTOKEN&token=%s", text);
    HD_AUTO(webhdfs_call) hd_webhdfs_call call = {url, "PUT", "/", query, .by_ticket = true};
    if (hd_webhdfs_retry(&call, err) < 0) {
        hd_fs_hide(err, text);
        return -1;
    }
    *expires_ms = hd_json_int(call.answer, "long", 0);
    return *expires_ms ? 0 : hd_fail(err, 0, NULL, "the answer does not say until when");
}

int hd_hdfs_extend_token(const hd_url *url, const hd_token *token, int64_t *expires_ms,
                         hd_error *err)
{
    Hd__Hdfs__Token own = HD__HDFS__TOKEN__INIT;
    own.identifier = hd_bytes_to_proto(token->identifier);
    own.password = hd_bytes_to_proto(token->password);
    own.kind = hd_bytes_to_proto(token->kind);
    own.service = hd_bytes_to_proto(token->service);
    Hd__Namenode__Delegation request = HD__NAMENODE__DELEGATION__INIT;
    request.token = &own;
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    HD_AUTO(proto)
    Hd__Namenode__Renewed *renewed =
        hdfs ? hd_namenode_call(hdfs, "renewDelegationToken", &request.base,
                                &hd__namenode__renewed__descriptor, HD_CALL_BY_TICKET, err)
             : NULL;
    if (!renewed)
        return err->cause == HD_HDFS_USE_WEB ? extend_by_web(url, token, expires_ms, err) : -1;
    *expires_ms = renewed->expires_ms;
    return 0;
}

/* No call asks for that, but a token names its renewer in that way, after a version and its owner.
 */
char *hd_hdfs_map_principal(hd_hdfs *hdfs, const char *principal, hd_error *err)
{
    HD_AUTO(proto) Hd__Namenode__Delegation *issued = issue_by_rpc(hdfs, principal, err);
    if (!issued)
        return NULL;
    if (!issued->token)
        return hd_copy_part(principal, strcspn(principal, "/@"));
    hd_error ignored;
    hd_namenode_do(hdfs, "cancelDelegationToken", &issued->base,
                   HD_CALL_BY_TICKET | HD_CALL_TIDYING, &ignored);
    hd_bytes fields = hd_bytes_from_proto(issued->token->identifier), part;
    if (hd_take_bytes(&fields, 1, &part) && hd_take_sized(&fields, &part) &&
        hd_take_sized(&fields, &part) && part.len)
        return hd_bytes_copy(part);
    hd_fail(err, 0, "give --store", "the NameNode has no name for %s", principal);
    return NULL;
}
