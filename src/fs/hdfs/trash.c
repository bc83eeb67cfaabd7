#include "fs/hdfs/trash.h"

#include "base/file.h"
#include "fs/driver.h"
#include "fs/hdfs/home.h"
#include "fs/hdfs/namenode.h"
#include "fs/hdfs/trash.pb-c.h"
#include "fs/webhdfs/call.h"
#include "fs/webhdfs/names.h"

/* The NameNode's interval comes first, and the client's counts where that is 0. */
static bool is_on(const hd_hadoop_config *config, bool is_on_at_server)
{
    HD_AUTO(text) char *minutes = hd_hadoop_get(config, "fs.trash.interval");
    return is_on_at_server || (minutes && strtod(minutes, NULL) > 0);
}

/* Nothing can be moved out of an encryption zone, so each has a trash. `zone` may be NULL. */
static int name_root(const hd_hadoop_config *config, const hd_url *url, const char *zone,
                     char **root, hd_error *err)
{
    HD_AUTO(text) char *user = hd_hdfs_user(url, err);
    if (!user)
        return -1;
    HD_AUTO(text) char *homes = hd_hadoop_get(config, "dfs.user.home.dir.prefix");
    HD_AUTO(text)
    char *path = zone ? hd_format("%s/.Trash/%s", zone, user)
                      : hd_format("%s/%s/.Trash", homes ?: "/user", user);
    *root = hd_path_absolute(path, "/");
    return 0;
}

static int find_by_rpc(hd_hdfs *hdfs, const hd_url *url, char **root, hd_error *err)
{
    const Hd__Hdfs__Defaults *defaults = hd_namenode_defaults(hdfs, err);
    if (!defaults || !is_on(hdfs->config, defaults->trash_minutes))
        return defaults ? 0 : -1;
    /* A zone as a whole goes to the trash of the place that it is in. */
    HD_AUTO(text) char *parent = hd_path_parent(url->path);
    Hd__Namenode__Name request = HD__NAMENODE__NAME__INIT;
    request.name = parent;
    HD_AUTO(proto)
    Hd__Trash__FoundZone *found = hd_namenode_call(hdfs, "getEZForPath", &request.base,
                                                   &hd__trash__found_zone__descriptor, 0, err);
    /* The call needs the right to list the parent, which removing a file does not. */
    if (!found && err->cause != EACCES)
        return -1;
    return name_root(hdfs->config, url, found && found->zone ? found->zone->path : NULL, root, err);
}

/* Routers, and older NameNodes and gateways, lack these operations, and *answer then stays NULL. */
static int ask_if_known(const hd_url *url, const char *path, const char *query, json_t **answer,
                        hd_error *err)
{
    if (hd_webhdfs_do(url, "GET", path, query, answer, err) == 0)
        return 0;
    return err->cause == ENOTSUP || err->cause == EINVAL ? 0 : -1;
}

static int find_by_web(const hd_url *url, char **root, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    HD_AUTO(json) json_t *defaults = NULL, *found = NULL;
    if (!config || ask_if_known(url, "/", "op=GETSERVERDEFAULTS", &defaults, err) < 0)
        return -1;
    if (!is_on(config,
               hd_json_int(json_object_get(defaults, "FsServerDefaults"), "trashInterval", 0)))
        return 0;
    if (ask_if_known(url, url->path, "op=GETTRASHROOT", &found, err) < 0 && err->cause != EACCES)
        return -1;
    const char *path = hd_json_text(found, "Path", "");
    if (*path != '/')
        return name_root(config, url, NULL, root, err);
    *root = hd_path_absolute(path, "/");
    return 0;
}

int hd_hdfs_find_trash(const hd_url *url, char **root, hd_error *err)
{
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && find_by_rpc(hdfs, url, root, err) == 0)
        return 0;
    return err->cause == HD_HDFS_USE_WEB ? find_by_web(url, root, err) : -1;
}

int hd_hdfs_move_to_trash(const hd_url *url, const char *path, hd_error *err)
{
    Hd__Namenode__Rename request = HD__NAMENODE__RENAME__INIT;
    request.from = url->path;
    request.to = (char *)path;
    request.has_to_trash = request.to_trash = true;
    hd_hdfs *hdfs = hd_hdfs_native(url, err);
    if (hdfs && hd_namenode_do(hdfs, "rename2", &request.base, 0, err) == 0)
        return 0;
    return err->cause == HD_HDFS_USE_WEB ? hd_webhdfs_move_to_trash(url, path, err) : -1;
}
