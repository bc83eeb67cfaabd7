#ifndef HD_AGENT_PROCESS_HOOK_SOCKET_H
#define HD_AGENT_PROCESS_HOOK_SOCKET_H
#include "base/env.h"
#include "base/loop.h"

/* The socket on which sitecustomize.py speaks to the agent. */
typedef struct hd_hook_socket hd_hook_socket;

typedef enum {
    HD_HOOK_FAILED,   /* its program has ended badly, though it has yet to exit */
    HD_HOOK_POSITION, /* see position.h */
    HD_HOOK_ALONE,    /* it trains without a process group */
    HD_HOOK_STEPPED,  /* it has finished its first optimizer step */
    HD_HOOK_FINISHED, /* it has failed and run its exit handlers, and is writing no file */
    HD_HOOK_EVENTS,
} hd_hook_event;

typedef struct {
    hd_hook_event event;
    int attempt;         /* the sender's HOWDAH_ATTEMPT */
    const char *process; /* its HOWDAH_PROCESS */
    pid_t pid;           /* not that process's own if a wrapper started the Python */
    int64_t at_us;       /* by the steady clock */
    int status;          /* that it will exit with */
    /* Of the exception. A plain sys.exit has no summary, and any text of its own as traceback. */
    const char *summary, *traceback;
    const char *first_summary; /* of the exception that led to it, or the same */
    const char *text;          /* a position's JSON, or the warning for one that trains alone */
} hd_hook_message;

/* The message is borrowed. */
typedef void hd_hook_handler(void *context, const hd_hook_message *message);

hd_hook_socket *hd_hook_socket_new(struct event_base *loop, hd_hook_handler *handler, void *context,
                                   hd_error *err);
/* Accepts NULL. */
void hd_hook_socket_free(hd_hook_socket *self);

/* Names the socket in HOWDAH_AGENT. */
void hd_hook_socket_wire(const hd_hook_socket *self, hd_env *env);

/* Asks that Python for its position. False if it has no thread to answer. */
bool hd_hook_socket_ask(const hd_hook_socket *self, pid_t pid);

/* Tells that Python that its position is needed no more. */
void hd_hook_socket_waive(const hd_hook_socket *self, pid_t pid);

/* Hands over what has arrived, without waiting for the loop. Accepts NULL. */
void hd_hook_socket_receive(hd_hook_socket *self);

#endif
