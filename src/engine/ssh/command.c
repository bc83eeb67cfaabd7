#include "engine/ssh/command.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/tool.h"
#include "engine/ssh/options.h"

enum { SHOWN_LINES = 4 };

int hd_ssh_check_command(const hd_job *job, hd_error *err)
{
    const hd_strings *options = &hd_ssh_options_of(job)->ssh;
    for (size_t i = 0; i < options->count; i++) {
        const char *option = options->items[i];
        if (!isalpha((unsigned char)*option) || !strpbrk(option, "= ")) {
            hd_refuse(err, "write it like IdentityFile=~/.ssh/cloud; `man ssh_config` lists them",
                      "\"%.100s\" is not one of ssh's settings with its value", option);
            return hd_job_locate(job, NULL, "ssh-option", err);
        }
    }
    if (!hd_tool_choose((const char *[]){"ssh", NULL}))
        return hd_refuse(err, "install OpenSSH's client", "there is no ssh on PATH");
    return 0;
}

static void add_options(hd_strings *words, const char *const *options)
{
    for (; options && *options; options++) {
        hd_strings_add(words, "-o");
        hd_strings_add(words, *options);
    }
}

void hd_ssh_command(const hd_job *job, const hd_ssh_host *host, const char *script, bool has_input,
                    hd_strings *words, hd_env *env)
{
    hd_strings_add(words, "ssh");
    hd_strings_add(words, has_input ? "-Tx" : "-Txn");
    /* ssh takes the first value of each setting. */
    add_options(words, (const char *[]){"BatchMode=yes", "RemoteCommand=none", NULL});
    if (host->user)
        hd_strings_take(words, hd_format("-l%s", host->user));
    if (host->port)
        hd_strings_take(words, hd_format("-p%" PRId64, host->port));
    add_options(words, (const char *const *)hd_ssh_options_of(job)->ssh.items);
    /* It may use a master of the user's. If it became one, its end would close their shells. */
    add_options(words, (const char *[]){"ConnectTimeout=15", "ControlMaster=no",
                                        "ClearAllForwardings=yes", "LogLevel=INFO", NULL});
    hd_strings_add(words, "--");
    hd_strings_add(words, host->name);
    hd_strings_take(words, hd_format("exec sh -c '%s'", script));
    /* The ssh of a jump host gets none of those settings, and would ask in a window. */
    hd_env_set(env, "SSH_ASKPASS_REQUIRE", "never");
}

typedef struct {
    const char *phrase, *problem;
    const char *hint; /* NULL to try `ssh HOST` */
} explanation;

#define CHANGED "find out why before you remove the old key with `ssh-keygen -R`"
#define PLATFORM "hosts need Linux with glibc 2.28 or later, on this machine's kind of processor"
#define UNREACHABLE "could not be reached"

static const explanation explanations[] = {
    {"REMOTE HOST IDENTIFICATION HAS CHANGED", "has a host key that differs from the known one",
     CHANGED},
    {"Host key verification failed", "has a host key that ssh does not know"},
    {"Permission denied (", "refused your key",
     "add it to the host's authorized_keys with `ssh-copy-id`, and load one that has a passphrase "
     "with `ssh-add`"},
    {"Too many authentication failures", "refused your keys",
     "name the right one with --ssh-option IdentityFile=FILE --ssh-option IdentitiesOnly=yes"},
    {"Bad configuration option", "was not tried", "check --ssh-option and ssh's configuration"},
    {"Could not resolve hostname", UNREACHABLE},
    {"ssh: connect to host", UNREACHABLE},
    {"open failed", UNREACHABLE},
    {"timed out", UNREACHABLE},
    {"Connection closed by", UNREACHABLE},
    {"Connection reset by", UNREACHABLE},
    {"Exec format error", "cannot run Howdah", PLATFORM},
    {"GLIBC_", "cannot run Howdah", PLATFORM},
    {"bin/howdah", "cannot run Howdah",
     PLATFORM "; if the cache is full or mounted noexec, name another with -e HOWDAH_CACHE=DIR"},
    {"", "could not be used"},
};

/* A host's banner comes first. The caller frees. */
static char *last_lines(const char *said)
{
    HD_AUTO(text) char *copy = hd_copy(said);
    HD_AUTO(strings) hd_strings lines = {0};
    char *rest = NULL;
    for (char *line = strtok_r(copy, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        hd_strings_take(&lines, hd_text_printable(line, strnlen(line, 300)));
    size_t shown = HD_MIN(lines.count, (size_t)SHOWN_LINES);
    return shown ? hd_strings_join(&(hd_strings){lines.items + lines.count - shown, shown}, "; ")
                 : hd_copy("ssh gave no reason");
}

int hd_ssh_explain(const hd_ssh_host *host, const char *said, hd_error *err)
{
    const explanation *found = explanations;
    while (!strstr(said, found->phrase))
        found++;
    HD_AUTO(text) char *lines = last_lines(said);
    hd_fail(err, 0, found->hint, "%s %s: %s", host->label, found->problem, lines);
    if (found->hint)
        return -1;
    HD_AUTO(text) char *port = hd_format("-p %" PRId64 " ", host->port);
    return hd_hint(err, "run `ssh %s%s%s%s true`%s", host->port ? port : "", host->user ?: "",
                   host->user ? "@" : "", host->name,
                   strstr(found->problem, "host key")
                       ? ", and accept the key if its fingerprint is the host's"
                       : ", which must work without a question");
}
