#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "protocol/address.h"
#include "unit.h"

typedef struct {
    hd_message *heard;
    bool closed;
} end;

typedef struct {
    end server, client;
} conversation;

/* The server sends back the bytes that it gets. */
static void on_message(void *context, hd_link *link, const hd_message *message)
{
    end *self = context;
    self->closed = !message;
    if (!message)
        return;
    self->heard = hd_message_copy(message);
    if (message->kind == HD_MSG_SHARE)
        hd_link_send(link, HD_MESSAGE(HD_MSG_BYTES, .log.payload = message->share.payload));
}

static conversation ping(const char *secret, const char *bytes, size_t len)
{
    signal(SIGPIPE, SIG_IGN);
    hd_error err;
    struct event_base *loop = hd_loop_new(&err);
    hd_listener listener = HD_NO_LISTENER;
    HD_AUTO(text) char *address = NULL;
    assert_int_equal(hd_listener_open_tls(&listener, &(hd_address){"127.0.0.1"}, false,
                                          (hd_port_range){0}, "the secret of the run", &address,
                                          &err),
                     0);
    conversation talk = {0};
    hd_link *client = hd_link_connect(loop, address, secret, HD_COORDINATOR_TO_CLIENT, on_message,
                                      &talk.client, &err);
    assert_non_null(client);
    int fd = hd_listener_accept(&listener);
    assert_true(fd >= 0);
    hd_link *server = hd_link_open(loop, fd, HD_COORDINATOR_TO_AGENT, on_message, &talk.server);
    hd_link_secure(server, listener.secret, true);
    HD_AUTO(json) json_t *payload = json_stringn_nocheck(bytes, len);
    hd_link_send(client, HD_MESSAGE(HD_MSG_SHARE, .share.name = "file", .share.payload = payload));
    while (!talk.client.heard && !talk.client.closed && !talk.server.closed)
        event_base_loop(loop, EVLOOP_ONCE);
    hd_link_free(client);
    hd_link_free(server);
    hd_listener_close(&listener);
    event_base_free(loop);
    return talk;
}

TEST(any_bytes_cross_a_secure_link)
{
    enum { SIZE = 5 << 20 };
    HD_AUTO(text) char *bytes = hd_alloc(SIZE, 1);
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (char)(i * i >> 5);
    conversation talk = ping("the secret of the run", bytes, SIZE);
    const json_t *answer = talk.client.heard->log.payload;
    assert_int_equal(json_string_length(answer), SIZE);
    assert_memory_equal(json_string_value(answer), bytes, SIZE);
    hd_message_free(talk.client.heard);
    hd_message_free(talk.server.heard);
}

TEST(another_secret_is_not_heard)
{
    conversation talk = ping("the secret of the rum", "x", 1);
    assert_true(talk.server.closed);
    assert_null(talk.server.heard);
    assert_null(talk.client.heard);
}

static void note_refusal(void *context, hd_link *link, const hd_message *message)
{
    if (message)
        return;
    *(char **)context = hd_copy(hd_link_refusal(link) ?: "hung up");
    hd_link_free(link);
}

/* Why a link ends when its peer sends these bytes so many times, and hangs up. */
static void assert_ends_with(const char *bytes, size_t times, const char *expected)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct event_base *loop = hd_loop_new(&(hd_error){0});
    HD_AUTO(text) char *why = NULL;
    hd_link_open(loop, ends[0], HD_AGENT_TO_COORDINATOR, note_refusal, &why);
    while (times-- && !why) {
        assert_int_equal(write(ends[1], bytes, strlen(bytes)), strlen(bytes));
        event_base_loop(loop, EVLOOP_ONCE);
    }
    close(ends[1]);
    event_base_dispatch(loop);
    event_base_free(loop);
    assert_contains(why, expected);
}

TEST(a_link_says_what_was_wrong_with_the_peers_last_line)
{
    assert_ends_with("{\"event\":\"beat\"}\n{\"event\":\"be", 1, "hung up");
    assert_ends_with("GET / HTTP/1.1\n", 1, "not a JSON object");
    assert_ends_with("{\"event\":\"release\"}\n", 1, "\"release\" was not expected");
    assert_ends_with("{\"event\":\"log\",\"payload\":9000000}\n", 1, "longer than 8 MiB");
    HD_AUTO(text) char *spaces = hd_format("%*s", 60000, "");
    assert_ends_with(spaces, 200, "longer than 8 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_cross_a_secure_link),
        cmocka_unit_test(another_secret_is_not_heard),
        cmocka_unit_test(a_link_says_what_was_wrong_with_the_peers_last_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
