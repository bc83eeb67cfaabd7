/* howdah fs serve: the Python package's way to the filesystems, and to a few services beside them.
 *
 * A request is a JSON line on stdin, with `op` and `url`. Its answer is a JSON line on stdout,
 * with `result` or `error`. Before that, a read sends pieces: a line with a count, then the bytes.
 * Names are bytes, which JSON cannot hold, so they are percent-encoded both ways. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/certificate.h"
#include "base/file.h"
#include "base/thread.h"
#include "base/units.h"
#include "cli/commands/fs/fs.h"
#include "cli/commands/fs/modules.h"
#include "client/caller.h"
#include "experiment/export/exporter.h"
#include "fs/download.h"
#include "fs/driver.h"
#include "hadoop/config/config.h"

#define PIECE_SIZE ((size_t)256 * HD_KIB)

typedef struct {
    const json_t *fields;
    char *url, *other; /* `other` is a second URL or a local path */
    json_t *result;    /* may stay NULL */
} request;

static int mode_of(const request *asked, int otherwise)
{
    return (int)(hd_json_int(asked->fields, "mode", otherwise) & 07777);
}

static json_t *entry_json(const hd_fs_entry *entry)
{
    HD_AUTO(text) char *name = hd_url_encode(entry->name ?: "", true);
    return json_pack("{ss sb sb sI sI si sI}", "name", name, "is_dir", entry->is_dir, "is_link",
                     entry->is_link, "size", (json_int_t)entry->size, "mtime_ms",
                     (json_int_t)entry->mtime_ms, "mode", entry->mode, "version",
                     (json_int_t)entry->version);
}

static int serve_stat(request *asked, hd_error *err)
{
    hd_fs_entry entry;
    if (hd_fs_stat(asked->url, &entry, err) < 0)
        return -1;
    asked->result = entry_json(&entry);
    return 0;
}

static int serve_list(request *asked, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing listing = {0};
    if (hd_fs_list(asked->url, &listing, err) < 0)
        return -1;
    asked->result = hd_must(json_array());
    for (size_t i = 0; i < listing.count; i++)
        json_array_append_new(asked->result, entry_json(&listing.entries[i]));
    return 0;
}

typedef struct {
    char bytes[PIECE_SIZE];
    size_t len;
} piece;

static int send_piece(piece *held, hd_error *err)
{
    size_t len = held->len;
    held->len = 0;
    if (len && (dprintf(STDOUT_FILENO, "%zu\n", len) < 0 ||
                hd_write_all(STDOUT_FILENO, held->bytes, len) < 0))
        return hd_fail(err, errno, NULL, "writing to standard output");
    return 0;
}

/* Bytes arrive a few kilobytes at a time, and each piece costs Python a turn of its loop. */
static int gather(void *context, const void *bytes, size_t len, hd_error *err)
{
    piece *held = context;
    for (size_t done = 0, part; done < len; done += part) {
        part = HD_MIN(len - done, PIECE_SIZE - held->len);
        memcpy(held->bytes + held->len, (const char *)bytes + done, part);
        held->len += part;
        if (held->len == PIECE_SIZE && send_piece(held, err) < 0)
            return -1;
    }
    return 0;
}

static int check_version(const char *url, uint64_t version, hd_error *err)
{
    hd_fs_entry now;
    if (hd_fs_stat(url, &now, err) < 0)
        return -1;
    if (now.version == version)
        return 0;
    hd_fs_refuse_changed(err);
    return hd_fs_wrap(err, "reading", url);
}

/* An open file is read by many requests, and must not become a mix of two versions. */
static int serve_read(request *asked, hd_error *err)
{
    HD_AUTO(memory) piece *held = hd_resize(NULL, 1, sizeof(piece));
    held->len = 0;
    hd_fs_reading reading = {.offset = hd_json_int(asked->fields, "offset", 0),
                             .length = hd_json_int(asked->fields, "length", -1),
                             .version = (uint64_t)hd_json_int(asked->fields, "version", 0),
                             .file_size = hd_json_int(asked->fields, "size", 0),
                             .sink = gather,
                             .context = held};
    if (reading.offset < 0 || reading.length < -1)
        return hd_refuse(err, NULL, "an offset or a length is negative");
    if (hd_fs_read_version(asked->url, &reading, err) < 0 || send_piece(held, err) < 0)
        return -1;
    return reading.version ? check_version(asked->url, reading.version, err) : 0;
}

/* A mode that is asked for is given exactly, where files have one. */
static int serve_put(request *asked, hd_error *err)
{
    if (hd_fs_upload(asked->other, asked->url, mode_of(asked, 0666), err) < 0)
        return -1;
    if (!json_is_integer(json_object_get(asked->fields, "mode")))
        return 0;
    return hd_fs_chmod(asked->url, mode_of(asked, 0), err) == 0 || err->cause == ENOTSUP ? 0 : -1;
}

static int serve_get(request *asked, hd_error *err)
{
    return hd_fs_download(asked->url, asked->other, err);
}

static int serve_mkdir(request *asked, hd_error *err)
{
    return hd_fs_mkdir(asked->url, mode_of(asked, 0777), err);
}

static int serve_remove(request *asked, hd_error *err)
{
    return hd_fs_remove(asked->url, hd_json_flag(asked->fields, "recursive"), err);
}

static int serve_rename(request *asked, hd_error *err)
{
    return hd_fs_rename(asked->url, asked->other, err);
}

static int serve_chmod(request *asked, hd_error *err)
{
    return hd_fs_chmod(asked->url, mode_of(asked, 0), err);
}

/* The cluster's default filesystem, and who we are there. */
static int serve_hadoop(request *asked, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    if (!config)
        return -1;
    HD_AUTO(text) char *default_fs = hd_hadoop_get(config, "fs.defaultFS");
    if (!default_fs)
        return hd_hadoop_refuse_missing(config, "fs.defaultFS", err);
    HD_AUTO(text) char *user = hd_hadoop_user();
    asked->result = json_pack("{so so}", "default_fs", hd_json_string(default_fs), "user",
                              hd_json_string(user));
    return 0;
}

/* Python's ssl module can use a certificate, but cannot make one. */
static int serve_certificate(request *asked, hd_error *err)
{
    HD_AUTO(text) char *pem = hd_certificate_new(err);
    asked->result = pem ? hd_json_string(pem) : NULL;
    return pem ? 0 : -1;
}

static int serve_index(request *asked, hd_error *err)
{
    return hd_elastic_put(asked->url, hd_json_text(asked->fields, "id", ""),
                          json_object_get(asked->fields, "document"), err);
}

static int serve_python_modules(request *asked, hd_error *err)
{
    (void)err;
    asked->result = hd_fs_python_modules();
    return 0;
}

static const struct {
    const char *name;
    int (*serve)(request *asked, hd_error *err);
} operations[] = {
    {"stat", serve_stat},
    {"list", serve_list},
    {"read", serve_read},
    {"put", serve_put},
    {"get", serve_get},
    {"mkdir", serve_mkdir},
    {"remove", serve_remove},
    {"rename", serve_rename},
    {"chmod", serve_chmod},
    {"hadoop", serve_hadoop},
    {"certificate", serve_certificate},
    {"index", serve_index},
    {"python_modules", serve_python_modules},
};

static json_t *answer(const char *line, size_t len)
{
    hd_error err;
    HD_AUTO(json) json_t *fields = hd_json_parse(line, len, "the request", &err);
    HD_AUTO(text) char *url = hd_url_decode(hd_json_text(fields, "url", ""), false);
    HD_AUTO(text) char *other = hd_url_decode(hd_json_text(fields, "other", ""), false);
    request asked = {fields, url, other};
    if (fields)
        hd_refuse(&err, "install the package and the program together", "unknown request");
    for (size_t i = 0; i < HD_COUNT(operations); i++)
        if (hd_equal(operations[i].name, hd_json_text(fields, "op", NULL)) &&
            operations[i].serve(&asked, &err) == 0)
            return json_pack("{so?}", "result", asked.result);
    return json_pack("{so}", "error", hd_error_to_json(&err));
}

static void *interrupt_at_hangup(void *unused)
{
    while (poll(&(struct pollfd){STDIN_FILENO, 0}, 1, -1) < 0 && errno == EINTR)
        continue;
    hd_fs_interrupt();
    return unused;
}

/* A task that is told to stop may want to save a checkpoint through us, so no signal ends this
 * process. It lives until its caller closes standard input, which also cancels a transfer. */
static int follow_caller(hd_error *err)
{
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < HD_COUNT(ignored); i++)
        signal(ignored[i], SIG_IGN);
    pthread_t thread;
    int problem = hd_thread_start(&thread, interrupt_at_hangup, NULL);
    return problem ? hd_fail(err, problem, NULL, "starting a thread") : pthread_detach(thread);
}

static int run_serve(const hd_args *args, hd_error *err)
{
    (void)args;
    if (follow_caller(err) < 0)
        return -1;
    HD_AUTO(text) char *line = NULL;
    size_t capacity = 0;
    for (ssize_t len; (len = getline(&line, &capacity, stdin)) > 0;) {
        HD_AUTO(json) json_t *reply = answer(line, len);
        HD_AUTO(text) char *text = hd_json_line(reply);
        if (dprintf(STDOUT_FILENO, "%s\n", text) < 0)
            return HD_EXIT_STOPPED; /* the caller has left */
    }
    return 0;
}

const hd_command hd_fs_command_serve = {
    .name = "serve",
    .summary = "answer the Python package's requests",
    .usage = "fs serve",
    .is_hidden = true,
    .run = run_serve,
};
