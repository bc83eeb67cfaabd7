#ifndef HD_AGENT_PRELOAD_FORK_SERVER_H
#define HD_AGENT_PRELOAD_FORK_SERVER_H
#include "agent/context.h"

/* The agent's end of _howdah_fork_server.py: a Python that repeats the imports of an import log,
 * and forks the user's processes. It keeps some forked in advance, as standbys. */
typedef struct hd_fork_server hd_fork_server;

typedef enum {
    HD_FORK_SERVER_LOADED, /* `reason` is empty, or says why an import was left out */
    /* After each of these it is of no more use. */
    HD_FORK_SERVER_UNSAFE, /* the log's entries from `entry` on must not be repeated */
    HD_FORK_SERVER_STALE,  /* the user's code or the installed packages have changed */
    HD_FORK_SERVER_FAILED,
} hd_fork_server_outcome;

/* The handler may free the server. */
typedef void hd_fork_server_handler(void *context, hd_fork_server_outcome outcome, int entry,
                                    const char *reason);

typedef struct {
    const hd_agent_node *node;
    const hd_spawn *python; /* the command up to the script, with one process's variables */
    int standbys;           /* how many to keep */
    int64_t refill_ms;      /* after a start, how long to wait before forking more */
    hd_fork_server_handler *handler;
    void *context;
} hd_fork_server_setup;

/* NULL with errno. It imports nothing until it is told to load. */
hd_fork_server *hd_fork_server_new(const hd_fork_server_setup *setup);
/* Kills it and its standbys. Accepts NULL. */
void hd_fork_server_free(hd_fork_server *server);

/* Has it repeat the imports that are new in the log. False if it is still busy with others. */
bool hd_fork_server_load(hd_fork_server *server);

bool hd_fork_server_is_loading(const hd_fork_server *server);
bool hd_fork_server_has_imports(const hd_fork_server *server);
/* Suspends a load that is under way, or lets it go on. */
void hd_fork_server_set_paused(hd_fork_server *server, bool is_paused);

/* Starts the command, whose arguments for the script begin at that index. Returns 0 if it cannot,
 * perhaps after calling the handler. */
pid_t hd_fork_server_start(hd_fork_server *server, const hd_spawn *spawn, int first_argument);

int64_t hd_fork_server_resident_bytes(const hd_fork_server *server);

#endif
