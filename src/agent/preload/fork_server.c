/* Both kinds of socket carry packets of text. An answer is a word, a number and perhaps a reason.
 *
 *   to the server   load                          loaded IMPORTS REASON, or unsafe ENTRY REASON
 *                   fork [session], a socket      on that socket: forked PID
 *   to a standby    start, three descriptors      started, stale, or unsafe ENTRY REASON
 *
 * The descriptors are a file and the process's stdout and stderr. The file has strings with a NUL
 * after each: the directory, the count of words, the first argument's index, the words, and the
 * variables. */
#include "agent/preload/fork_server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/process/table.h"
#include "base/file.h"
#include "base/net.h"

/* A fork or a start takes some milliseconds, for which the loop waits. */
enum { ANSWER_MS = 2000, MOST_FAILURES = 3 };

typedef struct standby {
    hd_fork_server *server;
    int socket;
    struct event *readable;
    hd_process_entry *process; /* NULL until it is forked */
    TAILQ_ENTRY(standby) others;
} standby;

struct hd_fork_server {
    hd_fork_server_setup setup;
    bool own_session;
    hd_process_entry *process;
    int socket;
    struct event *readable, *refill;
    bool is_loading, is_paused;
    int imports;
    int failures; /* standbys in a row that died or did not answer */
    TAILQ_HEAD(, standby) standbys;
};

typedef struct {
    char word[16]; /* empty if the other end has gone, or did not answer in time */
    int number;
    char reason[1024];
} answer;

static answer receive_answer(int socket, int wait_ms)
{
    char packet[sizeof(answer)] = "", *rest = packet;
    poll(&(struct pollfd){socket, POLLIN}, 1, wait_ms);
    recv(socket, packet, sizeof packet - 1, MSG_DONTWAIT);
    answer result = {0};
    snprintf(result.word, sizeof result.word, "%.15s", strsep(&rest, " "));
    result.number = rest ? (int)strtol(rest, &rest, 10) : 0;
    snprintf(result.reason, sizeof result.reason, "%.1000s", rest && *rest ? rest + 1 : "");
    return result;
}

/* Reaps it too, so that it is never taken for a stray, and is gone when the run ends. */
static void kill_helper(hd_process_entry **process)
{
    pid_t pid = hd_process_entry_pid(*process);
    if (pid && kill(pid, SIGKILL) == 0) {
        hd_process_wait(pid, ANSWER_MS, NULL);
        raise(SIGCHLD); /* waiting may have used up the signal for another child's exit */
    }
    hd_process_table_remove(process);
}

static void free_standby(standby *self)
{
    TAILQ_REMOVE(&self->server->standbys, self, others);
    kill_helper(&self->process);
    hd_loop_drop(&self->readable);
    close(self->socket);
    free(self);
}

static void free_standbys(hd_fork_server *server)
{
    for (standby *one = TAILQ_FIRST(&server->standbys), *next; one; one = next) {
        next = TAILQ_NEXT(one, others);
        free_standby(one);
    }
}

static bool await_fork(standby *self, int wait_ms)
{
    answer forked = receive_answer(self->socket, wait_ms);
    if (!hd_equal(forked.word, "forked") || forked.number <= 1 || self->process)
        return false;
    self->process =
        hd_process_table_add_helper(self->server->setup.node->processes, forked.number, NULL, NULL);
    return true;
}

HD_CALLBACK(on_standby_readable)
{
    if (!await_fork(context, 0))
        free_standby(context);
}

static standby *request_standby(hd_fork_server *server)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    HD_AUTO(fd) int theirs = ends[1];
    if (!hd_net_send_descriptors(server->socket, server->own_session ? "fork session" : "fork",
                                 &theirs, 1)) {
        close(ends[0]);
        return NULL;
    }
    standby *self = HD_NEW(standby);
    *self = (standby){server, ends[0],
                      hd_loop_watch(server->setup.node->loop, ends[0], on_standby_readable, self)};
    TAILQ_INSERT_TAIL(&server->standbys, self, others);
    return self;
}

HD_CALLBACK(on_refill)
{
    hd_fork_server *server = context;
    int count = 0;
    for (standby *one = TAILQ_FIRST(&server->standbys); one; one = TAILQ_NEXT(one, others))
        count++;
    while (server->imports && !server->is_loading && count++ < server->setup.standbys)
        request_standby(server);
}

static void report(const hd_fork_server *server, const answer *said)
{
    hd_fork_server_outcome outcome = hd_equal(said->word, "loaded")   ? HD_FORK_SERVER_LOADED
                                     : hd_equal(said->word, "unsafe") ? HD_FORK_SERVER_UNSAFE
                                     : hd_equal(said->word, "stale")  ? HD_FORK_SERVER_STALE
                                                                      : HD_FORK_SERVER_FAILED;
    server->setup.handler(server->setup.context, outcome, said->number, said->reason);
}

HD_CALLBACK(on_server_readable)
{
    hd_fork_server *server = context;
    answer said = receive_answer(server->socket, 0);
    if (hd_equal(said.word, "loaded")) {
        if (said.number != server->imports) /* they lack the new imports */
            free_standbys(server);
        server->imports = said.number;
        server->is_loading = false;
        hd_fork_server_set_paused(server, false); /* it had finished already */
        hd_loop_soon(server->refill);
    }
    report(server, &said);
}

hd_fork_server *hd_fork_server_new(const hd_fork_server_setup *setup)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    /* Like a pipe, a socket can neither seek nor be a terminal, which is all that Python notes of
     * its standard streams when it starts. */
    hd_spawn spawn = *setup->python;
    spawn.stdout_fd = spawn.stderr_fd = ends[1];
    spawn.own_session = false;
    pid_t pid = hd_process_spawn(&spawn);
    int cause = errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        errno = cause;
        return NULL;
    }
    const hd_agent_node *node = setup->node;
    hd_fork_server *server = HD_NEW(hd_fork_server);
    *server = (hd_fork_server){
        .setup = *setup,
        .own_session = setup->python->own_session,
        .process = hd_process_table_add_helper(node->processes, pid, NULL, NULL),
        .socket = ends[0],
        .readable = hd_loop_watch(node->loop, ends[0], on_server_readable, server),
        .refill = hd_loop_timer(node->loop, on_refill, server),
    };
    TAILQ_INIT(&server->standbys);
    return server;
}

void hd_fork_server_free(hd_fork_server *server)
{
    if (!server)
        return;
    /* Its group has any process that an import started. */
    if (hd_process_entry_pid(server->process))
        kill(-hd_process_entry_pid(server->process), SIGKILL);
    kill_helper(&server->process);
    free_standbys(server);
    event_free(server->readable);
    event_free(server->refill);
    close(server->socket);
    free(server);
}

bool hd_fork_server_load(hd_fork_server *server)
{
    if (server->is_loading)
        return false;
    server->is_loading = true;
    /* If it has died, its socket says so. */
    hd_net_send_descriptors(server->socket, "load", NULL, 0);
    return true;
}

bool hd_fork_server_is_loading(const hd_fork_server *server)
{
    return server->is_loading;
}

bool hd_fork_server_has_imports(const hd_fork_server *server)
{
    return server->imports;
}

void hd_fork_server_set_paused(hd_fork_server *server, bool is_paused)
{
    is_paused = is_paused && server->is_loading;
    if (is_paused != server->is_paused)
        hd_process_entry_signal(server->process, is_paused ? SIGSTOP : SIGCONT);
    server->is_paused = is_paused;
}

/* Returns a file in memory, or -1. */
static int write_command(const hd_spawn *spawn, int first_argument)
{
    int fd = memfd_create("howdah-command", MFD_CLOEXEC);
    HD_AUTO(file) FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return -1;
    int words = 0;
    while (spawn->argv[words])
        words++;
    fprintf(file, "%s%c%d%c%d%c", spawn->workdir, 0, words, 0, first_argument, 0);
    for (char *const *word = spawn->argv; *word; word++)
        fwrite(*word, strlen(*word) + 1, 1, file);
    for (char *const *variable = spawn->envp; *variable; variable++)
        fwrite(*variable, strlen(*variable) + 1, 1, file);
    return fflush(file) == 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
}

pid_t hd_fork_server_start(hd_fork_server *server, const hd_spawn *spawn, int first_argument)
{
    standby *next = TAILQ_FIRST(&server->standbys);
    if (!next && server->imports && !server->is_loading)
        next = request_standby(server);
    HD_AUTO(fd) int command = next ? write_command(spawn, first_argument) : -1;
    if (command < 0)
        return 0;
    answer said = {0};
    if ((next->process || await_fork(next, ANSWER_MS)) &&
        hd_net_send_descriptors(next->socket, "start",
                                (int[]){command, spawn->stdout_fd, spawn->stderr_fd}, 3))
        said = receive_answer(next->socket, ANSWER_MS);
    pid_t pid = hd_equal(said.word, "started") ? hd_process_entry_pid(next->process) : 0;
    if (pid)
        hd_process_table_remove(&next->process);
    free_standby(next);
    hd_loop_after(server->refill, server->setup.refill_ms);
    server->failures = pid ? 0 : server->failures + 1;
    if (!pid && (*said.word || server->failures == MOST_FAILURES))
        report(server, &said);
    return pid;
}

int64_t hd_fork_server_resident_bytes(const hd_fork_server *server)
{
    return hd_proc_read_memory(hd_process_entry_pid(server->process)).resident;
}
