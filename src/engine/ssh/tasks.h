#ifndef HD_ENGINE_SSH_TASKS_H
#define HD_ENGINE_SSH_TASKS_H
#include "base/loop.h"
#include "protocol/message.h"

/* The slots on one host, each a supervisor with a scratch directory. This process must adopt its
 * orphaned descendants. */
typedef struct hd_ssh_tasks hd_ssh_tasks;

typedef struct {
    void *context;
    /* Nothing is left of a slot's processes. The words follow its task's name. */
    void (*ended)(void *context, int slot, int grant, const char *problem);
} hd_ssh_tasks_owner;

/* Borrows the id. */
hd_ssh_tasks *hd_ssh_tasks_new(struct event_base *loop, const char *run_id,
                               const hd_ssh_tasks_owner *owner);
/* It must be empty. */
void hd_ssh_tasks_free(hd_ssh_tasks *tasks);

/* Its scratch directory is made in `disk`. */
void hd_ssh_tasks_start(hd_ssh_tasks *tasks, const hd_message *order, const char *disk);

/* The slot's agent has been told to leave, and is killed if it does not. */
void hd_ssh_tasks_release(hd_ssh_tasks *tasks, int slot, int grant);

/* Ends every slot that has not been released. */
void hd_ssh_tasks_terminate(hd_ssh_tasks *tasks);

/* A child may have ended. */
void hd_ssh_tasks_reap(hd_ssh_tasks *tasks);

/* Whether no process and no scratch directory is left. */
bool hd_ssh_tasks_are_gone(const hd_ssh_tasks *tasks);

#endif
