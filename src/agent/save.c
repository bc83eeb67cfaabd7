/* --output: files of the working directory that go into the record when the run ends. A remote slot
 * also hands over all else that it has. */
#include <errno.h>
#include <sys/socket.h>

#include "agent/node.h"
#include "base/file.h"
#include "fs/fs.h"

enum { LAST_LOGS_MS = 600000 };

static int copy_file(const char *from, const char *to, const hd_fs_entry *entry, hd_error *err)
{
    if (entry->is_special)
        return 0;
    return entry->is_dir ? hd_fs_mkdir(to, 0700, err)
                         : hd_fs_upload(from, to, entry->mode & 0100 ? 0700 : 0600, err);
}

static int copy_output(const char *from, const char *to, hd_error *err)
{
    hd_fs_entry top;
    HD_AUTO(listing) hd_fs_listing below = {0};
    if (hd_fs_stat(from, &top, err) < 0 || (top.is_dir && hd_fs_walk(from, &below, err) < 0) ||
        copy_file(from, to, &top, err) < 0)
        return -1;
    int result = 0;
    /* One file that cannot be read does not cost the others. */
    for (size_t i = 0; i < below.count; i++) {
        HD_AUTO(text) char *source = hd_format("%s/%s", from, below.entries[i].name);
        HD_AUTO(text) char *target = hd_format("%s/%s", to, below.entries[i].name);
        hd_error problem;
        bool linked_folder = below.entries[i].is_link && below.entries[i].is_dir;
        if (linked_folder)
            hd_fail(&problem, 0, NULL, "%s is a link to a folder; name it with its own --output",
                    source);
        if (linked_folder || copy_file(source, target, &below.entries[i], &problem) < 0) {
            *err = problem;
            result = -1;
        }
    }
    return result;
}

static json_t *copy_outputs(void *context, hd_error *err)
{
    const hd_agent *agent = context;
    const hd_agent_setup *setup = agent->node->setup;
    const hd_job *job = setup->job;
    bool first = agent->workspace->is_shared || agent->has_first_rank;
    hd_name task = hd_job_task_name(job, agent->grant->slot);
    json_t *problems = hd_must(json_array());
    for (size_t i = 0; i < job->outputs.count; i++) {
        const char *output = job->outputs.items[i];
        HD_AUTO(text) char *from = hd_path_absolute(output, agent->workspace->dir);
        HD_AUTO(text) char *kept_as = hd_job_output_name(output);
        HD_AUTO(text) char *name = hd_format("/outputs/%s/%s", first ? "" : task.text, kept_as);
        HD_AUTO(text) char *tidy = hd_path_absolute(name, NULL);
        HD_AUTO(text)
        char *to = hd_format("%s%s", setup->remote ? setup->run->url : setup->run->dir, tidy);
        /* Often only the first task writes a model. */
        if (copy_output(from, to, err) < 0 && (first || err->cause != ENOENT))
            json_array_append_new(problems, hd_json_string(err->text));
    }
    return json_pack("{so}", "problems", problems);
}

static void tell_saved(hd_agent *agent)
{
    hd_agent_tell(agent, hd_message_new("saved"));
}

HD_CALLBACK(on_flushed)
{
    hd_agent *agent = context;
    char problem[sizeof(hd_error)] = "";
    recv(agent->node->keeper, problem, sizeof problem - 1, MSG_DONTWAIT);
    hd_loop_drop(&agent->node->keepers_answer);
    if (*problem)
        hd_agent_warn(agent, "the last reports and event files of %s were not saved: %s",
                      hd_job_task_name(agent->node->job, agent->grant->slot).text, problem);
    hd_feed_await(agent, LAST_LOGS_MS, tell_saved);
}

static void on_copied(void *context, const json_t *result, const hd_error *problem)
{
    hd_agent *agent = context;
    const json_t *problems = json_object_get(result, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        hd_agent_warn(agent, "an output was not saved: %s",
                      json_string_value(json_array_get(problems, i)));
    if (problem)
        hd_agent_warn(agent, "the outputs were not saved: %s", problem->text);
    hd_node *node = agent->node;
    if (node->keeper >= 0 && send(node->keeper, &(char){HD_KEEPER_FLUSH}, 1, 0) == 1)
        node->keepers_answer = hd_loop_watch(node->loop, node->keeper, on_flushed, agent);
    else
        tell_saved(agent);
}

void hd_agent_save(hd_agent *agent, const json_t *order)
{
    hd_node *node = agent->node;
    agent->has_first_rank = hd_json_flag(order, "first_rank");
    if (!agent->workspace || !node->job->outputs.count ||
        (agent->workspace->is_shared && !hd_json_flag(order, "saves_shared"))) {
        on_copied(agent, NULL, NULL);
        return;
    }
    hd_chore_start(&agent->chore, node->setup->run->id, copy_outputs, on_copied, agent);
}
