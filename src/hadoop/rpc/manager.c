#include "hadoop/rpc/manager.h"

#include <errno.h>

#include "base/clock.h"
#include "hadoop/config/namenodes.h"
#include "hadoop/rpc/failover.h"
#include "hadoop/security/principal.h"

#define PREFIX "yarn.resourcemanager."
#define PRINCIPAL_KEY PREFIX "principal"
enum { CONNECT_MS = 10000, REPLY_MS = 60000, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 2000 };

static const struct {
    const char *key, *port, *protocol;
} services[] = {
    [HD_MANAGER_CLIENTS] = {PREFIX "address", "8032",
                            "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"},
    [HD_MANAGER_SCHEDULER] = {PREFIX "scheduler.address", "8030",
                              "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"},
};

struct hd_manager {
    hd_manager_service service;
    hd_strings addresses;
    hd_token *token;
    hd_failover failover;
};

/* A ResourceManager's keys end in nothing, or with HA in ".ID". */
static int add_address(hd_manager *manager, const hd_hadoop_config *config, const char *suffix,
                       hd_error *err)
{
    HD_AUTO(text) char *key = hd_format("%s%s", services[manager->service].key, suffix);
    HD_AUTO(text) char *named = hd_hadoop_get(config, PREFIX "hostname%s", suffix);
    HD_AUTO(text) char *set = hd_hadoop_get(config, "%s", key);
    if (!set && !named) {
        /* The scheduler is on the same host as the other services. */
        HD_AUTO(text) char *other = hd_hadoop_get(config, PREFIX "address%s", suffix);
        if (!other)
            return hd_hadoop_refuse_missing(config, key, err);
        named = hd_address_host(other);
    }
    HD_AUTO(text) char *host = hd_address_host(set ?: named);
    /* Hadoop's own default, ${yarn.resourcemanager.hostname}:PORT, is often copied into the file.
     */
    bool is_blank = hd_equal(host, "0.0.0.0") || hd_starts_with(host, "${");
    const char *port = hd_address_port(set ?: "", services[manager->service].port);
    hd_strings_take(&manager->addresses,
                    hd_format("%s:%s", is_blank ? named ?: "0.0.0.0" : host, port));
    return 0;
}

static int find_addresses(hd_manager *manager, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return -1;
    if (!hd_hadoop_is(config, PREFIX "ha.enabled", "true"))
        return add_address(manager, config, "", err);
    HD_AUTO(text) char *listed = hd_hadoop_get(config, PREFIX "ha.rm-ids");
    HD_AUTO(strings) hd_strings ids = {0};
    hd_strings_split(listed, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        HD_AUTO(text) char *suffix = hd_format(".%s", ids.items[i]);
        if (add_address(manager, config, suffix, err) < 0)
            return -1;
    }
    return ids.count ? 0 : hd_hadoop_refuse_missing(config, PREFIX "ha.rm-ids", err);
}

hd_manager *hd_manager_new(hd_manager_service service, hd_error *err)
{
    HD_AUTO(manager) hd_manager *manager = HD_NEW(hd_manager);
    manager->service = service;
    manager->failover = (hd_failover){
        .absence = "no ResourceManager can be reached",
        .hint = "check that YARN is up, and that HADOOP_CONF_DIR has its yarn-site.xml",
        .addresses = &manager->addresses,
        .target = {NULL, services[service].protocol, NULL, PRINCIPAL_KEY, REPLY_MS},
        .connect_ms = CONNECT_MS,
        .rpc = hd_rpc_new(),
    };
    return find_addresses(manager, err) < 0 ? NULL : HD_TAKE(manager);
}

void hd_manager_free(hd_manager *manager)
{
    if (!manager)
        return;
    hd_rpc_free(manager->failover.rpc);
    hd_strings_clear(&manager->addresses);
    free(manager->token);
    free(manager);
}

void hd_manager_set_token(hd_manager *manager, const hd_token *token)
{
    hd_token *copy = hd_token_copy(token);
    free(manager->token);
    manager->failover.target.token = manager->token = copy;
}

const char *hd_manager_address(const hd_manager *manager)
{
    return manager->addresses.items[manager->failover.active];
}

void *hd_manager_call(hd_manager *manager, const char *method, const ProtobufCMessage *request,
                      const ProtobufCMessageDescriptor *reply, int64_t patience_ms, hd_error *err)
{
    int64_t began_ms = hd_clock_steady_ms();
    hd_failover_begin(&manager->failover);
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms = HD_MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        void *answer = hd_failover_call(&manager->failover, method, request, reply, err);
        int64_t left_ms = patience_ms - (hd_clock_steady_ms() - began_ms);
        if (answer || err->cause != EAGAIN || left_ms <= 0)
            return answer;
        hd_clock_sleep_ms(HD_MIN(pause_ms, left_ms));
    }
}

bool hd_manager_threw(const hd_manager *manager, const char *name)
{
    return hd_rpc_threw(manager->failover.rpc, name);
}

/* With HA, any ResourceManager's principal will do: a NameNode compares only the short name that it
 * maps a renewer to. */
char *hd_manager_principal(hd_error *err)
{
    HD_AUTO(manager) hd_manager *manager = hd_manager_new(HD_MANAGER_CLIENTS, err);
    return manager ? hd_principal_configured(hd_hadoop_config_current(err), PRINCIPAL_KEY,
                                             hd_manager_address(manager), err)
                   : NULL;
}
