#include "framework/roll.h"

#include "base/units.h"

enum { MOST_NAMED = 8 };

struct hd_roll {
    hd_service_host host;
    const char *place, *how_to_join;
    struct event *deadline;
    bool *joined;
    int count;
};

HD_CALLBACK(on_deadline)
{
    const hd_roll *roll = context;
    const hd_service_host *host = &roll->host;
    HD_AUTO(strings) hd_strings absent = {0};
    for (int rank = 0; rank < host->world_size && absent.count <= MOST_NAMED; rank++)
        if (!roll->joined[rank])
            hd_strings_take(&absent,
                            absent.count < MOST_NAMED ? hd_format("%d", rank) : hd_copy("..."));
    HD_AUTO(text) char *ranks = hd_strings_join(&absent, ", ");
    HD_AUTO(text)
    char *message = hd_format("only %d of %d workers joined %s within %s; absent: rank %s",
                              roll->count, host->world_size, roll->place,
                              hd_show_duration(host->job->start_timeout_ms).text, ranks);
    HD_AUTO(text) char *hint = hd_format("raise --start-timeout, or %s", roll->how_to_join);
    host->fail(host->context, message, hint);
}

hd_roll *hd_roll_new(const hd_service_host *host, const char *place, const char *how_to_join)
{
    hd_roll *roll = HD_NEW(hd_roll);
    *roll = (hd_roll){*host, place, how_to_join, hd_loop_timer(host->loop, on_deadline, roll),
                      hd_alloc(host->world_size, sizeof(bool))};
    return roll;
}

void hd_roll_free(hd_roll *roll)
{
    event_free(roll->deadline);
    free(roll->joined);
    free(roll);
}

void hd_roll_mark(hd_roll *roll, int64_t rank)
{
    if (rank < 0 || rank >= roll->host.world_size || roll->joined[rank])
        return;
    roll->joined[rank] = true;
    if (roll->count++ == 0)
        hd_loop_after(roll->deadline, roll->host.job->start_timeout_ms);
    if (hd_roll_is_complete(roll))
        event_del(roll->deadline);
}

void hd_roll_unmark(hd_roll *roll, int64_t rank)
{
    roll->count -= roll->joined[rank];
    roll->joined[rank] = false;
}

bool hd_roll_is_complete(const hd_roll *roll)
{
    return roll->count == roll->host.world_size;
}
