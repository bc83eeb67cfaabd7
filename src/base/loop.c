#include "base/loop.h"

#include <errno.h>

#include "base/clock.h"
#include "base/memory.h"

struct event_base *hd_loop_new(hd_error *err)
{
    struct event_config *config = hd_must(event_config_new());
    /* The user's variables are meant for the user's programs. */
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK |
                                      EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *loop = event_base_new_with_config(config);
    if (!loop)
        hd_fail(err, errno, "check `ulimit -n`", "making an event loop");
    event_config_free(config);
    return loop;
}

struct event *hd_loop_watch(struct event_base *loop, int fd, event_callback_fn call, void *context)
{
    struct event *event = hd_must(event_new(loop, fd, EV_READ | EV_PERSIST, call, context));
    event_add(event, NULL);
    return event;
}

struct event *hd_loop_timer(struct event_base *loop, event_callback_fn call, void *context)
{
    return hd_must(evtimer_new(loop, call, context));
}

void hd_loop_after(struct event *timer, int64_t ms)
{
    struct timeval delay = hd_clock_timeval(ms);
    evtimer_add(timer, &delay);
}

void hd_loop_soon(struct event *timer)
{
    event_active(timer, EV_TIMEOUT, 0);
}

void hd_loop_drop(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}
