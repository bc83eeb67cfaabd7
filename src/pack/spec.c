#include "pack/spec.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "pack/layer.h"
#include "pack/path.h"
#include "pack/walk.h"

enum { DEEPEST_INCLUDE = 32 };

typedef struct {
    hd_spec *spec;
    const char *workdir; /* where the resolver runs */
    hd_error *err;
} scan;

static int hash_file(const scan *with, const char *file, int depth);

static int hash_local_package(const scan *with, const char *path)
{
    static const char *const made_by_builds[] = {"build", "dist", NULL};
    hd_leave_out rules = {true, true, .names = made_by_builds, .dirs = with->spec->own_dirs};
    HD_AUTO(plan) hd_plan plan = {0};
    if (hd_walk(&plan, path, "package", &rules, with->err) < 0)
        return -1;
    for (size_t i = 0; i < plan.count; i++)
        plan.items[i].dropped = strstr(plan.items[i].path, ".egg-info/");
    hd_plan_sort(&plan);
    hd_layer content;
    if (hd_layer_measure(&(hd_layer_content){&plan, plan.items, plan.count}, &content, with->err) <
        0)
        return -1;
    hd_hasher_add_text(with->spec->hasher, content.digest.hex);
    with->spec->has_local_packages = true;
    HD_AUTO(text) char *build = hd_path_join(path, "build");
    struct stat info;
    if (lstat(build, &info) < 0 && errno == ENOENT)
        hd_strings_add(&with->spec->leftovers, build);
    return 0;
}

/* What follows the option in "-r FILE", "-rFILE" or "--requirement=FILE"; NULL for another. */
static const char *value_of(const char *line, const char *letter, const char *name)
{
    const char *option = hd_starts_with(line, name) ? name : letter;
    if (!hd_starts_with(line, option))
        return NULL;
    line += strlen(option);
    return line + strspn(line, "= \t");
}

static char *as_path(const char *value, const char *base)
{
    value += strspn(value, "\"'");
    if (hd_starts_with(value, "file:"))
        value += strlen("file:");
    HD_AUTO(text) char *bare = hd_copy_part(value, strcspn(value, "\"'[;#"));
    for (size_t len = strlen(bare); len && strchr(" \t", bare[len - 1]);)
        bare[--len] = '\0';
    return hd_path_absolute(bare, base);
}

/* What a line names but is missing is left for the resolver to report. */
static int hash_named(const scan *with, const char *line, const char *dir, int depth)
{
    line += strspn(line, " \t");
    if (hd_starts_with(line, "- ")) /* an item of YAML's */
        line += 2 + strspn(line + 2, " \"'");
    const char *value;
    if ((value = value_of(line, "-r", "--requirement")) ||
        (value = value_of(line, "-c", "--constraint"))) {
        HD_AUTO(text) char *file = as_path(value, dir);
        return hd_is_file(file) ? hash_file(with, file, depth + 1) : 0;
    }
    /* An editable's source is read anew by each pack, so here only its place counts. */
    if ((value = value_of(line, "-e", "--editable")) ||
        (value = value_of(line, "-f", "--find-links"))) {
        HD_AUTO(text) char *path = as_path(value, with->workdir);
        hd_hasher_add_text(with->spec->hasher, hd_is_dir(path) ? path : "");
        return 0;
    }
    value = strstr(line, "file:") ? strstr(line, "file:") : line;
    HD_AUTO(text) char *path = as_path(value, with->workdir);
    bool is_local = *line != '#' && (*value == '.' || strchr(value, '/') ? access(path, F_OK) == 0
                                                                         : hd_is_file(path));
    return is_local ? hash_local_package(with, path) : 0;
}

/* Leaves the lines that a resolver sees: it joins continued ones, takes any line ending, skips a
 * byte order mark and reads UTF-16, whose ASCII is what remains without the NULs. */
static void flatten(char *text, size_t len)
{
    size_t kept = 0;
    char before = '\0';
    for (size_t i = 0; i < len; i++) {
        char next = text[i];
        if (!next || (!kept && (next & 0x80)))
            continue;
        bool ends_line = next == '\r' || next == '\n';
        if (ends_line && before == '\\')
            kept--;
        else if (next != '\n' || before != '\r')
            text[kept++] = ends_line ? '\n' : next;
        before = next;
    }
    text[kept] = '\0';
}

static int hash_file(const scan *with, const char *file, int depth)
{
    if (depth > DEEPEST_INCLUDE)
        return hd_refuse(with->err, "remove the -r or -c line that closes the circle",
                         "%s includes itself", file);
    size_t len;
    HD_AUTO(text) char *text = hd_file_read(file, 16 * HD_MIB, &len, with->err);
    if (!text)
        return -1;
    hd_hasher_add(with->spec->hasher, &len, sizeof len);
    hd_hasher_add(with->spec->hasher, text, len);
    flatten(text, len);
    HD_AUTO(text) char *dir = hd_path_parent(file);
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (hash_named(with, line, dir, depth) < 0)
            return -1;
    return 0;
}

int hd_spec_hash_file(hd_spec *spec, const char *file, hd_error *err)
{
    HD_AUTO(text) char *dir = hd_path_parent(file);
    return hash_file(&(scan){spec, dir, err}, file, 0);
}

int hd_spec_hash_line(hd_spec *spec, const char *line, hd_error *err)
{
    hd_hasher_add_text(spec->hasher, line);
    return hash_named(&(scan){spec, NULL, err}, line, NULL, 0);
}
