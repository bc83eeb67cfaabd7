#include "env/scan/libraries.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/tool.h"
#include "env/layer/platform.h"
#include "env/project/walk.h"

static const char *const of_the_node[] = {
    /* glibc */
    "ld-linux*",
    "ld64.so.*",
    "libc.so.*",
    "libm.so.*",
    "libmvec.so.*",
    "libdl.so.*",
    "librt.so.*",
    "libpthread.so.*",
    "libutil.so.*",
    "libresolv.so.*",
    "libanl.so.*",
    "libnsl.so.1",
    "libnss_*",
    /* GPUs */
    "libcuda.so*",
    "libnvidia-*",
    "libnvcuvid.so*",
    "libhsa-runtime*",
    "libdrm*",
    "libGL.so*",
    "libEGL.so*",
    /* InfiniBand and its like */
    "libibverbs.so*",
    "libibumad.so*",
    "librdmacm.so*",
    "libmlx[45].so*",
    "libefa.so*",
};

bool hd_library_is_of_the_node(const char *name)
{
    for (size_t i = 0; i < HD_COUNT(of_the_node); i++)
        if (fnmatch(of_the_node[i], name, 0) == 0)
            return true;
    return false;
}

static bool is_library(const hd_item *item)
{
    const char *name = hd_path_name(item->path);
    return hd_ends_with(name, ".so") || strstr(name, ".so.");
}

/* A compiler's sysroot holds libraries that are linked against but never loaded. */
bool hd_library_read(const hd_item *item, const char *program, hd_elf *elf)
{
    return item->source && !item->text && !item->dropped &&
           (is_library(item) || hd_equal(item->path, program) ||
            (item->kind == HD_PROGRAM && !item->is_portable)) &&
           !strstr(item->path, "/sysroot/") && hd_elf_read(item->source, elf);
}

/* For each library that a package needs, one of its files that needs it. */
static void choose_samples(const hd_plan *plan, const char *program, hd_strings *samples,
                           json_t *sources)
{
    HD_AUTO(json) json_t *asked = json_object();
    for (const hd_item *item = plan->items; item < plan->items + plan->count; item++) {
        HD_AUTO(elf) hd_elf elf = {0};
        if ((plan->relocates_binary && item->is_portable) || !hd_library_read(item, program, &elf))
            continue;
        json_object_set_new_nocheck(sources, item->source, json_true());
        size_t before = json_object_size(asked);
        for (size_t i = 0; i < elf.needed.count; i++) {
            HD_AUTO(text) char *key = hd_format("%s %s", item->group, elf.needed.items[i]);
            if (!hd_library_is_of_the_node(elf.needed.items[i]))
                json_object_set_new_nocheck(asked, key, json_true());
        }
        if (json_object_size(asked) > before)
            hd_strings_add(samples, item->source);
    }
}

/* A line of ldd's is "\tNAME => PATH (ADDRESS)", or "\tPATH (ADDRESS)" for a library that is needed
 * by its path. One that is "not found" cannot load here either. */
static int add_line(hd_plan *plan, char *line, const char *dir, const json_t *sources, bool links,
                    hd_strings *added, hd_error *err)
{
    char *arrow = strstr(line, " => /"), *address = strrchr(line, '(');
    const char *found = arrow ? arrow + strlen(" => ") : line + 1;
    if (*line != '\t' || *found != '/' || !address || address < found)
        return 0;
    address[-1] = '\0';
    if (arrow)
        *arrow = '\0';
    const char *name = hd_path_name(line + 1);
    HD_AUTO(text) char *real = realpath(found, NULL);
    HD_AUTO(text) char *path = hd_path_join(dir, name);
    if (!real || hd_library_is_of_the_node(name) || json_object_get(sources, real) ||
        hd_strings_has(added, name) || hd_plan_find(plan, path))
        return 0;
    const char *inside = hd_path_below(real, plan->prefixes.items[0]);
    if (inside && !links)
        return 0;
    hd_strings_add(added, name);
    if (!inside)
        return hd_walk(plan, found, path, &(hd_leave_out){0}, err);
    HD_AUTO(text) char *way = hd_path_between(path, inside);
    hd_plan_add_text(plan, path, HD_LINK, way);
    return 0;
}

static void let_all_find(hd_plan *plan, const char *program, const hd_strings *added)
{
    for (hd_item *item = plan->items; item < plan->items + plan->count; item++) {
        HD_AUTO(elf) hd_elf elf = {0};
        if (item->patches || !hd_library_read(item, program, &elf))
            continue;
        for (size_t i = 0; i < elf.needed.count && !item->patches; i++)
            if (hd_strings_has(added, hd_path_name(elf.needed.items[i])))
                hd_elf_heed_rpath(item, &elf);
    }
}

/* `sources` are shipped already. With `links`, a library of the environment gets a link in dir. */
static int add_needs(hd_plan *plan, const hd_strings *files, const char *program, const char *dir,
                     const json_t *sources, bool links, hd_error *err)
{
    if (!files->count)
        return 0;
    HD_AUTO(strings) hd_strings command = {0}, added = {0};
    /* ldd fails if any one file is not for this machine, and still lists the others. */
    const char *script = "command -v ldd >/dev/null || exit 127; "
                         "[ -z \"$0\" ] || export LD_LIBRARY_PATH=\"$0${LD_LIBRARY_PATH:+:}"
                         "$LD_LIBRARY_PATH\"; ldd \"$@\" || true";
    const char *words[] = {"/bin/sh", "-c", script, plan->inherited_rpath ?: ""};
    for (size_t i = 0; i < HD_COUNT(words); i++)
        hd_strings_add(&command, words[i]);
    hd_strings_extend(&command, files);
    hd_stat_cache_watch(&plan->stat_cache, "/etc/ld.so.cache");
    HD_AUTO(text) char *listing = hd_tool_ask((const char *const *)command.items, NULL, err);
    if (!listing)
        return hd_wrap(err, "asking ldd, which must be on PATH, for the libraries in use");
    char *rest = NULL;
    for (char *line = strtok_r(listing, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (add_line(plan, line, dir, sources, links, &added, err) < 0)
            return -1;
    if (added.count)
        let_all_find(plan, program, &added);
    return 0;
}

int hd_libraries_add(hd_plan *plan, const char *program, const char *dir, hd_error *err)
{
    HD_AUTO(json) json_t *sources = json_object();
    HD_AUTO(strings) hd_strings samples = {0};
    choose_samples(plan, program, &samples, sources);
    return add_needs(plan, &samples, program, dir, sources, false, err);
}

int hd_libraries_add_for(hd_plan *plan, const hd_strings *files, const char *program,
                         const char *dir, hd_error *err)
{
    HD_AUTO(json) json_t *sources = json_object();
    for (size_t i = 0; i < files->count; i++)
        json_object_set_new_nocheck(sources, files->items[i], json_true());
    hd_plan_sort(plan);
    return add_needs(plan, files, program, dir, sources, true, err);
}

json_t *hd_libraries_platform(const hd_plan *plan, const char *program)
{
    const hd_item *main_item = hd_plan_find(plan, program);
    HD_AUTO(elf) hd_elf first = {0};
    if (!main_item || !hd_library_read(main_item, program, &first))
        return NULL;
    for (const hd_item *item = plan->items; item < plan->items + plan->count; item++) {
        HD_AUTO(elf) hd_elf elf = {0};
        if (is_library(item) && hd_library_read(item, program, &elf) &&
            elf.machine == first.machine)
            first.glibc_minor = HD_MAX(first.glibc_minor, elf.glibc_minor);
    }
    return hd_platform_describe(first.machine, first.glibc_minor);
}
