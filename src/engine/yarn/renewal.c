#include "engine/yarn/renewal.h"

#include <errno.h>

#include "base/clock.h"
#include "base/thread_job.h"
#include "engine/hadoop.h"
#include "engine/yarn/container.h"
#include "engine/yarn/keytab.h"
#include "engine/yarn/tokens.h"
#include "fs/hdfs/kms.h"
#include "fs/hdfs/tokens.h"
#include "hadoop/security/kerberos.h"

enum { SHORTEST_PAUSE_MS = 1000, LONGEST_RETRY_MS = 300000 };
#define NEVER INT64_MAX

/* The tokens that were obtained together. */
typedef struct generation {
    hd_credentials *tokens;
    struct generation *older;
} generation;

/* Times are since 1970, as a token's are. While the thread job runs, the first part is its alone.
 */
static struct {
    hd_strings urls;
    generation *renewable; /* newest first */
    hd_credentials *fresh; /* obtained, and not yet put to use */
    int64_t replace_ms, renew_ms;
    bool failed;
    hd_error problem;

    const hd_engine_host *host;
    struct event *timer;
    hd_thread_job *thread_job;
    bool unshared;
    int64_t retry_ms; /* 0 while all is well */
} renewal;

static int64_t halfway_through(const hd_credentials *tokens)
{
    int64_t issued_ms, max_ms;
    return hd_yarn_tokens_life(tokens, &issued_ms, &max_ms) ? issued_ms + (max_ms - issued_ms) / 2
                                                            : NEVER;
}

static int obtain(const char *identity, hd_error *err)
{
    HD_AUTO(credentials) hd_credentials *tokens = hd_credentials_new();
    for (size_t i = 0; i < renewal.urls.count; i++)
        if (hd_hdfs_add_token(renewal.urls.items[i], identity, tokens, err) < 0)
            return -1;
    if (hd_kms_replace_tokens(hd_own_container()->credentials, identity, tokens, err) < 0)
        return -1;
    renewal.replace_ms = halfway_through(tokens);
    renewal.fresh = hd_credentials_new();
    hd_credentials_merge_tokens(renewal.fresh, tokens, NULL);
    generation *newest = HD_NEW(generation);
    *newest = (generation){HD_TAKE(tokens), renewal.renewable};
    renewal.renewable = newest;
    return 0;
}

static void forget(generation **link)
{
    generation *gone = *link;
    *link = gone->older;
    hd_credentials_free(gone->tokens);
    free(gone);
}

/* One server's trouble must not let another's token lapse, so all are tried. */
static int renew_all(hd_error *err)
{
    int result = 0;
    renewal.renew_ms = NEVER;
    for (generation **link = &renewal.renewable; *link;) {
        int64_t expires_ms = NEVER;
        bool postponed = false;
        hd_credentials *tokens = (*link)->tokens;
        for (size_t i = 0; i <= renewal.urls.count; i++) {
            if ((i < renewal.urls.count
                     ? hd_hdfs_renew_token(renewal.urls.items[i], tokens, &expires_ms, err)
                     : hd_kms_renew_tokens(tokens, &expires_ms, err)) == 0)
                continue;
            result = -1;
            postponed = postponed || err->cause == EAGAIN;
            if (err->cause != EAGAIN && link == &renewal.renewable)
                renewal.replace_ms = 0;
        }
        if (expires_ms != NEVER)
            renewal.renew_ms = HD_MIN(renewal.renew_ms, (hd_clock_wall_ms() + expires_ms) / 2);
        if (expires_ms == NEVER && !postponed)
            forget(link);
        else
            link = &(*link)->older;
    }
    return result;
}

static void work(void *unused)
{
    (void)unused;
    hd_error *err = &renewal.problem;
    /* If its file could not be written, whatever ticket the node has is not ours to use. */
    HD_AUTO(text) char *identity = hd_kerberos_keytab() ? hd_kerberos_identity(NULL, err) : NULL;
    renewal.failed =
        !identity || (hd_clock_wall_ms() >= renewal.replace_ms && obtain(identity, err) < 0);
    if (identity && renew_all(err) < 0)
        renewal.failed = true;
}

static void adopt_fresh(void)
{
    HD_AUTO(credentials) hd_credentials *fresh = HD_TAKE(renewal.fresh);
    renewal.unshared = renewal.unshared || fresh;
    if (fresh && hd_yarn_keep_tokens(fresh, &renewal.problem) < 0) {
        renewal.failed = true;
        renewal.replace_ms = 0;
    }
}

void hd_renewal_prepare(const hd_job *job)
{
    const hd_container *own = hd_own_container();
    if (!json_object_get(own->launch_context, "keytab"))
        return;
    const json_t *runtime = json_object_get(own->launch_context, "runtime");
    hd_yarn_list_filesystems(job, hd_json_text(runtime, "url", NULL), &renewal.urls);
    renewal.replace_ms = halfway_through(own->credentials);
    HD_AUTO(text) char *path = hd_format("%s/keytab", own->scratch);
    renewal.failed =
        hd_yarn_keytab_open(own, path, &renewal.problem) < 0 ||
        hd_kerberos_use_keytab(path, hd_hadoop_options_of(job)->principal, &renewal.problem) < 0;
    if (!renewal.failed)
        work(NULL);
    adopt_fresh();
    /* If the store cannot be read for it, this is the last chance to say why. */
    if (renewal.failed)
        hd_error_print(&renewal.problem);
}

static void share(const hd_engine_host *host)
{
    HD_AUTO(credentials) hd_credentials *tokens = hd_yarn_slot_tokens();
    size_t len;
    HD_AUTO(memory) void *bytes = hd_credentials_format(tokens, &len);
    host->cluster->share(host->context, HD_YARN_TOKEN_FILE, bytes, len);
    renewal.unshared = false;
}

static void on_worked(void *unused)
{
    (void)unused;
    const hd_engine_host *host = renewal.host;
    renewal.thread_job = NULL;
    adopt_fresh();
    if (renewal.unshared)
        share(host);
    const hd_error *why = &renewal.problem;
    if (renewal.failed && !renewal.retry_ms)
        host->cluster->notice(
            host->context,
            "the run's HDFS tokens cannot be kept fresh, and it keeps trying: %s%s%s", why->text,
            why->hint[0] ? "; " : "", why->hint);
    else if (!renewal.failed && renewal.retry_ms)
        host->cluster->notice(host->context, "the run's HDFS tokens are fresh again");
    int64_t longer_ms = HD_MIN(2 * renewal.retry_ms ?: SHORTEST_PAUSE_MS, LONGEST_RETRY_MS);
    renewal.retry_ms = renewal.failed ? longer_ms : 0;
    int64_t due_ms = HD_MIN(renewal.replace_ms, renewal.renew_ms);
    if (renewal.failed || due_ms != NEVER)
        hd_loop_after(renewal.timer,
                      renewal.retry_ms ?: HD_MAX(due_ms - hd_clock_wall_ms(), SHORTEST_PAUSE_MS));
}

HD_CALLBACK(on_due)
{
    renewal.thread_job = hd_thread_job_start(renewal.host->loop, work, on_worked, context);
}

void hd_renewal_start(const hd_engine_host *host)
{
    if (!renewal.urls.count)
        return;
    renewal.host = host;
    renewal.timer = hd_loop_timer(host->loop, on_due, NULL);
    hd_loop_soon(renewal.timer);
}

/* None is cancelled: NodeManagers may need one for the logs, and each lapses by itself. */
void hd_renewal_stop(void)
{
    hd_thread_job_join(renewal.thread_job);
    hd_loop_drop(&renewal.timer);
    hd_credentials_free(renewal.fresh);
    while (renewal.renewable)
        forget(&renewal.renewable);
    hd_strings_clear(&renewal.urls);
}
