#include "record/lease.h"

#include "base/clock.h"

int hd_lease_renew(const hd_run *run, hd_lease *lease, hd_error *err)
{
    lease->expires_ms = hd_clock_wall_ms() + HD_LEASE_MS;
    return hd_lease_save(run, lease, err);
}

int hd_lease_save(const hd_run *run, const hd_lease *lease, hd_error *err)
{
    HD_AUTO(json)
    json_t *stored = hd_must(json_pack(
        "{si sI sI ss? sO?}", "format", HD_FORMAT, "epoch", (json_int_t)lease->epoch, "expires_ms",
        (json_int_t)lease->expires_ms, "address", lease->address, "handle", lease->handle));
    return hd_run_save(run, HD_LEASE_FILE, stored, err);
}

int hd_lease_load(const hd_run *run, hd_lease *lease, hd_error *err)
{
    HD_AUTO(json) json_t *stored = hd_run_load(run, HD_LEASE_FILE, err);
    if (!stored)
        return -1;
    *lease = (hd_lease){
        .epoch = hd_json_int(stored, "epoch", 0),
        .expires_ms = hd_json_int(stored, "expires_ms", 0),
        .address = hd_copy(hd_json_text(stored, "address", "")),
        .handle = json_incref(json_object_get(stored, "handle")),
    };
    return 0;
}

int hd_lease_fetch(const hd_run *run, hd_lease *lease, hd_error *err)
{
    return hd_lease_load(&(hd_run){run->id, run->url}, lease, err);
}

void hd_drop_lease(hd_lease *lease)
{
    free(lease->address);
    json_decref(lease->handle);
    *lease = (hd_lease){0};
}
