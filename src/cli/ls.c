#include <errno.h>
#include <string.h>

#include "cli/runs.h"
#include "cli/table.h"
#include "client/describe.h"
#include "client/settle.h"
#include "client/stores.h"

enum { SHOWN_BY_DEFAULT = 20, LONGEST_CAUSE = 60 };

static void print_rows(const json_t *summaries)
{
    static const char *const header[] = {"ID",   "NAME",  "STATUS", "STARTED",
                                         "TIME", "TASKS", "CAUSE"};
    HD_AUTO(strings) hd_strings cells = {0};
    for (size_t i = 0; i < HD_COUNT(header); i++)
        hd_strings_add(&cells, header[i]);
    size_t index;
    const json_t *summary;
    json_array_foreach (summaries, index, summary) {
        const char *cause = hd_json_text(json_object_get(summary, "cause"), "message", "");
        hd_strings_add(&cells, hd_json_text(summary, "id", "?"));
        hd_strings_add(&cells, hd_json_text(summary, "name", ""));
        hd_strings_add(&cells, hd_json_text(summary, "status", "?"));
        hd_strings_add(&cells, hd_show_time(hd_json_int(summary, "created_ms", 0)).text);
        hd_strings_add(&cells, hd_run_duration(summary).text);
        hd_strings_take(&cells,
                        hd_format("%zu", json_array_size(json_object_get(summary, "tasks"))));
        hd_strings_take(&cells, hd_format("%.*s%s", LONGEST_CAUSE, cause,
                                          strlen(cause) > LONGEST_CAUSE ? "..." : ""));
    }
    hd_table_print(&cells, HD_COUNT(header), "");
}

/* Adds "ID STORE" for each run, oldest first. */
static int find_runs(const hd_strings *stores, hd_strings *runs, hd_error *err)
{
    for (size_t i = 0; i < stores->count; i++) {
        HD_AUTO(strings) hd_strings ids = {0};
        int listed = hd_store_list(stores->items[i], &ids, err);
        if (listed < 0 && i == 0)
            return -1;
        if (listed < 0)
            hd_say("the runs in %s are not shown: %s", stores->items[i], err->text);
        for (size_t j = 0; j < ids.count; j++)
            hd_strings_take(runs, hd_format("%s %s", ids.items[j], stores->items[i]));
    }
    hd_strings_sort(runs);
    return 0;
}

static int list(const hd_args *args, hd_error *err)
{
    bool json = hd_args_has(args, "json");
    int64_t most = json || hd_args_has(args, "all") ? INT32_MAX : SHOWN_BY_DEFAULT;
    const char *limit = hd_args_value(args, "limit");
    if (limit && hd_parse_count(limit, 1, INT32_MAX, &most, err) < 0)
        return hd_wrap(err, "--limit");
    HD_AUTO(strings) hd_strings stores = {0}, runs = {0};
    if (hd_stores_list(hd_args_value(args, "store"), &stores, err) < 0 ||
        find_runs(&stores, &runs, err) < 0)
        return -1;
    HD_AUTO(json) json_t *summaries = hd_must(json_array());
    size_t left = runs.count;
    while (left > 0 && (int64_t)json_array_size(summaries) < most) {
        char *store = runs.items[--left], *id = strsep(&store, " ");
        HD_AUTO(run) hd_run *run = hd_run_at(store, id);
        json_t *summary = hd_settle(run, err);
        /* One damaged record does not hide the others. One with no summary is just being made. */
        if (summary)
            json_array_append_new(summaries, summary);
        else if (err->cause != ENOENT)
            hd_say("skipping %s: %s", run->id, err->text);
    }
    if (json)
        hd_json_print(summaries);
    else if (json_array_size(summaries))
        print_rows(summaries);
    else
        hd_say("%s has no runs", stores.items[0]);
    if (left && !limit)
        hd_say("%zu older runs are not shown; see --all", left);
    return 0;
}

const hd_command hd_command_ls = {
    .name = "ls",
    .summary = "List runs, newest first",
    .usage = "ls [options]",
    .examples = "  howdah ls\n"
                "  howdah ls --json | jq -r '.[] | select(.status == \"failed\") | .id'",
    .flags = (const hd_flag[]){{"all", 'a', NULL, "not only the newest 20"},
                               {"limit", 'n', "N", "only the newest N"},
                               HD_STORE_FLAG,
                               {"json", 0, NULL, "print all the summaries as JSON"},
                               {0}},
    .run = list,
};
