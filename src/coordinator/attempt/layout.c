#include "coordinator/attempt/layout.h"

#include <string.h>

#include "base/net.h"

typedef struct {
    int host;
    hd_address address;
    int port;
    char *folder;
    int rank, role_rank, group;
    int host_rank, host_size;
    bool is_absent;
} place;

struct hd_layout {
    const hd_job *job;
    place *places;
    int host_count;
    int world_size, group_count, first_slot;
    int role_sizes[HD_MOST_ROLES]; /* in processes */
    json_t *cluster;               /* as text, made once, since every member gets it */
};

hd_layout *hd_layout_new(const hd_job *job)
{
    hd_layout *layout = HD_NEW(hd_layout);
    *layout = (hd_layout){job, hd_alloc(job->slot_count, sizeof(place))};
    for (int i = 0; i < job->slot_count; i++) {
        const hd_role *role = hd_job_role_of(job, i);
        layout->group_count += role->kind == HD_KIND_TASK;
        layout->world_size += role->kind == HD_KIND_TASK ? (int)role->procs : 0;
    }
    return layout;
}

void hd_layout_free(hd_layout *layout)
{
    json_decref(layout->cluster);
    for (int i = 0; i < layout->job->slot_count; i++)
        free(layout->places[i].folder);
    free(layout->places);
    free(layout);
}

typedef struct {
    int first_on_host, slot;
} ranked_slot;

static int by_host(const void *left, const void *right)
{
    const ranked_slot *a = left, *b = right;
    return a->first_on_host != b->first_on_host ? a->first_on_host - b->first_on_host
                                                : a->slot - b->slot;
}

/* The slots are in the order of their ranks. */
static void rank_within_hosts(hd_layout *layout, const ranked_slot *slots, int count)
{
    for (int first = 0, end = 0; first < count; first = end) {
        int size = 0;
        for (; end < count && slots[end].first_on_host == slots[first].first_on_host; end++) {
            layout->places[slots[end].slot].host_rank = size;
            size += hd_job_shape_of(layout->job, slots[end].slot).procs;
        }
        for (int i = first; i < end; i++)
            layout->places[slots[i].slot].host_size = size;
    }
}

/* Ranks on one host are contiguous, and the first task has rank 0. Nodes that are started by hand
 * keep the order that the user gave them. */
static void assign_ranks(hd_layout *layout)
{
    const hd_job *job = layout->job;
    HD_AUTO(memory) ranked_slot *slots = hd_alloc(layout->group_count, sizeof(ranked_slot));
    HD_AUTO(memory) int *first_on_host = hd_alloc(layout->host_count + 1, sizeof(int));
    int count = 0, rank = 0, *role_ranks = layout->role_sizes;
    memset(layout->role_sizes, 0, sizeof layout->role_sizes);
    for (int i = 0; i < job->slot_count; i++) {
        if (hd_job_role_of(job, i)->kind != HD_KIND_TASK || layout->places[i].is_absent)
            continue;
        int *first = &first_on_host[layout->places[i].host + 1];
        *first = *first && !job->shapes ? *first : i + 1;
        slots[count++] = (ranked_slot){*first, i};
    }
    qsort(slots, count, sizeof(ranked_slot), by_host);
    layout->first_slot = slots[0].slot;
    for (int group = 0; group < count; group++) {
        hd_slot_shape shape = hd_job_shape_of(job, slots[group].slot);
        place *at = &layout->places[slots[group].slot];
        at->group = group;
        at->rank = rank;
        at->role_rank = role_ranks[shape.role];
        rank += shape.procs;
        role_ranks[shape.role] += shape.procs;
    }
    layout->world_size = rank;
    rank_within_hosts(layout, slots, count);
}

static json_t *describe_cluster(const hd_layout *layout)
{
    const hd_job *job = layout->job;
    HD_AUTO(json) json_t *cluster = hd_must(json_object());
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        if (role->kind == HD_KIND_SIDECAR)
            continue;
        HD_AUTO(strings) hd_strings endpoints = {0};
        for (int i = 0; i < role->instances; i++) {
            const place *at = &layout->places[role->first_slot + i];
            if (!at->is_absent)
                hd_strings_take(&endpoints, hd_net_endpoint(at->address.text, at->port));
        }
        json_object_set_new(cluster, role->name, hd_json_strings(&endpoints));
    }
    HD_AUTO(text) char *text = hd_json_line(cluster);
    return json_string(text);
}

void hd_layout_set_ready(hd_layout *layout, int member, const hd_ready_message *ready)
{
    layout->places[member].port = ready->port;
    hd_replace(&layout->places[member].folder, ready->folder);
}

void hd_layout_set_host(hd_layout *layout, int member, int host, const char *address)
{
    place *at = &layout->places[member];
    at->host = host;
    snprintf(at->address.text, sizeof at->address.text, "%s", address);
    layout->host_count = HD_MAX(layout->host_count, host + 1);
}

void hd_layout_leave_out(hd_layout *layout, int member)
{
    layout->places[member].is_absent = true;
    layout->group_count--;
}

void hd_layout_assign(hd_layout *layout)
{
    assign_ranks(layout);
    json_decref(layout->cluster);
    layout->cluster = describe_cluster(layout);
}

int hd_layout_world_size(const hd_layout *layout)
{
    return layout->world_size;
}

int hd_layout_rank(const hd_layout *layout, int member)
{
    return layout->places[member].rank;
}

void hd_layout_describe(const hd_layout *layout, int member, hd_order_message *order)
{
    const place *at = &layout->places[member], *first = &layout->places[layout->first_slot];
    order->rank = at->rank;
    order->world_size = layout->world_size;
    order->role_rank = at->role_rank;
    order->role_size = layout->role_sizes[hd_job_shape_of(layout->job, member).role];
    order->group = at->group;
    order->group_count = layout->group_count;
    order->host_rank = at->host_rank;
    order->host_size = at->host_size;
    order->address = layout->job->shapes ? at->address.text : NULL;
    order->first_address = first->address.text;
    order->first_port = first->port;
    order->first_folder = first->folder;
    order->cluster = layout->cluster;
}
