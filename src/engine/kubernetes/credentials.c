#include "engine/kubernetes/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/env.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/process.h"
#include "base/units.h"
#include "engine/kubernetes/manifest.h"

enum { EXPIRY_MARGIN_MS = 10000 };

struct hd_kube_credentials {
    const hd_kube_context *context;
    hd_lock lock;
    hd_strings files; /* all that were made, since a request may still be using an old one */
    const char *authorities, *certificate, *key;
    char *token;
    int64_t expires_ms; /* 0 until they are loaded */
};

hd_kube_credentials *hd_kube_credentials_new(const hd_kube_context *context)
{
    hd_kube_credentials *self = HD_NEW(hd_kube_credentials);
    self->context = context;
    return self;
}

/* libcurl wants a path, and a key is to be on no disk. */
static int keep_in_memory(hd_kube_credentials *self, const void *bytes, size_t len,
                          const char **path, hd_error *err)
{
    int fd = memfd_create("pem", MFD_CLOEXEC);
    if (fd < 0 || hd_write_all(fd, bytes, len) < 0)
        return hd_fail(err, errno, NULL, "holding a certificate in memory");
    hd_strings_take(&self->files, hd_format("/proc/self/fd/%d", fd));
    *path = self->files.items[self->files.count - 1];
    return 0;
}

/* An entry has either KEY, a path, or KEY-data. */
static int find_pem(hd_kube_credentials *self, const json_t *entry, const char *key,
                    const char **path, hd_error *err)
{
    HD_AUTO(text) char *data_key = hd_format("%s-data", key);
    const char *data = hd_kube_text(entry, data_key);
    if (*path)
        return 0;
    if (!data) {
        const char *named = hd_kube_text(entry, key);
        if (named && access(named, R_OK) < 0)
            return hd_fail(err, errno, "correct the path in kubeconfig", "%s %s", key, named);
        *path = named;
        return 0;
    }
    HD_AUTO(text) char *unwrapped = hd_alloc(strlen(data) + 1, 1);
    for (char *to = unwrapped; *data; data++)
        if (!strchr(" \r\n", *data))
            *to++ = *data;
    size_t len;
    HD_AUTO(memory) void *pem = hd_base64_decode(unwrapped, &len);
    return pem ? keep_in_memory(self, pem, len, path, err)
               : hd_refuse(err, "fetch your kubeconfig again", "its %s is not base64", data_key);
}

static void describe_plugin_call(const hd_kube_context *context, const json_t *plugin,
                                 bool is_interactive, hd_env *env)
{
    const json_t *item;
    HD_EACH_ITEM (json_object_get(plugin, "env"), item)
        if (hd_kube_text(item, "name"))
            hd_env_set(env, hd_kube_text(item, "name"), hd_json_text(item, "value", ""));
    HD_AUTO(json) json_t *cluster = NULL;
    if (hd_json_flag(plugin, "provideClusterInfo")) {
        cluster = json_copy(context->cluster);
        const json_t *extension = hd_kube_find(json_object_get(cluster, "extensions"), "name",
                                               "client.authentication.k8s.io/exec");
        json_object_set(cluster, "config", json_object_get(extension, "extension"));
        json_object_del(cluster, "extensions");
    }
    HD_AUTO(json)
    json_t *call =
        json_pack("{ss ss s{sb sO*}}", "apiVersion", hd_json_text(plugin, "apiVersion", ""), "kind",
                  "ExecCredential", "spec", "interactive", is_interactive, "cluster", cluster);
    HD_AUTO(text) char *text = hd_json_line(call);
    hd_env_set(env, "KUBERNETES_EXEC_INFO", text);
}

/* Its stderr is ours, since it may show a code or an address at which to log in. */
static json_t *run_plugin(const hd_kube_context *context, const json_t *plugin, hd_error *err)
{
    const char *name = hd_json_text(plugin, "command", "");
    HD_AUTO(strings) hd_strings words = {0};
    hd_strings_add(&words, name);
    const json_t *item;
    HD_EACH_ITEM (json_object_get(plugin, "args"), item)
        hd_strings_take(&words, hd_copy(json_string_value(item))
                                    ?: hd_must(json_dumps(item, JSON_ENCODE_ANY)));
    bool is_interactive =
        isatty(STDIN_FILENO) && !hd_equal(hd_kube_text(plugin, "interactiveMode"), "Never");
    HD_AUTO(env) hd_env env = {0};
    describe_plugin_call(context, plugin, is_interactive, &env);
    HD_AUTO(memory) char **envp = hd_env_list(&env);
    HD_AUTO(fd) int out = memfd_create("stdout", MFD_CLOEXEC);
    HD_AUTO(fd) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    HD_AUTO(text) char *program = hd_process_find(name, getenv("PATH"), ".", X_OK);
    pid_t pid = !program ? -1
                         : hd_process_spawn(&(hd_spawn){program, words.items, envp, NULL, out,
                                                        STDERR_FILENO, .keeps_group = true,
                                                        .stdin_fd = is_interactive ? 0 : nothing});
    if (pid < 0) {
        hd_fail(err, errno, hd_kube_text(plugin, "installHint") ?: "install it, and put it on PATH",
                "starting %s, which kubeconfig names for logging in", name);
        err->cause = EACCES;
        return NULL;
    }
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    hd_error ignored;
    HD_AUTO(text) char *path = hd_format("/proc/self/fd/%d", out);
    HD_AUTO(text) char *text = status ? NULL : hd_file_read(path, HD_MIB, NULL, &ignored);
    HD_AUTO(json) json_t *answer = text ? json_loads(text, 0, NULL) : NULL;
    if (hd_kube_text(answer, "status.token") || hd_kube_text(answer, "status.clientKeyData"))
        return json_incref(json_object_get(answer, "status"));
    HD_AUTO(text) char *end = hd_process_describe_end(status);
    hd_fail(err, 0, "log in again, as you would for kubectl",
            "%s, which kubeconfig names for logging in, %s", name,
            status ? end : "printed no credentials");
    return NULL;
}

static int ask_plugin(hd_kube_credentials *self, const json_t *plugin, hd_error *err)
{
    HD_AUTO(json) json_t *answer = run_plugin(self->context, plugin, err);
    const char *certificate = hd_kube_text(answer, "clientCertificateData");
    const char *key = hd_kube_text(answer, "clientKeyData");
    if (!answer ||
        (certificate && key &&
         (keep_in_memory(self, certificate, strlen(certificate), &self->certificate, err) < 0 ||
          keep_in_memory(self, key, strlen(key), &self->key, err) < 0)))
        return -1;
    hd_replace(&self->token, hd_kube_text(answer, "token"));
    self->expires_ms =
        hd_clock_parse_utc_ms(hd_json_text(answer, "expirationTimestamp", "")) ?: INT64_MAX;
    return 0;
}

static int load(hd_kube_credentials *self, hd_error *err)
{
    const json_t *user = self->context->user;
    if (hd_crypto_load(err) < 0 ||
        find_pem(self, self->context->cluster, "certificate-authority", &self->authorities, err) <
            0 ||
        find_pem(self, user, "client-certificate", &self->certificate, err) < 0 ||
        find_pem(self, user, "client-key", &self->key, err) < 0)
        return -1;
    const char *token =
        hd_kube_text(user, "token") ?: hd_kube_text(user, "auth-provider.config.id-token");
    const char *file = hd_kube_text(user, "tokenFile");
    if (!token && !file && hd_kube_text(user, "exec.command"))
        return ask_plugin(self, json_object_get(user, "exec"), err);
    HD_AUTO(text) char *read = file ? hd_file_read(file, HD_MIB, NULL, err) : NULL;
    if (file && !read)
        return -1;
    free(self->token);
    self->token = read || token ? hd_text_trimmed(read ?: token) : NULL;
    self->expires_ms = INT64_MAX;
    return 0;
}

static int add_header(hd_strings *headers, const char *start, const char *value, hd_error *err)
{
    if (value && strpbrk(value, "\r\n"))
        return hd_refuse(err, "put it on one line",
                         "a token or a name in kubeconfig has a line break");
    if (value)
        hd_strings_take(headers, hd_format("%s %s", start, value));
    return 0;
}

int hd_kube_credentials_apply(hd_kube_credentials *self, hd_strings *headers,
                              hd_server_access *access, hd_error *err)
{
    const json_t *user = self->context->user, *group;
    /* As in kubectl, none are sent in the clear. */
    if (!hd_starts_with(hd_json_text(self->context->cluster, "server", ""), "http://")) {
        HD_AUTO(lock) hd_lock *held = hd_lock_take(&self->lock);
        if ((hd_clock_wall_ms() + EXPIRY_MARGIN_MS >= self->expires_ms && load(self, err) < 0) ||
            add_header(headers, "Authorization: Bearer", self->token, err) < 0)
            return -1;
        access->authorities = self->authorities;
        access->certificate = self->certificate;
        access->key = self->key;
    }
    HD_EACH_ITEM (json_object_get(user, "as-groups"), group)
        if (add_header(headers, "Impersonate-Group:", json_string_value(group), err) < 0)
            return -1;
    return add_header(headers, "Impersonate-User:", hd_kube_text(user, "as"), err);
}

bool hd_kube_credentials_expire(hd_kube_credentials *self)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&self->lock);
    self->expires_ms = 0;
    return hd_kube_text(self->context->user, "tokenFile") ||
           hd_kube_text(self->context->user, "exec.command");
}
