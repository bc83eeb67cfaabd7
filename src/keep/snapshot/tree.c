#include "keep/snapshot/tree.h"

#include <errno.h>
#include <string.h>

#include "base/path.h"
#include "fs/url.h"

enum { FORMAT = 1 };

static const char *const kind_names[] = {"file", "folder", "link", "deleted"};
static const char *const flag_names[] = {"executable", "log",     "bulk", "shipped",
                                         "cut_short",  "earlier", "late"};

void hd_kept_file_clear(hd_kept_file *file)
{
    free(file->path);
    free(file->content);
    free(file->stored);
    *file = (hd_kept_file){0};
}

hd_kept_file hd_kept_file_copy(const hd_kept_file *file)
{
    hd_kept_file copy = *file;
    copy.path = hd_copy(file->path);
    copy.content = hd_copy(file->content);
    copy.stored = hd_copy(file->stored);
    return copy;
}

bool hd_kept_file_equal(const hd_kept_file *a, const hd_kept_file *b)
{
    return a->kind == b->kind && hd_equal(a->content, b->content) &&
           !((a->flags ^ b->flags) & HD_KEPT_EXECUTABLE);
}

bool hd_kept_is_live(const hd_kept_file *file)
{
    return hd_path_below(file->path, HD_KEPT_OUTPUTS) ||
           hd_path_below(file->path, HD_KEPT_CHECKPOINTS);
}

const char *hd_kept_own_path(const char *path)
{
    return hd_path_below(path, HD_KEPT_OUTPUTS) ?: path;
}

void hd_kept_tree_add(hd_kept_tree *tree, hd_kept_file file)
{
    if (tree->count == tree->capacity) {
        tree->capacity = tree->capacity * 3 / 2 + 8;
        tree->files = hd_resize(tree->files, tree->capacity, sizeof file);
    }
    tree->files[tree->count++] = file;
}

static int by_path(const void *left, const void *right)
{
    const hd_kept_file *a = left, *b = right;
    return strcmp(a->path, b->path) ?: a->rank - b->rank ?: a->slot - b->slot;
}

void hd_kept_tree_sort(hd_kept_tree *tree)
{
    size_t kept = 0;
    EACH_KEPT (tree, file)
        if (file->path)
            tree->files[kept++] = *file;
    tree->count = kept;
    if (kept)
        qsort(tree->files, kept, sizeof(hd_kept_file), by_path);
}

void hd_drop_kept_tree(hd_kept_tree *tree)
{
    EACH_KEPT (tree, file)
        hd_kept_file_clear(file);
    free(tree->files);
    *tree = (hd_kept_tree){0};
}

/* How many files come before those whose paths start with these bytes or, if `past`, with them. */
static size_t bound(const hd_kept_tree *tree, const char *start, size_t len, bool past)
{
    size_t low = 0, high = tree->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(tree->files[middle].path, start, len) < (int)past)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static hd_kept_tree range(const hd_kept_tree *tree, const char *start, size_t len)
{
    size_t first = bound(tree, start, len, false), count = bound(tree, start, len, true) - first;
    return (hd_kept_tree){count ? tree->files + first : NULL, count};
}

hd_kept_tree hd_kept_tree_at(const hd_kept_tree *tree, const char *path)
{
    return range(tree, path, strlen(path) + 1);
}

hd_kept_tree hd_kept_tree_below(const hd_kept_tree *tree, const char *folder)
{
    HD_AUTO(text) char *start = hd_format("%s/", folder);
    return range(tree, start, strlen(start));
}

static bool has_files_below(const hd_kept_tree *tree, const char *path)
{
    hd_kept_tree below = hd_kept_tree_below(tree, path);
    EACH_KEPT (&below, file)
        if (file->kind != HD_KEPT_DELETED)
            return true;
    return false;
}

void hd_kept_tree_view(const hd_kept_tree *tree, int slot, hd_kept_tree *view)
{
    for (size_t first = 0, end = 0; first < tree->count; first = end) {
        const hd_kept_file *seen = &tree->files[first];
        for (; end < tree->count && hd_equal(tree->files[end].path, seen->path); end++)
            seen = tree->files[end].slot == slot ? &tree->files[end] : seen;
        /* Where one task has a file and another a folder, the folder wins. */
        if (hd_kept_is_live(seen) &&
            (seen->kind == HD_KEPT_FOLDER || !has_files_below(tree, seen->path)))
            hd_kept_tree_add(view, hd_kept_file_copy(seen));
    }
}

/* A name may be any bytes, and JSON may not. */
static void set_encoded(json_t *line, const char *key, const char *text)
{
    HD_AUTO(text) char *encoded = text ? hd_url_encode(text, true) : NULL;
    if (encoded)
        hd_json_set_text(line, key, encoded);
}

static char *decoded(const json_t *line, const char *key)
{
    const char *text = hd_json_text(line, key, NULL);
    return text ? hd_url_decode(text, false) : NULL;
}

static void set_unless_zero(json_t *line, const char *key, int64_t value)
{
    if (value)
        hd_json_set_int(line, key, value);
}

static void write_line(const json_t *line, FILE *out)
{
    HD_AUTO(text) char *text = hd_json_line(line);
    fprintf(out, "%s\n", text);
}

void hd_kept_tree_write(const hd_kept_tree *tree, json_t *header, const char *base, FILE *out)
{
    HD_AUTO(json) json_t *first = header ? json_copy(header) : json_object();
    hd_json_set_int(first, "format", FORMAT);
    hd_json_set_int(first, "files", (int64_t)tree->count);
    write_line(first, out);
    EACH_KEPT (tree, file) {
        HD_AUTO(json) json_t *line = hd_must(json_object());
        set_encoded(line, "path", file->path);
        hd_json_set_text(line, "kind", kind_names[file->kind]);
        if (file->kind == HD_KEPT_FILE)
            hd_json_set_text(line, "content", file->content);
        else
            set_encoded(line, "target", file->content);
        set_encoded(line, "stored",
                    file->stored ? hd_path_below(file->stored, base) ?: file->stored : NULL);
        set_unless_zero(line, "size", file->size);
        set_unless_zero(line, "mtime_ns", file->mtime_ns);
        set_unless_zero(line, "slot", file->slot);
        set_unless_zero(line, "rank", file->rank);
        set_unless_zero(line, "attempt", file->attempt);
        set_unless_zero(line, "writes", file->writes);
        set_unless_zero(line, "age_ms", file->age_ms);
        for (size_t i = 0; i < HD_COUNT(flag_names); i++)
            if (file->flags >> i & 1)
                json_object_set_new(line, flag_names[i], json_true());
        write_line(line, out);
    }
}

static int small_number(const json_t *line, const char *key)
{
    return (int)HD_MAX(HD_MIN(hd_json_int(line, key, 0), 1 << 30), -1);
}

static bool has_whole_content(const hd_kept_file *file)
{
    if (file->kind != HD_KEPT_FILE || !file->content)
        return file->kind == HD_KEPT_LINK ? file->content != NULL : file->kind != HD_KEPT_FILE;
    hd_piece piece = {0};
    const char *rest = file->content;
    while (hd_piece_next(&rest, &piece))
        continue;
    return file->stored ? file->size >= 0 : !*rest && piece.offset + piece.size == file->size;
}

/* A path in a list is one on the machine that has the list. The caller frees. */
static char *locate(const char *stored, const char *base)
{
    if (stored && *stored == '/' && hd_url_is_served(base)) {
        const char *path = strchr(base + strlen(HD_SERVED_SCHEME "://"), '/');
        return hd_format("%.*s%s", (int)(path - base), base, stored);
    }
    bool is_relative = stored && *stored != '/' && !strstr(stored, ":/");
    return is_relative ? hd_url_join(base, stored) : hd_copy(stored);
}

static bool read_file(const json_t *line, const char *base, hd_kept_file *file)
{
    hd_kept_kind kind = 0;
    while (kind < HD_COUNT(kind_names) &&
           !hd_equal(kind_names[kind], hd_json_text(line, "kind", "")))
        kind++;
    HD_AUTO(text) char *stored = decoded(line, "stored");
    *file = (hd_kept_file){
        .path = decoded(line, "path"),
        .kind = kind,
        .content = decoded(line, "target") ?: hd_copy(hd_json_text(line, "content", NULL)),
        .stored = locate(stored, base),
        .size = hd_json_int(line, "size", 0),
        .mtime_ns = hd_json_int(line, "mtime_ns", 0),
        .slot = small_number(line, "slot"),
        .rank = small_number(line, "rank"),
        .attempt = small_number(line, "attempt"),
        .writes = small_number(line, "writes"),
        .age_ms = hd_json_int(line, "age_ms", 0),
    };
    for (size_t i = 0; i < HD_COUNT(flag_names); i++)
        file->flags |= (unsigned)hd_json_flag(line, flag_names[i]) << i;
    /* A record may have come from anywhere, and its paths must not lead out of a folder. */
    HD_AUTO(text) char *tidy = file->path ? hd_path_tidy(file->path) : NULL;
    return tidy && *tidy && *tidy != '/' && hd_equal(tidy, file->path) &&
           kind < HD_COUNT(kind_names) && has_whole_content(file);
}

json_t *hd_kept_tree_read(const char *text, size_t len, const char *base, hd_kept_tree *tree,
                          hd_error *err)
{
    HD_AUTO(json) json_t *header = NULL;
    int64_t count = 0;
    for (const char *end; (end = memchr(text, '\n', len)); len -= end + 1 - text, text = end + 1) {
        HD_AUTO(json) json_t *line = json_loadb(text, end - text, 0, NULL);
        hd_kept_file file;
        if (!header && hd_json_int(line, "format", 0) > FORMAT) {
            hd_fail(err, 0, "use the release of Howdah that wrote it, or a newer one",
                    "it is of a newer format");
            return NULL;
        }
        if (!header) {
            header = json_incref(line) ?: json_null();
        } else if (read_file(line, base, &file)) {
            hd_kept_tree_add(tree, file);
            count++;
        } else {
            hd_kept_file_clear(&file);
            break;
        }
    }
    if (!len && count == hd_json_int(header, "files", -1))
        return HD_TAKE(header);
    hd_fail(err, 0, NULL, "it is damaged");
    err->cause = EBADMSG;
    return NULL;
}

bool hd_piece_next(const char **content, hd_piece *piece)
{
    const char *at = *content + (piece->size && **content == ',');
    size_t len = sizeof piece->digest.hex - 1;
    if (strspn(at, "0123456789abcdef") != len || at[len] != ':')
        return false;
    char *end;
    int64_t offset = piece->offset + piece->size, size = strtoll(at + len + 1, &end, 10);
    if (size <= 0 || size > INT64_MAX - offset)
        return false;
    *piece = (hd_piece){.offset = offset, .size = size};
    memcpy(piece->digest.hex, at, len);
    *content = end;
    return true;
}
