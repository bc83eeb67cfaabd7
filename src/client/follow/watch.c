#include "client/follow/watch.h"

#include <errno.h>

#include "base/clock.h"
#include "client/follow/relay.h"
#include "client/follow/signals.h"
#include "client/query/reconcile.h"
#include "engine/engine.h"

enum { SETTLE_MS = 250, STORE_PAUSE_MS = 500, QUEUED_NEWS_MS = 3000, REPEAT_NEWS_MS = 60000 };
enum { SHORTEST_QUEUED_PAUSE_MS = 25, LONGEST_QUEUED_PAUSE_MS = 3000 };

typedef struct {
    hd_relay relay;
    hd_follower *follower;
    const hd_follow_options *options;
    hd_watch_tend *tend;
    int64_t start_ms, news_ms;
    int pause_ms;
    bool has_read, cut_off;
    bool explains_waits;
    int64_t ask_ms, repeat_ms; /* when to ask why slots are missing, and to say the same again */
    char *reason;              /* what was said last */
} watch;

/* A store that was there once is waited for. */
static int bear(watch *self, const hd_error *err)
{
    if (err->cause != EAGAIN || !self->has_read)
        return -1;
    if (!self->cut_off)
        hd_follower_say(self->follower, "the run goes on out of sight, and is being looked for: %s",
                        err->text);
    self->cut_off = true;
    hd_clock_sleep_ms(STORE_PAUSE_MS);
    return 0;
}

static int tend(const watch *self, const json_t *queued, hd_error *err)
{
    hd_client_pass_signals_on(self->relay.run);
    return self->tend ? self->tend(self->options->context, self->follower, queued, err) : 0;
}

static int wait_in_queue(watch *self, const json_t *summary, hd_error *err)
{
    int64_t waited_ms = hd_clock_steady_ms() - self->start_ms;
    /* A run that was requeued has its last lines to show. */
    bool was_requeued = hd_json_int(summary, "attempts", 0);
    if (was_requeued && hd_follower_step(self->follower, err) < 0 && bear(self, err) < 0)
        return -1;
    bool is_on_its_way = was_requeued && !hd_json_text(summary, "diagnostics", NULL);
    if (self->options->narrate && waited_ms >= self->news_ms && !is_on_its_way) {
        hd_follower_say(self->follower, "waiting for the cluster to start %s: %s",
                        hd_json_text(summary, "application", ""),
                        hd_json_text(summary, "diagnostics", "it gives no reason"));
        self->news_ms = waited_ms + REPEAT_NEWS_MS;
    }
    hd_clock_sleep_ms(HD_MIN(SHORTEST_QUEUED_PAUSE_MS + waited_ms / 50, LONGEST_QUEUED_PAUSE_MS));
    return tend(self, summary, err);
}

static void explain_wait(watch *self)
{
    int64_t now_ms = hd_clock_steady_ms();
    bool is_waiting = self->explains_waits && hd_follower_is_gathering(self->follower);
    if (!is_waiting || !self->ask_ms)
        self->ask_ms = is_waiting ? now_ms + QUEUED_NEWS_MS : 0;
    if (!is_waiting || now_ms < self->ask_ms)
        return;
    hd_error ignored; /* the next look at the record reports it */
    HD_AUTO(json) json_t *summary = hd_reconcile(self->relay.run, &ignored);
    const char *reason = hd_json_text(summary, "diagnostics", NULL);
    self->ask_ms = hd_clock_steady_ms() + QUEUED_NEWS_MS;
    if (!reason || (hd_equal(reason, self->reason) && now_ms < self->repeat_ms))
        return;
    hd_follower_say(self->follower, "waiting for the cluster: %s", reason);
    hd_replace(&self->reason, reason);
    self->repeat_ms = now_ms + REPEAT_NEWS_MS;
}

/* Until it is time to see whether the run has ended, which a coordinator that answers has not. */
static int print_for_a_while(watch *self, hd_error *err)
{
    hd_relay *relay = &self->relay;
    int64_t until_ms = hd_clock_steady_ms() + SETTLE_MS;
    bool was_relayed = relay->connection;
    self->news_ms = QUEUED_NEWS_MS;
    do {
        int found = hd_follower_step(self->follower, err);
        if ((found < 0 && bear(self, err) < 0) || tend(self, NULL, err) < 0)
            return -1;
        explain_wait(self);
        if (relay->broke)
            hd_follower_rewind(self->follower);
        relay->broke = false;
        if ((was_relayed && !relay->connection) || hd_follower_lost_reader(self->follower))
            break;
        bool is_near = relay->connection || relay->run->dir;
        self->pause_ms = found > 0 ? 0
                         : is_near ? hd_follow_pause_ms(self->pause_ms)
                                   : STORE_PAUSE_MS;
        if (!hd_follower_converse(self->follower, self->pause_ms))
            hd_clock_sleep_ms(self->pause_ms);
    } while (relay->connection || hd_clock_steady_ms() < until_ms);
    self->start_ms = hd_clock_steady_ms();
    return 0;
}

static void hd_drop_watch(watch *self)
{
    hd_follower_free(self->follower);
    hd_drop_relay(&self->relay);
    free(self->reason);
}

json_t *hd_watch_run(hd_run *run, const hd_follow_options *options, hd_watch_tend *tender,
                     hd_error *err)
{
    HD_AUTO(watch)
    watch self = {{run},  hd_follower_new(run, options), options,
                  tender, hd_clock_steady_ms(),          QUEUED_NEWS_MS};
    hd_client_catch_signals();
    for (;;) {
        HD_AUTO(json) json_t *summary = hd_reconcile(run, err);
        if (!summary && (bear(&self, err) < 0 || tend(&self, NULL, err) < 0))
            return NULL;
        if (!summary)
            continue;
        self.has_read = true;
        self.cut_off = false;
        self.explains_waits =
            options->narrate &&
            hd_engine_traits_of(hd_json_text(summary, "engine", NULL)).client_explains_waits;
        if (hd_follower_lost_reader(self.follower))
            return HD_TAKE(summary);
        if (hd_summary_is_final(summary))
            return hd_follower_finish(self.follower, err) < 0 ? NULL : HD_TAKE(summary);
        hd_relay_tend(&self.relay);
        bool is_queued = hd_json_text(summary, "application", NULL) && !self.relay.epoch;
        if ((is_queued ? wait_in_queue(&self, summary, err) : print_for_a_while(&self, err)) < 0)
            return NULL;
    }
}
