#include "gpu/nvml.h"

#include "base/late.h"
#include "gpu/nvml_api.h"

#define SYMBOLS(X)                                                                                 \
    X(nvmlInit_v2)                                                                                 \
    X(nvmlErrorString)                                                                             \
    X(nvmlDeviceGetCount_v2)                                                                       \
    X(nvmlDeviceGetHandleByIndex_v2)                                                               \
    X(nvmlDeviceGetUUID)                                                                           \
    X(nvmlDeviceGetName)                                                                           \
    X(nvmlDeviceGetPciInfo_v3)                                                                     \
    X(nvmlDeviceGetMemoryInfo)                                                                     \
    X(nvmlDeviceGetUtilizationRates)                                                               \
    X(nvmlDeviceGetMigMode)                                                                        \
    X(nvmlDeviceGetMaxMigDeviceCount)                                                              \
    X(nvmlDeviceGetMigDeviceHandleByIndex)

static struct {
    SYMBOLS(HD_LATE_MEMBER)
} nvml;

typedef struct {
    nvmlDevice_t handle;
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
} known_device;

static known_device *known;
static size_t known_count;

int hd_nvml_load(const hd_job *job, hd_error *err)
{
    const char *path = hd_json_text(job->env, "HOWDAH_NVML", hd_getenv("HOWDAH_NVML"));
    static const char *const symbols[] = {SYMBOLS(HD_LATE_NAME) NULL};
    hd_late_library library = {(const char *[]){path ?: "libnvidia-ml.so.1", NULL}, symbols, &nvml};
    if (hd_late_load(&library, err) == 0)
        return 0;
    return hd_hint(err, "check `nvidia-smi`; if its library is in an unusual place, name the file "
                        "with --env HOWDAH_NVML=PATH");
}

static int check(nvmlReturn_t result, const char *call, hd_error *err)
{
    if (result == NVML_SUCCESS)
        return 0;
    return hd_fail(err, 0, "check `nvidia-smi`", "%s: %s", call, nvml.nvmlErrorString(result));
}

static json_t *describe(nvmlDevice_t handle, hd_error *err)
{
    known_device device = {handle};
    if (check(nvml.nvmlDeviceGetUUID(handle, device.uuid, sizeof device.uuid), "nvmlDeviceGetUUID",
              err) < 0)
        return NULL;
    known = hd_resize(known, known_count + 1, sizeof device);
    known[known_count++] = device;
    json_t *described = hd_must(json_object());
    hd_json_set_text(described, "uuid", device.uuid);
    char name[NVML_DEVICE_NAME_V2_BUFFER_SIZE];
    if (nvml.nvmlDeviceGetName(handle, name, sizeof name) == NVML_SUCCESS)
        hd_json_set_text(described, "name", name);
    nvmlMemory_t memory; /* a GPU that shares the host's has none to tell of */
    if (nvml.nvmlDeviceGetMemoryInfo(handle, &memory) == NVML_SUCCESS)
        hd_json_set_int(described, "memory_bytes", (int64_t)memory.total);
    return described;
}

static int add_parts(nvmlDevice_t handle, json_t *gpu, hd_error *err)
{
    unsigned mode, pending, places;
    if (nvml.nvmlDeviceGetMigMode(handle, &mode, &pending) != NVML_SUCCESS ||
        mode != NVML_DEVICE_MIG_ENABLE)
        return 0;
    if (check(nvml.nvmlDeviceGetMaxMigDeviceCount(handle, &places),
              "nvmlDeviceGetMaxMigDeviceCount", err) < 0)
        return -1;
    json_t *parts = hd_must(json_array());
    json_object_set_new(gpu, "parts", parts);
    for (unsigned i = 0; i < places; i++) {
        nvmlDevice_t part;
        /* A place may be empty, or hold another container's part. */
        if (nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, i, &part) == NVML_SUCCESS &&
            json_array_append_new(parts, describe(part, err)) < 0)
            return -1;
    }
    return 0;
}

typedef struct {
    nvmlDevice_t handle;
    uint64_t address;
} card;

static int by_address(const void *left, const void *right)
{
    const card *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Returns how many of them this process may use. */
static int find_cards(card *cards, unsigned count, hd_error *err)
{
    int found = 0;
    for (unsigned i = 0; i < count; i++) {
        nvmlDevice_t handle;
        nvmlPciInfo_t pci;
        nvmlReturn_t result = nvml.nvmlDeviceGetHandleByIndex_v2(i, &handle);
        if (result == NVML_ERROR_NO_PERMISSION) /* a cgroup keeps it from CUDA too */
            continue;
        if (check(result, "nvmlDeviceGetHandleByIndex", err) < 0 ||
            check(nvml.nvmlDeviceGetPciInfo_v3(handle, &pci), "nvmlDeviceGetPciInfo", err) < 0)
            return -1;
        cards[found++] = (card){handle, (uint64_t)pci.domain << 16 | pci.bus << 8 | pci.device};
    }
    qsort(cards, found, sizeof(card), by_address);
    return found;
}

json_t *hd_nvml_survey(hd_error *err)
{
    unsigned count;
    if (check(nvml.nvmlInit_v2(), "nvmlInit", err) < 0 ||
        check(nvml.nvmlDeviceGetCount_v2(&count), "nvmlDeviceGetCount", err) < 0)
        return NULL;
    HD_AUTO(memory) card *cards = hd_alloc(count + 1, sizeof(card));
    HD_AUTO(json) json_t *gpus = hd_must(json_array());
    int found = find_cards(cards, count, err);
    for (int i = 0; i < found; i++) {
        json_t *gpu = describe(cards[i].handle, err);
        if (json_array_append_new(gpus, gpu) < 0 || add_parts(cards[i].handle, gpu, err) < 0)
            return NULL;
    }
    return found < 0 ? NULL : HD_TAKE(gpus);
}

json_t *hd_nvml_sample(void)
{
    json_t *samples = hd_must(json_object());
    for (const known_device *device = known; device < known + known_count; device++) {
        json_t *sample = hd_json_child(samples, device->uuid);
        nvmlMemory_t memory;
        if (nvml.nvmlDeviceGetMemoryInfo(device->handle, &memory) == NVML_SUCCESS)
            hd_json_set_int(sample, "peak_memory_bytes", (int64_t)memory.used);
        nvmlUtilization_t rates; /* there are none under MIG */
        if (nvml.nvmlDeviceGetUtilizationRates(device->handle, &rates) == NVML_SUCCESS)
            hd_json_set_int(sample, "utilization", rates.gpu);
    }
    return samples;
}
