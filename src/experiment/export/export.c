#include "experiment/export/export.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "fs/fs.h"
#include "fs/url.h"

enum { LOOK_MS = 50 };

const hd_exporter *const hd_exporters[] = {&hd_mlflow_exporter, &hd_elastic_exporter, NULL};

struct hd_export {
    const hd_exporter *exporter;
    hd_export_target target;
    json_t *stored; /* the note, as the record has it */
    void *state;
    int lock;
};

static char *note_name(const hd_exporter *exporter)
{
    return hd_format("exports/%s.json", exporter->name);
}

json_t *hd_export_load_note(const hd_exporter *exporter, const hd_run *run)
{
    HD_AUTO(text) char *name = note_name(exporter);
    hd_error ignored; /* the tracker is then asked */
    return hd_run_load(&(hd_run){run->id, run->url}, name, &ignored);
}

/* Two at once would both send what the tracker lacks. Each export has a byte of one file. Where
 * there can be no such lock, exporting matters more. */
static int take_lock(hd_export *export, int64_t patience_ms, hd_error *err)
{
    HD_AUTO(text) char *cache = hd_path_cache();
    if (!cache || hd_dir_make(cache, 0700, err) < 0)
        return 0;
    HD_AUTO(text) char *path = hd_format("%s/exports.lock", cache);
    HD_AUTO(text) char *name = hd_format("%s %s", export->target.run->id, export->exporter->name);
    export->lock = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct flock byte = {F_WRLCK, SEEK_SET, (off_t)(hd_hash(name, strlen(name)) >> 2), 1};
    for (int64_t deadline_ms = hd_clock_steady_ms() + patience_ms;
         fcntl(export->lock, F_SETLK, &byte) < 0 && (errno == EAGAIN || errno == EACCES);
         hd_clock_sleep_ms(LOOK_MS)) {
        if (hd_clock_steady_ms() < deadline_ms)
            continue;
        hd_fail(err, 0, "try again when that is done", "another process is exporting it");
        err->cause = EBUSY;
        return -1;
    }
    return 0;
}

hd_export *hd_export_new(const hd_exporter *exporter, const hd_run *run, const char *url,
                         int64_t patience_ms, hd_error *err)
{
    HD_AUTO(export) hd_export *export = HD_NEW(hd_export);
    *export = (hd_export){exporter, {run, url}, .lock = -1};
    if (take_lock(export, patience_ms, err) < 0)
        return NULL;
    export->stored = hd_export_load_note(exporter, run);
    export->target.note =
        json_copy(export->stored) ?: hd_must(json_pack("{si}", "format", HD_FORMAT));
    HD_AUTO(text) char *shown = hd_url_public(url);
    hd_json_set_text(export->target.note, "url", shown);
    return HD_TAKE(export);
}

void hd_export_free(hd_export *export)
{
    if (!export)
        return;
    export->exporter->close(export->state);
    json_decref(export->target.note);
    json_decref(export->stored);
    hd_drop_fd(&export->lock);
    free(export);
}

json_t *hd_export_note(const hd_export *export)
{
    return export->target.note;
}

/* Straight to the store, since a spool may be gone by now. */
static void store_note(hd_export *export)
{
    const hd_run *run = export->target.run;
    if (json_equal(export->target.note, export->stored))
        return;
    HD_AUTO(text) char *name = note_name(export->exporter);
    hd_error ignored; /* a reader need not be able to write */
    hd_fs_entry entry;
    /* A run that was removed must not come back. */
    if (hd_fs_stat(run->url, &entry, &ignored) < 0 ||
        hd_run_save(&(hd_run){run->id, run->url}, name, export->target.note, &ignored) < 0)
        return;
    json_decref(export->stored);
    export->stored = json_copy(export->target.note);
}

static int note_outcome(hd_export *export, const hd_error *problem, bool complete)
{
    hd_json_set_text(export->target.note, "problem", problem ? problem->text : NULL);
    json_object_set_new(export->target.note, "complete", json_boolean(complete));
    if (problem)
        export->exporter->close(HD_TAKE(export->state));
    return problem ? -1 : 0;
}

int hd_export_open(hd_export *export, const json_t *summary, hd_error *err)
{
    export->state = export->state ?: export->exporter->open(&export->target, summary, err);
    return note_outcome(export, export->state ? NULL : err, false);
}

int hd_export_send(hd_export *export, const json_t *summary, hd_error *err)
{
    bool sent = hd_export_open(export, summary, err) == 0 &&
                export->exporter->send(export->state, summary, err) == 0;
    note_outcome(export, sent ? NULL : err, sent && hd_summary_is_final(summary));
    store_note(export);
    return sent ? 0 : -1;
}
