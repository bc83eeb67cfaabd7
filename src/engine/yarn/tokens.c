#include "fs/webhdfs/tokens.h"
#include "base/file.h"
#include "engine/yarn/yarn.h"
#include "fs/fs.h"
#include "hadoop/kerberos.h"
#include "hadoop/manager.h"

#define TOKEN_FILE "tokens"

int hd_yarn_log_in(const hd_job *job, hd_error *err)
{
    if (job->principal && !job->keytab)
        return hd_refuse(err, "give --keytab too, or run `kinit` as that principal",
                         "--principal chooses from a keytab");
    if (job->keytab && hd_kerberos_use_keytab(job->keytab, job->principal, err) < 0)
        return hd_job_locate(job, NULL, "keytab", err);
    return 0;
}

int hd_yarn_gather_tokens(const hd_job *job, const char *runtime_url, hd_credentials *into,
                          hd_error *err)
{
    if (!hd_kerberos_is_required())
        return 0;
    HD_AUTO(text) char *renewer = hd_manager_principal(err);
    /* NodeManagers put logs on the default filesystem in the user's name. */
    HD_AUTO(text) char *home = renewer ? hd_hdfs_home(err) : NULL;
    const char *urls[] = {home, runtime_url, job->store, job->checkpoint_dir};
    for (size_t i = 0; home && i < HD_COUNT(urls); i++)
        if (urls[i] && hd_hdfs_add_token(urls[i], renewer, into, err) < 0)
            return -1;
    for (size_t i = 0; home && i < job->filesystems.count; i++)
        if (hd_fs_check(job->filesystems.items[i], err) < 0 ||
            hd_hdfs_add_token(job->filesystems.items[i], renewer, into, err) < 0)
            return hd_job_locate(job, NULL, "filesystem", err);
    return home ? 0 : -1;
}

hd_credentials *hd_yarn_slot_tokens(void)
{
    hd_credentials *tokens = hd_credentials_new();
    /* With that one, a task could act as the coordinator. */
    hd_credentials_merge_tokens(tokens, hd_own_container.credentials, HD_AM_TOKEN);
    return tokens;
}

int hd_yarn_keep_tokens(hd_error *err)
{
    HD_AUTO(credentials) hd_credentials *tokens = hd_yarn_slot_tokens();
    size_t len;
    HD_AUTO(memory) void *bytes = hd_credentials_format(tokens, &len);
    HD_AUTO(text) char *path = hd_format("%s/" TOKEN_FILE, hd_own_container.scratch);
    setenv("HADOOP_TOKEN_FILE_LOCATION", path, 1);
    return hd_file_replace(path, bytes, len, 0600, err);
}
