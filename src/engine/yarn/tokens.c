#include "engine/yarn/tokens.h"

#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "engine/hadoop.h"
#include "engine/yarn/container.h"
#include "fs/hdfs/tokens.h"
#include "hadoop/config/config.h"
#include "hadoop/rpc/manager.h"
#include "hadoop/security/kerberos.h"

static hd_credentials *kept;

void hd_yarn_list_filesystems(const hd_job *job, const char *runtime_url, hd_strings *urls)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(&(hd_error){0});
    HD_AUTO(text) char *usual = config ? hd_hadoop_get(config, "fs.defaultFS") : NULL;
    /* NodeManagers put logs there in the user's name. */
    HD_AUTO(text)
    char *logs = config ? hd_hadoop_get(config, "yarn.nodemanager.remote-app-log-dir") : NULL;
    const char *all[] = {usual, logs, runtime_url, job->store, job->checkpoint_dir};
    for (size_t i = 0; i < HD_COUNT(all); i++)
        if (all[i])
            hd_strings_add(urls, all[i]);
    hd_strings_extend(urls, &hd_hadoop_options_of(job)->filesystems);
}

bool hd_yarn_tokens_life(const hd_credentials *tokens, int64_t *issued_ms, int64_t *max_ms)
{
    *max_ms = INT64_MAX;
    const hd_token *token;
    for (size_t i = 0; (token = hd_credentials_token_at(tokens, i)); i++) {
        int64_t issued, max;
        if (hd_token_life(token, &issued, &max) && max < *max_ms)
            *issued_ms = issued, *max_ms = max;
    }
    return *max_ms < INT64_MAX;
}

int hd_yarn_gather_tokens(const hd_job *job, const char *runtime_url, hd_credentials *into,
                          hd_error *err)
{
    if (!hd_kerberos_is_required())
        return 0;
    HD_AUTO(text) char *renewer = hd_manager_principal(err);
    if (!renewer)
        return -1;
    HD_AUTO(strings) hd_strings urls = {0};
    hd_yarn_list_filesystems(job, runtime_url, &urls);
    for (size_t i = 0; i < urls.count; i++)
        if (hd_hdfs_add_token(urls.items[i], renewer, into, err) < 0)
            return -1;
    /* Most runs on a cluster that has a KMS never enter an encryption zone. */
    hd_error problem = {0};
    for (size_t i = 0; i < urls.count; i++)
        if (hd_hdfs_add_kms_token(urls.items[i], renewer, into, &problem) < 0) {
            hd_say("the run cannot use encryption zones: %s%s%s", problem.text,
                   problem.hint[0] ? "; " : "", problem.hint);
            break;
        }
    int64_t issued_ms, max_ms;
    if (!hd_hadoop_options_of(job)->keytab && hd_yarn_tokens_life(into, &issued_ms, &max_ms) &&
        (!job->timeout_ms || job->timeout_ms > max_ms - issued_ms))
        hd_say("the run will lose HDFS after %s, when its tokens end; a longer one needs --keytab",
               hd_show_duration(max_ms - issued_ms).text);
    return 0;
}

int hd_yarn_keep_tokens(const hd_credentials *credentials, hd_error *err)
{
    HD_AUTO(text) char *path = hd_format("%s/" HD_YARN_TOKEN_FILE, hd_own_container()->scratch);
    if (!kept)
        setenv("HADOOP_TOKEN_FILE_LOCATION", path, 1);
    hd_credentials_free(kept);
    kept = hd_credentials_new();
    /* With that one, a task could act as the coordinator. */
    hd_credentials_merge_tokens(kept, credentials, HD_AM_TOKEN);
    size_t len;
    HD_AUTO(memory) void *bytes = hd_credentials_format(kept, &len);
    return hd_file_replace(path, bytes, len, 0600, err);
}

hd_credentials *hd_yarn_slot_tokens(void)
{
    hd_credentials *tokens = hd_credentials_new();
    hd_credentials_merge_tokens(tokens, kept, NULL);
    return tokens;
}
