#ifndef HD_ENGINE_YARN_CACHE_H
#define HD_ENGINE_YARN_CACHE_H

/* In a container, the value for HOWDAH_CACHE: its own if it has one, and otherwise a private
 * directory that outlives the application, made if need be. Never NULL. *warning is NULL, or says
 * what is wrong with the best that could be had. The caller frees both. */
char *hd_yarn_cache_dir(char **warning);

#endif
