#ifndef HD_TESTS_JOBS_H
#define HD_TESTS_JOBS_H
#include "job/file.h"
#include "unit.h"

/* NULL, with err set, if the text is refused. */
static inline hd_job *try_job(const char *text, hd_error *err)
{
    HD_AUTO(job) hd_job *job = hd_job_new();
    bool good = hd_job_parse(job, text, strlen(text), "job.yaml", NULL, err) == 0 &&
                hd_job_resolve(job, err) == 0;
    return good ? HD_TAKE(job) : NULL;
}

static inline hd_job *job_from(const char *text)
{
    hd_error err;
    hd_job *job = try_job(text, &err);
    if (!job)
        fail_msg("%s", err.text);
    return hd_must(job);
}

#endif
