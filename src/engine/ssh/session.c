#include "engine/ssh/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/process.h"
#include "engine/ssh/command.h"

#define SEND "howdah-ssh: send"

enum { SILENCE_MS = 60000, EXIT_MS = 2000, MOST_CHATTER = 1 << 20 };

/* The first line of input is the job's cache, if it names one. Otherwise the cache is chosen as
 * hd_cache_open would. Sessions that race each unpack a copy, and the first rename wins. */
#define SCRIPT                                                                                     \
    "read -r c; c=${c:-${HOWDAH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/howdah}}; "                 \
    "own() { (umask 077; mkdir -p \"$c/runtimes\") && [ -O \"$c/runtimes\" ] && "                  \
    "[ -w \"$c/runtimes\" ]; }; "                                                                  \
    "own 2>/dev/null || { c=/var/tmp/howdah-$(id -u); own && [ -O \"$c\" ]; } || "                 \
    "{ echo \"neither your home nor $c can hold a cache\" >&2; exit 1; }; "                        \
    "r=%s; i=%s; d=$c/runtimes/$r.unpacked; "                                                      \
    "[ -d \"$d\" ] || { t=$(mktemp -d \"$d-XXXXXX\") || exit; echo " SEND "; "                     \
    "head -c %jd | tar -xmof - -C \"$t\" && mv -T \"$t\" \"$d\" 2>/dev/null; rm -rf \"$t\"; }; "   \
    "HOWDAH_CACHE=$c " HD_SSH_RUNTIME "=$r " HD_SSH_RUN "=$i %s=%s "                               \
    "exec \"$d/bin/howdah\" node ssh $i"

static int spawn(const hd_ssh_target *target, off_t runtime_size, hd_ssh_session *session,
                 hd_error *err)
{
    HD_AUTO(text) char *folder = hd_path_parent(target->runtime);
    HD_AUTO(text)
    char *script = hd_format(SCRIPT, hd_path_name(folder), target->run_id, (intmax_t)runtime_size,
                             target->is_first ? HD_SSH_NEW_DAEMON : HD_SSH_DAEMON, target->daemon);
    HD_AUTO(strings) hd_strings words = {0};
    HD_AUTO(env) hd_env env = {0};
    hd_ssh_command(target->job, target->host, script, true, &words, &env);
    HD_AUTO(memory) char **envp = hd_env_list(&env);
    HD_AUTO(text) char *program = hd_process_find("ssh", getenv("PATH"), NULL, X_OK);
    HD_AUTO(fd) int errors = program ? memfd_create("stderr", MFD_CLOEXEC) : -1;
    int ends[2];
    if (errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return hd_fail(err, errno, NULL, "starting ssh");
    HD_AUTO(fd) int theirs = ends[1];
    pid_t pid = hd_process_spawn(&(hd_spawn){program, words.items, envp, .stdout_fd = theirs,
                                             .stderr_fd = errors, .stdin_fd = theirs});
    if (pid < 0) {
        hd_fail(err, errno, NULL, "starting ssh");
        close(ends[0]);
        return -1;
    }
    *session = (hd_ssh_session){pid, errors};
    errors = -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return ends[0];
}

/* False if the wait was in vain. */
static bool await(const hd_ssh_target *target, int socket, short events)
{
    struct pollfd watched[] = {{socket, events}, {target->cancel, POLLRDHUP}};
    return poll(watched, HD_COUNT(watched), SILENCE_MS) > 0 && !watched[1].revents;
}

static bool send_runtime(const hd_ssh_target *target, int socket, int runtime, off_t size)
{
    for (off_t sent = 0; sent < size;) {
        ssize_t count = sendfile(socket, runtime, &sent, size - sent);
        if (count == 0 || (count < 0 && (errno != EAGAIN || !await(target, socket, POLLOUT))))
            return false;
    }
    return true;
}

typedef enum { ATTACHED, GONE, CLOSED, SILENT } outcome;

/* It reads a byte at a time, so as to take none of the tunnel's. */
static outcome converse(const hd_ssh_target *target, int socket, int runtime, off_t size)
{
    char last[32] = "";
    memset(last, ' ', sizeof last - 1);
    for (int count = 0; count < MOST_CHATTER; count++) {
        char byte;
        ssize_t got = read(socket, &byte, 1);
        if (got < 0 && errno == EAGAIN) {
            if (!await(target, socket, POLLIN))
                return SILENT;
            continue;
        }
        if (got <= 0)
            return CLOSED;
        memmove(last, last + 1, sizeof last - 2);
        last[sizeof last - 2] = (char)(byte ?: ' ');
        if (hd_ends_with(last, HD_SSH_ATTACHED))
            return ATTACHED;
        if (hd_ends_with(last, HD_SSH_GONE))
            return GONE;
        if (hd_ends_with(last, SEND "\n") && !send_runtime(target, socket, runtime, size))
            break;
    }
    return CLOSED;
}

static int explain(const hd_ssh_target *target, hd_ssh_session *session, outcome result,
                   hd_error *err)
{
    HD_AUTO(fd) int errors = dup(session->errors);
    hd_ssh_session_close(session, result == SILENT ? 0 : EXIT_MS);
    if (result == GONE) {
        hd_fail(err, 0, NULL, "%s no longer has the run's processes, as after a reboot",
                target->host->label);
        err->cause = ESRCH;
        return -1;
    }
    HD_AUTO(text) char *path = hd_format("/proc/self/fd/%d", errors);
    HD_AUTO(text) char *said = hd_file_read(path, MOST_CHATTER, NULL, err);
    HD_AUTO(text)
    char *all = hd_format("%s\n%s", said ?: "", result == SILENT ? "the session timed out" : "");
    return hd_ssh_explain(target->host, all, err);
}

int hd_ssh_session_open(const hd_ssh_target *target, hd_ssh_session *session, hd_error *err)
{
    HD_AUTO(fd) int runtime = open(target->runtime, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (runtime < 0 || fstat(runtime, &info) < 0)
        return hd_fail(err, errno, NULL, "reading %s", target->runtime);
    int socket = spawn(target, info.st_size, session, err);
    if (socket < 0)
        return -1;
    dprintf(socket, "%s\n", hd_json_text(target->job->env, "HOWDAH_CACHE", ""));
    outcome result = converse(target, socket, runtime, info.st_size);
    if (result == ATTACHED)
        return socket;
    close(socket);
    return explain(target, session, result, err);
}

void hd_ssh_session_close(hd_ssh_session *session, int64_t wait_ms)
{
    if (!session->pid)
        return;
    bool has_ended = hd_process_wait(session->pid, wait_ms, NULL);
    kill(-session->pid, SIGKILL); /* with any proxy */
    if (!has_ended)
        waitpid(session->pid, NULL, 0);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    close(session->errors);
    *session = (hd_ssh_session){0};
}
