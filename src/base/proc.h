#ifndef HD_BASE_PROC_H
#define HD_BASE_PROC_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/text.h"

/* What /proc says about processes. Any of them may end at any moment, so nothing here fails:
 * a process that is gone is simply not found. */

typedef struct {
    pid_t parent;
    bool zombie;
    bool runnable;       /* its main thread runs, or waits for a core */
    int64_t start_ticks; /* with the pid, names a process uniquely until the next boot */
    int64_t cpu_ms;      /* with that of the children it has waited for */
} hd_proc_stat;

bool hd_proc_read_stat(pid_t pid, hd_proc_stat *stat);

typedef struct {
    int64_t resident;
    int64_t anonymous; /* all but mapped files, which the kernel can drop */
} hd_proc_memory;

hd_proc_memory hd_proc_read_memory(pid_t pid);

/* Resident bytes with each shared page divided among its users. Walks the page tables, so it
 * takes milliseconds for a large process. */
int64_t hd_proc_read_share(pid_t pid);

/* The value that a variable had when the process started, or NULL. The caller frees. */
char *hd_proc_read_variable(pid_t pid, const char *name);

/* Adds the words of its command line. */
void hd_proc_read_command(pid_t pid, hd_strings *words);

/* The path of the file that it executes, or NULL. The caller frees. */
char *hd_proc_read_program(pid_t pid);

/* How a thread stands to one signal. */
typedef struct {
    bool caught, blocked, pending; /* pending for this thread, not for its whole process */
    bool stopped;
} hd_proc_signal;

bool hd_proc_read_signal(pid_t pid, pid_t thread, int signal, hd_proc_signal *state);

/* Whether its standard input is a pipe. */
bool hd_proc_reads_pipe(pid_t pid);

bool hd_proc_has_open(pid_t pid, const char *path);

/* Returns the flags with which the process has the file open for writing, or -1 if it does not. */
int hd_proc_writing_flags(pid_t pid, const char *path);

/* How many processes the kernel has killed for memory since boot, in any cgroup. */
int64_t hd_proc_oom_kills(void);

typedef struct {
    struct hd_relative {
        pid_t pid;
        pid_t top; /* our child that it descends from, or itself if it is our child */
    } * items;     /* a process comes after its top; the caller frees */
    size_t count;
} hd_relatives;

/* All descendants of this process, zombies included. */
hd_relatives hd_proc_descendants(void);

/* Every process on the machine. */
hd_relatives hd_proc_all(void);

#endif
