#include "base/errand.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "base/memory.h"

struct hd_errand {
    hd_errand_step *work, *done;
    void *context;
    int finished;
    struct event *ready;
    pthread_t thread;
    bool has_thread;
};

static void *work_on_thread(void *context)
{
    const hd_errand *errand = context;
    errand->work(errand->context);
    eventfd_write(errand->finished, 1);
    return NULL;
}

void hd_errand_join(hd_errand *errand)
{
    if (!errand)
        return;
    if (errand->has_thread)
        pthread_join(errand->thread, NULL);
    event_free(errand->ready);
    hd_drop_fd(&errand->finished);
    free(errand);
}

HD_CALLBACK(on_finished)
{
    hd_errand errand = *(hd_errand *)context;
    hd_errand_join(context);
    errand.done(errand.context);
}

hd_errand *hd_errand_start(struct event_base *loop, hd_errand_step *work, hd_errand_step *done,
                           void *context)
{
    hd_errand *errand = HD_NEW(hd_errand);
    *errand = (hd_errand){work, done, context, eventfd(0, EFD_CLOEXEC)};
    errand->has_thread =
        errand->finished >= 0 && pthread_create(&errand->thread, NULL, work_on_thread, errand) == 0;
    if (errand->has_thread) {
        errand->ready = hd_loop_watch(loop, errand->finished, on_finished, errand);
    } else {
        work(context);
        errand->ready = hd_loop_timer(loop, on_finished, errand);
        hd_loop_soon(errand->ready);
    }
    return errand;
}
