#include "engine/hadoop.h"

#include "fs/fs.h"
#include "fs/hdfs/home.h"
#include "hadoop/config/config.h"
#include "hadoop/security/kerberos.h"

#define FIELD(type, field) HD_GROUP_FIELD(type, hd_hadoop_options, field)

static const hd_option rows[] = {
    {"filesystem", 0, "URL", "one more HDFS that tasks need a token for; repeatable",
     FIELD(LIST, filesystems)},
    {"keytab", 0, "FILE", "log in to Kerberos with this, for as long as the run lasts",
     FIELD(PATH, keytab), .secrecy = HD_NAMES_SECRET_FILE,
     .doctor_help = "log in to Kerberos with this"},
    {"principal", 0, "NAME", "which of the keytab's (default: the first)", FIELD(TEXT, principal),
     .doctor_help = "which of the keytab's (default: the first)"},
    {0},
};

hd_option_group hd_hadoop_option_group = {rows, sizeof(hd_hadoop_options)};

const hd_hadoop_options *hd_hadoop_options_of(const hd_job *job)
{
    return hd_option_group_values(&hd_hadoop_option_group, job);
}

int hd_hadoop_log_in(const hd_job *job, hd_error *err)
{
    const hd_hadoop_options *options = hd_hadoop_options_of(job);
    if (options->principal && !options->keytab)
        return hd_refuse(err, "give --keytab too, or run `kinit` as that principal",
                         "--principal chooses from a keytab");
    /* The coordinator would get its tokens in the name of the keytab's far mightier owner. */
    if (options->keytab && hd_getenv("HADOOP_PROXY_USER"))
        return hd_refuse(err, "run `kinit -kt` instead, so that the keytab stays on this machine",
                         "--keytab cannot be used with HADOOP_PROXY_USER");
    if (options->keytab && hd_kerberos_use_keytab(options->keytab, options->principal, err) < 0)
        return hd_job_locate(job, NULL, "keytab", err);
    for (size_t i = 0; i < options->filesystems.count && hd_kerberos_is_required(); i++) {
        const char *url = options->filesystems.items[i];
        if (hd_fs_local_path(url))
            hd_refuse(err, "write it as hdfs://NAME", "%s is not a URL", url);
        if (hd_fs_local_path(url) || hd_fs_check(url, err) < 0)
            return hd_job_locate(job, NULL, "filesystem", err);
    }
    return 0;
}

char *hd_hadoop_default_bucket(void)
{
    hd_error ignored; /* any use of the default filesystem will say */
    const hd_hadoop_config *config = hd_hadoop_config_current(&ignored);
    HD_AUTO(text) char *root = config ? hd_hadoop_get(config, "fs.defaultFS") : NULL;
    HD_AUTO(url) hd_url parsed = {0};
    return root && hd_starts_with(root, "s3a://") && hd_url_parse(root, &parsed, &ignored) == 0
               ? hd_format("s3a://%s/", parsed.authority)
               : NULL;
}

/* Where Hadoop's own client has it. */
static char *home_in_bucket(const char *bucket, hd_error *err)
{
    HD_AUTO(url) hd_url root = {0};
    HD_AUTO(text)
    char *user = hd_url_parse(bucket, &root, err) < 0 ? NULL : hd_hdfs_user(&root, err);
    return user ? hd_format("%suser/%s", bucket, user) : NULL;
}

char *hd_hadoop_default_store(hd_error *err)
{
    HD_AUTO(text) char *bucket = hd_hadoop_default_bucket();
    HD_AUTO(text) char *home = bucket ? home_in_bucket(bucket, err) : hd_hdfs_home(err);
    return home ? hd_format("%s/.howdah", home) : NULL;
}
