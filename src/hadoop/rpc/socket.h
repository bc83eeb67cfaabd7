#ifndef HD_HADOOP_RPC_SOCKET_H
#define HD_HADOOP_RPC_SOCKET_H

#include "base/error.h"
#include "hadoop/wire.h"

/* Blocking TCP. A failure has the cause EAGAIN, or EINTR if its wait was cancelled. */

/* Asked several times a second during a wait. -1, with err set, ends the wait. */
typedef int hd_cancel(hd_error *err);

typedef struct {
    int64_t at_ms;     /* on the steady clock */
    hd_cancel *cancel; /* may be NULL */
} hd_deadline;

hd_deadline hd_deadline_in(int64_t ms, hd_cancel *cancel);

/* Tries each address that "host:port" resolves to. Gives the socket. */
int hd_socket_connect(const char *address, int timeout_ms, hd_cancel *cancel, hd_error *err);

/* It is not an error if the server has hung up, since it may have sent a reason that the next
 * receive will show. */
int hd_socket_send(int fd, hd_bytes bytes, hd_deadline deadline, hd_error *err);
/* Waits for some bytes, and returns their count. The end of the stream is a failure. */
ssize_t hd_socket_receive_some(int fd, void *into, size_t room, hd_deadline deadline,
                               hd_error *err);
/* Adds exactly len bytes. */
int hd_socket_receive(int fd, size_t len, hd_packet *into, hd_deadline deadline, hd_error *err);

/* Whether the name is that of the address's host: as it is written there, as the resolver spells
 * it, or as one of its IP addresses is called. */
bool hd_host_is_called(const char *address, const char *name);
/* The host's full name in lower case, which is what _HOST stands for. The caller frees. */
char *hd_host_canonical(const char *address);
/* "ip:port"; the address itself if it does not resolve. The caller frees. */
char *hd_address_numeric(const char *address);

#endif
