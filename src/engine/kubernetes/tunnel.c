#include "engine/kubernetes/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/thread.h"
#include "engine/kubernetes/job_state.h"
#include "engine/kubernetes/websocket.h"
#include "fs/http/curl.h"

/* Each message starts with its channel, and the first on each channel holds only the port. */
enum { DATA_CHANNEL = 0, PORT_BYTES = 2 };
enum { CHUNK = 32 << 10, MOST_BUFFERED = 256 << 10, HANDSHAKE_MS = 10000, LAST_WORDS_MS = 1000 };

typedef struct hd_kube_tunnel {
    CURL *server;
    curl_socket_t server_socket;
    int socket; /* to the client */
    pthread_t thread;
    struct evbuffer *from_server, *to_server, *message, *to_client;
    bool has_greeted[2]; /* by channel */
} tunnel;

static void free_tunnel(tunnel *self)
{
    if (!self)
        return;
    if (self->server)
        hd_curl.curl_easy_cleanup(self->server);
    hd_drop_fd(&self->socket);
    struct evbuffer *buffers[] = {self->from_server, self->to_server, self->message,
                                  self->to_client};
    for (size_t i = 0; i < HD_COUNT(buffers); i++)
        evbuffer_free(buffers[i]);
    free(self);
}

HD_DEFINE_DROP(tunnel, tunnel, free_tunnel)

/* These two do what they can without waiting, and return false once the server has gone. */
static bool send_some(tunnel *self)
{
    for (size_t len, sent; (len = HD_MIN(evbuffer_get_length(self->to_server), (size_t)CHUNK));) {
        CURLcode code = hd_curl.curl_easy_send(
            self->server, evbuffer_pullup(self->to_server, (ssize_t)len), len, &sent);
        if (code != CURLE_OK)
            return code == CURLE_AGAIN;
        evbuffer_drain(self->to_server, sent);
    }
    return true;
}

/* It reads until nothing is left, since TLS may hold bytes that poll does not see. */
static bool receive_some(tunnel *self)
{
    char bytes[CHUNK];
    for (size_t got;;) {
        CURLcode code = hd_curl.curl_easy_recv(self->server, bytes, sizeof bytes, &got);
        if (code != CURLE_OK || !got)
            return code == CURLE_AGAIN;
        evbuffer_add(self->from_server, bytes, got);
    }
}

static short server_events(const tunnel *self)
{
    return (short)((evbuffer_get_length(self->to_client) < MOST_BUFFERED ? POLLIN : 0) |
                   (evbuffer_get_length(self->to_server) ? POLLOUT : 0));
}

/* False once the stream has ended. Whatever comes on the other channel is an error. */
static bool unwrap(tunnel *self)
{
    int taken;
    while ((taken = hd_websocket_take(self->from_server, self->message, self->to_server)) > 0) {
        unsigned char channel;
        if (evbuffer_remove(self->message, &channel, 1) < 1)
            continue;
        bool is_data = channel == DATA_CHANNEL;
        if (!self->has_greeted[is_data])
            evbuffer_drain(self->message, PORT_BYTES);
        self->has_greeted[is_data] = true;
        if (!is_data && evbuffer_get_length(self->message))
            return false;
        evbuffer_add_buffer(self->to_client, self->message);
    }
    return taken == 0;
}

/* False once the client has closed its end, and all that it sent has been read. */
static bool wrap(tunnel *self)
{
    char message[CHUNK] = {DATA_CHANNEL};
    ssize_t got = read(self->socket, message + 1, sizeof message - 1);
    if (got > 0)
        hd_websocket_put(self->to_server, message, got + 1);
    return got > 0 || (got < 0 && errno == EAGAIN);
}

static void *carry(void *context)
{
    tunnel *self = context;
    for (bool has_server = true, has_client = true; has_client;) {
        has_server = has_server && send_some(self) &&
                     (!(server_events(self) & POLLIN) || receive_some(self));
        has_server = unwrap(self) && has_server && send_some(self);
        if (evbuffer_get_length(self->to_client) &&
            evbuffer_write(self->to_client, self->socket) < 0 && errno != EAGAIN)
            evbuffer_drain(self->to_client, SIZE_MAX);
        if (!has_server && !evbuffer_get_length(self->to_client))
            break;
        bool has_room = has_server && evbuffer_get_length(self->to_server) < MOST_BUFFERED;
        struct pollfd ends[] = {
            {self->socket, (short)((has_room ? POLLIN : 0) |
                                   (evbuffer_get_length(self->to_client) ? POLLOUT : 0))},
            {has_server ? self->server_socket : -1, server_events(self)}};
        poll(ends, HD_COUNT(ends), -1);
        if (ends[0].revents & (POLLIN | POLLHUP))
            has_client = wrap(self);
        has_server =
            has_server && !(ends[1].revents & (POLLERR | POLLHUP) && !(ends[1].events & POLLIN));
    }
    shutdown(self->socket, SHUT_RDWR);
    while (send_some(self) && evbuffer_get_length(self->to_server) &&
           poll(&(struct pollfd){self->server_socket, POLLOUT}, 1, LAST_WORDS_MS) > 0)
        continue;
    return NULL;
}

static int shake_hands(tunnel *self, hd_strings *lines, hd_error *err)
{
    char nonce[17];
    hd_random_name(nonce, sizeof nonce);
    HD_AUTO(text)
    char *key = hd_base64(nonce, sizeof nonce - 1), *start = hd_strings_join(lines, "\r\n");
    evbuffer_add_printf(
        self->to_server,
        "%s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nOrigin: http://localhost\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
        "Sec-WebSocket-Protocol: v4.channel.k8s.io\r\n\r\n",
        start, key);
    struct evbuffer_ptr end;
    for (int64_t until_ms = hd_clock_steady_ms() + HANDSHAKE_MS;;) {
        bool is_open = send_some(self) && receive_some(self);
        if ((end = evbuffer_search(self->from_server, "\r\n\r\n", 4, NULL)).pos >= 0)
            break;
        int64_t left_ms = until_ms - hd_clock_steady_ms();
        if (!is_open || left_ms <= 0)
            return hd_fail(err, is_open ? ETIMEDOUT : ECONNRESET, NULL, "waiting for Kubernetes");
        poll(&(struct pollfd){self->server_socket, server_events(self)}, 1, (int)left_ms);
    }
    HD_AUTO(text) char *head = hd_alloc(end.pos + 5, 1);
    evbuffer_remove(self->from_server, head, end.pos + 4);
    long status = strtol(strchrnul(head, ' '), NULL, 10);
    if (status == 101)
        return 0;
    hd_fail(err, 0,
            status == 403 ? "Howdah needs the right to get and create pods/portforward" : NULL,
            "Kubernetes answered HTTP %ld", status);
    err->cause = status == 403 ? EPERM : ECONNREFUSED;
    return -1;
}

/* Signals are for the client's own thread. */
static int start_carrying(tunnel *self, hd_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int cause = hd_thread_start(&self->thread, carry, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause ? hd_fail(err, cause, "check `ulimit -u`", "starting a thread") : 0;
}

hd_kube_tunnel *hd_kube_tunnel_start(const json_t *handle, const char *pod, int port, int socket,
                                     hd_error *err)
{
    HD_AUTO(tunnel) tunnel *self = HD_NEW(tunnel);
    *self = (tunnel){.socket = socket,
                     .from_server = hd_must(evbuffer_new()),
                     hd_must(evbuffer_new()),
                     hd_must(evbuffer_new()),
                     hd_must(evbuffer_new())};
    HD_AUTO(text) char *name = hd_format("%s/portforward", pod);
    HD_AUTO(text) char *query = hd_format("ports=%d", port);
    HD_AUTO(strings) hd_strings lines = {0};
    hd_kube_api api;
    if (hd_crypto_load(err) < 0 || hd_kube_open_handle(handle, &api, err) < 0 ||
        !(self->server =
              hd_kube_api_connect(&api, &(hd_kube_call){"GET", "pods", name, query}, &lines, err)))
        return NULL;
    hd_curl.curl_easy_getinfo(self->server, CURLINFO_ACTIVESOCKET, &self->server_socket);
    if (shake_hands(self, &lines, err) == 0 && start_carrying(self, err) == 0)
        return HD_TAKE(self);
    hd_wrap(err, "forwarding a port to the pod %s", pod);
    return NULL;
}

void hd_kube_tunnel_cut(hd_kube_tunnel *self)
{
    if (!self)
        return;
    shutdown(self->socket, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    free_tunnel(self);
}

void *hd_kube_open_tunnel(const json_t *handle, int port, int *fd, hd_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        hd_fail(err, errno, "check `ulimit -n`", "making a socket");
        return NULL;
    }
    tunnel *self =
        hd_kube_tunnel_start(handle, hd_json_text(handle, "pod", ""), port, ends[0], err);
    *fd = ends[1];
    if (!self)
        hd_drop_fd(fd);
    return self;
}

void hd_kube_close_tunnel(void *opened)
{
    hd_kube_tunnel_cut(opened);
}
