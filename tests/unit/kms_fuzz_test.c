/* The KMS's client, with a stand-in for HTTP that gives seeded, damaged replies. */
#include "fuzz.h"

#include <errno.h>

#include "base/file.h"
#include "fs/driver.h"
#include "fs/hdfs/kms.h"
#include "fs/http/request.h"

#define PROVIDER "kms://https@127.0.0.2;127.0.0.3:9600/kms"
#define KEY "{\"name\": \"k\", \"versionName\": \"EK\", \"material\": \"-_-_MDEyMzQ1Njc4OWFiYw\"}"

static struct {
    const char *body, *dead_server;
    long status;
    bool damages;
    char url[512], headers[512];
} stand_in;

char *hd_request_host(const char *url)
{
    const char *start = strstr(url, "://") + 3;
    return hd_copy_part(start, strcspn(start, "/"));
}

int hd_request_send(const hd_request *request, hd_reply *reply, hd_error *err)
{
    hd_drop_reply(reply);
    if (stand_in.dead_server && hd_starts_with(request->url, stand_in.dead_server))
        return hd_fs_fail(err, ECONNREFUSED, NULL);
    HD_AUTO(text) char *headers = hd_strings_join(request->headers, "\n");
    snprintf(stand_in.url, sizeof stand_in.url, "%s", request->url);
    snprintf(stand_in.headers, sizeof stand_in.headers, "%s", headers);
    HD_AUTO(packet) hd_packet body = {0};
    hd_put_bytes(&body, hd_bytes_of(stand_in.body));
    if (stand_in.damages)
        mutate(&body);
    *reply = (hd_reply){stand_in.status, .body = hd_bytes_copy(hd_packet_bytes(&body)), body.len};
    return 0;
}

static void answer_with(long status, const char *body, bool damages)
{
    stand_in = (__typeof__(stand_in)){body, NULL, status, damages};
}

static int decrypt(const char *provider, hd_file_key *key, hd_error *err)
{
    Hd__Hdfs__Encryption encryption = HD__HDFS__ENCRYPTION__INIT;
    encryption.iv = encryption.encrypted_key = hd_bytes_to_proto(hd_bytes_of("sixteen bytes..."));
    encryption.key_name = "k";
    encryption.key_version = "k/?@0";
    return hd_kms_decrypt(provider, &encryption, key, err);
}

TEST(a_dead_server_is_passed_over)
{
    answer_with(200, KEY, false);
    stand_in.dead_server = "https://127.0.0.2:9600/";
    hd_file_key key;
    hd_error err;
    assert_int_equal(decrypt(PROVIDER, &key, &err), 0);
    assert_memory_equal(key.bytes,
                        "\xfb\xff\xbf"
                        "0123456789abc",
                        16);
    assert_string_equal(stand_in.url, "https://127.0.0.3:9600/kms/v1/keyversion/k%2F%3F%400/_eek"
                                      "?eek_op=decrypt&user.name=someone");
    assert_int_equal(decrypt("jceks://file/keys", &key, &err), -1);
    assert_int_equal(err.cause, ENOTSUP);
}

static void use_token_for(const char *service, char *path)
{
    HD_AUTO(credentials) hd_credentials *tokens = hd_credentials_new();
    hd_token token = {hd_bytes_of("who we are"), hd_bytes_of("the password"),
                      hd_bytes_of(HD_KMS_TOKEN), hd_bytes_of(service)};
    hd_credentials_put_token(tokens, service, &token);
    size_t len;
    HD_AUTO(memory) void *bytes = hd_credentials_format(tokens, &len);
    assert_int_equal(hd_file_replace(path, bytes, len, 0600, &(hd_error){0}), 0);
    setenv("HADOOP_TOKEN_FILE_LOCATION", path, 1);
}

TEST(a_token_goes_only_to_its_own_kms)
{
    char path[] = "/tmp/howdah-tokens-XXXXXX";
    close(mkstemp(path));
    const char *const services[] = {PROVIDER, "127.0.0.2:9600", "127.0.0.2:9601",
                                    "kms://https@127.0.0.4:9600/kms"};
    for (size_t i = 0; i < HD_COUNT(services); i++) {
        use_token_for(services[i], path);
        answer_with(403, "<html>Forbidden</html>", false);
        stand_in.dead_server = "https://127.0.0.3:9600/";
        hd_error err;
        assert_int_equal(decrypt(PROVIDER, &(hd_file_key){0}, &err), -1);
        assert_int_equal(err.cause, EACCES);
        assert_int_equal(strstr(stand_in.headers, "Delegation-Token") != NULL, i < 2);
        assert_int_equal(strstr(err.hint, "no longer good") != NULL, i < 2);
    }
    unsetenv("HADOOP_TOKEN_FILE_LOCATION");
    unlink(path);
}

TEST(damaged_keys)
{
    uint64_t accepted = 0;
    answer_with(200, KEY, true);
    while (next_seed()) {
        hd_file_key key;
        hd_error err;
        bool is_accepted = decrypt(PROVIDER, &key, &err) == 0;
        assert_true(is_accepted ? key.len == 16 : *err.text);
        accepted += is_accepted;
    }
    assert_both_outcomes(accepted);
}

TEST(damaged_tokens)
{
    hd_token sound = {hd_bytes_of("who we are"), hd_bytes_of("the password"),
                      hd_bytes_of(HD_KMS_TOKEN), hd_bytes_of("")};
    hd_error err;
    HD_AUTO(text) char *text = hd_token_for_url(&sound, &err);
    HD_AUTO(text) char *body = hd_format("{\"Token\": {\"urlString\": \"%s\"}}", text);
    uint64_t accepted = 0;
    answer_with(200, body, true);
    while (next_seed()) {
        HD_AUTO(credentials) hd_credentials *tokens = hd_credentials_new();
        if (hd_kms_add_token(PROVIDER, "yarn", tokens, &err) == 0) {
            assert_true(hd_bytes_are(hd_credentials_token_at(tokens, 0)->service, PROVIDER));
            accepted++;
        }
    }
    assert_both_outcomes(accepted);
}

TEST(damaged_refusals)
{
    answer_with(403, "{\"RemoteException\": {\"message\": \"User:x may not\\n\\tat Java\"}}", true);
    while (next_seed()) {
        hd_error err;
        assert_int_equal(decrypt(PROVIDER, &(hd_file_key){0}, &err), -1);
        assert_int_equal(err.cause, EACCES);
        assert_null(strchr(err.text, '\n'));
    }
}

int main(int argc, char **argv)
{
    choose_seeds(argc, argv, 2000);
    clearenv();
    setenv("HADOOP_USER_NAME", "someone", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dead_server_is_passed_over),
        cmocka_unit_test(a_token_goes_only_to_its_own_kms),
        cmocka_unit_test(damaged_keys),
        cmocka_unit_test(damaged_tokens),
        cmocka_unit_test(damaged_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
