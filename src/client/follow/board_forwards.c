#include "client/follow/board_forwards.h"

#include <string.h>

#include "base/net.h"
#include "engine/engine.h"
#include "record/endpoint.h"
#include "record/lease.h"
#include "record/logs/stream.h"

#define START HD_ENDPOINT_NOTICE "http://"

struct hd_board_forwards {
    hd_board_forwards *next;
    const hd_engine *engine;
    void *forward;
};

/* Of the last slot that joined from the endpoint's address; or NULL. The caller frees. */
static char *find_place(const hd_run *run, const char *endpoint, int port)
{
    HD_AUTO(stream) hd_stream *events = hd_stream_new(run, HD_EVENTS_FILE);
    hd_error ignored;
    char *line, *place = NULL;
    for (size_t len; hd_stream_next_line(events, &line, &len, &ignored) > 0;) {
        if (!hd_starts_with(line, "{\"event\":\"joined\""))
            continue;
        HD_AUTO(json) json_t *event = json_loadb(line, len, 0, NULL);
        HD_AUTO(text) char *own = hd_net_endpoint(hd_json_text(event, "address", ""), port);
        if (hd_equal(own, endpoint))
            hd_replace(&place, hd_json_text(event, "place", NULL));
    }
    return place;
}

char *hd_board_forwards_add(hd_board_forwards **list, const hd_run *run, const char *notice)
{
    hd_error ignored; /* the cluster's own address is then shown */
    HD_AUTO(lease) hd_lease lease = {0};
    if (!hd_starts_with(notice, START) || hd_lease_load(run, &lease, &ignored) < 0)
        return NULL;
    const hd_engine *engine = hd_engine_find(hd_json_text(lease.handle, "tunnel", ""), &ignored);
    const char *rest = strchrnul(notice + strlen(START), '/');
    HD_AUTO(text)
    char *endpoint = hd_copy_part(notice + strlen(START), rest - notice - strlen(START));
    if (!engine || !engine->open_forward || !strchr(endpoint, ':'))
        return NULL;
    int own_port, port = (int)strtol(strrchr(endpoint, ':') + 1, NULL, 10);
    HD_AUTO(text) char *place = find_place(run, endpoint, port);
    void *forward =
        place ? engine->open_forward(lease.handle, place, port, &own_port, &ignored) : NULL;
    if (!forward)
        return NULL;
    hd_board_forwards *first = HD_NEW(hd_board_forwards);
    *first = (hd_board_forwards){*list, engine, forward};
    *list = first;
    return hd_format(START "127.0.0.1:%d%s while this command runs", own_port, rest);
}

void hd_board_forwards_free(hd_board_forwards *list)
{
    while (list) {
        HD_AUTO(memory) hd_board_forwards *first = list;
        first->engine->close_forward(first->forward);
        list = first->next;
    }
}
