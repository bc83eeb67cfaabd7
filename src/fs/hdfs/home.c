#include "fs/hdfs/home.h"

#include <string.h>

#include "base/file.h"
#include "fs/hdfs/delegation.h"
#include "fs/webhdfs/call.h"
#include "fs/webhdfs/service.h"
#include "hadoop/config/mounts.h"
#include "hadoop/security/kerberos.h"

static char *name_by_web(const hd_url *url, hd_error *err)
{
    HD_AUTO(json) json_t *answer = NULL;
    if (hd_webhdfs_do(url, "GET", "/", "op=GETHOMEDIRECTORY", &answer, err) < 0)
        return NULL;
    const char *name = hd_path_name(hd_json_text(answer, "Path", ""));
    if (!*name)
        hd_fail(err, 0, "give --store", "the NameNode names no home directory");
    return *name ? hd_copy(name) : NULL;
}

/* What Hadoop's default rule makes of a principal, which this takes over. Accepts NULL. */
static char *first_component(char *principal)
{
    if (principal)
        principal[strcspn(principal, "/@")] = '\0';
    return principal;
}

/* A token names its owner after a version. */
static char *owner_of(const char *text, hd_error *err)
{
    HD_AUTO(memory) hd_token *token = hd_token_from_url(text, err);
    hd_bytes fields = token ? token->identifier : (hd_bytes){0}, part;
    if (hd_take_bytes(&fields, 1, &part) && hd_take_sized(&fields, &part))
        return hd_bytes_copy(part);
    hd_fail(err, 0, "give --store", "the delegation token names no owner");
    return NULL;
}

static char *name_by_rpc(hd_hdfs *hdfs, hd_error *err)
{
    HD_AUTO(text) char *token = NULL;
    if (hd_hdfs_service_token(hdfs->service, &token, err) < 0)
        return NULL;
    if (token)
        return hd_hdfs_has_web(hdfs) ? name_by_web(&hdfs->root, err)
                                     : first_component(owner_of(token, err));
    HD_AUTO(text) char *principal = hd_kerberos_identity(NULL, err);
    return principal ? hd_hdfs_map_principal(hdfs, principal, err) : NULL;
}

/* Only a NameNode knows for sure which name its rules map a principal to. */
char *hd_hdfs_user(const hd_url *url, hd_error *err)
{
    if (hd_getenv("HADOOP_PROXY_USER"))
        return hd_copy(hd_getenv("HADOOP_PROXY_USER"));
    if (!hd_kerberos_is_required()) {
        char *user = hd_hadoop_user();
        if (!user)
            hd_refuse(err, "set HADOOP_USER_NAME", "this process's user has no name");
        return user;
    }
    if (!hd_url_is_hdfs(url))
        return first_component(hd_kerberos_identity(NULL, err));
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    char *name = hdfs ? name_by_rpc(hdfs, err) : NULL;
    return name || err->cause != HD_HDFS_USE_WEB ? name : name_by_web(url, err);
}

static char *short_name(const hd_hadoop_config *config, const hd_url *root, const char *homes,
                        hd_error *err)
{
    HD_AUTO(mount) hd_mount mount = {0};
    HD_AUTO(url) hd_url behind = {0};
    if (!hd_url_is_hdfs(root) && hd_kerberos_is_required() &&
        (hd_mount_find(config, root->authority, homes, &mount, err) < 0 ||
         (mount.target && hd_hdfs_parse(mount.target, &behind, err) < 0)))
        return NULL;
    return hd_hdfs_user(mount.target ? &behind : root, err);
}

char *hd_hdfs_home(hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    HD_AUTO(url) hd_url root = {0};
    if (!config || hd_hdfs_parse("hdfs:///", &root, err) < 0)
        return NULL;
    HD_AUTO(text)
    char *set = hd_url_is_hdfs(&root) ? hd_hadoop_get(config, "dfs.user.home.dir.prefix")
                                      : hd_hadoop_get(config, "fs.viewfs.mounttable.%s.homedir",
                                                      *root.authority ? root.authority : "default");
    HD_AUTO(text) char *homes = hd_path_absolute(set ?: "/user", "/");
    HD_AUTO(text) char *name = short_name(config, &root, homes, err);
    HD_AUTO(text) char *parent = hd_format("%s://%s%s", root.scheme, root.authority, homes);
    return name ? hd_url_join(parent, name) : NULL;
}
