#include "base/env.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

static char **find_change(const hd_env *env, const char *name, size_t len)
{
    for (size_t i = 0; i < env->changes.count; i++) {
        const char *change = env->changes.items[i];
        if (*change == *name && strncmp(change, name, len) == 0 &&
            (change[len] == '=' || !change[len]))
            return &env->changes.items[i];
    }
    return NULL;
}

void hd_env_set(hd_env *env, const char *name, const char *value)
{
    size_t len = strlen(name);
    char *change = hd_resize(NULL, len + (value ? strlen(value) : 0) + 2, 1);
    char *end = stpcpy(change, name);
    if (value)
        stpcpy(stpcpy(end, "="), value);
    char **old = find_change(env, name, len);
    if (old) {
        free(*old);
        *old = change;
    } else {
        hd_strings_take(&env->changes, change);
    }
}

void hd_env_set_int(hd_env *env, const char *name, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    hd_env_set(env, name, text);
}

void hd_env_offer(hd_env *env, const char *name, const char *value)
{
    if (!hd_env_get(env, name))
        hd_env_set(env, name, value);
}

void hd_env_prepend(hd_env *env, const char *name, const char *dir)
{
    const char *old = hd_env_get(env, name);
    HD_AUTO(text) char *list = hd_format("%s%s%s", dir, old ? ":" : "", old ? old : "");
    hd_env_set(env, name, list);
}

const char *hd_env_get(const hd_env *env, const char *name)
{
    size_t len = strlen(name);
    char **change = find_change(env, name, len);
    if (!change)
        return hd_getenv(name);
    return (*change)[len] && (*change)[len + 1] ? *change + len + 1 : NULL;
}

char **hd_env_list(const hd_env *env)
{
    size_t inherited = 0, count = 0;
    while (environ[inherited])
        inherited++;
    char **list = hd_alloc(inherited + env->changes.count + 1, sizeof(char *));
    for (size_t i = 0; i < inherited; i++)
        if (!find_change(env, environ[i], strcspn(environ[i], "=")))
            list[count++] = environ[i];
    for (size_t i = 0; i < env->changes.count; i++)
        if (strchr(env->changes.items[i], '='))
            list[count++] = env->changes.items[i];
    return list;
}
