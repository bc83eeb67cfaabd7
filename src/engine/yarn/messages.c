#include "engine/yarn/messages.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"

#define GPU "yarn.io/gpu"

/* A container's number has the count of the ResourceManager's restarts in its top bits. */
enum { EPOCH_SHIFT = 40 };
enum { MIB_FOR_EACH_PROCESS = 2048, COORDINATOR_MIB = 512, SLOTS_FOR_EACH_MIB = 8 };

void *hd_yarn_copy(const ProtobufCMessage *message)
{
    HD_AUTO(packet) hd_packet packed = {0};
    hd_put_message(&packed, message);
    return hd_must(hd_take_message(&(hd_bytes){packed.at, packed.len}, message->descriptor));
}

hd_name hd_yarn_app_name(const Yarn__AppId *id)
{
    hd_name name;
    snprintf(name.text, sizeof name.text, "application_%" PRId64 "_%04d", id->cluster_ms,
             id->number);
    return name;
}

/* Moves past the prefix and the digits after it. */
static bool take_number(const char **text, const char *prefix, int64_t *number)
{
    if (!*text || !hd_starts_with(*text, prefix) || !strspn(*text + strlen(prefix), "0123456789"))
        return false;
    *number = strtoll(*text + strlen(prefix), (char **)text, 10);
    return true;
}

static bool take_app(const char **text, const char *prefix, Yarn__AppId *id)
{
    int64_t cluster_ms, number;
    if (!take_number(text, prefix, &cluster_ms) || !take_number(text, "_", &number))
        return false;
    *id = HD_YARN(AppId, app_id, .number = (int32_t)number, .cluster_ms = cluster_ms);
    return true;
}

bool hd_yarn_read_app(const char *name, Yarn__AppId *id)
{
    return take_app(&name, "application_", id) && !*name;
}

hd_name hd_yarn_container_name(const Yarn__ContainerId *id)
{
    char epoch[16] = "";
    if (id->number >> EPOCH_SHIFT)
        snprintf(epoch, sizeof epoch, "e%02d_", (int)(id->number >> EPOCH_SHIFT));
    HD_AUTO(text)
    char *text = hd_format("container_%s%" PRId64 "_%04d_%02d_%06" PRId64, epoch,
                           id->attempt->app->cluster_ms, id->attempt->app->number,
                           id->attempt->number, id->number & ((INT64_C(1) << EPOCH_SHIFT) - 1));
    hd_name name;
    snprintf(name.text, sizeof name.text, "%s", text);
    return name;
}

bool hd_yarn_read_container(const char *name, hd_container_id *id)
{
    int64_t epoch = 0, attempt, number;
    bool has_epoch = take_number(&name, "container_e", &epoch);
    if (!take_app(&name, has_epoch ? "_" : "container_", &id->app) ||
        !take_number(&name, "_", &attempt) || !take_number(&name, "_", &number) || *name)
        return false;
    id->attempt = HD_YARN(AttemptId, attempt_id, .app = &id->app, .number = (int32_t)attempt);
    id->id = HD_YARN(ContainerId, container_id, .attempt = &id->attempt,
                     .number = (int64_t)((uint64_t)epoch << EPOCH_SHIFT) | number);
    return true;
}

hd_token hd_yarn_token(const Hd__Credentials__Token *token)
{
    return (hd_token){hd_bytes_from_proto(token->identifier), hd_bytes_from_proto(token->password),
                      hd_bytes_from_proto(token->kind), hd_bytes_from_proto(token->service)};
}

hd_size hd_yarn_size(const Yarn__Resource *resource)
{
    hd_size size = {resource->memory_mib, resource->cores};
    for (size_t i = 0; i < resource->n_others; i++)
        if (hd_equal(resource->others[i]->name, GPU))
            size.gpus = resource->others[i]->value;
    return size;
}

Yarn__Resource *hd_yarn_resource(hd_size size)
{
    Yarn__Amount gpus = HD_YARN(Amount, amount, .name = GPU, .has_value = true, .value = size.gpus);
    return hd_yarn_copy(&HD_YARN(Resource, resource, .has_memory_mib = true,
                                 .memory_mib = size.memory_mib, .has_cores = true,
                                 .cores = (int32_t)size.cores, .n_others = size.gpus > 0,
                                 .others = (Yarn__Amount *[]){&gpus})
                             .base);
}

hd_size hd_yarn_role_size(const hd_role *role)
{
    return (hd_size){role->memory_mib == HD_UNSET ? MIB_FOR_EACH_PROCESS * role->procs
                                                  : role->memory_mib,
                     role->cores == HD_UNSET ? role->procs : role->cores, HD_MAX(role->gpus, 0)};
}

hd_size hd_yarn_coordinator_size(const hd_job *job)
{
    return (hd_size){COORDINATOR_MIB + job->slot_count / SLOTS_FOR_EACH_MIB, 1};
}

bool hd_size_fits(hd_size size, hd_size room)
{
    return size.memory_mib <= room.memory_mib && size.cores <= room.cores && size.gpus <= room.gpus;
}

hd_name hd_size_show(hd_size size)
{
    HD_AUTO(text)
    char *gpus = hd_format(" and %" PRId64 " GPU%s", size.gpus, size.gpus == 1 ? "" : "s");
    HD_AUTO(text)
    char *text = hd_format("%s%s %" PRId64 " core%s%s", hd_show_size(size.memory_mib * HD_MIB).text,
                           size.gpus ? "," : " and", size.cores, size.cores == 1 ? "" : "s",
                           size.gpus ? gpus : "");
    hd_name shown;
    snprintf(shown.text, sizeof shown.text, "%s", text);
    return shown;
}

int hd_yarn_check_largest(const hd_job *job, hd_size largest, const char *whose, hd_error *err)
{
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        hd_size size = hd_yarn_role_size(role);
        if (hd_size_fits(size, largest))
            continue;
        const char *key = size.memory_mib > largest.memory_mib ? "memory"
                          : size.cores > largest.cores         ? "cores"
                                                               : "gpus";
        hd_refuse(err, NULL, "each %s needs %s, and the largest container of %s has %s%s",
                  role->name, hd_size_show(size).text, whose, hd_size_show(largest).text,
                  size.gpus && !largest.gpus ? ", and no " GPU : "");
        return hd_hint(err, "ask for less with --%s, and spread the work over more instances", key);
    }
    return 0;
}
