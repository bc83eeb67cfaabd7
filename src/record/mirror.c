#include "record/mirror.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/pool.h"
#include "base/units.h"
#include "fs/fs.h"
#include "fs/url.h"
#include "record/append.h"
#include "record/endpoint.h"
#include "record/lease.h"
#include "record/provenance.h"
#include "record/stream.h"
#include "record/trials.h"

#define LARGEST_SEGMENT (8 * HD_MIB)
#define SENT_FILE "sent"
enum { THREADS = 4, LONGEST_INTERVAL_MS = 60000 };

typedef struct {
    char *name;
    bool grows;
    int64_t size, mtime_ms; /* on disk, when this pass began */
    int64_t sent;           /* -1 until the store was asked */
    int64_t sent_mtime_ms;
    int64_t tried; /* a segment that may have arrived after all is sent again just the same */
} mirrored;

struct hd_mirror {
    const hd_run *run;
    int lock;
    json_t *index; /* name to place in files */
    mirrored *files;
    size_t count;
    char *lease, *summary; /* as last sent */
    json_t *endpoints;     /* the same, by name; null for one that may have arrived */
    bool of_node, deposed;
};

hd_mirror *hd_mirror_new(const hd_run *run)
{
    int lock = open(run->dir, O_RDONLY | O_CLOEXEC);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        close(lock);
        return NULL;
    }
    hd_mirror *mirror = HD_NEW(hd_mirror);
    *mirror = (hd_mirror){.run = run,
                          .lock = lock,
                          .index = hd_must(json_object()),
                          .endpoints = hd_must(json_object())};
    return mirror;
}

void hd_mirror_free(hd_mirror *mirror)
{
    if (!mirror)
        return;
    for (size_t i = 0; i < mirror->count; i++)
        free(mirror->files[i].name);
    hd_drop_fd(&mirror->lock);
    json_decref(mirror->index);
    json_decref(mirror->endpoints);
    free(mirror->files);
    free(mirror->lease);
    free(mirror->summary);
    free(mirror);
}

static char *on_disk(const hd_mirror *mirror, const char *name)
{
    return hd_format("%s/%s", mirror->run->dir, name);
}

static char *in_store(const hd_mirror *mirror, const char *name)
{
    return hd_format("%s/%s", mirror->run->url, name);
}

/* NULL if it is missing, which leaves nothing to send. */
static char *read_text(const hd_mirror *mirror, const char *name)
{
    HD_AUTO(text) char *path = on_disk(mirror, name);
    hd_error ignored;
    return hd_file_read(path, HD_GIB, NULL, &ignored);
}

static int send_text(hd_mirror *mirror, const char *name, const char *text, char **sent,
                     hd_error *err)
{
    HD_AUTO(text) char *url = in_store(mirror, name);
    if (!text || hd_equal(text, *sent))
        return 0;
    if (hd_fs_save(url, text, strlen(text), 0600, err) < 0)
        return -1;
    hd_replace(sent, text);
    return 0;
}

/* On a cluster, a successor has a spool of its own. Its lease is put in ours, where the coordinator
 * learns that it was replaced. */
static int check_in_charge(hd_mirror *mirror, hd_error *err)
{
    HD_AUTO(lease) hd_lease own = {0}, stored = {0};
    if (!mirror->deposed && (hd_lease_load(mirror->run, &own, err) < 0 ||
                             hd_lease_fetch(mirror->run, &stored, err) < 0))
        return -1;
    if (stored.epoch > own.epoch)
        hd_lease_save(mirror->run, &stored, err);
    mirror->deposed = mirror->deposed || stored.epoch > own.epoch;
    return mirror->deposed ? hd_fail(err, 0, NULL, "another coordinator has taken over") : 0;
}

int hd_mirror_send_lease(hd_mirror *mirror, hd_error *err)
{
    if (mirror->of_node)
        return 0;
    HD_AUTO(text) char *lease = read_text(mirror, HD_LEASE_FILE);
    if (mirror->run->secret && mirror->lease && !hd_equal(lease, mirror->lease) &&
        check_in_charge(mirror, err) < 0)
        return -1;
    return send_text(mirror, HD_LEASE_FILE, lease, &mirror->lease, err);
}

static void note_file(hd_mirror *mirror, const char *name, bool grows)
{
    HD_AUTO(text) char *path = on_disk(mirror, name);
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    size_t place = hd_json_int(mirror->index, name, (int64_t)mirror->count);
    if (place == mirror->count) {
        json_object_set_new_nocheck(mirror->index, name, json_integer((json_int_t)place));
        mirror->files = hd_resize(mirror->files, ++mirror->count, sizeof(mirrored));
        mirror->files[place] = (mirrored){.name = hd_copy(name), .grows = grows, .sent = -1};
    }
    mirror->files[place].size = info.st_size;
    mirror->files[place].mtime_ms = hd_time_ms(info.st_mtim);
}

/* Files go in rounds, and are measured in the opposite order. */
enum { DATA, ORDERS, EVENTS, ROUNDS };

static int round_of(const char *name)
{
    if (hd_equal(name, HD_EVENTS_FILE))
        return EVENTS;
    return hd_starts_with(name, "logs/") && hd_ends_with(name, "/" HD_ORDER_FILE) ? ORDERS : DATA;
}

static int note_tree(hd_mirror *mirror, const char *top, bool grows, int round, hd_error *err)
{
    HD_AUTO(text) char *path = on_disk(mirror, top);
    HD_AUTO(listing) hd_fs_listing found = {0};
    if (hd_fs_walk(path, &found, err) < 0)
        return err->cause == ENOENT ? 0 : -1;
    for (size_t i = 0; i < found.count; i++) {
        HD_AUTO(text) char *name = hd_format("%s/%s", top, found.entries[i].name);
        if (round_of(name) == round)
            note_file(mirror, name, grows);
    }
    return 0;
}

static int send_segment(mirrored *file, const char *path, const char *url, hd_error *err)
{
    file->tried = file->tried ?: HD_MIN(file->size - file->sent, LARGEST_SEGMENT);
    HD_AUTO(text) char *bytes = hd_resize(NULL, file->tried, 1);
    HD_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : pread(fd, bytes, file->tried, file->sent);
    if (got != file->tried) {
        file->tried = 0;
        return hd_fail(err, got < 0 ? errno : EIO, NULL, "reading %s", path);
    }
    HD_AUTO(text) char *segment = hd_format("%s/" HD_SEGMENT_NAME, url, file->sent);
    if (hd_fs_save(segment, bytes, got, 0600, err) < 0)
        return -1;
    file->sent += got;
    file->tried = 0;
    return 0;
}

/* A name that the store refuses, as HDFS does one with a colon, is percent-encoded. */
static int send_whole(const hd_mirror *mirror, const char *name, const char *path, hd_error *err)
{
    HD_AUTO(text) char *url = in_store(mirror, name);
    if (hd_fs_upload(path, url, 0600, err) == 0)
        return 0;
    HD_AUTO(text) char *encoded = hd_url_encode(name, true), *tame = in_store(mirror, encoded);
    return err->status == HD_EXIT_USAGE ? hd_fs_upload(path, tame, 0600, err) : -1;
}

typedef struct {
    hd_mirror *mirror;
    mirrored **files;
} batch;

/* Sends one segment, or one whole file. */
static int send_piece(void *context, size_t index, hd_error *err)
{
    const batch *work = context;
    mirrored *file = work->files[index];
    HD_AUTO(text) char *path = on_disk(work->mirror, file->name);
    if (file->grows) {
        HD_AUTO(text) char *url = in_store(work->mirror, file->name);
        if (file->sent < 0 && (file->sent = hd_segments_size(url, err)) < 0)
            return -1;
        return file->sent < file->size ? send_segment(file, path, url, err) : 0;
    }
    /* The user's own files may go away, or be unfit for this store, and must not hold up logs. */
    if (send_whole(work->mirror, file->name, path, err) < 0 && access(path, R_OK) == 0 &&
        err->status != HD_EXIT_USAGE)
        return -1;
    file->sent = file->size;
    file->sent_mtime_ms = file->mtime_ms;
    return 0;
}

static bool is_behind(const mirrored *file)
{
    return file->grows ? file->sent < file->size
                       : file->sent != file->size || file->sent_mtime_ms != file->mtime_ms;
}

static void publish_sent_bytes(const hd_mirror *mirror)
{
    int64_t total = 0;
    for (size_t i = 0; i < mirror->count; i++)
        if (hd_starts_with(mirror->files[i].name, "logs/") && mirror->files[i].sent > 0 &&
            round_of(mirror->files[i].name) == DATA)
            total += mirror->files[i].sent;
    HD_AUTO(text) char *path = on_disk(mirror, SENT_FILE);
    HD_AUTO(text) char *text = hd_format("%" PRId64 "\n", total);
    hd_error ignored; /* agents then think the backlog larger than it is, which is safe */
    hd_file_replace(path, text, strlen(text), 0600, &ignored);
}

int hd_mirror_read_limit(int64_t *bytes, hd_error *err)
{
    const char *chosen = hd_getenv("HOWDAH_SPOOL_LIMIT");
    *bytes = 4 * HD_GIB;
    return chosen && hd_parse_size(chosen, HD_MIB, bytes, err) < 0
               ? hd_wrap(err, "HOWDAH_SPOOL_LIMIT")
               : 0;
}

int64_t hd_mirror_sent_bytes(const hd_run *run)
{
    HD_AUTO(text) char *text = read_text(&(hd_mirror){.run = run}, SENT_FILE);
    return text ? strtoll(text, NULL, 10) : 0;
}

static int send_round(hd_mirror *mirror, int round, hd_error *err)
{
    HD_AUTO(memory) mirrored **due = hd_alloc(mirror->count, sizeof(mirrored *));
    for (;;) {
        size_t count = 0;
        for (size_t i = 0; i < mirror->count; i++)
            if (round_of(mirror->files[i].name) == round && is_behind(&mirror->files[i]))
                due[count++] = &mirror->files[i];
        if (!count)
            return 0;
        /* The lease goes between the pieces, so that a long backlog does not let it expire. */
        if (hd_pool_run(count, THREADS, send_piece, &(batch){mirror, due}, err) < 0 ||
            hd_mirror_send_lease(mirror, err) < 0)
            return -1;
        if (round == DATA)
            publish_sent_bytes(mirror);
    }
}

int hd_mirror_send_history(hd_mirror *mirror, hd_error *err)
{
    note_file(mirror, HD_EVENTS_FILE, true);
    note_file(mirror, HD_PACKAGES_FILE, false);
    note_file(mirror, HD_TRIALS_FILE, true);
    if (note_tree(mirror, "logs", true, ORDERS, err) < 0 ||
        note_tree(mirror, "logs", true, DATA, err) < 0 ||
        note_tree(mirror, "reports", true, DATA, err) < 0 ||
        note_tree(mirror, "logdir", false, DATA, err) < 0 ||
        note_tree(mirror, "outputs", false, DATA, err) < 0 || hd_mirror_send_lease(mirror, err) < 0)
        return -1;
    for (int round = 0; round < ROUNDS; round++)
        if (send_round(mirror, round, err) < 0)
            return -1;
    return 0;
}

/* These are the only files that go again. */
static int send_endpoints(hd_mirror *mirror, hd_error *err)
{
    HD_AUTO(json) json_t *wanted = hd_endpoints_load(mirror->run->dir, err);
    if (!wanted)
        return err->cause == ENOENT ? 0 : -1;
    const char *name;
    json_t *text;
    json_object_foreach (wanted, name, text) {
        if (json_equal(text, json_object_get(mirror->endpoints, name)))
            continue;
        HD_AUTO(text) char *url = in_store(mirror, name);
        json_object_set_new(mirror->endpoints, name, json_null());
        if (hd_fs_save(url, json_string_value(text), json_string_length(text), 0600, err) < 0)
            return -1;
        json_object_set(mirror->endpoints, name, text);
    }
    void *next;
    json_object_foreach_safe (mirror->endpoints, next, name, text) {
        HD_AUTO(text) char *url = in_store(mirror, name);
        if (json_object_get(wanted, name))
            continue;
        if (hd_fs_remove(url, false, err) < 0 && err->cause != ENOENT)
            return -1;
        json_object_del(mirror->endpoints, name);
    }
    return 0;
}

int hd_mirror_send(hd_mirror *mirror, hd_error *err)
{
    HD_AUTO(text) char *summary = read_text(mirror, HD_SUMMARY_FILE);
    if (hd_mirror_send_history(mirror, err) < 0 || send_endpoints(mirror, err) < 0)
        return -1;
    return send_text(mirror, HD_SUMMARY_FILE, summary, &mirror->summary, err);
}

int hd_mirror_send_from_node(hd_mirror *mirror, hd_error *err)
{
    mirror->of_node = true;
    return hd_mirror_send_history(mirror, err);
}

int64_t hd_mirror_interval_ms(int64_t age_ms)
{
    return HD_MIN(age_ms / 60, LONGEST_INTERVAL_MS);
}

int hd_mirror_finish(hd_mirror *mirror, hd_error *err)
{
    if (hd_mirror_send(mirror, err) < 0)
        return -1;
    /* Moved first, so that a reader finds the whole spool or none. */
    HD_AUTO(text) char *moved = hd_format("%s.sent", mirror->run->dir);
    if (rename(mirror->run->dir, moved) < 0 && errno != ENOENT)
        return hd_fail(err, errno, NULL, "removing %s", mirror->run->dir);
    return hd_tree_remove(moved, err);
}
