#ifndef HD_ENGINE_RUNTIME_H
#define HD_ENGINE_RUNTIME_H
#include <stdint.h>

#include "base/error.h"

/* This program and its libraries, as an archive that a node can unpack. It holds bin/howdah, which
 * needs no variable to find them. The fields are those of a LocalResource. */
typedef struct {
    char *url;
    int64_t size, mtime_ms;
} hd_runtime;

/* Puts it in DIR_URL/DIGEST/, unless it is there, which takes one request to learn. No file is ever
 * replaced, since YARN refuses one whose date has changed. `howdah gc` frees the old ones in
 * STORE/runtimes, so that is the directory to give if the store is on HDFS. */
int hd_runtime_publish(const char *dir_url, hd_runtime *runtime, hd_error *err);

/* The same in the format that a suffix such as ".tar.gz" names. */
int hd_runtime_publish_as(const char *dir_url, const char *suffix, hd_runtime *runtime,
                          hd_error *err);

/* Accepts {0}. */
void hd_drop_runtime(hd_runtime *runtime);

#endif
