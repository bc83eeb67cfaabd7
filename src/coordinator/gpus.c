/* Which instance gets which GPUs, and the record of their use. */
#include <string.h>

#include "coordinator/state.h"
#include "gpu/devices.h"
#include "gpu/share.h"
#include "record/history.h"

static hd_short_text key_of(int slot)
{
    hd_short_text key;
    snprintf(key.text, sizeof key.text, "%d", slot);
    return key;
}

void hd_gpus_apply(hd_coordinator *self, json_t *event)
{
    if (!json_object_get(event, "gpus"))
        return;
    self->gpus = self->gpus ?: hd_must(json_object());
    if (hd_message_is(event, "ready"))
        json_object_set(hd_json_child(self->gpus, "offers"),
                        key_of((int)hd_json_int(event, "slot", -1)).text, event);
    else if (hd_message_is(event, "attempt_started"))
        json_object_set(self->gpus, "shares", json_object_get(event, "gpus"));
}

static const json_t *offer_of(const hd_coordinator *self, int slot)
{
    return json_object_get(json_object_get(self->gpus, "offers"), key_of(slot).text);
}

json_t *hd_gpus_of(const hd_coordinator *self, int slot)
{
    return json_array_get(json_object_get(self->gpus, "shares"), slot);
}

static int explain_shortage(const hd_coordinator *self, const hd_gpu_claim *claim, int slot,
                            hd_error *err)
{
    const json_t *offer = offer_of(self, slot);
    const char *problem = hd_json_text(offer, "gpu_problem", NULL);
    int seen = (int)json_array_size(claim->visible);
    return hd_fail(
        err, 0,
        hd_json_text(offer, "hint", "ask for fewer with --gpus, or check CUDA_VISIBLE_DEVICES"),
        "%s needs %d GPU%s, and sees %d on %s%s%s", hd_job_task_name(self->job, slot).text,
        claim->wanted, claim->wanted == 1 ? "" : "s", seen, claim->host,
        seen >= claim->wanted ? ", which other tasks of the run need too"
        : problem             ? ": "
                              : "",
        seen < claim->wanted && problem ? problem : "");
}

static void announce(hd_coordinator *self, const json_t *shares)
{
    int shown = 0;
    for (int slot = 0; slot < self->job->slot_count; slot++) {
        const json_t *devices = json_array_get(shares, slot);
        if (!json_array_size(devices) || json_equal(devices, hd_gpus_of(self, slot)))
            continue;
        if (shown++ == HD_GPU_MOST_SHOWN) {
            hd_coordinator_notice(self, "`howdah show` lists the GPUs of the other tasks");
            return;
        }
        HD_AUTO(text) char *list = hd_gpu_describe(devices);
        hd_coordinator_notice(self, "%s on %s has %s", hd_job_task_name(self->job, slot).text,
                              hd_layout_host(self->layout, slot), list);
    }
}

int hd_gpus_share_out(hd_coordinator *self, json_t *started, hd_error *err)
{
    if (!self->gpus)
        return 0;
    int count = self->job->slot_count, unmet;
    HD_AUTO(memory) hd_gpu_claim *claims = hd_alloc(count, sizeof(hd_gpu_claim));
    for (int slot = 0; slot < count; slot++)
        if (hd_gang_is_ready(self->gang, slot) && hd_gang_grant(self->gang, slot))
            claims[slot] = (hd_gpu_claim){hd_layout_host(self->layout, slot),
                                          (int)HD_MAX(hd_job_role_of(self->job, slot)->gpus, 0),
                                          json_object_get(offer_of(self, slot), "gpus")};
    json_t *shares = hd_gpu_share(claims, count, &unmet);
    if (!shares)
        return explain_shortage(self, &claims[unmet], unmet, err);
    announce(self, shares);
    json_object_set_new(started, "gpus", shares);
    return 0;
}

void hd_gpus_record_use(hd_coordinator *self, int slot, json_t *message)
{
    hd_appender *log = hd_attempt_open_log(self, &self->gpu_log, HD_GPU_USE_FILE);
    const json_t *one;
    size_t index;
    json_array_foreach (json_object_get(message, "used"), index, one) {
        HD_AUTO(json)
        json_t *sample = json_pack("{sI ss sO?}", "time_ms", (json_int_t)hd_coordinator_now(self),
                                   "task", hd_job_task_name(self->job, slot).text, "uuid",
                                   json_object_get(json_object_get(one, "device"), "uuid"));
        json_object_update(sample, json_object_get(one, "reading"));
        HD_AUTO(text)
        char *text = hd_must(json_dumps(sample, JSON_COMPACT | JSON_REAL_PRECISION(4)));
        HD_AUTO(text) char *line = hd_format("%s\n", text);
        hd_appender_add(log, line, strlen(line)); /* a full disk is told of elsewhere */
    }
    hd_summary_apply(self->summary, message);
    hd_coordinator_changed(self);
}
