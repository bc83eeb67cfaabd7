#include "engine/ssh/hosts.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/units.h"
#include "engine/ssh/options.h"

#define URL_START "ssh://"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define LINE_HINT "write one host on each line, as `node1` or `user@node1 slots=8 port=2222`"
#define LIST_HINT "write them like --hosts node1,user@node2:8,ssh://node3:2222"

enum { MOST_HOSTS = HD_MOST_TASKS, LAST_PORT = 65535 };

typedef struct {
    hd_ssh_hosts *hosts;
    json_t *places; /* in the list, by label */
} reader;

static void hd_drop_host(hd_ssh_host *host)
{
    free(host->name);
    free(host->user);
    free(host->label);
}

void hd_drop_ssh_hosts(hd_ssh_hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        hd_drop_host(&hosts->items[i]);
    free(hosts->items);
    *hosts = (hd_ssh_hosts){0};
}

static bool is_ipv6(const char *text)
{
    return inet_pton(AF_INET6, text, &(struct in6_addr){0}) == 1;
}

/* The word goes into ssh's arguments, and from there perhaps into a ProxyCommand. */
static int check_word(const char *word, const char *what, const char *also, hd_error *err)
{
    HD_AUTO(text) char *allowed = hd_format(NAME_CHARACTERS "%s", also);
    if (*word && *word != '-' && !word[strspn(word, allowed)])
        return 0;
    HD_AUTO(text) char *shown = hd_text_printable(word, strnlen(word, 100));
    return hd_refuse(err, NULL, "\"%s\" is not the name of a %s", shown, what);
}

static int parse_number(const char *text, const char *what, int64_t least, int64_t most,
                        int64_t *number, hd_error *err)
{
    return hd_parse_count(text, least, most, number, err) < 0 ? hd_wrap(err, "%s", what) : 0;
}

/* [ssh://][USER@]NAME[:PORT][:SLOTS], where only a URL has a port. It changes the word. */
static int parse_host(char *word, hd_ssh_host *host, hd_error *err)
{
    bool is_url = hd_starts_with(word, URL_START);
    word += is_url ? strlen(URL_START) : 0;
    char *at = strrchr(word, '@'), *rest = at ? at + 1 : word;
    if (at)
        host->user = hd_copy_part(word, at - word);
    char *bracket = *rest == '[' ? strchr(rest, ']') : NULL;
    if (bracket && (!bracket[1] || bracket[1] == ':')) {
        host->name = hd_copy_part(rest + 1, bracket - rest - 1);
        rest = bracket[1] ? bracket + 2 : NULL;
    } else {
        host->name = hd_copy(strsep(&rest, is_ipv6(rest) ? "" : ":"));
    }
    if (!is_ipv6(host->name) && check_word(host->name, "host", "", err) < 0)
        return -1;
    if (is_url && rest &&
        parse_number(strsep(&rest, ":"), "the port", 1, LAST_PORT, &host->port, err) < 0)
        return -1;
    return rest ? parse_number(rest, "slots", 0, HD_MOST_PROCESSES, &host->slots, err) : 0;
}

/* As in Open MPI, a host that is named again has the sum of the slots, at one for a bare name. */
static int add(reader *self, hd_ssh_host *host, hd_error *err)
{
    hd_ssh_hosts *hosts = self->hosts;
    if (host->user && check_word(host->user, "user", "@+", err) < 0)
        return -1;
    if (!host->slots)
        return 0;
    host->label = host->port ? hd_net_endpoint(host->name, (int)host->port) : hd_copy(host->name);
    int64_t place = hd_json_int(self->places, host->label, -1);
    if (place >= 0) {
        hd_ssh_host *earlier = &hosts->items[place];
        if (!hd_equal(earlier->user, host->user))
            return hd_refuse(err, NULL, "%s is named with two different users", host->label);
        earlier->slots =
            HD_MIN(HD_MAX(earlier->slots, 1) + HD_MAX(host->slots, 1), (int64_t)HD_MOST_PROCESSES);
        return 0;
    }
    if (hosts->count == MOST_HOSTS)
        return hd_refuse(err, NULL, "there are more than %d hosts", MOST_HOSTS);
    hd_json_set_int(self->places, host->label, hosts->count);
    if (!(hosts->count & (hosts->count - 1)))
        hosts->items = hd_resize(hosts->items, (size_t)hosts->count * 2 + 1, sizeof *host);
    hosts->items[hosts->count++] = *host;
    *host = (hd_ssh_host){0};
    return 0;
}

static int read_list(reader *self, const char *list, hd_error *err)
{
    HD_AUTO(strings) hd_strings words = {0};
    hd_strings_split(list, &words);
    for (size_t i = 0; i < words.count; i++) {
        HD_AUTO(host) hd_ssh_host host = {.slots = HD_UNSET};
        if (parse_host(words.items[i], &host, err) < 0 || add(self, &host, err) < 0)
            return hd_hint(err, LIST_HINT);
    }
    return 0;
}

#define IS(key, ...) hd_is_any_of(key, (const char *[]){__VA_ARGS__, NULL})

static int read_setting(const char *key, const char *value, hd_ssh_host *host, int64_t *most_slots,
                        hd_error *err)
{
    if (value && IS(key, "slots", "count", "cpu"))
        return parse_number(value, key, 0, HD_MOST_PROCESSES, &host->slots, err);
    if (value && IS(key, "max_slots", "max-slots", "slots_max", "slots-max"))
        return parse_number(value, key, 0, HD_MOST_PROCESSES, most_slots, err);
    if (value && IS(key, "port"))
        return parse_number(value, key, 1, LAST_PORT, &host->port, err);
    if (value && IS(key, "username", "user_name", "user-name")) {
        hd_replace(&host->user, value);
        return 0;
    }
    HD_AUTO(text) char *shown = hd_text_printable(key, strnlen(key, 100));
    return hd_refuse(err, NULL,
                     "\"%s\" is not one of slots=N, max_slots=N, port=N and username=NAME", shown);
}

static int read_line(reader *self, char *line, hd_error *err)
{
    static const char *const separators = " \t=";
    line[strcspn(line, "#")] = '\0';
    char *rest = NULL, *word = strtok_r(line, separators, &rest);
    if (!word)
        return 0;
    HD_AUTO(host) hd_ssh_host host = {.slots = HD_UNSET};
    if (parse_host(word, &host, err) < 0)
        return -1;
    if (host.slots != HD_UNSET)
        return hd_refuse(err, NULL, "the number after \"%s:\" could mean slots or a port",
                         host.name);
    int64_t most_slots = HD_UNSET;
    for (const char *key; (key = strtok_r(NULL, separators, &rest));)
        if (read_setting(key, strtok_r(NULL, separators, &rest), &host, &most_slots, err) < 0)
            return -1;
    hd_fall_back(&host.slots, most_slots);
    return add(self, &host, err);
}

static int read_file(reader *self, const char *path, hd_error *err)
{
    size_t len;
    HD_AUTO(text) char *text = hd_file_read(path, 4 * HD_MIB, &len, err);
    if (!text)
        return hd_refuse(err, "check --hostfile", "%s", err->text);
    if (strlen(text) < len)
        return hd_refuse(err, "save it as UTF-8", "%s is not UTF-8 text", path);
    char *rest = hd_starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
    for (int number = 1; *rest; number++) {
        char *line = rest, *end = rest + strcspn(rest, "\r\n");
        rest = end + (hd_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (read_line(self, line, err) < 0) {
            hd_hint(err, LINE_HINT);
            return hd_wrap(err, "%s, line %d", path, number);
        }
    }
    return 0;
}

/* A flag comes before a job file or a record, and those before a setting. */
static int precedence(const hd_job *job, const char *key, const char *value)
{
    return !value                                                      ? 0
           : hd_job_is_setting(job, key)                               ? 1
           : hd_starts_with(hd_json_text(job->origins, key, ""), "--") ? 3
                                                                       : 2;
}

int hd_ssh_hosts_of(const hd_job *job, hd_ssh_hosts *hosts, hd_error *err)
{
    const hd_ssh_options *options = hd_ssh_options_of(job);
    int of_list = precedence(job, "hosts", options->hosts);
    int of_file = precedence(job, "hostfile", options->hostfile);
    if (!of_list && !of_file)
        return hd_refuse(err, "add --hosts A,B,C or --hostfile FILE", "no hosts are named for ssh");
    if (of_list == of_file)
        return hd_refuse(err, "leave one of them out", "both --hosts and --hostfile are given");
    HD_AUTO(json) json_t *places = hd_must(json_object());
    reader self = {hosts, places};
    if (of_file > of_list && read_file(&self, options->hostfile, err) < 0)
        return -1;
    if (of_list > of_file && read_list(&self, options->hosts, err) < 0)
        return hd_job_locate(job, NULL, "hosts", err);
    if (hosts->count)
        return 0;
    return hd_refuse(err, of_file > of_list ? LINE_HINT : LIST_HINT, "%s names no host with a slot",
                     of_file > of_list ? options->hostfile : "--hosts");
}

char *hd_ssh_hosts_text(const hd_ssh_hosts *hosts)
{
    HD_AUTO(strings) hd_strings words = {0};
    for (const hd_ssh_host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        bool needs_brackets = !host->port && is_ipv6(host->name);
        HD_AUTO(text) char *slots = hd_format(":%" PRId64, host->slots);
        hd_strings_take(&words,
                        hd_format("%s%s%s%s%s%s%s", host->port ? URL_START : "", host->user ?: "",
                                  host->user ? "@" : "", needs_brackets ? "[" : "", host->label,
                                  needs_brackets ? "]" : "", host->slots > 0 ? slots : ""));
    }
    return hd_strings_join(&words, ",");
}
