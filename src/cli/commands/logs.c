#include <errno.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/units.h"
#include "cli/runs.h"
#include "client/follow/excerpt.h"
#include "client/follow/watch.h"
#include "client/query/condition.h"
#include "client/query/reconcile.h"
#include "engine/engine.h"
#include "framework/framework.h"
#include "job/sweep.h"
#include "record/trials.h"

static int check_task(const hd_run *run, const char *name, hd_error *err)
{
    HD_AUTO(job) hd_job *job = hd_run_load_job(run, err);
    if (!job)
        return -1;
    if (hd_job_is_sweep(job))
        return hd_starts_with(name, "trial-") || hd_equal(name, "sweep")
                   ? 0
                   : hd_refuse(err, "name a trial, as trial-7 or trial-7.worker-0",
                               "a sweep has no logs of \"%.60s\"", name);
    HD_AUTO(strings) hd_strings names = {0};
    for (const hd_role *role = job->roles; role < job->roles + job->role_count; role++) {
        /* Only the host's number of processes is in the job. */
        int64_t procs =
            hd_engine_traits_of(job->engine).is_started_by_hand ? HD_MOST_PROCS : role->procs;
        for (int64_t i = 0; i < role->instances * procs; i++) {
            HD_AUTO(text) char *task = hd_format("%s-%" PRId64, role->name, i / procs);
            HD_AUTO(text) char *process = hd_format("%s.%" PRId64, task, i % procs);
            if (hd_name_is_within(procs > 1 ? process : task, name))
                return 0;
            if (i % procs == 0)
                hd_strings_add(&names, task);
        }
    }
    const hd_framework *framework = job->framework ? hd_framework_find(job->framework, err) : NULL;
    if (framework && framework->service && hd_equal(framework->service->name, name))
        return 0;
    return hd_refuse_unknown(err, "task", name, &names);
}

static int choose_attempt(const json_t *summary, const char *text, bool following, int *attempt,
                          hd_error *err)
{
    int64_t last = HD_MAX(hd_json_int(summary, "attempts", 0) - 1, 0), chosen = last;
    bool may_come = following && !hd_summary_is_final(summary);
    if (!hd_equal(text, "last") &&
        hd_parse_count(text, 0, may_come ? INT32_MAX : last, &chosen, err) < 0)
        return hd_wrap(err, "--attempt");
    *attempt = (int)chosen;
    return 0;
}

static int choose_lines(const hd_args *args, const hd_run *run, hd_excerpt *excerpt,
                        hd_follow_options *options, hd_error *err)
{
    const char *pattern = hd_args_value(args, "grep"), *since = hd_args_value(args, "since"),
               *tail = hd_args_value(args, "tail");
    int64_t time_ms = 0, lines = 0;
    if (pattern && hd_excerpt_match(excerpt, pattern, options, err) < 0)
        return hd_wrap(err, "--grep");
    if (tail && hd_parse_count(tail, 0, INT64_MAX / 2, &lines, err) < 0)
        return hd_wrap(err, "--tail");
    if (since && (hd_parse_time(since, &time_ms, &(int64_t){0}, err) < 0 ||
                  hd_excerpt_since(run, time_ms, options, err) < 0))
        return hd_wrap(err, "--since");
    return tail ? hd_excerpt_tail(excerpt, run, lines, options, err) : 0;
}

static int add_files(const hd_run *run, const char *folder, hd_strings *names, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing found = {0};
    if (hd_streams_list(run, folder, &found, err) < 0)
        return -1;
    for (size_t i = 0; i < found.count; i++)
        hd_strings_take(names, hd_format("%s/%s", folder, found.entries[i].name));
    return 0;
}

static int check_file(const hd_run *run, const char *name, hd_error *err)
{
    HD_AUTO(strings) hd_strings attempts = {0}, names = {0};
    hd_strings_add(&names, HD_EVENTS_FILE);
    hd_strings_add(&names, HD_TRIALS_FILE);
    if (add_files(run, "reports", &names, err) < 0 || add_files(run, "logs", &attempts, err) < 0)
        return -1;
    for (size_t i = 0; i < attempts.count; i++)
        if (add_files(run, attempts.items[i], &names, err) < 0)
            return -1;
    return hd_strings_has(&names, name) ? 0 : hd_refuse_unknown(err, "file", name, &names);
}

static int print_file(const hd_args *args, const hd_run *run, hd_error *err)
{
    enum { CHUNK = 1 << 20 };
    const char *name = hd_args_value(args, "file");
    if (args->word_count > 1 ||
        args->flag_count > 1 + (size_t)hd_args_has(args, "store") + hd_args_has(args, "profile"))
        return hd_refuse(err, "leave the others out",
                         "--file prints a file as it is, and goes with no option but --store");
    if (check_file(run, name, err) < 0)
        return -1;
    HD_AUTO(stream) hd_stream *file = hd_stream_new(run, name);
    HD_AUTO(text) char *bytes = hd_resize(NULL, CHUNK, 1);
    ssize_t got;
    for (int64_t offset = 0; (got = hd_stream_read(file, offset, bytes, CHUNK, err)) > 0;
         offset += got)
        if (hd_write_all(STDOUT_FILENO, bytes, got) < 0)
            return errno == EPIPE ? 0 : hd_fail(err, errno, NULL, "writing to standard output");
    return (int)got;
}

static int logs(const hd_args *args, hd_error *err)
{
    bool following = hd_args_has(args, "follow");
    bool only_stdout = hd_args_has(args, "stdout"), only_stderr = hd_args_has(args, "stderr");
    const char *attempt = hd_args_value(args, "attempt");
    hd_follow_options options = {
        .task = hd_args_value(args, "task")
                    ?: args->word_count > 1 ? args->words[1]
                                            : NULL,
        .stream = only_stdout == only_stderr ? NULL
                  : only_stdout              ? "stdout"
                                             : "stderr",
        .attempt = -1,
        .raw = hd_args_has(args, "raw"),
    };
    options.narrate = !options.raw && !attempt;
    HD_AUTO(run) hd_run *run = hd_cli_find_run(args, args->words[0], err);
    HD_AUTO(json) json_t *summary = run ? hd_reconcile(run, err) : NULL;
    if (!summary || (options.task && check_task(run, options.task, err) < 0) ||
        (attempt && choose_attempt(summary, attempt, following, &options.attempt, err) < 0))
        return -1;
    if (hd_args_has(args, "file"))
        return print_file(args, run, err) < 0 ? -1 : hd_streams_check(run, summary, err);
    HD_AUTO(excerpt) hd_excerpt excerpt = {0};
    if (choose_lines(args, run, &excerpt, &options, err) < 0)
        return -1;
    if (following) {
        hd_streams_refresh(run);
        HD_AUTO(json) json_t *last = hd_watch_run(run, &options, NULL, err);
        return last ? hd_streams_check(run, hd_summary_is_final(last) ? last : NULL, err) : -1;
    }
    HD_AUTO(follower) hd_follower *follower = hd_follower_new(run, &options);
    return hd_follower_finish(follower, err) < 0 ? -1 : hd_streams_check(run, summary, err);
}

const hd_command hd_command_logs = {
    .name = "logs",
    .summary = "Print a run's logs, in the order in which they were written",
    .usage = "logs [RUN [TASK]] [options]",
    .about = HD_ABOUT_RUN " The default is the last.\n"
                          "What the tasks wrote to stdout goes to stdout, and stderr to stderr.",
    .examples = "  howdah logs -f --tail 20\n"
                "  howdah logs --since 10m --grep 'loss|Error'\n"
                "  howdah logs last --task worker-1 --attempt 0\n"
                "  howdah logs last worker-0 --stdout --raw > predictions.csv",
    .flags = (const hd_flag[]){{"follow", 'f', NULL, "go on until the run ends"},
                               {"task", 't', "NAME", "only worker-1, worker-1.3 or a whole role"},
                               {"attempt", 'a', "N", "only this attempt, from 0, or \"last\""},
                               {"stdout", 0, NULL, "only what was written to stdout"},
                               {"stderr", 0, NULL, "only what was written to stderr, on stdout"},
                               {"raw", 0, NULL, "the bytes as written, with no tags"},
                               {"tail", 0, "N", "only the last N lines"},
                               {"since", 0, "TIME", "only lines since 10m or \"2031-02-14 09:30\""},
                               {"grep", 0, "PATTERN", "only lines that match, as for grep -E"},
                               {"file", 0, "NAME", "a growing file instead, such as events.jsonl"},
                               HD_STORE_FLAG,
                               {0}},
    .most_words = 2,
    .run = logs,
};
