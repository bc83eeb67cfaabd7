#include "agent/process/hooks.h"

#include <string.h>

#include "base/file.h"

static const char sitecustomize[] = {
#include "sitecustomize.inc"
};
static const char debugger_hook[] = {
#include "debugger_hook.inc"
};
static const char fsspec_hooks[] = {
#include "fsspec_hooks.inc"
};
static const char library_hooks[] = {
#include "library_hooks.inc"
};
static const char metric_hooks[] = {
#include "metric_hooks.inc"
};
static const char torch_hooks[] = {
#include "torch_hooks.inc"
};

/* sitecustomize comes last, so that no Python finds it without the rest. */
static const hd_hook_module modules[] = {
    {"debugger_hook", debugger_hook, sizeof debugger_hook},
    {"fsspec_hooks", fsspec_hooks, sizeof fsspec_hooks},
    {"library_hooks", library_hooks, sizeof library_hooks},
    {"metric_hooks", metric_hooks, sizeof metric_hooks},
    {"torch_hooks", torch_hooks, sizeof torch_hooks},
    {"sitecustomize", sitecustomize, sizeof sitecustomize},
};

static char *folder_of(const hd_agent_node *node)
{
    return hd_format("%s/.python", node->run->dir);
}

char *hd_hooks_path(const hd_agent_node *node, const char *name, const char *suffix)
{
    HD_AUTO(text) char *folder = folder_of(node);
    return hd_format("%s/%s.%s", folder, name, suffix);
}

int hd_hooks_add(const hd_agent_node *node, const hd_hook_module *added, size_t count,
                 hd_error *err)
{
    for (size_t i = 0; i < count; i++) {
        HD_AUTO(text) char *path = hd_hooks_path(node, added[i].name, "py");
        if (hd_file_replace(path, added[i].source, added[i].size, 0600, err) < 0)
            return -1;
    }
    return 0;
}

int hd_hooks_install(const hd_agent_node *node, hd_error *err)
{
    HD_AUTO(text) char *folder = folder_of(node);
    if (hd_dir_make(folder, 0700, err) < 0)
        return -1;
    return hd_hooks_add(node, modules, HD_COUNT(modules), err);
}

void hd_hooks_wire(const hd_agent_node *node, hd_env *env)
{
    HD_AUTO(text) char *folder = folder_of(node);
    /* PYTHONPATH cannot hold a colon. Without the hooks, blame rests on exits and last lines. */
    if (!strchr(folder, ':'))
        hd_env_prepend(env, "PYTHONPATH", folder);
}
