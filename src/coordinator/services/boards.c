#include "coordinator/services/boards.h"

#include "record/endpoint.h"

struct hd_boards {
    const hd_run *run;
    const hd_job *job;
    hd_recorder *recorder;
    char **urls; /* by slot; NULL where there is none */
};

hd_boards *hd_boards_new(const hd_run *run, const hd_job *job, hd_recorder *recorder)
{
    hd_boards *self = HD_NEW(hd_boards);
    *self = (hd_boards){run, job, recorder, hd_alloc(job->slot_count, sizeof(char *))};
    return self;
}

static void withdraw(hd_boards *self, int slot)
{
    if (self->urls[slot])
        hd_endpoint_withdraw(self->run, slot);
    free(HD_TAKE(self->urls[slot]));
}

void hd_boards_free(hd_boards *self)
{
    for (int slot = 0; slot < self->job->slot_count; slot++)
        withdraw(self, slot);
    free(self->urls);
    free(self);
}

/* The board of --tensorboard is run by an agent, and outlasts the attempts. Others are a task's. */
static bool is_run_by_agent(const hd_boards *self, int slot)
{
    return self->job->tensorboard && slot == 0;
}

void hd_boards_hear(hd_boards *self, const hd_message *message)
{
    int slot = message->slot;
    bool is_from_agent = message->kind == HD_MSG_TENSORBOARD;
    const char *url = is_from_agent ? message->board.tensorboard : message->status.tensorboard;
    if (is_from_agent != is_run_by_agent(self, slot) || hd_equal(url, self->urls[slot]))
        return;
    if (!url) {
        if (is_from_agent)
            withdraw(self, slot);
        return;
    }
    hd_replace(&self->urls[slot], url);
    hd_error err;
    if (hd_endpoint_publish(self->run, slot, url, &err) < 0)
        hd_recorder_warn(self->recorder, "TensorBoard has no endpoint file: %s", err.text);
    hd_recorder_inform(self->recorder, HD_ENDPOINT_NOTICE "%s", url);
}

void hd_boards_apply(hd_boards *self, const hd_message *event)
{
    if (event->kind == HD_MSG_LOST && event->slot >= 0)
        withdraw(self, event->slot);
    for (int slot = 0; event->kind == HD_MSG_ATTEMPT_CLOSED && slot < self->job->slot_count; slot++)
        if (!is_run_by_agent(self, slot))
            withdraw(self, slot);
}
