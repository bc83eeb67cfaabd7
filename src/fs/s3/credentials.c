#include "fs/s3/credentials.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "fs/driver.h"
#include "fs/http/request.h"
#include "fs/s3/profile.h"

#define METADATA_ADDRESS "http://169.254.169.254"
#define ROLES_PATH "meta-data/iam/security-credentials/"

void hd_drop_aws_credentials(hd_aws_credentials *credentials)
{
    free(credentials->key);
    free(credentials->secret);
    free(credentials->token);
    *credentials = (hd_aws_credentials){0};
}

static bool fits_a_header(const char *text)
{
    while (text && *text && !iscntrl((unsigned char)*text))
        text++;
    return !text || !*text;
}

int hd_aws_credentials_set(hd_aws_credentials *credentials, const char *key, const char *secret,
                           const char *token, const char *origin, hd_error *err)
{
    hd_drop_aws_credentials(credentials);
    if (!key != !secret)
        return hd_refuse(err, "give both, or neither", "there is %s in %s",
                         key ? "an access key but no secret key" : "a secret key but no access key",
                         origin);
    if (key)
        *credentials =
            (hd_aws_credentials){hd_text_trimmed(key), hd_text_trimmed(secret),
                                 token && *token ? hd_text_trimmed(token) : NULL, origin};
    if (fits_a_header(credentials->key) && fits_a_header(credentials->token))
        return 0;
    return hd_refuse(err, "copy it again, as one line", "a key in %s has a line break", origin);
}

/* Both a credential_process and the metadata service answer in this form. */
static int parse_document(json_t *document, const char *origin, hd_aws_credentials *found,
                          hd_error *err)
{
    const char *key = hd_json_text(document, "AccessKeyId", NULL);
    if (!key)
        return hd_fail(err, 0, NULL, "%s gave no JSON with an AccessKeyId", origin);
    const char *token =
        hd_json_text(document, "SessionToken", hd_json_text(document, "Token", NULL));
    if (hd_aws_credentials_set(found, key, hd_json_text(document, "SecretAccessKey", NULL), token,
                               origin, err) < 0)
        return -1;
    found->expires_ms = hd_clock_parse_utc_ms(hd_json_text(document, "Expiration", ""));
    return 0;
}

static int ask_process(const char *command, hd_aws_credentials *found, hd_error *err)
{
    const char *origin = "the profile's credential_process";
    FILE *output = popen(command, "re");
    if (!output)
        return hd_fail(err, errno, NULL, "starting %s", origin);
    HD_AUTO(json) json_t *document = json_loadf(output, 0, NULL);
    /* -1 means only that another part of this process reaped it. */
    int status = pclose(output);
    if (status > 0)
        return hd_fail(err, 0, "run it by hand to see why", "%s failed with status %d", origin,
                       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return parse_document(document, origin, found, err);
}

static char *ask_metadata_for(const char *method, const char *path, const char *header,
                              hd_error *err)
{
    const char *base = hd_getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT") ?: METADATA_ADDRESS;
    HD_AUTO(text)
    char *url = hd_format("%s%slatest/%s", base, hd_ends_with(base, "/") ? "" : "/", path);
    HD_AUTO(strings) hd_strings headers = {0};
    hd_strings_add(&headers, header);
    HD_AUTO(reply) hd_reply reply = {0};
    if (hd_request_send(&(hd_request){method, url, &headers, .direct = true}, &reply, err) == 0) {
        if (hd_reply_ok(&reply))
            return hd_text_trimmed(reply.body);
        hd_fs_fail_as(err, hd_reply_cause(&reply) == EAGAIN ? EAGAIN : EACCES, NULL, "HTTP %ld",
                      reply.status);
    }
    hd_wrap(err, "asking the instance's metadata for credentials");
    hd_hint(err, "give the instance a role, or unset HOWDAH_AWS_METADATA");
    return NULL;
}

/* Version 2 of the service: a session first, then the role's name, then its keys. */
static int ask_metadata(hd_aws_credentials *found, hd_error *err)
{
    HD_AUTO(text)
    char *session =
        ask_metadata_for("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60", err);
    if (!session)
        return -1;
    HD_AUTO(text)
    char *header =
        hd_format("X-aws-ec2-metadata-token: %.*s", (int)strcspn(session, "\r\n"), session);
    HD_AUTO(text) char *role = ask_metadata_for("GET", ROLES_PATH, header, err);
    if (!role)
        return -1;
    HD_AUTO(text) char *encoded_role = hd_url_encode(role, false);
    HD_AUTO(text) char *path = hd_format(ROLES_PATH "%s", encoded_role);
    HD_AUTO(text) char *text = ask_metadata_for("GET", path, header, err);
    HD_AUTO(json) json_t *document = text ? json_loads(text, 0, NULL) : NULL;
    return text ? parse_document(document, "the instance's metadata", found, err) : -1;
}

static bool is_on(const char *variable)
{
    const char *value = hd_getenv(variable) ?: "";
    return hd_equal(value, "1") || strcasecmp(value, "true") == 0;
}

int hd_aws_credentials_find(hd_aws_credentials *found, hd_error *err)
{
    const char *key = hd_getenv("AWS_ACCESS_KEY_ID"), *secret = hd_getenv("AWS_SECRET_ACCESS_KEY");
    if (key || secret)
        return hd_aws_credentials_set(found, key, secret, hd_getenv("AWS_SESSION_TOKEN"),
                                      "the AWS_* variables", err);
    HD_AUTO(json) json_t *profile = hd_aws_profile(err);
    if (!profile)
        return -1;
    key = hd_json_text(profile, "aws_access_key_id", NULL);
    secret = hd_json_text(profile, "aws_secret_access_key", NULL);
    const char *command = hd_json_text(profile, "credential_process", NULL);
    /* Any keys beside a role are those that assume it, and would act as someone else. */
    if (json_object_get(profile, "role_arn") ||
        (!key && !command &&
         (json_object_get(profile, "sso_session") || json_object_get(profile, "sso_start_url"))))
        return hd_refuse(err, "run: eval \"$(aws configure export-credentials --format env)\"",
                         "the AWS profile \"%s\" assumes a role or uses single sign-on, which "
                         "Howdah does not do",
                         hd_aws_profile_name());
    if (!key && command)
        return ask_process(command, found, err);
    if (!key && is_on("HOWDAH_AWS_METADATA") && !is_on("AWS_EC2_METADATA_DISABLED"))
        return ask_metadata(found, err);
    return hd_aws_credentials_set(found, key, secret,
                                  hd_json_text(profile, "aws_session_token", NULL),
                                  "the AWS profile", err);
}
