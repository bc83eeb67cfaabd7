#include "agent/gpus.h"

#include "base/clock.h"
#include "gpu/devices.h"
#include "gpu/meter.h"

/* The interval grows with the attempt's age, so that a short run has samples and a long one few. */
enum { LONGEST_INTERVAL_MS = 30000, AGE_PER_INTERVAL = 20 };

static json_t *visible_to(const hd_agent *agent, const json_t *survey)
{
    const hd_job *job = agent->node->job;
    if (!agent->grant->devices)
        return hd_gpu_visible_to(survey, job, agent->role);
    return hd_gpu_visible(survey, agent->grant->devices,
                          hd_job_variable(job, agent->role, HD_DEVICE_ORDER));
}

void hd_agent_offer_gpus(hd_agent *agent, json_t *ready)
{
    if (agent->role->gpus <= 0)
        return;
    struct hd_node_gpus *gpus = &agent->node->gpus;
    /* Asked again in each attempt, since a broken device may be why the last one failed. */
    if (gpus->attempts_surveyed <= agent->attempt) {
        gpus->attempts_surveyed = agent->attempt + 1;
        json_decref(gpus->survey);
        gpus->survey = hd_gpu_survey(agent->node->job, &gpus->problem);
    }
    json_object_set_new(ready, "gpus", visible_to(agent, gpus->survey));
    if (!gpus->survey) {
        hd_json_set_text(ready, "gpu_problem", gpus->problem.text);
        hd_json_set_text(ready, "hint", gpus->problem.hint);
    }
}

void hd_agent_take_gpus(hd_agent *agent, const json_t *order)
{
    json_decref(agent->gpus);
    agent->gpus = json_incref(json_object_get(order, "gpus"));
    agent->node->gpus.started_ms = hd_clock_steady_ms();
    agent->node->gpus.due_ms = 0;
    json_decref(hd_gpu_meter_take());
}

void hd_agent_wire_gpus(const hd_agent *agent, hd_env *env)
{
    if (agent->role->gpus == HD_UNSET) {
        if (agent->grant->devices)
            hd_env_set(env, HD_VISIBLE_DEVICES, agent->grant->devices);
        return;
    }
    HD_AUTO(strings) hd_strings ids = {0};
    const json_t *device;
    size_t index;
    json_array_foreach (agent->gpus, index, device) {
        hd_strings_add(&ids, hd_json_text(device, "id", ""));
        if (hd_json_flag(device, "by_bus"))
            hd_env_set(env, HD_DEVICE_ORDER, "PCI_BUS_ID");
    }
    HD_AUTO(text) char *list = hd_strings_join(&ids, ",");
    hd_env_set(env, HD_VISIBLE_DEVICES, list);
}

static void tell_use(hd_agent *agent, const json_t *readings)
{
    HD_AUTO(json) json_t *used = hd_must(json_array());
    json_t *device;
    size_t index;
    json_array_foreach (agent->gpus, index, device) {
        json_t *reading = json_object_get(readings, hd_json_text(device, "uuid", ""));
        if (reading)
            json_array_append_new(used, json_pack("{sO sO}", "device", device, "reading", reading));
    }
    if (json_array_size(used))
        hd_agent_mention(agent, json_pack("{ss sO}", "event", "gpu_use", "used", used));
}

/* Instances that asked for no number share what they see, so the first speaks for all. Its devices
 * are found only now, since that would slow the start. */
static void adopt_shared(hd_agent *agent)
{
    agent->gpus = visible_to(agent, hd_gpu_meter_survey());
    HD_AUTO(text) char *list = hd_gpu_describe(agent->gpus);
    if (json_array_size(agent->gpus) && agent->attempt == 0 &&
        agent->grant->slot < HD_GPU_MOST_SHOWN)
        hd_agent_warn(agent, "%s on %s sees %s",
                      hd_job_task_name(agent->node->job, agent->grant->slot).text,
                      agent->node->host, list);
}

void hd_node_sample_gpus(hd_node *node)
{
    hd_agent *sharer = NULL;
    bool wanted = false;
    EACH_AGENT (node, agent) {
        wanted = wanted || (agent->children && agent->role->gpus != 0);
        if (!sharer && agent->children && agent->role->gpus == HD_UNSET)
            sharer = agent;
    }
    int64_t now_ms = hd_clock_steady_ms();
    if (!wanted || now_ms < node->gpus.due_ms)
        return;
    hd_gpu_meter_start(node->job);
    HD_AUTO(json) json_t *readings = hd_gpu_meter_take();
    if (!readings)
        return;
    node->gpus.due_ms =
        now_ms + HD_MIN((now_ms - node->gpus.started_ms) / AGE_PER_INTERVAL, LONGEST_INTERVAL_MS);
    if (sharer && !sharer->gpus)
        adopt_shared(sharer);
    EACH_AGENT (node, agent)
        if (agent->children)
            tell_use(agent, readings);
}
