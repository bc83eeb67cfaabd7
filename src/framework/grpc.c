#include "framework/grpc.h"

#include <string.h>

static void add_address(hd_strings *exempt, const char *endpoint)
{
    bool in_brackets = *endpoint == '[';
    endpoint += in_brackets;
    HD_AUTO(text)
    char *address = hd_copy_part(endpoint, strcspn(endpoint, in_brackets ? "]" : ":"));
    if (!hd_strings_has(exempt, address))
        hd_strings_add(exempt, address);
}

void hd_grpc_avoid_proxy(const hd_member *member, hd_env *env)
{
    if (!hd_env_get(env, "grpc_proxy") && !hd_env_get(env, "https_proxy") &&
        !hd_env_get(env, "http_proxy"))
        return;
    HD_AUTO(strings) hd_strings exempt = {0};
    const char *earlier = hd_env_get(env, "no_grpc_proxy") ?: hd_env_get(env, "no_proxy");
    if (earlier)
        hd_strings_add(&exempt, earlier);
    HD_AUTO(json) json_t *cluster = json_loads(member->cluster, 0, NULL);
    const char *role;
    json_t *endpoints;
    json_object_foreach (cluster, role, endpoints)
        for (size_t i = 0; i < json_array_size(endpoints); i++)
            add_address(&exempt, json_string_value(json_array_get(endpoints, i)) ?: "");
    HD_AUTO(text) char *list = hd_strings_join(&exempt, ",");
    hd_env_set(env, "no_grpc_proxy", list);
}
