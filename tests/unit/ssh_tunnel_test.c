/* Two ends of a tunnel in one loop, whose sessions are cut at seeded points with bytes in flight.
 */
#include "engine/ssh/tunnel.h"

#include <signal.h>
#include <sys/socket.h>

#include "unit.h"

enum { STREAMS = 3, BYTES = 3 << 20, MESSAGES = 50, SEEDS = 8, MOST_TURNS = 1000000 };

typedef struct {
    int socket;
    size_t written, read;
} end;

typedef struct {
    struct event_base *loop;
    hd_ssh_tunnel *host, *relay;
    int network[2]; /* what the test reads from one, it writes to the other */
    end ends[STREAMS][2];
    int opened, sent, received, cuts;
    unsigned seed;
} world;

static void make_pair(int ends[2])
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
}

static void on_message(void *context, const hd_message *message)
{
    world *self = context;
    assert_int_equal(message->slot, self->received++);
}

static int on_connection(void *context, const char *target)
{
    world *self = context;
    int ends[2];
    make_pair(ends);
    assert_int_equal(*target - '0', self->opened);
    self->ends[self->opened++][1].socket = ends[0];
    return ends[1];
}

static void on_dropped(void *context)
{
    (void)context;
    fail_msg("an end took the other's frames for wrong");
}

static void open_session(world *self)
{
    hd_ssh_tunnel *tunnels[] = {self->host, self->relay};
    for (int i = 0; i < 2; i++) {
        int ends[2];
        make_pair(ends);
        hd_ssh_tunnel_attach(tunnels[i], ends[0], dup(ends[0]));
        hd_drop_fd(&self->network[i]);
        self->network[i] = ends[1];
    }
}

static void pass_some(world *self, int from)
{
    static char bytes[100000];
    ssize_t got =
        recv(self->network[from], bytes, 1 + rand_r(&self->seed) % sizeof bytes, MSG_PEEK);
    ssize_t passed = got > 0 ? write(self->network[!from], bytes, got) : 0;
    if (passed > 0)
        assert_int_equal(read(self->network[from], bytes, passed), passed);
}

static char byte_at(int stream, size_t offset)
{
    return (char)(offset % 251 + stream);
}

static void write_some(end *one, int stream)
{
    static char pattern[STREAMS][251 * 200];
    for (size_t i = pattern[stream][1] ? sizeof pattern[0] : 0; i < sizeof pattern[0]; i++)
        pattern[stream][i] = byte_at(stream, i);
    size_t start = one->written % 251,
           len = HD_MIN(sizeof pattern[0] - start, BYTES - one->written);
    ssize_t count = len ? write(one->socket, pattern[stream] + start, len) : 0;
    one->written += HD_MAX(count, 0);
}

/* Returns whether the other end has closed. */
static bool read_some(end *one, int stream)
{
    static char bytes[50000];
    ssize_t count = read(one->socket, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++)
        if (bytes[i] != byte_at(stream, one->read++))
            fail_msg("byte %zu of stream %d is wrong", one->read, stream);
    return count == 0;
}

/* The host's side of the first stream reads nothing until the others have ended, which must not
 * hold those up. Returns how many streams have ended. */
static int use_streams(world *self, int ended)
{
    int count = 0;
    for (int i = 0; i < self->opened; i++) {
        end *near = &self->ends[i][0], *far = &self->ends[i][1];
        if (near->socket >= 0) {
            write_some(near, i);
            if (i || ended == STREAMS - 1)
                read_some(near, i);
            if (near->written == BYTES && near->read == BYTES)
                hd_drop_fd(&near->socket);
        }
        write_some(far, i);
        if (read_some(far, i)) {
            assert_int_equal(far->read, BYTES);
            count++;
        }
    }
    return count;
}

static void run_case(unsigned seed)
{
    hd_error err;
    world self = {hd_loop_new(&err), .network = {-1, -1}, .seed = seed};
    hd_ssh_tunnel_owner owner = {&self, HD_COORDINATOR_TO_SSH, on_message, on_connection,
                                 on_dropped};
    self.host = hd_ssh_tunnel_new(self.loop, &owner);
    self.relay = hd_ssh_tunnel_new(self.loop, &owner);
    for (int i = 0; i < STREAMS; i++) {
        int ends[2];
        make_pair(ends);
        self.ends[i][0].socket = ends[0];
        hd_ssh_tunnel_carry(self.host, ends[1], (char[]){(char)('0' + i), '\0'}, i < 2);
    }
    open_session(&self);
    for (int turn = 0, ended = 0; ended < STREAMS || self.received < MESSAGES; turn++) {
        assert_true(turn < MOST_TURNS);
        if (self.sent < MESSAGES && rand_r(&self.seed) % 4 == 0)
            hd_ssh_tunnel_send(self.relay,
                               HD_MESSAGE(HD_MSG_SSH_RELEASE, .slot = self.sent++, .grant = 1));
        if (rand_r(&self.seed) % 30 == 0) {
            open_session(&self);
            self.cuts++;
        }
        pass_some(&self, rand_r(&self.seed) % 2);
        event_base_loop(self.loop, EVLOOP_NONBLOCK);
        ended = use_streams(&self, ended);
    }
    assert_true(self.cuts > 0);
    hd_ssh_tunnel_free(self.host);
    hd_ssh_tunnel_free(self.relay);
    event_base_free(self.loop);
    for (int i = 0; i < STREAMS; i++)
        close(self.ends[i][1].socket);
    close(self.network[0]);
    close(self.network[1]);
}

TEST(every_byte_and_message_arrives_once_and_in_order)
{
    signal(SIGPIPE, SIG_IGN);
    for (unsigned seed = 1; seed <= SEEDS; seed++)
        run_case(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_and_message_arrives_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
