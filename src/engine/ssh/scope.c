#include "engine/ssh/scope.h"

#include "base/file.h"
#include "base/path.h"
#include "env/layer/manifest.h"
#include "fs/fs.h"
#include "job/attachment.h"
#include "keep/store/store.h"
#include "record/owner.h"
#include "record/trials.h"

enum { LONGEST_CHAIN = 100 };

static void add(hd_strings *paths, const char *url, const char *name)
{
    HD_AUTO(text)
    char *path = hd_fs_local_path(url) ? hd_path_join(hd_fs_local_path(url), name) : NULL;
    char *clean = path ? hd_path_tidy(path) : NULL;
    if (clean)
        hd_strings_take(paths, clean);
}

static int add_shipped(hd_fs_scope *scope, const char *store, const char *reference, hd_error *err)
{
    const char *digest = hd_reference_digest(reference);
    if (!digest || !hd_fs_local_path(store))
        return 0;
    HD_AUTO(json) json_t *manifest = hd_manifest_load(store, digest, err);
    if (!manifest)
        return -1;
    HD_AUTO(text) char *url = hd_manifest_url(store, digest);
    add(&scope->readable, url, "");
    HD_AUTO(json) json_t *layers = hd_manifest_layers(manifest);
    size_t i;
    const json_t *layer;
    json_array_foreach (layers, i, layer) {
        HD_AUTO(text) char *layer_url = hd_layer_url(store, hd_json_text(layer, "digest", ""));
        add(&scope->readable, layer_url, "");
    }
    return 0;
}

static int add_attachments(hd_fs_scope *scope, const char *store, const hd_strings *list,
                           hd_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        HD_AUTO(attachment) hd_attachment one = hd_attachment_parse(list->items[i]);
        if (add_shipped(scope, store, one.source, err) < 0)
            return -1;
    }
    return 0;
}

/* A run that failed before it had files passes on those of the run that it resumed. */
static void add_resumed(hd_fs_scope *scope, const hd_job *job)
{
    HD_AUTO(text) char *url = hd_copy(job->resumes);
    for (int length = 0; url && hd_fs_local_path(url) && length < LONGEST_CHAIN; length++) {
        add(&scope->readable, url, HD_KEPT_OUTPUTS);
        add(&scope->readable, url, HD_KEPT_CHECKPOINTS);
        HD_AUTO(text) char *runs = hd_path_parent(url), *store = hd_path_parent(runs);
        HD_AUTO(run) hd_run *run = hd_run_at(store, hd_path_name(url));
        hd_error ignored; /* restoring says what is missing */
        HD_AUTO(job) hd_job *earlier = hd_run_load_job(run, &ignored);
        hd_replace(&url, earlier ? earlier->resumes : NULL);
    }
}

int hd_ssh_scope_of(const hd_job *job, const hd_run *run, hd_fs_scope *scope, hd_error *err)
{
    *scope = (hd_fs_scope){.sync = hd_kept_sync};
    static const char *const coordinators[] = {HD_JOB_FILE,   HD_SUMMARY_FILE, HD_EVENTS_FILE,
                                               HD_LEASE_FILE, HD_OWNER_FILE,   HD_TRIALS_FILE,
                                               "logs",        "reports"};
    add(&scope->writable, run->url, "");
    for (size_t i = 0; i < HD_COUNT(coordinators); i++)
        add(&scope->fixed, run->url, coordinators[i]);
    HD_AUTO(text) char *checkpoints = hd_run_checkpoint_dir(run, job);
    add(&scope->writable, checkpoints, "");
    add_resumed(scope, job);
    return add_shipped(scope, job->store, job->pyenv, err) < 0 ||
                   add_shipped(scope, job->store, job->code, err) < 0 ||
                   add_attachments(scope, job->store, &job->files, err) < 0
               ? -1
               : add_attachments(scope, job->store, &job->archives, err);
}
