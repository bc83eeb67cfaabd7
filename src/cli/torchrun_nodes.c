#include <string.h>

#include "cli/torchrun.h"

/* torchrun's own defaults. */
enum { STATIC_PORT = 29500, C10D_PORT = 29400, TIMEOUT_MS = 600000 };

static int read_count(const hd_args *args, int *nodes, hd_error *err)
{
    HD_AUTO(text) char *range = hd_copy(hd_torchrun_value(args, "nnodes") ?: "1");
    char *second = range;
    int64_t least, most;
    if (hd_parse_count(strsep(&second, ":"), 1, HD_MOST_TASKS, &least, err) < 0 ||
        hd_parse_count(second ?: range, least, INT32_MAX, &most, err) < 0)
        return hd_wrap(err, "--nnodes");
    *nodes = (int)least;
    return least == most ? 0
                         : hd_refuse(err, "give one number",
                                     "--nnodes %s:%s cannot be honoured: a gang keeps its size",
                                     range, second);
}

static int read_conf(const hd_args *args, hd_meeting_terms *terms, hd_error *err)
{
    HD_AUTO(text) char *list = hd_copy(hd_torchrun_value(args, "rdzv-conf"));
    for (char *rest = list, *item; (item = strsep(&rest, ","));) {
        HD_AUTO(text) char *key = hd_text_trimmed(strsep(&item, "="));
        HD_AUTO(text) char *value = hd_text_trimmed(item ?: "");
        if (hd_equal(key, "timeout") || hd_equal(key, "join_timeout")) {
            if (hd_parse_duration(value, &terms->timeout_ms, err) < 0)
                return hd_wrap(err, "--rdzv-conf %s", key);
        } else if (hd_equal(key, "is_host") && *value && strchr("1tTyY0fFnN", *value)) {
            terms->hosting = strchr("1tTyY", *value) ? HD_HOST_YES : HD_HOST_NO;
        } else {
            return hd_refuse(err,
                             "it takes timeout=SECONDS, join_timeout=SECONDS and is_host=1 or 0",
                             "--rdzv-conf %.60s=%.60s cannot be honoured", key, value);
        }
    }
    return 0;
}

static char *without_brackets(const char *host, size_t len)
{
    return len > 1 && host[0] == '[' && host[len - 1] == ']' ? hd_copy_part(host + 1, len - 2)
                                                             : hd_copy_part(host, len);
}

/* Leaves the host NULL and the port 0 where they are not given. */
static int read_endpoint(const hd_args *args, hd_torchrun_nodes *nodes, hd_error *err)
{
    const char *master = hd_torchrun_value(args, "master-addr");
    const char *endpoint = hd_torchrun_value(args, "rdzv-endpoint");
    int *port = &nodes->terms.port;
    if (hd_torchrun_count(args, "master-port", 0, 65535, port, err) < 0)
        return -1;
    nodes->host = master ? without_brackets(master, strlen(master)) : NULL;
    if (!endpoint)
        return 0;
    const char *colon = hd_ends_with(endpoint, "]") ? NULL : strrchr(endpoint, ':');
    int64_t number = *port;
    if (colon && hd_parse_count(colon + 1, 0, 65535, &number, err) < 0)
        return hd_wrap(err, "--rdzv-endpoint's port");
    HD_AUTO(text)
    char *host = without_brackets(endpoint, colon ? (size_t)(colon - endpoint) : strlen(endpoint));
    if (!*host)
        return hd_refuse(err, "write HOST:PORT", "--rdzv-endpoint %s has no host", endpoint);
    if ((master && !hd_equal(host, nodes->host)) || (*port && *port != number))
        return hd_refuse(err, "give only one of them", "--%s and --rdzv-endpoint disagree",
                         *port && *port != number ? "master-port" : "master-addr");
    hd_replace(&nodes->host, host);
    *port = (int)number;
    return 0;
}

static int refuse_any(const hd_args *args, const char *const *flags, const char *reason,
                      hd_error *err)
{
    for (; *flags; flags++)
        if (hd_torchrun_value(args, *flags))
            return hd_refuse(err, "leave it out", "--%s cannot be honoured %s", *flags, reason);
    return 0;
}

static int check_company(const hd_args *args, int nodes, hd_error *err)
{
    static const char *const by_hand[] = {
        "node-rank",  "master-addr", "master-port", "rdzv-endpoint",
        "local-addr", "rdzv-conf",   NULL};
    if (hd_args_has(args, "on"))
        return refuse_any(args, by_hand, "with --on, where Howdah places and joins the nodes", err);
    if (nodes > 1 && hd_torchrun_has(args, "standalone"))
        return hd_refuse(err, "leave one out, or add `--on local` to start all nodes here",
                         "--standalone is for one node, and --nnodes is %d", nodes);
    if (nodes > 1 && hd_args_has(args, "detach"))
        return hd_refuse(err, "use nohup, or let Howdah start the nodes with --on",
                         "--detach cannot be honoured for nodes that are started by hand");
    return 0;
}

static int read_local_address(const hd_args *args, hd_torchrun_nodes *nodes, hd_error *err)
{
    const char *name = hd_torchrun_value(args, "local-addr");
    if (!name)
        return 0;
    nodes->terms.local_address = nodes->local_address.text;
    if (hd_meeting_resolve(&(hd_meeting_terms){name}, &nodes->local_address, err) == 0)
        return 0;
    return hd_refuse(err, "give this machine's address", "--local-addr %s", err->text);
}

static void set_number(hd_job *job, const char *name, int value)
{
    json_object_set_new(job->env, name, json_sprintf("%d", value));
}

static void plan_meeting(hd_torchrun_nodes *nodes, bool is_static, hd_job *job)
{
    hd_meeting_terms *terms = &nodes->terms;
    terms->host = nodes->host ?: "127.0.0.1";
    terms->port = terms->port ?: is_static ? STATIC_PORT : C10D_PORT;
    if (is_static)
        terms->node_rank = HD_MAX(terms->node_rank, 0);
    if (is_static && terms->hosting == HD_HOST_IF_HERE)
        terms->hosting = terms->node_rank == 0 ? HD_HOST_YES : HD_HOST_NO;
    set_number(job, "MASTER_PORT", terms->port);
    set_number(job, "GROUP_WORLD_SIZE", terms->nodes);
    set_number(job, "TORCHELASTIC_MAX_RESTARTS", terms->restarts);
    /* The runs' ids differ from node to node. */
    hd_json_set_text(job->env, "TORCHELASTIC_RUN_ID", terms->id);
}

static void plan_one_run(const hd_torchrun_nodes *nodes, hd_job *job)
{
    const hd_meeting_terms *terms = &nodes->terms;
    job->top.instances = terms->nodes;
    job->restarts = terms->restarts;
    if (nodes->host || terms->local_address)
        hd_json_set_text(job->env, "MASTER_ADDR", terms->local_address ?: nodes->host);
    if (terms->port)
        set_number(job, "MASTER_PORT", terms->port);
}

int hd_torchrun_read_nodes(const hd_args *args, hd_job *job, hd_torchrun_nodes *nodes,
                           hd_error *err)
{
    hd_meeting_terms *terms = &nodes->terms;
    *terms = (hd_meeting_terms){
        .hosting = HD_HOST_IF_HERE,
        .id = hd_torchrun_value(args, "rdzv-id") ?: "none",
        .role = hd_torchrun_value(args, "role") ?: "default",
        .node_rank = -1,
        .timeout_ms = job->start_timeout_ms == HD_UNSET ? TIMEOUT_MS : job->start_timeout_ms,
    };
    const char *backend = hd_torchrun_value(args, "rdzv-backend") ?: "static";
    if (!hd_equal(backend, "static") && !hd_equal(backend, "c10d"))
        return hd_refuse(err, "use c10d, with one of the nodes as --rdzv-endpoint",
                         "--rdzv-backend %.60s cannot be honoured", backend);
    if (read_count(args, &terms->nodes, err) < 0 || check_company(args, terms->nodes, err) < 0 ||
        hd_torchrun_count(args, "node-rank", 0, terms->nodes - 1, &terms->node_rank, err) < 0 ||
        hd_torchrun_count(args, "max-restarts", 0, 10000, &terms->restarts, err) < 0 ||
        read_conf(args, terms, err) < 0 || read_endpoint(args, nodes, err) < 0 ||
        read_local_address(args, nodes, err) < 0)
        return -1;
    hd_json_set_text(job->env, "ROLE_NAME", terms->role);
    if (hd_torchrun_value(args, "rdzv-id"))
        hd_json_set_text(job->env, "TORCHELASTIC_RUN_ID", terms->id);
    nodes->by_hand = terms->nodes > 1 && !hd_args_has(args, "on");
    /* As in torchrun, such an endpoint is no store's, so jobs on one machine may all name it. */
    bool meets_alone = !nodes->by_hand && hd_torchrun_value(args, "rdzv-endpoint") &&
                       (hd_equal(backend, "c10d") || hd_torchrun_has(args, "standalone"));
    if (meets_alone && !hd_torchrun_value(args, "master-port"))
        terms->port = 0;
    if (meets_alone && !hd_torchrun_value(args, "master-addr"))
        hd_replace(&nodes->host, NULL);
    if (nodes->by_hand)
        plan_meeting(nodes, hd_equal(backend, "static"), job);
    else
        plan_one_run(nodes, job);
    return 0;
}
