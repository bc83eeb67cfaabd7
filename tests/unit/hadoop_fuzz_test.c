/* Feeds mutations of sound input to all that reads a daemon's bytes or a token. The sanitizers
 * judge most of it. */
#include "fuzz.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "hadoop/rpc/frames.h"
#include "hadoop/rpc/rpc.h"
#include "hadoop/security/credentials.h"
#include "hadoop/security/digest_layer.h"

#define CHALLENGE                                                                                  \
    "realm=\"de\\\"fault\",nonce=\"n\",qop=\"auth,auth-int,auth-conf\",charset=utf-8,"             \
    "maxbuf=1024,cipher=\"3des,rc4\",algorithm=md5-sess"

static hd_error err;
static const hd_token token = {{(const unsigned char *)"\0\1o\1r\0\x8e\1\2\x8e\3\4", 12},
                               {(const unsigned char *)"pw", 2}};

/* Done at each depth, so that damage also lies inside lengths that are right. */
static void maybe_mutate(hd_packet *input)
{
    if (!random_below(5))
        mutate(input);
}

/* With no room to spare, so that reading one byte too many is noticed. */
static hd_bytes fitted(hd_packet *input)
{
    input->at = hd_resize(input->at, input->capacity = HD_MAX(input->len, 1), 1);
    return hd_packet_bytes(input);
}

static void put_reply(hd_packet *out, int32_t call_id, const ProtobufCMessage *body)
{
    Hd__Rpc__Response header = HD__RPC__RESPONSE__INIT;
    header.call_id = call_id;
    if (!random_below(8)) {
        header.status = 1 + (int)random_below(2);
        header.exception = random_below(2) ? "a.SecretManager$InvalidToken" : NULL;
        header.message = random_below(2) ? "bad \x1b[1m\xff\n\tat somewhere" : NULL;
    }
    HD_AUTO(packet) hd_packet frame = {0};
    hd_put_message(&frame, &header.base);
    hd_put_message(&frame, body);
    maybe_mutate(&frame);
    hd_put_number(out, 4, frame.len);
    hd_put_bytes(out, hd_packet_bytes(&frame));
}

static void put_answer(hd_packet *out)
{
    Hd__Rpc__User answer = HD__RPC__USER__INIT;
    answer.effective = "someone";
    put_reply(out, 0, &answer.base);
}

static void put_sasl(hd_packet *out, int state, hd_bytes content)
{
    Hd__Rpc__Sasl message = HD__RPC__SASL__INIT;
    message.state = state;
    message.has_token = true;
    message.token = hd_bytes_to_proto(content);
    put_reply(out, HD_CALL_SASL, &message.base);
}

static void put_offers(hd_packet *out)
{
    HD_AUTO(packet) hd_packet challenge = {0};
    hd_put_bytes(&challenge, hd_bytes_of(CHALLENGE));
    maybe_mutate(&challenge);
    Hd__Rpc__Offer digest = HD__RPC__OFFER__INIT, kerberos = digest, simple = digest;
    digest.method = "TOKEN", digest.mechanism = "DIGEST-MD5", digest.server_id = "default";
    digest.has_challenge = true;
    digest.challenge = hd_bytes_to_proto(hd_packet_bytes(&challenge));
    kerberos.method = "KERBEROS", kerberos.mechanism = "GSSAPI";
    kerberos.protocol = "yarn", kerberos.server_id = "host";
    simple.method = "SIMPLE", simple.mechanism = "";
    Hd__Rpc__Offer *all[] = {&digest, &kerberos, &simple};
    Hd__Rpc__Sasl message = HD__RPC__SASL__INIT;
    size_t skipped = random_below(HD_COUNT(all));
    message.state = HD_SASL_NEGOTIATE;
    message.offers = all + skipped;
    message.n_offers = HD_COUNT(all) - skipped;
    put_reply(out, HD_CALL_SASL, &message.base);
    if (!skipped)
        put_sasl(out, random_below(2) ? HD_SASL_SUCCESS : HD_SASL_CHALLENGE,
                 hd_bytes_of("rspauth=0"));
}

/* Our end of a connection on which the server has said all this, and will say no more. */
static int connection_saying(hd_packet *script, int *server)
{
    int ends[2];
    maybe_mutate(script);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(hd_write_all(ends[1], script->at, script->len), 0);
    shutdown(*server = ends[1], SHUT_WR);
    return ends[0];
}

static void use_settings(const char *level, bool kerberos)
{
    HD_AUTO(text)
    char *text = hd_format("{\"hadoop.rpc.protection\": \"%s\", \"key.pattern\": \"{yarn,rm}/*\","
                           "\"key\": \"yarn/_HOST@A.TEST\","
                           "\"ipc.client.fallback-to-simple-auth-allowed\": \"true\","
                           "\"hadoop.security.authentication\": \"%s\"}",
                           level, kerberos ? "kerberos" : "simple");
    int file = memfd_create("settings", 0);
    assert_int_equal(hd_write_all(file, text, strlen(text)), 0);
    HD_AUTO(text) char *path = hd_format("/proc/self/fd/%d", file);
    setenv(HD_HADOOP_SETTINGS, path, 1);
}

static void fuzz_connections(bool sasl, const hd_token *with)
{
    const hd_rpc_target target = {"server:1", "protocol", with, "key", 60000};
    const Hd__Rpc__User request = HD__RPC__USER__INIT;
    uint64_t answered = 0;
    while (next_seed()) {
        HD_AUTO(packet) hd_packet script = {0};
        if (sasl)
            put_offers(&script);
        put_answer(&script);
        HD_AUTO(fd) int server = -1;
        HD_AUTO(rpc) hd_rpc *rpc = hd_rpc_new();
        HD_AUTO(proto) void *reply = NULL;
        err.text[0] = '\0';
        if (hd_rpc_open(rpc, connection_saying(&script, &server), &target, &err) == 0)
            reply = hd_rpc_call(rpc, "method", &request.base, &hd__rpc__user__descriptor, &err);
        answered += reply != NULL;
        if (!reply && strchr(err.text, '\x1b'))
            fail_msg("seed %" PRIu64 ": an escape sequence reached the message", seed);
    }
    assert_both_outcomes(answered);
}

/* A process reads its settings only once. */
static void fuzz_in_a_child(const char *level, bool kerberos, bool sasl, const hd_token *with)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        use_settings(level, kerberos);
        fuzz_connections(sasl, with);
        exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

TEST(replies)
{
    fuzz_in_a_child("authentication", false, false, NULL);
}

TEST(negotiation_with_a_token)
{
    fuzz_in_a_child("privacy", false, true, &token);
}

TEST(negotiation_with_kerberos)
{
    fuzz_in_a_child("integrity", true, true, NULL);
}

TEST(challenges)
{
    uint64_t accepted = 0;
    while (next_seed()) {
        HD_AUTO(packet) hd_packet challenge = {0}, response = {0};
        hd_put_bytes(&challenge, hd_bytes_of(CHALLENGE));
        mutate(&challenge);
        hd_mechanism *digest =
            hd_digest_md5_new(&token, "/", &(hd_protections){{1 << random_below(3)}, "key"}, &err);
        accepted += digest->step(digest, fitted(&challenge), &response, &err) == 0;
        digest->step(digest, hd_packet_bytes(&challenge), &response, &err);
        assert_false(digest->complete);
        digest->free(digest);
    }
    assert_both_outcomes(accepted);
}

static int unwrap_nothing(hd_mechanism *self, hd_bytes wrapped, hd_packet *out, hd_error *failure)
{
    (void)self, (void)failure;
    hd_put_bytes(out, wrapped);
    return 0;
}

TEST(replies_split_across_wraps)
{
    uint64_t answered = 0;
    while (next_seed()) {
        HD_AUTO(packet) hd_packet inner = {0}, script = {0};
        put_answer(&inner);
        maybe_mutate(&inner);
        for (hd_bytes rest = hd_packet_bytes(&inner), part; rest.len;)
            if (hd_take_bytes(&rest, random_below(20), &part))
                put_sasl(&script, HD_SASL_WRAP, part);
        HD_AUTO(fd) int server = -1;
        hd_frames frames = {connection_saying(&script, &server), 60000, NULL,
                            &(hd_mechanism){.unwrap = unwrap_nothing}};
        HD_AUTO(proto)
        void *reply = hd_frames_receive(&frames, 0, &hd__rpc__user__descriptor, &err);
        answered += reply != NULL;
        frames.layer = NULL;
        hd_frames_clear(&frames);
    }
    assert_both_outcomes(answered);
}

static bool are_same(const hd_packet *a, const hd_packet *b)
{
    return a->len == b->len && (!a->len || memcmp(a->at, b->at, a->len) == 0);
}

TEST(only_what_was_wrapped_unwraps)
{
    static const unsigned char secret[16] = "a session secret";
    while (next_seed()) {
        hd_digest_cipher cipher = random_below(3);
        hd_digest_layer *sender = hd_digest_layer_new(secret, false, cipher, &err);
        hd_digest_layer *receiver = hd_digest_layer_new(secret, false, cipher, &err);
        for (bool intact = true; intact;) {
            HD_AUTO(packet) hd_packet plain = {0}, wrapped = {0}, arrived = {0}, opened = {0};
            for (size_t left = 1 + random_below(40); left--;)
                hd_put_number(&plain, 1, random_below(256));
            assert_int_equal(hd_digest_layer_wrap(sender, hd_packet_bytes(&plain), &wrapped, &err),
                             0);
            assert_true(wrapped.len <= plain.len + HD_DIGEST_OVERHEAD);
            hd_put_bytes(&arrived, hd_packet_bytes(&wrapped));
            if (random_below(2))
                mutate(&arrived);
            intact = hd_digest_layer_unwrap(receiver, fitted(&arrived), &opened, &err) == 0;
            if (intact != are_same(&arrived, &wrapped) || intact != are_same(&opened, &plain))
                fail_msg("seed %" PRIu64 ": the wrong verdict", seed);
        }
        hd_digest_layer_free(sender);
        hd_digest_layer_free(receiver);
    }
}

static void use_token(const hd_token *found)
{
    int64_t issued_ms, max_ms;
    assert_true(!hd_token_life(found, &issued_ms, &max_ms) ||
                (0 <= issued_ms && issued_ms < max_ms));
    HD_AUTO(text) char *text = hd_token_for_url(found, &err);
    HD_AUTO(memory) hd_token *back = hd_token_from_url(text, &err);
    HD_AUTO(text) char *again = hd_token_for_url(back, &err);
    assert_string_equal(text, again);
    HD_AUTO(packet) hd_packet damaged = {0};
    hd_put_bytes(&damaged, hd_bytes_of(text));
    mutate(&damaged);
    HD_AUTO(text) char *damaged_text = hd_bytes_copy(hd_packet_bytes(&damaged));
    free(hd_token_from_url(damaged_text, &err));
}

TEST(token_files)
{
    static const char protobuf[] =
        "HDTS\1\x1e\n\x13\n\1a\x12\x0e\n\2id\x12\2pw\x1a\1k\x22\1s\x12\7\n\1b\x1a\2xy";
    HD_AUTO(credentials) hd_credentials *sound = hd_credentials_new();
    hd_credentials_put_token(sound, "a", &token);
    hd_credentials_put_token(sound, "b", &token);
    hd_credentials_put_secret(sound, "c", hd_bytes_of(CHALLENGE));
    size_t len;
    HD_AUTO(memory) void *writable = hd_credentials_format(sound, &len);
    uint64_t accepted = 0;
    while (next_seed()) {
        HD_AUTO(packet) hd_packet input = {0};
        hd_put_bytes(&input, random_below(2) ? (hd_bytes){writable, len} : hd_bytes_of(protobuf));
        mutate(&input);
        hd_bytes bytes = fitted(&input);
        HD_AUTO(credentials) hd_credentials *read = hd_credentials_parse(bytes.at, bytes.len, &err);
        accepted += read != NULL;
        for (size_t i = 0; read && hd_credentials_token_at(read, i); i++)
            use_token(hd_credentials_token_at(read, i));
    }
    assert_both_outcomes(accepted);
}

int main(int argc, char **argv)
{
    choose_seeds(argc, argv, 20000);
    /* With no ticket and no realm, Kerberos contacts nobody. */
    clearenv();
    setenv("KRB5_CONFIG", "/dev/null", 1);
    setenv("KRB5CCNAME", "MEMORY:none", 1);
    setenv("KRB5_CLIENT_KTNAME", "MEMORY:none", 1);
    setenv("HADOOP_USER_NAME", "someone", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies),
        cmocka_unit_test(negotiation_with_a_token),
        cmocka_unit_test(negotiation_with_kerberos),
        cmocka_unit_test(challenges),
        cmocka_unit_test(replies_split_across_wraps),
        cmocka_unit_test(only_what_was_wrapped_unwraps),
        cmocka_unit_test(token_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
