#include "base/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"

static char *read_entry(pid_t pid, const char *name, size_t *len)
{
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    hd_error ignored;
    return hd_file_read(path, 16 * HD_MIB, len, &ignored);
}

static int64_t number_after(const char *text, const char *label)
{
    const char *at = text ? strstr(text, label) : NULL;
    return at ? strtoll(at + strlen(label), NULL, 10) : 0;
}

bool hd_proc_read_stat(pid_t pid, hd_proc_stat *stat)
{
    HD_AUTO(text) char *text = read_entry(pid, "stat", NULL);
    /* The name before it may hold anything, parentheses too. */
    char *at = text ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < 4)
        return false;
    bool zombie = at[2] == 'Z' || at[2] == 'X', runnable = at[2] == 'R';
    at += 3;
    int64_t field[23]; /* numbered as in proc(5) */
    for (size_t i = 4; i < HD_COUNT(field); i++)
        field[i] = strtoll(at, &at, 10);
    int64_t ticks = field[14] + field[15] + field[16] + field[17];
    *stat = (hd_proc_stat){.parent = (pid_t)field[4],
                           .zombie = zombie,
                           .runnable = runnable,
                           .start_ticks = field[22],
                           .cpu_ms = ticks * 1000 / sysconf(_SC_CLK_TCK)};
    return true;
}

hd_proc_memory hd_proc_read_memory(pid_t pid)
{
    HD_AUTO(text) char *text = read_entry(pid, "status", NULL);
    int64_t anonymous = number_after(text, "\nRssAnon:") + number_after(text, "\nRssShmem:");
    return (hd_proc_memory){number_after(text, "\nVmRSS:") * HD_KIB, anonymous * HD_KIB};
}

int64_t hd_proc_read_share(pid_t pid)
{
    HD_AUTO(text) char *text = read_entry(pid, "smaps_rollup", NULL);
    return text ? number_after(text, "\nPss:") * HD_KIB : hd_proc_read_memory(pid).resident;
}

char *hd_proc_read_variable(pid_t pid, const char *name)
{
    size_t len = 0, name_len = strlen(name);
    HD_AUTO(text) char *text = read_entry(pid, "environ", &len);
    for (const char *at = text; text && at < text + len; at += strlen(at) + 1)
        if (strncmp(at, name, name_len) == 0 && at[name_len] == '=')
            return hd_copy(at + name_len + 1);
    return NULL;
}

void hd_proc_read_command(pid_t pid, hd_strings *words)
{
    size_t len = 0;
    HD_AUTO(text) char *text = read_entry(pid, "cmdline", &len);
    for (const char *at = text; text && at < text + len; at += strlen(at) + 1)
        hd_strings_add(words, at);
}

char *hd_proc_read_program(pid_t pid)
{
    HD_AUTO(text) char *link = hd_format("/proc/%d/exe", pid);
    char target[PATH_MAX];
    ssize_t len = readlink(link, target, sizeof target);
    return len > 0 ? hd_copy_part(target, len) : NULL;
}

bool hd_proc_reads_pipe(pid_t pid)
{
    HD_AUTO(text) char *input = hd_format("/proc/%d/fd/0", pid);
    struct stat info;
    return stat(input, &info) == 0 && S_ISFIFO(info.st_mode);
}

int64_t hd_proc_oom_kills(void)
{
    hd_error ignored;
    HD_AUTO(text) char *text = hd_file_read("/proc/vmstat", HD_MIB, NULL, &ignored);
    return number_after(text, "\noom_kill ");
}

static void add(hd_relatives *list, pid_t pid, pid_t top)
{
    if ((list->count & (list->count - 1)) == 0)
        list->items = hd_resize(list->items, list->count * 2 + 1, sizeof *list->items);
    list->items[list->count++] = (struct hd_relative){pid, top ? top : pid};
}

static hd_relatives list_ids(const char *path)
{
    hd_relatives ids = {0};
    HD_AUTO(dir) DIR *dir = opendir(path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (entry->d_name[0] > '0' && entry->d_name[0] <= '9')
            add(&ids, (pid_t)strtol(entry->d_name, NULL, 10), 0);
    return ids;
}

hd_relatives hd_proc_all(void)
{
    return list_ids("/proc");
}

/* The kernel lists children under the thread that made them. */
static void add_listed_children(hd_relatives *found, pid_t parent, pid_t top)
{
    char name[64];
    snprintf(name, sizeof name, "/proc/%d/task", parent);
    hd_relatives threads = list_ids(name);
    for (size_t i = 0; i < threads.count; i++) {
        snprintf(name, sizeof name, "task/%d/children", threads.items[i].pid);
        HD_AUTO(text) char *text = read_entry(parent, name, NULL);
        char *at = text;
        for (pid_t child; at && (child = (pid_t)strtol(at, &at, 10)) > 0;)
            add(found, child, top);
    }
    free(threads.items);
}

/* A fallback for kernels that do not list a process's children. Here `top` holds each process's
 * parent. */
static hd_relatives list_parents(void)
{
    hd_relatives all = hd_proc_all();
    for (size_t i = 0; i < all.count; i++) {
        hd_proc_stat stat;
        all.items[i].top = hd_proc_read_stat(all.items[i].pid, &stat) ? stat.parent : -1;
    }
    return all;
}

hd_relatives hd_proc_descendants(void)
{
    bool listed = access("/proc/thread-self/children", R_OK) == 0;
    hd_relatives parents = listed ? (hd_relatives){0} : list_parents(), found = {0};
    struct hd_relative at = {getpid(), 0};
    for (size_t next = 0;; at = found.items[next++]) {
        if (listed)
            add_listed_children(&found, at.pid, at.top);
        for (size_t i = 0; i < parents.count; i++)
            if (parents.items[i].top == at.pid)
                add(&found, parents.items[i].pid, at.top);
        if (next == found.count)
            break;
    }
    free(parents.items);
    return found;
}

static bool has_signal(const char *status, const char *label, int signal)
{
    const char *line = strstr(status, label);
    return line && (strtoull(line + strlen(label), NULL, 16) >> (signal - 1) & 1);
}

bool hd_proc_read_signal(pid_t pid, pid_t thread, int signal, hd_proc_signal *state)
{
    hd_error ignored;
    HD_AUTO(text) char *path = hd_format("/proc/%d/task/%d/status", pid, thread);
    HD_AUTO(text) char *status = hd_file_read(path, 1 << 20, NULL, &ignored);
    if (!status || strstr(status, "\nState:\tZ"))
        return false;
    *state = (hd_proc_signal){
        has_signal(status, "\nSigCgt:", signal), has_signal(status, "\nSigBlk:", signal),
        has_signal(status, "\nSigPnd:", signal), strcasestr(status, "\nState:\tT")};
    return true;
}

/* The flags of a descriptor of the file that has any of these, or with 0 of any; otherwise -1. */
static int find_descriptor(pid_t pid, const char *path, int any_of)
{
    /* Compare by name, since a stat of a file on a hung mount would hang this process too. */
    HD_AUTO(text) char *dir_path = hd_format("/proc/%d/fd", pid);
    HD_AUTO(dir) DIR *dir = opendir(dir_path);
    HD_AUTO(text) char *real = dir ? realpath(path, NULL) : NULL;
    for (const struct dirent *entry; real && (entry = readdir(dir));) {
        char target[PATH_MAX] = "";
        if (readlinkat(dirfd(dir), entry->d_name, target, sizeof target - 1) <= 0 ||
            !hd_equal(target, real))
            continue;
        HD_AUTO(text)
        char *name = hd_format("fdinfo/%s", entry->d_name), *info = read_entry(pid, name, NULL);
        const char *line = info ? strstr(info, "flags:") : NULL;
        int flags = line ? (int)strtol(line + strlen("flags:"), NULL, 8) : 0;
        if (!any_of || flags & any_of)
            return flags;
    }
    return -1;
}

bool hd_proc_has_open(pid_t pid, const char *path)
{
    return find_descriptor(pid, path, 0) >= 0;
}

int hd_proc_writing_flags(pid_t pid, const char *path)
{
    return find_descriptor(pid, path, O_WRONLY | O_RDWR);
}
