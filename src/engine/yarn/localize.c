#include "engine/yarn/localize.h"

#include "engine/hadoop.h"

bool hd_yarn_can_localize(const char *url)
{
    HD_AUTO(text) char *bucket = hd_hadoop_default_bucket();
    return hd_starts_with(url, "hdfs://") || hd_starts_with(url, "viewfs://") ||
           (bucket && hd_starts_with(url, bucket));
}

json_t *hd_yarn_describe_file(const char *url, int64_t size, int64_t mtime_ms)
{
    /* A NodeManager refuses a file whose time differs. From S3 it has that in whole seconds, where
     * a listing may be finer. */
    if (hd_starts_with(url, "s3a://"))
        mtime_ms -= mtime_ms % 1000;
    return json_pack("{so sI sI}", "url", hd_json_string(url), "size", (json_int_t)size, "mtime_ms",
                     (json_int_t)mtime_ms);
}
