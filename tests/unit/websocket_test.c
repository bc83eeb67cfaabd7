#include <string.h>

#include "base/memory.h"
#include "engine/kubernetes/websocket.h"
#include "unit.h"

typedef struct {
    struct evbuffer *in, *message, *out;
} buffers;

static buffers new_buffers(void)
{
    return (buffers){evbuffer_new(), evbuffer_new(), evbuffer_new()};
}

static void hd_drop_buffers(buffers *self)
{
    evbuffer_free(self->in);
    evbuffer_free(self->message);
    evbuffer_free(self->out);
}

/* Gives the bytes one at a time, and returns what the last one led to. */
static int feed(buffers *self, const char *bytes, size_t len)
{
    int result = 0;
    for (size_t i = 0; i < len; i++) {
        assert_int_equal(result, 0);
        evbuffer_add(self->in, bytes + i, 1);
        result = hd_websocket_take(self->in, self->message, self->out);
    }
    return result;
}

#define FEED(self, text) feed(self, text, sizeof(text) - 1)

static void assert_frame(struct evbuffer *out, const char *head, size_t head_len,
                         const char *payload, size_t len)
{
    assert_int_equal(evbuffer_get_length(out), head_len + 4 + len);
    const char *frame = (const char *)evbuffer_pullup(out, -1), *mask = frame + head_len;
    assert_memory_equal(frame, head, head_len);
    for (size_t i = 0; i < len; i++)
        assert_int_equal(mask[4 + i] ^ mask[i % 4], payload[i]);
    evbuffer_drain(out, SIZE_MAX);
}

TEST(fragments_are_joined_and_a_ping_between_them_is_answered)
{
    HD_AUTO(buffers) buffers self = new_buffers();
    assert_int_equal(FEED(&self, "\x02\x03Hel\x89\x02hi\x80\x7e\x00\x02lo"), 1);
    assert_int_equal(evbuffer_get_length(self.message), 5);
    assert_memory_equal(evbuffer_pullup(self.message, -1), "Hello", 5);
    assert_frame(self.out, "\x8a\x82", 2, "hi", 2);
}

TEST(a_close_a_masked_frame_and_a_huge_one_end_the_stream)
{
    HD_AUTO(buffers) buffers closed = new_buffers(), masked = new_buffers(), huge = new_buffers();
    assert_int_equal(FEED(&closed, "\x88\x00"), -1);
    assert_int_equal(FEED(&masked, "\x82\x81"), -1);
    assert_int_equal(FEED(&huge, "\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"), -1);
}

TEST(each_length_has_its_shortest_form)
{
    static char payload[65536];
    memset(payload, 'a', sizeof payload);
    HD_AUTO(buffers) buffers self = new_buffers();
    hd_websocket_put(self.out, payload, 125);
    assert_frame(self.out, "\x82\xfd", 2, payload, 125);
    hd_websocket_put(self.out, payload, 126);
    assert_frame(self.out, "\x82\xfe\x00\x7e", 4, payload, 126);
    hd_websocket_put(self.out, payload, 65536);
    assert_frame(self.out, "\x82\xff\x00\x00\x00\x00\x00\x01\x00\x00", 10, payload, 65536);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fragments_are_joined_and_a_ping_between_them_is_answered),
        cmocka_unit_test(a_close_a_masked_frame_and_a_huge_one_end_the_stream),
        cmocka_unit_test(each_length_has_its_shortest_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
