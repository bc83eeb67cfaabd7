#include "channel/gate.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <stdarg.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "channel/lobby.h"
#include "fs/url.h"

enum {
    TOKEN_LETTERS = 32,
    LONGEST_HEADERS = 64 << 10, /* a browser sends the cookies of every port on the host */
    LONGEST_POST = 1 << 20,     /* it is read before its token is seen */
    LOBBY_SEATS = 64,
    IDLE_S = 120,
    BACKLOG = 128,
    SEE_OTHER = 303,
    FORBIDDEN = 403,
};

struct hd_gate {
    struct evhttp *http;
    hd_port port;
    char *host, *token;
    hd_gate_handler *handle;
    void *context;
    hd_lobby *lobby;
    struct evconnlistener *listener;
    struct bufferevent *newcomer;
    struct event *seating;
};

char *hd_gate_new_token(void)
{
    char *token = hd_alloc(TOKEN_LETTERS + 1, 1);
    hd_random_name(token, TOKEN_LETTERS + 1);
    return token;
}

static const char *header_of(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static const char *query_of(struct evhttp_request *request)
{
    return evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)) ?: "";
}

const char *hd_gate_path(struct evhttp_request *request)
{
    return evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
}

/* The decoded value of a name in the query, or NULL. The caller frees. */
static char *query_value(struct evhttp_request *request, const char *name)
{
    HD_AUTO(text) char *query = hd_copy(query_of(request)), *start = hd_format("%s=", name);
    for (char *rest = query, *pair; (pair = strsep(&rest, "&"));)
        if (hd_starts_with(pair, start))
            return hd_url_decode(pair + strlen(start), true);
    return NULL;
}

void hd_gate_reply(struct evhttp_request *request, int status, const char *type, const void *bytes,
                   size_t len)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
    /* libevent would send the body of a HEAD too. */
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), bytes, len);
    evhttp_send_reply(request, status, NULL, NULL);
}

void hd_gate_say(struct evhttp_request *request, int status, const char *fmt, ...)
{
    HD_AUTO(text) char *words = NULL;
    va_list arguments;
    va_start(arguments, fmt);
    if (vasprintf(&words, fmt, arguments) < 0)
        words = hd_must(NULL);
    va_end(arguments);
    HD_AUTO(text) char *line = hd_format("%s\n", words);
    hd_gate_reply(request, status, "text/plain; charset=utf-8", line, strlen(line));
}

/* Takes as long whichever letter is wrong. */
static bool is_token(const hd_gate *gate, const char *given)
{
    size_t len = strlen(gate->token);
    if (strlen(given) != len)
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < len; i++)
        difference |= given[i] ^ gate->token[i];
    return !difference;
}

/* A page elsewhere can point its own name at this machine, and then counts as our origin. */
static bool is_own_host(const hd_gate *gate, const char *named)
{
    bool is_v6 = *named == '[';
    HD_AUTO(text)
    char *host = hd_copy_part(named + is_v6, strcspn(named + is_v6, is_v6 ? "]" : ":"));
    struct in6_addr unused;
    return inet_pton(is_v6 ? AF_INET6 : AF_INET, host, &unused) == 1 ||
           !strcasecmp(host, "localhost") || !strcasecmp(host, gate->host);
}

static bool is_foreign_post(struct evhttp_request *request, const char *host)
{
    const char *origin = header_of(request, "Origin");
    const char *scheme_end = origin ? strstr(origin, "://") : NULL;
    return evhttp_request_get_command(request) == EVHTTP_REQ_POST && origin &&
           !(scheme_end && hd_equal(scheme_end + strlen("://"), host));
}

/* Cookies are shared by a host's ports, so each server has its own name. */
static char *cookie_start(const hd_gate *gate)
{
    return hd_format("howdah-%d=", gate->port.number);
}

static bool has_credentials(const hd_gate *gate, struct evhttp_request *request)
{
    const char *authorization = header_of(request, "Authorization") ?: "";
    if (hd_starts_with(authorization, "Bearer ") &&
        is_token(gate, authorization + strlen("Bearer ")))
        return true;
    HD_AUTO(text) char *cookies = hd_copy(header_of(request, "Cookie"));
    HD_AUTO(text) char *start = cookie_start(gate);
    for (char *rest = cookies, *cookie; (cookie = strsep(&rest, "; "));)
        if (hd_starts_with(cookie, start) && is_token(gate, cookie + strlen(start)))
            return true;
    return false;
}

/* So that the token stays out of the address bar, bookmarks and screenshots. */
static void trade_token_for_cookie(const hd_gate *gate, struct evhttp_request *request)
{
    HD_AUTO(text) char *query = hd_copy(query_of(request));
    HD_AUTO(strings) hd_strings kept = {0};
    for (char *rest = query, *pair; (pair = strsep(&rest, "&"));)
        if (!hd_starts_with(pair, "token="))
            hd_strings_add(&kept, pair);
    const char *path = hd_gate_path(request);
    HD_AUTO(text) char *others = hd_strings_join(&kept, "&"), *start = cookie_start(gate);
    HD_AUTO(text)
    char *place = hd_format("/%s%s%s", path + strspn(path, "/\\"), *others ? "?" : "", others);
    /* Not Strict, which would withhold it after a click in a notebook on another host. */
    HD_AUTO(text)
    char *cookie = hd_format("%s%s; Path=/; HttpOnly; SameSite=Lax", start, gate->token);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Set-Cookie", cookie);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Location", place);
    hd_gate_say(request, SEE_OTHER, "The token is right. Send it on as a cookie.");
}

static void let_in(const hd_gate *gate, struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    if (gate->token)
        hd_lobby_admit(gate->lobby,
                       bufferevent_getfd(evhttp_connection_get_bufferevent(connection)));
    struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    while (evhttp_remove_header(headers, "Cookie") == 0 ||
           evhttp_remove_header(headers, "Authorization") == 0)
        continue;
    gate->handle(request, gate->context);
}

static void on_request(struct evhttp_request *request, void *context)
{
    const hd_gate *gate = context;
    const char *host = header_of(request, "Host") ?: "";
    HD_AUTO(text) char *offered = gate->token ? query_value(request, "token") : NULL;
    if (!is_own_host(gate, host))
        hd_gate_say(request, FORBIDDEN,
                    "This server does not go by that name. Use the URL that Howdah printed.");
    else if (is_foreign_post(request, host))
        hd_gate_say(request, FORBIDDEN, "This server takes no requests from other sites.");
    else if (offered && is_token(gate, offered))
        trade_token_for_cookie(gate, request);
    else if (!gate->token || has_credentials(gate, request))
        let_in(gate, request);
    else
        hd_gate_say(request, FORBIDDEN,
                    "This page needs its token. Open the whole URL that Howdah printed, "
                    "with ?token=...");
}

HD_CALLBACK(on_seating)
{
    hd_gate *gate = context;
    hd_lobby_enter(gate->lobby, bufferevent_getfd(gate->newcomer));
    bufferevent_decref(HD_TAKE(gate->newcomer));
    evconnlistener_enable(gate->listener);
}

/* libevent tells of a connection only here, before it has a socket. No other is accepted until the
 * loop has turned, which also closes the one that lost its seat. */
static struct bufferevent *on_connection(struct event_base *loop, void *context)
{
    hd_gate *gate = context;
    gate->newcomer = hd_must(bufferevent_socket_new(loop, -1, 0));
    bufferevent_incref(gate->newcomer);
    evconnlistener_disable(gate->listener);
    hd_loop_soon(gate->seating);
    return gate->newcomer;
}

hd_gate *hd_gate_open(struct event_base *loop, const hd_gate_setup *setup, hd_error *err)
{
    const char *address = setup->address ?: "127.0.0.1";
    hd_port port;
    if (hd_port_reserve(address, setup->everywhere, setup->ports, 0, &port, err) < 0)
        return NULL;
    struct evconnlistener *listener =
        evconnlistener_new(loop, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, BACKLOG, port.socket);
    if (!listener) {
        hd_fail(err, errno, NULL, "listening on port %d of %s", port.number, address);
        hd_port_release(&port);
        return NULL;
    }
    hd_gate *gate = HD_NEW(hd_gate);
    *gate = (hd_gate){.http = hd_must(evhttp_new(loop)),
                      .port = port,
                      .host = hd_copy(setup->host ?: address),
                      .token = hd_copy(setup->token),
                      .handle = setup->handle,
                      .context = setup->context,
                      .lobby = hd_lobby_new(LOBBY_SEATS),
                      .listener = listener,
                      .seating = hd_loop_timer(loop, on_seating, gate)};
    evhttp_set_allowed_methods(gate->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD |
                                               (setup->takes_posts ? EVHTTP_REQ_POST : 0));
    evhttp_set_max_headers_size(gate->http, LONGEST_HEADERS);
    evhttp_set_max_body_size(gate->http, setup->takes_posts ? LONGEST_POST : 0);
    evhttp_set_timeout(gate->http, IDLE_S);
    evhttp_set_bevcb(gate->http, on_connection, gate);
    evhttp_set_gencb(gate->http, on_request, gate);
    hd_must(evhttp_bind_listener(gate->http, listener));
    return gate;
}

void hd_gate_close(hd_gate *gate)
{
    if (!gate)
        return;
    evhttp_free(gate->http);
    if (gate->newcomer)
        bufferevent_decref(gate->newcomer);
    event_free(gate->seating);
    hd_lobby_free(gate->lobby);
    hd_port_release(&gate->port);
    free(gate->host);
    free(gate->token);
    free(gate);
}

int hd_gate_port(const hd_gate *gate)
{
    return gate->port.number;
}

char *hd_gate_url(const hd_gate *gate)
{
    HD_AUTO(text) char *endpoint = hd_net_endpoint(gate->host, gate->port.number);
    return hd_format("http://%s/%s%s", endpoint, gate->token ? "?token=" : "", gate->token ?: "");
}
