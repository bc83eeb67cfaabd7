#include "gpu/meter.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/lock.h"
#include "gpu/nvml.h"

enum { SAMPLE_MS = 1000 };

static hd_lock lock;
static json_t *_Atomic survey;
static json_t *readings; /* under the lock */

void hd_gpu_reading_add(json_t *total, const json_t *reading)
{
    int64_t old = hd_json_int(total, "samples", 0), fresh = hd_json_int(reading, "samples", 1);
    hd_json_set_int(total, "samples", old + fresh);
    if (json_object_get(reading, "peak_memory_bytes"))
        hd_json_set_int(total, "peak_memory_bytes",
                        HD_MAX(hd_json_int(total, "peak_memory_bytes", 0),
                               hd_json_int(reading, "peak_memory_bytes", 0)));
    const json_t *busy = json_object_get(reading, "utilization");
    double sum = json_number_value(json_object_get(total, "utilization")) * (double)old +
                 json_number_value(busy) * (double)fresh;
    if (busy)
        json_object_set_new(total, "utilization", json_real(sum / (double)(old + fresh)));
}

static void sample(void)
{
    HD_AUTO(json) json_t *samples = hd_nvml_sample();
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    readings = readings ?: hd_must(json_object());
    const char *uuid;
    json_t *one;
    json_object_foreach (samples, uuid, one)
        hd_gpu_reading_add(hd_json_child(readings, uuid), one);
}

static void *run(void *unused)
{
    hd_error ignored; /* a job that needs GPUs has heard of it before its start */
    survey = hd_nvml_survey(&ignored);
    for (; json_array_size(survey); hd_clock_sleep_ms(SAMPLE_MS))
        sample();
    return unused;
}

void hd_gpu_meter_start(const hd_job *job)
{
    static bool started;
    if (started)
        return;
    started = true;
    hd_error ignored;
    pthread_t thread;
    /* Loaded here, so that a fork never finds the loader's lock held by the thread. */
    if (hd_nvml_load(job, &ignored) == 0 && pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_detach(thread);
}

const json_t *hd_gpu_meter_survey(void)
{
    return survey;
}

json_t *hd_gpu_meter_take(void)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    return HD_TAKE(readings);
}
