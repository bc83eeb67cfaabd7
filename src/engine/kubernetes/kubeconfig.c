#include "engine/kubernetes/kubeconfig.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/net.h"
#include "base/units.h"
#include "engine/kubernetes/manifest.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

void hd_drop_kube_context(hd_kube_context *context)
{
    free(context->name);
    free(context->namespace);
    json_decref(context->cluster);
    json_decref(context->user);
    *context = (hd_kube_context){0};
}

static void make_absolute(json_t *object, const char *key, const char *folder)
{
    const char *path = hd_kube_text(object, key);
    HD_AUTO(text) char *absolute = path ? hd_path_absolute(path, folder) : NULL;
    if (absolute)
        hd_json_set_text(object, key, absolute);
}

/* A name or a token that is all digits is still text. */
static void make_text(json_t *object, const char *key)
{
    HD_AUTO(text)
    char *digits = hd_format("%" JSON_INTEGER_FORMAT, (json_int_t)hd_json_int(object, key, 0));
    if (json_is_integer(json_object_get(object, key)))
        hd_json_set_text(object, key, digits);
}

static void tidy(json_t *entry, const char *folder)
{
    static const char *const paths[] = {"certificate-authority", "client-certificate", "client-key",
                                        "tokenFile"};
    static const char *const texts[] = {"cluster", "user", "namespace", "token"};
    for (size_t i = 0; i < HD_COUNT(paths); i++)
        make_absolute(entry, paths[i], folder);
    for (size_t i = 0; i < HD_COUNT(texts); i++)
        make_text(entry, texts[i]);
    if (strchr(hd_kube_text(entry, "exec.command") ?: "", '/'))
        make_absolute(json_object_get(entry, "exec"), "command", folder);
}

/* `all` has the current context, and an object for each kind of entry. The first file to set a name
 * wins. */
static int add_file(json_t *all, const char *path, hd_error *err)
{
    HD_AUTO(json) json_t *file = hd_kube_load(path, err);
    if (!file)
        return err->cause == ENOENT || err->cause == ENODATA ? 0 : hd_wrap(err, "kubeconfig");
    HD_AUTO(text) char *absolute = hd_path_absolute(path, NULL), *folder = hd_path_parent(absolute);
    static const char *const kinds[] = {"cluster", "user", "context"};
    for (size_t i = 0; i < HD_COUNT(kinds); i++) {
        HD_AUTO(text) char *plural = hd_format("%ss", kinds[i]);
        json_t *known = hd_json_child(all, kinds[i]), *item;
        HD_EACH_ITEM (json_object_get(file, plural), item) {
            make_text(item, "name");
            const char *name = hd_kube_text(item, "name");
            if (!name || json_object_get(known, name))
                continue;
            tidy(hd_json_child(item, kinds[i]), folder);
            json_object_set(known, name, json_object_get(item, kinds[i]));
        }
    }
    make_text(file, "current-context");
    if (!hd_kube_text(all, "current"))
        hd_json_set_text(all, "current", hd_kube_text(file, "current-context"));
    return 0;
}

static void load_account(hd_kube_context *context)
{
    HD_AUTO(text)
    char *endpoint =
        hd_net_endpoint(hd_getenv("KUBERNETES_SERVICE_HOST"),
                        (int)strtol(hd_getenv("KUBERNETES_SERVICE_PORT") ?: "443", NULL, 10));
    hd_error ignored;
    HD_AUTO(text) char *namespace = hd_file_read(ACCOUNT "/namespace", HD_KIB, NULL, &ignored);
    *context = (hd_kube_context){
        .namespace = hd_text_trimmed(namespace ?: "default"),
        .cluster = json_pack("{ss+ ss}", "server", "https://", endpoint, "certificate-authority",
                             ACCOUNT "/ca.crt"),
        .user = json_pack("{ss}", "tokenFile", ACCOUNT "/token"),
    };
}

static int refuse_unknown(const json_t *all, const char *kind, const char *name, hd_error *err)
{
    HD_AUTO(strings) hd_strings names = {0};
    const char *known;
    const json_t *entry;
    json_object_foreach (json_object_get(all, kind), known, entry)
        hd_strings_add(&names, known);
    hd_refuse_unknown(err, kind, name, &names);
    return hd_wrap(err, "kubeconfig");
}

static int choose(const json_t *all, const char *name, hd_kube_context *context, hd_error *err)
{
    const json_t *entry = json_object_get(json_object_get(all, "context"), name);
    if (!entry)
        return refuse_unknown(all, "context", name, err);
    const char *cluster = hd_json_text(entry, "cluster", ""), *user = hd_kube_text(entry, "user");
    *context = (hd_kube_context){
        hd_copy(name), hd_copy(hd_kube_text(entry, "namespace") ?: "default"),
        json_incref(json_object_get(json_object_get(all, "cluster"), cluster)),
        user ? json_incref(json_object_get(json_object_get(all, "user"), user)) : json_object()};
    if (!context->cluster || !context->user)
        return context->cluster ? refuse_unknown(all, "user", user, err)
                                : refuse_unknown(all, "cluster", cluster, err);
    return hd_kube_text(context->cluster, "server")
               ? 0
               : hd_refuse(err, "give it one in kubeconfig", "the cluster %s has no server",
                           cluster);
}

int hd_kube_context_load(const char *name, bool falls_back, hd_kube_context *context, hd_error *err)
{
    HD_AUTO(text)
    char *paths = hd_copy(hd_getenv("KUBECONFIG")) ?: hd_path_absolute("~/.kube/config", NULL);
    HD_AUTO(text) char *list = hd_copy(paths);
    HD_AUTO(json) json_t *all = hd_must(json_object());
    for (char *rest = list, *path; (path = strsep(&rest, ":"));)
        if (*path && add_file(all, path, err) < 0)
            return -1;
    if (!name || (falls_back && !json_object_get(json_object_get(all, "context"), name)))
        name = hd_kube_text(all, "current");
    if (name)
        return choose(all, name, context, err);
    if (json_object_size(json_object_get(all, "context")))
        return hd_refuse(err, "name one with --context", "%s has no current context", paths);
    if (!hd_getenv("KUBERNETES_SERVICE_HOST") || !hd_is_file(ACCOUNT "/token"))
        return hd_refuse(err, "point KUBECONFIG at the file that kubectl uses for your cluster",
                         "no Kubernetes cluster is configured in %s", paths);
    load_account(context);
    return 0;
}
