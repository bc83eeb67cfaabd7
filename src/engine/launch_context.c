#include "engine/launch_context.h"

#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "fs/fs.h"
#include "fs/s3/export.h"
#include "hadoop/config/config.h"
#include "hadoop/security/kerberos.h"
#include "job/file.h"
#include "job/option.h"

#define CA_BUNDLE "HOWDAH_CA_BUNDLE"
/* `aws configure export-credentials` sets this. */
#define EXPIRATION "AWS_CREDENTIAL_EXPIRATION"

static bool is_on_s3(const char *url)
{
    return url && (hd_starts_with(url, "s3://") || hd_starts_with(url, "s3a://"));
}

static bool uses_s3(const hd_job *job)
{
    return is_on_s3(job->store) || is_on_s3(job->checkpoint_dir) || is_on_s3(job->resumes);
}

static void pass_on(hd_job *job, const char *const *names)
{
    for (; *names; names++)
        if (hd_getenv(*names) && !json_object_get(job->env, *names))
            hd_json_set_text(job->env, *names, hd_getenv(*names));
}

int hd_launch_context_check(hd_job *job, hd_error *err)
{
    if (hd_fs_local_path(job->store)) {
        hd_refuse(err, "give --store an hdfs:// or s3:// URL, or leave it and HOWDAH_STORE out",
                  "the cluster's nodes cannot reach the store %s", job->store);
        return hd_job_locate(job, NULL, "store", err);
    }
    if (job->checkpoint_dir && hd_fs_local_path(job->checkpoint_dir))
        hd_say("the checkpoint directory %s is a path, so every node must have it mounted",
               job->checkpoint_dir);
    hd_launch_context_add_settings(job);
    return 0;
}

static void warn_of_temporary_keys(const char *end)
{
    hd_say("the run gets your temporary AWS keys, and will lose S3 when they expire%s%s; a "
           "longer one needs a role on the nodes, or keys that last",
           end ? " at " : "", end ?: "");
}

void hd_launch_context_add_settings(hd_job *job)
{
    pass_on(job, (const char *[]){"HOWDAH_SPOOL_LIMIT", "HOWDAH_FS_TIMEOUT", "HOWDAH_UNPACK_LIMIT",
                                  "HOWDAH_SAVE_TIMEOUT", NULL});
    if (!uses_s3(job))
        return;
    pass_on(job, (const char *[]){"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
                                  "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL",
                                  "AWS_ENDPOINT_URL_S3", "HOWDAH_AWS_METADATA",
                                  "AWS_EC2_METADATA_SERVICE_ENDPOINT", NULL});
    if (hd_json_text(job->env, "AWS_SESSION_TOKEN", NULL))
        warn_of_temporary_keys(hd_getenv(EXPIRATION));
}

static bool sets_any(const hd_job *job, const char *const *names)
{
    while (*names && !json_object_get(job->env, *names))
        names++;
    return *names != NULL;
}

int hd_launch_context_add_aws(json_t *launch_context, const hd_job *job, hd_error *err)
{
    if (!uses_s3(job) || sets_any(job, (const char *[]){"AWS_PROFILE", "AWS_CONFIG_FILE",
                                                        "AWS_SHARED_CREDENTIALS_FILE", NULL}))
        return 0;
    bool has_keys =
        sets_any(job, (const char *[]){"AWS_ACCESS_KEY_ID", "HOWDAH_AWS_METADATA", NULL});
    bool is_temporary;
    HD_AUTO(text) char *profile = hd_aws_profile_export(!has_keys, &is_temporary, err);
    if (profile && *profile)
        hd_json_set_text(launch_context, "aws", profile);
    if (profile && is_temporary)
        warn_of_temporary_keys(NULL);
    return profile ? 0 : -1;
}

json_t *hd_launch_context_pack(const hd_job *job, const hd_run *run, hd_error *err)
{
    const char *bundle = hd_getenv(CA_BUNDLE);
    HD_AUTO(text) char *authorities = bundle ? hd_file_read(bundle, HD_MIB, NULL, err) : NULL;
    if (bundle && !authorities) {
        hd_wrap(err, CA_BUNDLE);
        return NULL;
    }
    HD_AUTO(json) json_t *description = hd_job_to_json_with_secrets(job);
    HD_AUTO(text) char *text = hd_must(json_dumps(description, JSON_ENSURE_ASCII));
    return hd_must(json_pack("{ss ss ss so s{sO* sO*}}", "id", run->id, "secret", run->secret,
                             "job", text, "authorities", hd_json_string(authorities), "provenance",
                             "git", json_object_get(job->provenance, "git"), "environment",
                             json_object_get(job->provenance, "environment")));
}

static int export_settings(const json_t *launch_context, json_t *variables, const char *scratch,
                           hd_error *err)
{
    const char *profile = hd_json_text(launch_context, "aws", NULL);
    HD_AUTO(text) char *profile_path = hd_format("%s/aws-config", scratch);
    if (profile && hd_file_replace(profile_path, profile, strlen(profile), 0600, err) < 0)
        return -1;
    if (profile)
        setenv("AWS_CONFIG_FILE", profile_path, 1);
    const char *name;
    const json_t *value;
    json_object_foreach (variables, name, value)
        if (hd_starts_with(name, "HOWDAH_") || hd_starts_with(name, "AWS_"))
            setenv(name, json_string_value(value), 1);
    const char *authorities = hd_json_text(launch_context, "authorities", NULL);
    if (!authorities)
        return 0;
    HD_AUTO(text) char *path = hd_format("%s/authorities.pem", scratch);
    setenv(CA_BUNDLE, path, 1);
    return hd_file_replace(path, authorities, strlen(authorities), 0600, err);
}

int hd_launch_context_unpack(const json_t *launch_context, const char *scratch, bool shares_files,
                             hd_job **job, hd_run **run, hd_error *err)
{
    const char *text = hd_json_text(launch_context, "job", "");
    *job = hd_job_new();
    if (hd_job_parse(*job, text, strlen(text), "the job", NULL, err) < 0 ||
        hd_job_resolve(*job, err) < 0 ||
        export_settings(launch_context, (*job)->env, scratch, err) < 0)
        return -1;
    (*job)->provenance = json_incref(json_object_get(launch_context, "provenance")) ?: json_null();
    *run = hd_run_at((*job)->store, hd_json_text(launch_context, "id", ""));
    (*run)->secret = hd_copy(hd_json_text(launch_context, "secret", ""));
    free((*run)->dir);
    (*run)->dir = hd_format("%s/record", scratch);
    if (hd_dir_make((*run)->dir, 0700, err) < 0)
        return -1;
    /* Without code, a task's own directory has links to what is in this one. */
    if (shares_files &&
        (!hd_job_has_own_workdir(*job) || (!(*job)->code && hd_is_dir((*job)->workdir))))
        return 0;
    free((*job)->workdir);
    (*job)->workdir = hd_format("%s/work", scratch);
    return hd_dir_make((*job)->workdir, 0700, err);
}

int hd_launch_context_add_hadoop(json_t *launch_context, hd_error *err)
{
    HD_AUTO(text) char *settings = hd_hadoop_config_export(err);
    HD_AUTO(text) char *user = hd_kerberos_is_required() ? NULL : hd_hadoop_user();
    hd_json_set_text(launch_context, "hadoop", settings);
    hd_json_set_text(launch_context, "user", user);
    return settings ? 0 : -1;
}

int hd_launch_context_use_hadoop(const json_t *launch_context, const char *scratch, hd_error *err)
{
    const char *settings = hd_json_text(launch_context, "hadoop", "");
    HD_AUTO(text) char *path = hd_format("%s/hadoop-settings", scratch);
    setenv(HD_HADOOP_SETTINGS, path, 1);
    /* Without Kerberos, a cluster runs every user's processes under its own account. */
    const char *user = hd_json_text(launch_context, "user", NULL);
    if (user)
        setenv("HADOOP_USER_NAME", user, 1);
    return hd_file_replace(path, settings, strlen(settings), 0600, err);
}
