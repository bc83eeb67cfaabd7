#include <errno.h>
#include <string.h>

#include "cli/runs.h"
#include "cli/table.h"
#include "client/describe.h"
#include "client/settle.h"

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

static int list(const hd_args *args, hd_error *err)
{
    bool json = hd_args_has(args, "json");
    int64_t most = json || hd_args_has(args, "all") ? INT32_MAX : SHOWN_BY_DEFAULT;
    const char *limit = hd_args_value(args, "limit");
    if (limit && hd_parse_count(limit, 1, INT32_MAX, &most, err) < 0)
        return hd_wrap(err, "--limit");
    HD_AUTO(text) char *store = hd_store_url(hd_args_value(args, "store"), err);
    HD_AUTO(strings) hd_strings ids = {0};
    if (!store || hd_store_list(store, &ids, err) < 0)
        return -1;
    HD_AUTO(json) json_t *summaries = hd_must(json_array());
    size_t left = ids.count;
    while (left > 0 && (int64_t)json_array_size(summaries) < most) {
        HD_AUTO(run) hd_run *run = hd_run_at(store, ids.items[--left]);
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
        hd_say("%s has no runs", store);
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
