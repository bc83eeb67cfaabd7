#include "pack/build.h"

#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "base/path.h"
#include "base/tool.h"
#include "pack/spec.h"
#include "pack/unpack.h"

void hd_drop_build(hd_build *build)
{
    hd_replace(&build->dir, NULL);
    hd_drop_fd(&build->lock);
}

/* Puts back the finished build that a forced one set aside, if there is one. */
static int restore(const hd_build *build, hd_error *err)
{
    HD_AUTO(text)
    char *done = hd_format("%s.done", build->dir), *old = hd_format("%s.old", build->dir);
    if (hd_tree_remove(build->dir, err) < 0)
        return -1;
    return rename(old, build->dir) == 0 ? hd_file_replace(done, "", 0, 0600, err) : 0;
}

/* Returns 1 if the build is yet to be made. A resolver writes the path into what it installs, so
 * it works in place, and a file beside the directory says that it finished. */
static int begin(const hd_packer *packer, hd_hasher *key, hd_build *build, hd_error *err)
{
    hd_digest name = hd_hasher_finish(key);
    build->dir = hd_cache_path(packer->cache, "builds", name.hex, "");
    if ((build->lock = hd_cache_lock(packer->cache, "builds", name.hex, err)) < 0)
        return -1;
    HD_AUTO(text)
    char *done = hd_format("%s.done", build->dir), *old = hd_format("%s.old", build->dir);
    /* The last one may have been killed at any point. */
    if ((hd_is_file(done) ? hd_tree_remove(old, err) : restore(build, err)) < 0)
        return -1;
    HD_AUTO(text) char *python = hd_path_join(build->dir, "bin/python");
    bool is_whole = hd_is_file(done) && hd_is_file(python);
    if (is_whole && !packer->force)
        return 0;
    if (hd_tree_remove(done, err) < 0)
        return -1;
    if (is_whole && rename(build->dir, old) < 0)
        return hd_fail(err, errno, NULL, "moving %s aside", build->dir);
    return hd_tree_remove(build->dir, err) < 0 ? -1 : 1;
}

static int end(const hd_build *build, const hd_spec *spec, int result, hd_error *err)
{
    hd_error ignored;
    /* setuptools would put all that it finds there in its next wheel, even a deleted module. */
    for (size_t i = 0; i < spec->leftovers.count; i++)
        hd_tree_remove(spec->leftovers.items[i], &ignored);
    if (result < 0) {
        restore(build, &ignored);
        return err->hint[0] ? -1 : hd_hint(err, "its own message, above, says why");
    }
    HD_AUTO(text)
    char *done = hd_format("%s.done", build->dir), *old = hd_format("%s.old", build->dir);
    return hd_file_replace(done, "", 0, 0600, err) < 0 ? -1 : hd_tree_remove(old, err);
}

static bool has_uv(void)
{
    return hd_tool_choose((const char *[]){"uv", NULL});
}

static int install(const hd_build *build, const char *const *what, const char *workdir,
                   hd_error *err)
{
    HD_AUTO(text) char *python = hd_path_join(build->dir, "bin/python");
    const char *by_uv[] = {"uv", "pip", "install", "--compile-bytecode", "--python", python, NULL};
    const char *by_pip[] = {python,
                            "-I",
                            "-m",
                            "pip",
                            "install",
                            "--disable-pip-version-check",
                            "--no-warn-script-location",
                            NULL};
    HD_AUTO(strings) hd_strings command = {0};
    for (const char *const *word = has_uv() ? by_uv : by_pip; *word; word++)
        hd_strings_add(&command, *word);
    for (; *what; what++)
        hd_strings_add(&command, *what);
    if (hd_tool_run((const char *const *)command.items, workdir, err) == 0)
        return 0;
    return hd_refuse(err, NULL, "%s could not install the packages", has_uv() ? "uv" : "pip");
}

/* The Python that venvs made from the one on PATH would use. */
static char *base_python(hd_error *err)
{
    static const char probe[] = "import os, sys; print(os.path.realpath(sys.executable), end='')";
    char *path = hd_tool_ask((const char *[]){"python3", "-I", "-S", "-c", probe, NULL}, NULL, err);
    if (!path)
        hd_hint(err, "put the python3 that the requirements are for on PATH");
    return path;
}

int hd_build_requirements(const hd_packer *packer, const char *file, hd_build *build, hd_error *err)
{
    HD_AUTO(hasher) hd_hasher *key = hd_hasher_new(err);
    HD_AUTO(spec) hd_spec spec = {key, &packer->own_dirs};
    HD_AUTO(text) char *python = key ? base_python(err) : NULL;
    if (!python || hd_spec_hash_file(&spec, file, err) < 0)
        return -1;
    hd_hasher_add_text(key, python);
    int result = begin(packer, key, build, err);
    if (result <= 0)
        return result;
    hd_say("installing %s for %s", file, python);
    HD_AUTO(text) char *workdir = hd_path_parent(file);
    const char *by_uv[] = {"uv",       "venv", "-q",       "--no-project",
                           "--python", python, build->dir, NULL};
    const char *by_venv[] = {python, "-I", "-m", "venv", build->dir, NULL};
    result = hd_tool_run(has_uv() ? by_uv : by_venv, workdir, err);
    /* uv keeps a project's wheel until its metadata changes. In an empty venv --reinstall does just
     * what --refresh does, which uv refuses when it is set to work offline. */
    bool refreshes = has_uv() && (packer->force || spec.has_local_packages);
    const char *what[] = {"-r", file, refreshes ? "--reinstall" : NULL, NULL};
    if (result == 0)
        result = install(build, what, workdir, err);
    return end(build, &spec, result, err);
}

int hd_build_conda(const hd_packer *packer, const char *file, hd_build *build, hd_error *err)
{
    HD_AUTO(hasher) hd_hasher *key = hd_hasher_new(err);
    HD_AUTO(spec) hd_spec spec = {key, &packer->own_dirs};
    if (!key || hd_spec_hash_file(&spec, file, err) < 0)
        return -1;
    int result = begin(packer, key, build, err);
    if (result <= 0)
        return result;
    const char *tool = hd_tool_choose((const char *[]){"micromamba", "mamba", "conda", NULL});
    if (!tool)
        return hd_refuse(err, "install micromamba, or give an environment that is already made",
                         "it needs micromamba, mamba or conda, and none is on PATH");
    hd_say("installing %s", file);
    HD_AUTO(text)
    char *workdir = hd_path_parent(file), *python = hd_path_join(build->dir, "bin/python");
    result = hd_tool_run(
        (const char *[]){tool, "env", "create", "-y", "-p", build->dir, "-f", file, NULL}, workdir,
        err);
    if (result < 0)
        hd_refuse(err, NULL, "%s could not install the packages", tool);
    else if (!hd_is_file(python))
        result = hd_refuse(err, "add python to its dependencies", "it installs no Python");
    return end(build, &spec, result, err);
}

int hd_build_additions(const hd_packer *packer, const char *digest, const hd_strings *requirements,
                       hd_build *build, hd_error *err)
{
    HD_AUTO(hasher) hd_hasher *key = hd_hasher_new(err);
    HD_AUTO(spec) hd_spec spec = {key, &packer->own_dirs};
    if (!key)
        return -1;
    hd_hasher_add_text(key, digest);
    HD_AUTO(strings) hd_strings what = {0};
    hd_strings_add(&what, "--");
    hd_strings_extend(&what, requirements);
    for (size_t i = 0; i < requirements->count; i++)
        if (hd_spec_hash_line(&spec, requirements->items[i], err) < 0)
            return -1;
    int result = begin(packer, key, build, err);
    if (result <= 0)
        return result;
    result = hd_unpack_copy(packer->cache, packer->store, digest, build->dir, err);
    if (result == 0)
        result = install(build, (const char *const *)what.items, NULL, err);
    return end(build, &spec, result, err);
}
