#include "agent/process/recipients.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/proc.h"

typedef struct member {
    struct member *parent;
    hd_strings command;
    bool is_python;
    bool is_script;              /* a Python that is not a helper of one that has a handler */
    bool leads;                  /* it is a script, or has one below it */
    bool is_below_handler;       /* of any language */
    const struct member *python; /* the nearest Python above it that has a handler */
} member;

static bool is_shell(const char *name)
{
    const hd_strings shells = {
        (char *[]){"sh", "ash", "bash", "busybox", "csh", "dash", "fish", "ksh", "tcsh", "zsh"},
        10};
    return hd_strings_has(&shells, name);
}

/* The script or module that a Python runs; NULL for `python -c`, as multiprocessing starts it. */
static const char *program_of(const member *python)
{
    const hd_strings *words = &python->command;
    for (size_t i = 1; i < words->count && !hd_equal(words->items[i], "-c"); i++)
        if (hd_ends_with(words->items[i], ".py") || hd_equal(words->items[i - 1], "-m"))
            return hd_path_name(words->items[i]);
    return NULL;
}

static void examine(hd_recipient *processes, member *members, size_t index, int signal)
{
    hd_recipient *process = &processes[index];
    member *self = &members[index];
    hd_proc_stat stat = {0};
    hd_proc_signal state = {0};
    hd_proc_read_stat(process->pid, &stat);
    hd_proc_read_signal(process->pid, process->pid, signal, &state);
    hd_proc_read_command(process->pid, &self->command);
    HD_AUTO(text) char *program = hd_proc_read_program(process->pid);
    const char *name = hd_path_name(program ?: "");
    process->catches = state.caught;
    process->handles = state.caught && !is_shell(name);
    self->is_python = hd_starts_with(name, "python") || hd_starts_with(name, "pypy");
    for (size_t i = 0; i < index && !self->parent; i++) {
        if (processes[i].pid != stat.parent)
            continue;
        self->parent = &members[i];
        self->is_below_handler = processes[i].handles || members[i].is_below_handler;
        self->python =
            processes[i].handles && members[i].is_python ? &members[i] : members[i].python;
    }
    const char *own = program_of(self);
    self->is_script =
        self->is_python && (!self->python || (own && !hd_equal(own, program_of(self->python))));
    for (member *at = self; at && self->is_script; at = at->parent)
        at->leads = true;
}

void hd_recipients_sort_out(hd_recipient *processes, size_t count, int signal)
{
    HD_AUTO(memory) member *members = hd_alloc(count, sizeof(member));
    bool script_handles = false;
    for (size_t i = 0; i < count; i++) {
        examine(processes, members, i, signal);
        script_handles = script_handles || (members[i].is_script && processes[i].handles);
    }
    for (size_t i = 0; i < count; i++) {
        processes[i].waits =
            !members[i].leads && (members[i].is_below_handler || (script_handles && i > 0));
        processes[i].filters = processes[i].waits && !members[i].is_below_handler &&
                               hd_proc_reads_pipe(processes[i].pid);
        hd_strings_clear(&members[i].command);
    }
}
