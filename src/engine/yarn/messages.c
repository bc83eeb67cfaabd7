#include "engine/yarn/messages.h"

#include <inttypes.h>
#include <string.h>

/* A container's number has the count of the ResourceManager's restarts in its top bits. */
enum { EPOCH_SHIFT = 40 };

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
