#include "fs/webhdfs/service.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/units.h"
#include "fs/mode.h"
#include "hadoop/security/delegation.h"

enum { TOKEN_FRESH_MS = 10000, REDIRECT_FRESH_MS = 2000, REDIRECT_USES = 64 };

static hd_lock lock;

static int read_umask(const hd_hadoop_config *config, hd_error *err)
{
    HD_AUTO(text) char *text = hd_hadoop_get(config, "fs.permissions.umask-mode");
    int mode = hd_mode_apply(text ?: "022", 0777, true, err);
    if (mode < 0)
        return hd_wrap(err, "fs.permissions.umask-mode");
    /* A umask in letters says what is allowed, and one in digits what is not. */
    return text && strpbrk(text, "+-=") ? ~mode & 0777 : mode;
}

static int read_layout(const hd_hadoop_config *config, int64_t *copies, int64_t *block,
                       hd_error *err)
{
    HD_AUTO(text) char *copies_text = hd_hadoop_get(config, "dfs.replication");
    HD_AUTO(text) char *block_text = hd_hadoop_get(config, "dfs.blocksize");
    if (copies_text && hd_parse_count(copies_text, 1, INT16_MAX, copies, err) < 0)
        return hd_wrap(err, "dfs.replication");
    if (block_text && hd_parse_size(block_text, 1, block, err) < 0)
        return hd_wrap(err, "dfs.blocksize");
    return 0;
}

static char *create_options_for(int64_t copies, int64_t block)
{
    HD_AUTO(text) char *first = copies ? hd_format("&replication=%" PRId64, copies) : hd_copy("");
    return block ? hd_format("%s&blocksize=%" PRId64, first, block) : HD_TAKE(first);
}

static hd_hdfs_service *make_service(const hd_url *url, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return NULL;
    HD_AUTO(namenodes) hd_namenodes namenodes = {0};
    int mask = read_umask(config, err);
    if (mask < 0 || hd_namenodes_find(config, url->scheme, url->authority, &namenodes, err) < 0)
        return NULL;
    int64_t copies = 0, block = 0;
    if (read_layout(config, &copies, &block, err) < 0)
        return NULL;
    HD_AUTO(text) char *user = hd_hadoop_user();
    hd_hdfs_service *service = HD_NEW(hd_hdfs_service);
    service->namenodes = namenodes;
    namenodes = (hd_namenodes){0};
    service->user = user ? hd_url_encode(user, false) : NULL;
    const char *proxy_user = hd_getenv("HADOOP_PROXY_USER");
    service->proxy_user = proxy_user ? hd_url_encode(proxy_user, false) : NULL;
    service->umask = mask;
    service->replication = copies;
    service->block_size = block;
    service->create_options = create_options_for(copies, block);
    return service;
}

hd_hdfs_service *hd_hdfs_service_of(const hd_url *url, hd_error *err)
{
    static hd_hdfs_service *known;
    HD_AUTO(text) char *name = hd_format("%s://%s", url->scheme, url->authority);
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    hd_hdfs_service *service = known;
    while (service && !hd_equal(service->name, name))
        service = service->next;
    if (!service && (service = make_service(url, err))) {
        service->name = HD_TAKE(name);
        service->next = known;
        known = service;
    }
    return service;
}

int hd_hdfs_configure(hd_url *url, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return -1;
    if (!*url->authority) {
        HD_AUTO(text) char *text = hd_hadoop_get(config, "fs.defaultFS");
        HD_AUTO(url) hd_url base = {0};
        if (!text)
            return hd_hadoop_refuse_missing(config, "fs.defaultFS", err);
        if (hd_url_parse(text, &base, err) < 0)
            return hd_wrap(err, "fs.defaultFS");
        bool is_viewfs = hd_equal(base.scheme, "viewfs");
        if (!is_viewfs && (!hd_ends_with(base.scheme, "hdfs") || !*base.authority))
            return hd_refuse(
                err, "name the NameNode, as in hdfs://HOST:8020/path, or set HADOOP_CONF_DIR",
                "fs.defaultFS is %s, which is not an HDFS", text);
        hd_replace(&url->scheme, base.scheme);
        hd_replace(&url->authority, base.authority);
        if (is_viewfs)
            return 0;
    }
    /* The NameNode would say so only after the upload, when the draft is renamed. */
    if (strchr(url->path, ':'))
        return hd_refuse(err, "choose another name", "HDFS allows no colon in a name");
    return hd_hdfs_service_of(url, err) ? 0 : -1;
}

bool hd_url_is_hdfs(const hd_url *url)
{
    return hd_ends_with(url->scheme, "hdfs");
}

int hd_hdfs_parse(const char *text, hd_url *url, hd_error *err)
{
    return hd_url_parse(text, url, err) < 0 ? -1
           : hd_url_is_hdfs(url)            ? hd_hdfs_configure(url, err)
                                            : 0;
}

/* The old value is freed only once the new one is in place: see base/lock.h. */
static void store(char **field, char *value)
{
    char *old = *field;
    *field = value;
    free(old);
}

int hd_hdfs_service_token(hd_hdfs_service *service, char **token, hd_error *err)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    int64_t now_ms = hd_clock_steady_ms();
    if (!service->token_read_ms || now_ms - service->token_read_ms > TOKEN_FRESH_MS) {
        char *fresh;
        if (hd_delegation_find(&service->namenodes, &fresh, err) < 0)
            return -1;
        store(&service->token, fresh);
        service->token_read_ms = now_ms;
    }
    *token = hd_copy(service->token);
    return 0;
}

char *hd_hdfs_service_cookie(hd_hdfs_service *service, const char *web)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    return hd_equal(service->cookie_web, web) ? hd_copy(service->cookie) : NULL;
}

void hd_hdfs_service_set_cookie(hd_hdfs_service *service, const char *web, const char *cookie)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    store(&service->cookie, hd_copy(cookie));
    store(&service->cookie_web, hd_copy(web));
}

char *hd_hdfs_service_reuse(hd_hdfs_service *service, const char *query, int64_t *date_ms)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    hd_hdfs_redirect *kept = &service->redirect;
    if (!hd_equal(kept->query, query) || ++kept->uses > REDIRECT_USES ||
        hd_clock_steady_ms() - kept->made_ms > REDIRECT_FRESH_MS)
        return NULL;
    *date_ms = kept->date_ms;
    return hd_copy(kept->location);
}

void hd_hdfs_service_keep(hd_hdfs_service *service, const char *query, const char *location,
                          int64_t date_ms)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    hd_hdfs_redirect *kept = &service->redirect;
    store(&kept->query, NULL);
    store(&kept->location, hd_copy(location));
    kept->date_ms = date_ms;
    kept->made_ms = hd_clock_steady_ms();
    kept->uses = 0;
    store(&kept->query, hd_copy(query));
}
