#ifndef HD_AGENT_PROCESS_PROGRAM_CACHE_H
#define HD_AGENT_PROCESS_PROGRAM_CACHE_H
#include "agent/context.h"
#include "job/program.h"

/* Finds the program of a slot's role. It keeps the last result, since most slots repeat it. */
typedef struct hd_program_cache hd_program_cache;

hd_program_cache *hd_program_cache_new(void);
void hd_program_cache_free(hd_program_cache *cache);

/* Searches the PATH of env, and converts a notebook. Borrowed until the next search. */
const hd_program *hd_program_cache_find(hd_program_cache *cache, const hd_agent_context *agent,
                                        const hd_env *env, hd_error *err);

/* What the user should know of the program that was found last, whichever slot searched first. */
const hd_strings *hd_program_cache_warnings(const hd_program_cache *cache);

#endif
