#include "pack/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/units.h"
#include "pack/ignore.h"
#include "pack/limit.h"

#define HUGE_PROJECT_BYTES (100 * HD_MIB)

typedef struct {
    hd_plan *plan;
    const hd_leave_out *leave_out;
    const char *root, *root_path; /* the source's real path, and its place in the plan */
    hd_ignore by_git, by_howdah;
    /* What was left out, the links that stay links, and their targets. Only links are absolute. */
    hd_strings left_out, links, targets;
    hd_limit limit;
    bool only_modules; /* while inside a directory that git ignores */
    hd_error *err;
} walker;

/* One name, as it is reached from the root. */
typedef struct place {
    const struct place *parent;
    const char *spelled; /* through any links that were followed: what patterns see */
    const char *real;
    const char *path;
    struct stat info;
} place;

static int visit(walker *walk, const place *at);

static bool holds(const char *dir, const char *name)
{
    HD_AUTO(text) char *path = hd_path_join(dir, name);
    return access(path, F_OK) == 0;
}

bool hd_is_environment(const char *dir)
{
    return holds(dir, "pyvenv.cfg") || holds(dir, "conda-meta");
}

static int read_patterns(walker *walk, hd_ignore *ignore, const char *dir, const char *name)
{
    HD_AUTO(text) char *file = hd_path_join(dir, name);
    hd_witness_watch(&walk->plan->witness, file);
    if (!hd_is_file(file))
        return 0;
    size_t len;
    HD_AUTO(text) char *text = hd_file_read(file, HD_MIB, &len, walk->err);
    if (!text)
        return -1;
    if (strlen(text) != len)
        return hd_refuse(walk->err, "save it as UTF-8", "%s is UTF-16, or is not text", file);
    hd_ignore_add(ignore, dir, text);
    return 0;
}

static int read_ignore_files(walker *walk, const char *dir)
{
    if (holds(dir, ".git") && read_patterns(walk, &walk->by_git, dir, ".git/info/exclude") < 0)
        return -1;
    if (read_patterns(walk, &walk->by_git, dir, ".gitignore") < 0)
        return -1;
    return read_patterns(walk, &walk->by_howdah, dir, ".howdahignore");
}

/* Inside a repository, the files above the root count too. */
static int read_outer_ignore_files(walker *walk)
{
    HD_AUTO(strings) hd_strings above = {0};
    const char *dir = walk->root;
    while (!holds(dir, ".git")) {
        if (hd_equal(dir, "/"))
            return 0;
        hd_strings_take(&above, hd_path_parent(dir));
        dir = above.items[above.count - 1];
    }
    for (size_t i = above.count; i-- > 0;) {
        if (read_ignore_files(walk, above.items[i]) < 0)
            return -1;
        /* The user named a folder that the repository ignores, so its rules do not apply. */
        if (hd_ignore_judge(&walk->by_git, i ? above.items[i - 1] : walk->root, true) ==
            HD_IGNORED) {
            hd_ignore_truncate(&walk->by_git, 0);
            break;
        }
    }
    return 0;
}

static bool is_module(const char *name)
{
    return hd_ends_with(name, ".py") || hd_ends_with(name, ".so") ||
           fnmatch("*.so.[0-9]*", name, 0) == 0;
}

static bool is_in_package(const place *dir)
{
    return dir && (holds(dir->real, "__init__.py") || is_in_package(dir->parent));
}

static bool is_hidden_by_git(const walker *walk, const place *at)
{
    return walk->only_modules ||
           hd_ignore_judge(&walk->by_git, at->spelled, S_ISDIR(at->info.st_mode)) == HD_IGNORED;
}

static bool is_clutter(const walker *walk, const place *at, const char *name)
{
    bool is_dir = S_ISDIR(at->info.st_mode);
    hd_ignore_verdict verdict = hd_ignore_judge(&walk->by_howdah, at->spelled, is_dir);
    if (verdict != HD_UNMENTIONED)
        return verdict == HD_IGNORED;
    if (hd_equal(name, ".git") || hd_equal(name, ".hg") || hd_equal(name, ".svn") ||
        (is_dir && hd_is_environment(at->real)))
        return true;
    hd_spared spares = walk->leave_out->spares;
    if (spares == HD_SPARE_ALL || !is_hidden_by_git(walk, at))
        return false;
    return spares == HD_SPARE_NOTHING || !(is_dir ? is_in_package(at) : is_module(name));
}

static bool is_left_out(const walker *walk, const place *at)
{
    const hd_leave_out *rules = walk->leave_out;
    const char *name = hd_path_name(at->path);
    if (!at->parent)
        return false;
    if (rules->bytecode && hd_equal(name, "__pycache__"))
        return true;
    for (size_t i = 0; !at->parent->parent && rules->names && rules->names[i]; i++)
        if (fnmatch(rules->names[i], name, 0) == 0)
            return true;
    if (rules->dirs && hd_strings_has(rules->dirs, at->real))
        return true;
    return rules->clutter && is_clutter(walk, at, name);
}

static int visit_children(walker *walk, const place *at)
{
    HD_AUTO(strings) hd_strings names = {0};
    if (hd_dir_list(at->real, &names, walk->err) < 0)
        return -1;
    HD_AUTO(fd) int dir = open(at->real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < names.count; i++) {
        HD_AUTO(text) char *spelled = hd_path_join(at->spelled, names.items[i]);
        HD_AUTO(text) char *real = hd_path_join(at->real, names.items[i]);
        HD_AUTO(text) char *path = hd_path_join(at->path, names.items[i]);
        place child = {at, spelled, real, path};
        if (fstatat(dir, names.items[i], &child.info, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT)
                continue; /* removed since the listing, as an editor's swap file may be */
            return hd_fail(walk->err, errno, NULL, "reading %s", real);
        }
        if (visit(walk, &child) < 0)
            return -1;
    }
    return 0;
}

static int visit_dir(walker *walk, const place *at)
{
    for (const place *outer = at->parent; outer; outer = outer->parent)
        if (hd_path_below(outer->real, at->real))
            return hd_refuse(walk->err, "remove the link, or name it in .howdahignore",
                             "%s links to %s, which holds it", at->spelled, at->real);
    hd_witness_add(&walk->plan->witness, at->real, &at->info);
    size_t items = walk->plan->count, by_git = walk->by_git.count,
           by_howdah = walk->by_howdah.count;
    bool outer_only_modules = walk->only_modules;
    bool only_modules = at->parent && walk->leave_out->spares == HD_SPARE_MODULES &&
                        is_hidden_by_git(walk, at) &&
                        hd_ignore_judge(&walk->by_howdah, at->spelled, true) != HD_WANTED;
    if (walk->leave_out->clutter && read_ignore_files(walk, at->spelled) < 0)
        return -1;
    walk->only_modules = only_modules;
    if (visit_children(walk, at) < 0)
        return -1;
    walk->only_modules = outer_only_modules;
    hd_ignore_truncate(&walk->by_git, by_git);
    hd_ignore_truncate(&walk->by_howdah, by_howdah);
    if (walk->plan->count == items && *at->path && !only_modules)
        hd_plan_add_text(walk->plan, at->path, HD_EMPTY_DIR, "");
    return 0;
}

static int visit_link(walker *walk, const place *at)
{
    char target[PATH_MAX] = {0};
    if (readlink(at->real, target, sizeof target - 1) < 0)
        return hd_fail(walk->err, errno, NULL, "reading the link %s", at->real);
    hd_witness_add(&walk->plan->witness, at->real, &at->info);
    HD_AUTO(text) char *dir = hd_path_parent(at->real);
    HD_AUTO(text) char *joined = hd_path_join(*target == '/' ? "" : dir, target);
    HD_AUTO(text) char *named = hd_path_tidy(joined);
    HD_AUTO(text) char *real = realpath(at->real, NULL);
    const char *inside = named ? hd_path_below(named, walk->root) : NULL;
    if (!inside && real)
        inside = hd_path_below(real, walk->root);
    if (inside) {
        HD_AUTO(text) char *to = hd_path_join(walk->root_path, inside);
        HD_AUTO(text) char *way = hd_path_between(at->path, to);
        hd_plan_add_text(walk->plan, at->path, HD_LINK, way);
        if (real && walk->leave_out->clutter) {
            hd_strings_add(&walk->links, at->spelled);
            hd_strings_add(&walk->targets, inside);
        }
        return 0;
    }
    place followed = {at->parent, at->spelled, real, at->path};
    if (real && stat(real, &followed.info) == 0)
        return visit(walk, &followed);
    /* What is missing here may be there on a node. */
    hd_witness_watch(&walk->plan->witness, joined);
    hd_plan_add_text(walk->plan, at->path, HD_LINK, target);
    return 0;
}

static int visit(walker *walk, const place *at)
{
    if (is_left_out(walk, at)) {
        const char *inside = hd_path_below(at->real, walk->root);
        if (inside && walk->leave_out->clutter)
            hd_strings_add(&walk->left_out, inside);
        return 0;
    }
    if (S_ISDIR(at->info.st_mode))
        return visit_dir(walk, at);
    if (S_ISLNK(at->info.st_mode))
        return visit_link(walk, at);
    if (!S_ISREG(at->info.st_mode))
        return 0;
    hd_item *item = hd_plan_add_file(walk->plan, at->path, at->real, &at->info);
    /* A linked module's bytecode is beside the link. */
    if (hd_ends_with(at->path, ".py") && !hd_equal(at->spelled, at->real))
        item->source = hd_plan_keep(walk->plan, at->spelled);
    return hd_limit_check(&walk->limit, walk->plan->size, walk->plan->count, walk->err);
}

static void warn_of_broken_links(const walker *walk)
{
    for (size_t i = 0; i < walk->links.count; i++)
        for (size_t j = 0; j < walk->left_out.count; j++)
            if (hd_path_below(walk->targets.items[i], walk->left_out.items[j]))
                hd_strings_take(&walk->plan->warnings,
                                hd_format("%s links to %s, which is left out; to ship it, add "
                                          "\"!/%s\" to %s/.howdahignore",
                                          walk->links.items[i], walk->targets.items[i],
                                          walk->left_out.items[j], walk->root));
}

int hd_walk(hd_plan *plan, const char *source, const char *path, const hd_leave_out *leave_out,
            hd_error *err)
{
    HD_AUTO(text) char *real = realpath(source, NULL);
    place root = {NULL, real, real, path};
    if (!real || stat(real, &root.info) < 0)
        return hd_fail(err, errno, NULL, "reading %s", source);
    if (!S_ISDIR(root.info.st_mode) && !S_ISREG(root.info.st_mode))
        return hd_refuse(err, "save its content in a file first",
                         "%s is neither a file nor a directory", source);
    if (!hd_equal(source, real))
        hd_witness_watch(&plan->witness, source);
    walker walk = {plan, leave_out, real, path, .err = err};
    int result = hd_limit_get(&walk.limit, err);
    if (result == 0 && leave_out->clutter)
        result = read_outer_ignore_files(&walk);
    if (result == 0)
        result = visit(&walk, &root);
    warn_of_broken_links(&walk);
    hd_strings_clear(&walk.left_out);
    hd_strings_clear(&walk.links);
    hd_strings_clear(&walk.targets);
    hd_drop_ignore(&walk.by_git);
    hd_drop_ignore(&walk.by_howdah);
    return result;
}

/* A walk adds the files of each name at its top one after another. */
static char *describe_largest(const hd_item *items, size_t count, const char *path)
{
    const char *name = "", *largest = "";
    int64_t size = 0, largest_size = 0;
    for (size_t i = 0; i < count; i++) {
        const char *next = hd_path_below(items[i].path, path);
        if (strncmp(next, name, strcspn(next, "/") + 1) != 0)
            size = 0;
        name = next;
        if ((size += items[i].size) > largest_size) {
            largest_size = size;
            largest = name;
        }
    }
    return hd_format("%s of it in %.*s", hd_show_size(largest_size).text,
                     (int)strcspn(largest, "/"), largest);
}

int hd_walk_project(hd_plan *plan, const char *source, const char *path, hd_leave_out leave_out,
                    hd_error *err)
{
    size_t first = plan->count;
    int64_t before = plan->size;
    leave_out.bytecode = leave_out.clutter = true;
    if (hd_walk(plan, source, path, &leave_out, err) < 0)
        return err->cause == EFBIG
                   ? hd_hint(err, "name what the job does not need in %s/.howdahignore", source)
                   : -1;
    if (plan->size - before > HUGE_PROJECT_BYTES) {
        HD_AUTO(text)
        char *largest = describe_largest(plan->items + first, plan->count - first, path);
        hd_strings_take(&plan->warnings,
                        hd_format("the code in %s is %s, %s; name what the job does not need in "
                                  ".howdahignore",
                                  source, hd_show_size(plan->size - before).text, largest));
    }
    return 0;
}
