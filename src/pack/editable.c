#include "pack/editable.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/units.h"
#include "pack/packages.h"
#include "pack/walk.h"

/* One .pth file or import hook, as it is rewritten. */
typedef struct hook {
    hd_plan *plan;
    const hd_strings *own_dirs;
    const char *path;
    const struct hook *outer;   /* the list that brought its site directory, or NULL */
    const char *site;           /* where its relative paths start, on this machine */
    hd_strings sources, copies; /* what it has brought so far, and where each went */
    FILE *out;
    hd_error *err;
} hook;

static int rewrite_site(hook site, size_t first, const char *dir);

/* Where a real path will be in the unpacked environment. The caller frees. */
static char *bring(hook *from, const char *real)
{
    const char *rest = hd_path_below(real, from->plan->prefixes.items[0]);
    if (rest)
        return hd_copy(rest);
    for (const hook *by = from; by; by = by->outer)
        for (size_t i = 0; i < by->sources.count; i++)
            if ((rest = hd_path_below(real, by->sources.items[i])))
                return hd_path_join(by->copies.items[i], rest);
    /* A project's folder may be called anything on another machine; a module's name matters. */
    bool is_module = hd_ends_with(from->path, ".py");
    /* Several site directories may each have a hook of this name. */
    HD_AUTO(text)
    char *site = from->outer ? hd_format("system-%zu-", from->outer->sources.count) : hd_copy("");
    char *copy =
        hd_format(HD_EDITABLE_DIR "/%s%s-%zu%s%s", site, hd_path_name(from->path),
                  from->sources.count, is_module ? "/" : "", is_module ? hd_path_name(real) : "");
    hd_strings_add(&from->sources, real);
    hd_strings_take(&from->copies, copy);
    hd_leave_out rules = {.spares = HD_SPARE_MODULES, .dirs = from->own_dirs};
    return hd_walk_project(from->plan, real, copy, rules, from->err) < 0 ? NULL : hd_copy(copy);
}

static int rewrite_pth_line(hook *from, const char *line)
{
    HD_AUTO(text) char *named = hd_path_join(*line == '/' ? "" : from->site, line);
    bool is_path =
        *line != '#' && !hd_starts_with(line, "import ") && !hd_starts_with(line, "import\t");
    if (is_path)
        hd_witness_watch(&from->plan->witness, named);
    HD_AUTO(text) char *real = is_path ? realpath(named, NULL) : NULL;
    size_t first = from->plan->count;
    HD_AUTO(text) char *copy = real ? bring(from, real) : NULL;
    if (real && !copy)
        return -1;
    HD_AUTO(text) char *way = copy ? hd_path_between(from->path, copy) : NULL;
    fprintf(from->out, "%s\n", way ? way : line);
    if (from->outer || from->plan->count == first ||
        !hd_equal(hd_path_name(from->path), HD_SYSTEM_SITE_LIST))
        return 0;
    /* Python does not read the .pth files in a directory that a plain line names. */
    fprintf(from->out, "import site, sys; site.addsitedir(sys.prefix + '/%s')\n", copy);
    hook site = {from->plan, from->own_dirs, .outer = from, .site = real, .err = from->err};
    return rewrite_site(site, first, copy);
}

static int rewrite_pth(hook *from, char *text)
{
    char *rest = NULL;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        for (size_t len = strlen(line); len && strchr(" \t", line[len - 1]);)
            line[--len] = '\0';
        if (*line && rewrite_pth_line(from, line) < 0)
            return -1;
    }
    return 0;
}

/* A hook maps modules to quoted absolute paths, some without their ".py". Each becomes an
 * expression, so that the hook is right wherever the environment is put. */
static int rewrite_finder(hook *from, const char *text)
{
    for (const char *at = text; *at; at++) {
        const char *end = (*at == '\'' || *at == '"') && at[1] == '/' && at[2] != *at
                              ? strchr(at + 1, *at)
                              : NULL;
        HD_AUTO(text) char *named = end ? hd_copy_part(at + 1, end - at - 1) : NULL;
        HD_AUTO(text) char *module = named ? hd_format("%s.py", named) : NULL;
        bool lacks_suffix = named && access(named, F_OK) < 0;
        HD_AUTO(text) char *real = named ? realpath(lacks_suffix ? module : named, NULL) : NULL;
        if (!real) {
            fputc(*at, from->out);
            continue;
        }
        HD_AUTO(text) char *copy = bring(from, real);
        if (!copy)
            return -1;
        fprintf(from->out, "__import__('sys').prefix + %c/%.*s%c", *at,
                (int)(strlen(copy) - (lacks_suffix ? strlen(".py") : 0)), copy, *at);
        at = end;
    }
    return 0;
}

/* `from` has all that the hooks of one site directory share. */
static int rewrite(hook from, size_t index)
{
    const hd_item *item = &from.plan->items[index];
    HD_AUTO(text)
    char *text =
        item->text ? hd_copy(item->text) : hd_file_read(item->source, HD_MIB, NULL, from.err);
    if (!text)
        return -1;
    HD_AUTO(text) char *file = hd_path_join(from.plan->prefixes.items[0], item->path);
    HD_AUTO(text) char *own_site = hd_path_parent(file);
    char *rewritten = NULL;
    size_t len;
    from.path = item->path;
    from.site = from.site ? from.site : own_site;
    from.out = hd_must(open_memstream(&rewritten, &len));
    int result =
        hd_ends_with(item->path, ".pth") ? rewrite_pth(&from, text) : rewrite_finder(&from, text);
    fclose(from.out);
    hd_strings_clear(&from.sources);
    hd_strings_clear(&from.copies);
    hd_item_set_text(&from.plan->items[index], rewritten);
    return result < 0 ? hd_wrap(from.err, "following %s", hd_path_name(from.path)) : 0;
}

/* Rewrites the hooks among the items from `first` on that are in `dir`, or if that is NULL in the
 * environment's own site directory. */
static int rewrite_site(hook site, size_t first, const char *dir)
{
    for (size_t i = first, count = site.plan->count; i < count; i++) {
        hd_item *item = &site.plan->items[i];
        const char *name = dir ? hd_path_below(item->path, dir) : hd_packages_site_part(item->path);
        if (!name || strchr(name, '/') || item->dropped || item->kind == HD_LINK ||
            item->kind == HD_EMPTY_DIR)
            continue;
        item->dropped = hd_ends_with(name, ".egg-link");
        bool is_finder = *name == '_' && strstr(name, "editable") && hd_ends_with(name, ".py");
        if ((is_finder || hd_ends_with(name, ".pth")) && rewrite(site, i) < 0)
            return -1;
    }
    return 0;
}

int hd_editable_add(hd_plan *plan, const hd_strings *own_dirs, hd_error *err)
{
    return rewrite_site((hook){plan, own_dirs, .err = err}, 0, NULL);
}
