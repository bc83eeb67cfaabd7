#include "engine/ssh/placement.h"

static bool takes_room(const hd_role *role)
{
    return role->kind != HD_KIND_SIDECAR && !role->is_implied;
}

hd_ssh_placement hd_ssh_placement_new(const hd_job *job, const hd_ssh_hosts *hosts)
{
    int size = hd_job_pool_size(job), tasks = 0;
    hd_ssh_placement self = {job, hosts, hd_alloc(hosts->count, sizeof(hd_ssh_load)),
                             hd_alloc(size, sizeof(int))};
    for (int slot = 0; slot < size; slot++) {
        self.host_of[slot] = HD_SSH_UNWANTED;
        tasks += takes_room(hd_job_role_of(job, slot));
    }
    self.share = (tasks + hosts->count - 1) / hosts->count;
    return self;
}

void hd_drop_ssh_placement(hd_ssh_placement *self)
{
    free(self->loads);
    free(self->host_of);
}

static void count(hd_ssh_placement *self, int host, const hd_role *role, int sign)
{
    if (host >= 0 && takes_room(role)) {
        self->loads[host].tasks += sign;
        self->loads[host].processes += sign * (int)role->procs;
    }
}

void hd_ssh_placement_reset(hd_ssh_placement *self, int slot, int state)
{
    count(self, self->host_of[slot], hd_job_role_of(self->job, slot), -1);
    self->host_of[slot] = state;
}

static bool has_room(const hd_ssh_placement *self, int host, const hd_role *role)
{
    const hd_ssh_load *load = &self->loads[host];
    int64_t slots = self->hosts->items[host].slots;
    if (load->is_closed || !takes_room(role))
        return !load->is_closed;
    return slots == HD_UNSET ? load->tasks < self->share : load->processes + role->procs <= slots;
}

/* Hosts with a number of slots are filled in turn, as mpirun and deepspeed do, and the others
 * evenly. A spare is of most use away from the tasks. */
static int choose(const hd_ssh_placement *self, const hd_role *role, bool is_spare)
{
    int best = HD_SSH_WAITING, fewest = INT32_MAX;
    for (int host = 0; host < self->hosts->count && fewest; host++) {
        bool spreads = is_spare || (takes_room(role) && self->hosts->items[host].slots == HD_UNSET);
        int tasks = spreads ? self->loads[host].tasks : 0;
        if (tasks < fewest && has_room(self, host, role)) {
            best = host;
            fewest = tasks;
        }
    }
    return best;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void fill_range(hd_ssh_placement *self, int first, int end)
{
    const hd_role *role = hd_job_role_of(self->job, first);
    HD_AUTO(memory) int *chosen = hd_alloc(end - first + 1, sizeof(int));
    int found = 0;
    for (int slot = first; slot < end; slot++) {
        if (self->host_of[slot] != HD_SSH_WAITING)
            continue;
        if ((chosen[found] = choose(self, role, first >= self->job->slot_count)) < 0)
            break;
        count(self, chosen[found++], role, 1);
    }
    qsort(chosen, found, sizeof(int), ascending);
    for (int slot = first, next = 0; next < found; slot++)
        if (self->host_of[slot] == HD_SSH_WAITING)
            self->host_of[slot] = chosen[next++];
}

void hd_ssh_placement_fill(hd_ssh_placement *self)
{
    const hd_job *job = self->job;
    /* A gang that can change its size takes what the other roles leave. */
    for (int is_elastic = 0; is_elastic <= 1; is_elastic++)
        for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++)
            if (role->instances && (role->fewest > 0) == is_elastic)
                fill_range(self, role->first_slot, role->first_slot + (int)role->instances);
    if (job->spares)
        fill_range(self, job->slot_count, hd_job_pool_size(job));
}

int hd_ssh_placement_count(const hd_ssh_placement *self, const hd_role *role)
{
    int placed = 0;
    for (int i = 0; i < role->instances; i++)
        placed += self->host_of[role->first_slot + i] != HD_SSH_WAITING;
    return placed;
}

const hd_role *hd_ssh_placement_short_role(const hd_ssh_placement *self)
{
    const hd_job *job = self->job;
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++)
        if (hd_ssh_placement_count(self, role) < (role->fewest ?: role->instances))
            return role;
    return NULL;
}
