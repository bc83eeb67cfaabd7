#ifndef HD_BASE_NET_H
#define HD_BASE_NET_H
#include <netinet/in.h>
#include <stdbool.h>

#include "base/error.h"

/* A numeric IPv4 or IPv6 address. */
typedef struct {
    char text[INET6_ADDRSTRLEN];
} hd_address;

/* The address of a network interface, IPv4 if it has one. NULL means loopback. No name is
 * resolved and nothing is sent. */
int hd_net_interface_address(const char *interface, hd_address *address, hd_error *err);

bool hd_net_is_loopback(const char *address);

/* The interface that holds the address, or NULL. The caller frees. */
char *hd_net_interface_of(const char *address);

/* "host:port", with an IPv6 address in brackets. The caller frees. */
char *hd_net_endpoint(const char *address, int port);

/* Both 0 for any port. */
typedef struct {
    int first, last;
} hd_port_range;

/* A port that is bound but not yet listening. */
typedef struct {
    int number;
    int socket; /* close it just before the port's user starts, or listen on it */
    int claim;  /* keeps other runs from picking this port until it is closed too */
} hd_port;

#define HD_NO_PORT ((hd_port){0, -1, -1})

/* Picks a free port on the address, other than `avoid` if the range allows. With `everywhere`
 * it is free on all addresses of that family, as a framework that binds them all needs. */
int hd_port_reserve(const char *address, bool everywhere, hd_port_range range, int avoid,
                    hd_port *port, hd_error *err);
void hd_port_release(hd_port *port);

/* Whether another socket holds the port on some address of this address's family. */
bool hd_port_is_taken(const char *address, int number);

/* Binds, or connects to, a Unix socket that has a name but no file. */
int hd_net_bind_name(int type, const char *name);
int hd_net_connect_name(const char *name);
/* Whether the kernel says that the other end of a Unix socket is this user's. */
bool hd_net_peer_is_our_user(int fd);
/* Sends a datagram of one byte to such a socket, without waiting. */
bool hd_net_send_to_name(int fd, const char *name, char byte);

enum { HD_MOST_DESCRIPTORS = 3 };

/* Sends text, which is not empty, and any descriptors over a Unix socket, without waiting. */
bool hd_net_send_descriptors(int fd, const char *text, const int *descriptors, size_t count);
/* Takes one byte and exactly that many descriptors, which the caller closes. */
bool hd_net_receive_descriptors(int fd, int *descriptors, size_t count);

/* Begins to connect to a numeric "host:port", and returns the non-blocking socket. */
int hd_net_connect(const char *endpoint, hd_error *err);

/* Returns the address of the interface, if one is named. Otherwise it is this machine's address on
 * the route to `endpoint`, a "host:port" to which nothing is sent. With neither, it is loopback. */
int hd_net_address_toward(const char *endpoint, const char *interface, hd_address *address,
                          hd_error *err);

#endif
