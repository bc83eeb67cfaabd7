#include "hadoop/config/namenodes.h"

#include <string.h>
#include <strings.h>

#define RPC_KEY "dfs.namenode.rpc-address"
#define RPC_PORT "8020"

typedef struct {
    const char *scheme, *key, *port;
} web_kind;

static const web_kind plain = {"http", "dfs.namenode.http-address", "9870"};
static const web_kind secure = {"https", "dfs.namenode.https-address", "9871"};

typedef struct {
    const hd_hadoop_config *config;
    const web_kind *web;
    hd_namenodes *found;
} search;

static const char *port_colon(const char *address)
{
    return strchr(strchr(address, ']') ?: address, ':');
}

char *hd_address_host(const char *address)
{
    const char *colon = port_colon(address);
    return colon ? hd_copy_part(address, colon - address) : hd_copy(address);
}

const char *hd_address_port(const char *address, const char *otherwise)
{
    return port_colon(address) ? port_colon(address) + 1 : otherwise;
}

static char *with_port(const char *address, const char *port)
{
    return port_colon(address) ? hd_copy(address) : hd_format("%s:%s", address, port);
}

/* A NameNode's keys end in nothing, ".SERVICE" or ".SERVICE.ID". Both give "host:port" or NULL. */

static char *rpc_address(const search *in, const char *suffix)
{
    HD_AUTO(text) char *set = hd_hadoop_get(in->config, RPC_KEY "%s", suffix);
    if (set)
        return with_port(set, RPC_PORT);
    HD_AUTO(text) char *url = *suffix ? NULL : hd_hadoop_get(in->config, "fs.defaultFS");
    if (!url || strncasecmp(url, "hdfs://", strlen("hdfs://")) != 0)
        return NULL;
    char *authority = url + strlen("hdfs://");
    *strchrnul(authority, '/') = '\0';
    return with_port(authority, RPC_PORT);
}

static char *web_address(const search *in, const char *suffix)
{
    HD_AUTO(text) char *rpc = rpc_address(in, suffix);
    HD_AUTO(text) char *own = hd_hadoop_get(in->config, "%s%s", in->web->key, suffix);
    HD_AUTO(text) char *shared = hd_hadoop_get(in->config, "%s", in->web->key);
    const char *set = own ?: shared ?: "0.0.0.0";
    HD_AUTO(text) char *host = hd_address_host(set);
    /* A daemon that listens everywhere is found on the host of its RPC address. */
    if (own && !hd_equal(host, "0.0.0.0"))
        return with_port(own, in->web->port);
    HD_AUTO(text) char *rpc_host = rpc ? hd_address_host(rpc) : NULL;
    return rpc ? hd_format("%s:%s", rpc_host, hd_address_port(set, in->web->port)) : NULL;
}

static void add_web(const search *in, const char *address)
{
    hd_strings_take(&in->found->webs, hd_format("%s://%s", in->web->scheme, address));
    hd_strings_add(&in->found->services, address);
}

static void add_service_names(const search *in, const char *name, size_t len)
{
    static const char *const schemes[] = {"hdfs", "webhdfs", "swebhdfs"};
    for (size_t i = 0; i < HD_COUNT(schemes); i++)
        hd_strings_take(&in->found->services, hd_format("ha-%s:%.*s", schemes[i], (int)len, name));
}

static bool add_namenode(const search *in, const char *suffix)
{
    HD_AUTO(text) char *web = web_address(in, suffix);
    HD_AUTO(text) char *rpc = rpc_address(in, suffix);
    if (web)
        add_web(in, web);
    if (rpc) {
        hd_strings_add(&in->found->services, rpc);
        hd_strings_add(&in->found->rpcs, rpc);
    }
    HD_AUTO(text) char *own = hd_hadoop_get(in->config, "%s%s", in->web->key, suffix);
    in->found->guessed |= web && !own;
    return web != NULL;
}

/* Adds nothing if the name is not that of a name service. */
static int add_name_service(const search *in, const char *name, hd_error *err)
{
    HD_AUTO(text) char *listed = hd_hadoop_get(in->config, "dfs.ha.namenodes.%s", name);
    HD_AUTO(strings) hd_strings ids = {0};
    hd_strings_split(listed, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        HD_AUTO(text) char *suffix = hd_format(".%s.%s", name, ids.items[i]);
        HD_AUTO(text) char *key = hd_format("%s%s", in->web->key, suffix);
        if (!add_namenode(in, suffix))
            return hd_hadoop_refuse_missing(in->config, key, err);
    }
    HD_AUTO(text) char *suffix = hd_format(".%s", name);
    if (ids.count || add_namenode(in, suffix)) {
        HD_AUTO(text)
        char *provider = hd_hadoop_get(in->config, "dfs.client.failover.proxy.provider.%s", name);
        in->found->logical = ids.count || provider;
        add_service_names(in, name, strlen(name));
        return 0;
    }
    HD_AUTO(text) char *declared = hd_hadoop_get(in->config, "dfs.nameservices");
    HD_AUTO(strings) hd_strings names = {0};
    hd_strings_split(declared, &names);
    HD_AUTO(text) char *key = hd_format("dfs.ha.namenodes.%s", name);
    return hd_strings_has(&names, name) ? hd_hadoop_refuse_missing(in->config, key, err) : 0;
}

/* Adds the configured NameNode that has this address, if there is one. */
static bool add_by_address(const search *in, const char *address, bool by_rpc)
{
    HD_AUTO(strings) hd_strings suffixes = {0};
    hd_hadoop_keys_after(in->config, RPC_KEY, &suffixes);
    hd_strings_add(&suffixes, "");
    for (size_t i = 0; i < suffixes.count; i++) {
        const char *suffix = suffixes.items[i];
        HD_AUTO(text) char *known = by_rpc ? rpc_address(in, suffix) : web_address(in, suffix);
        if (!known || strcasecmp(known, address) != 0)
            continue;
        if (*suffix)
            add_service_names(in, suffix + 1, strcspn(suffix + 1, "."));
        return add_namenode(in, suffix);
    }
    return false;
}

int hd_namenodes_find(const hd_hadoop_config *config, const char *scheme, const char *authority,
                      hd_namenodes *found, hd_error *err)
{
    *found = (hd_namenodes){0};
    bool by_rpc = hd_equal(scheme, "hdfs");
    bool tls = by_rpc ? hd_hadoop_is(config, "dfs.http.policy", "HTTPS_ONLY")
                      : hd_equal(scheme, "swebhdfs");
    search in = {config, tls ? &secure : &plain, found};
    HD_AUTO(text) char *host = hd_address_host(authority);
    HD_AUTO(text) char *address = with_port(authority, by_rpc ? RPC_PORT : in.web->port);
    /* Hadoop ignores RPC's usual port after a name service, and people do write it. */
    if ((!port_colon(authority) || (by_rpc && hd_ends_with(address, ":" RPC_PORT))) &&
        add_name_service(&in, host, err) < 0)
        return -1;
    if (found->webs.count || add_by_address(&in, address, by_rpc))
        return 0;
    HD_AUTO(text) char *web = by_rpc ? with_port(host, in.web->port) : hd_copy(address);
    add_web(&in, web);
    hd_strings_take(&found->services, by_rpc ? hd_copy(address) : with_port(host, RPC_PORT));
    if (by_rpc)
        hd_strings_add(&found->rpcs, address);
    found->guessed = by_rpc || !port_colon(authority);
    return 0;
}

void hd_drop_namenodes(hd_namenodes *namenodes)
{
    hd_strings_clear(&namenodes->rpcs);
    hd_strings_clear(&namenodes->webs);
    hd_strings_clear(&namenodes->services);
}
