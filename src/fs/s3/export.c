#include "fs/s3/export.h"

#include "base/text.h"
#include "fs/s3/profile.h"
#include "fs/s3/providers.h"

enum { LONGEST_ROLE_CHAIN = 8 };

static void add_setting(hd_strings *lines, const char *name, const char *value)
{
    if (value)
        hd_strings_take(lines, hd_format("%s = %s\n", name, value));
}

static void copy_settings(hd_strings *lines, const json_t *profile, const char *const *names)
{
    for (; *names; names++)
        add_setting(lines, *names, hd_json_text(profile, *names, NULL));
}

static void add_keys(hd_strings *lines, const char *key, const char *secret, const char *token,
                     bool *is_temporary)
{
    add_setting(lines, "aws_access_key_id", key);
    add_setting(lines, "aws_secret_access_key", secret);
    add_setting(lines, "aws_session_token", token);
    *is_temporary = token != NULL;
}

/* Follows read_profile in providers.c. Returns 1, or 0 if the keys need this machine. */
static int add_source_of_keys(hd_strings *lines, const json_t *profile, int depth,
                              bool *is_temporary, hd_error *err)
{
    const char *key = hd_json_text(profile, "aws_access_key_id", NULL);
    if (!json_object_get(profile, "role_arn") || (depth && key)) {
        add_keys(lines, key, hd_json_text(profile, "aws_secret_access_key", NULL),
                 hd_json_text(profile, "aws_session_token", NULL), is_temporary);
        return key || !json_object_get(profile, "credential_process");
    }
    if (json_object_get(profile, "web_identity_token_file") || depth == LONGEST_ROLE_CHAIN)
        return 0;
    copy_settings(lines, profile,
                  (const char *[]){"role_arn", "role_session_name", "external_id",
                                   "duration_seconds", "credential_source", NULL});
    const char *name = hd_json_text(profile, "source_profile", NULL);
    if (!name)
        return 1;
    HD_AUTO(json) json_t *source = hd_aws_profile_named(name, err);
    hd_strings_take(lines,
                    hd_format("source_profile = source%d\n[profile source%d]\n", depth, depth));
    return source ? add_source_of_keys(lines, source, depth + 1, is_temporary, err) : -1;
}

static int add_credentials(hd_strings *lines, const json_t *profile, bool *is_temporary,
                           hd_error *err)
{
    HD_AUTO(strings) hd_strings source = {0};
    int is_portable = add_source_of_keys(&source, profile, 0, is_temporary, err);
    if (is_portable > 0)
        hd_strings_extend(lines, &source);
    if (is_portable)
        return HD_MIN(is_portable, 0);
    HD_AUTO(aws_credentials) hd_aws_credentials now = {0};
    if (hd_aws_credentials_find(&now, err) < 0)
        return -1;
    add_keys(lines, now.key, now.secret, now.token, is_temporary);
    return 0;
}

char *hd_aws_profile_export(bool with_keys, bool *is_temporary, hd_error *err)
{
    *is_temporary = false;
    HD_AUTO(json) json_t *profile = hd_aws_profile(err);
    if (!profile || !json_object_size(profile))
        return profile ? hd_copy("") : NULL;
    HD_AUTO(strings) hd_strings lines = {0};
    hd_strings_add(&lines, "[services endpoints]\n");
    add_setting(&lines, "s3 =\n  endpoint_url", hd_json_text(profile, "s3.endpoint_url", NULL));
    add_setting(&lines, "sts =\n  endpoint_url", hd_json_text(profile, "sts.endpoint_url", NULL));
    hd_strings_add(&lines, lines.count > 1 ? "[default]\nservices = endpoints\n" : "[default]\n");
    copy_settings(&lines, profile, (const char *[]){"region", "endpoint_url", NULL});
    add_setting(&lines, "s3 =\n  addressing_style",
                hd_json_text(profile, "s3.addressing_style", NULL));
    if (with_keys && add_credentials(&lines, profile, is_temporary, err) < 0)
        return NULL;
    return hd_strings_join(&lines, "");
}
