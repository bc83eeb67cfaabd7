#ifndef HD_AGENT_PRELOAD_PRELOADER_H
#define HD_AGENT_PRELOAD_PRELOADER_H
#include "agent/context.h"

/* Warm starts for one command in one directory. One of its processes logs what it imports. Once
 * the log has settled, a fork server repeats those imports, and starts the later processes. */
typedef struct hd_preloader hd_preloader;

/* `agent` is the first to start the command: its first process keeps the log, and it tells the user
 * of a cold start. `number` tells the node's preloaders apart. */
hd_preloader *hd_preloader_new(const hd_agent_context *agent, const hd_spawn *spawn, int number);
void hd_preloader_free(hd_preloader *preloader);

/* Whether it is for this command, whatever the script's arguments. */
bool hd_preloader_serves(const hd_preloader *preloader, const hd_agent_context *agent,
                         const hd_spawn *spawn);

/* Starts the process warm if it can. Otherwise returns 0, or starts it cold if it is to log. */
pid_t hd_preloader_start(hd_preloader *preloader, const hd_agent_context *agent, int proc,
                         const hd_env *env, const hd_spawn *spawn);

/* Ends the fork server for good, if it and the slot's processes come near the slot's limit. */
void hd_preloader_check_memory(hd_preloader *preloader, const hd_agent_context *agent,
                               int64_t resident_bytes);

/* The node's processes have lately left this many cores unused. While a first attempt needs them
 * all, the fork server imports nothing. */
void hd_preloader_pace(hd_preloader *preloader, double free_cores);

/* Sends the log to the coordinator, if this is the one that the run's spares go by. */
void hd_preloader_send_log(const hd_preloader *preloader);
/* In a spare, which has started nothing: goes by a worker's log, with these variables. */
void hd_preloader_take_log(hd_preloader *preloader, const hd_env *env, const char *log, size_t len);

/* The index of the first argument for the script or module in `python [OPTION...] SCRIPT ARG...`
 * or `python [OPTION...] -m MODULE ARG...`. 0 for any other command. */
int hd_python_first_argument(char *const *argv);

#endif
