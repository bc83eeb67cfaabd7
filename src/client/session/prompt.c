#include "client/session/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/last_line.h"
#include "client/session/session.h"
#include "client/session/terminal.h"

#define CLEAR_LINE "\r\033[K"

enum { NEXT_KEY = 0x1d /* Ctrl-] */, LEAVE_KEY = 0x1c /* Ctrl-\ */ };
enum { RETRY_MS = 1000, RETRY_UNREACHABLE_MS = 60000 };

struct hd_prompt {
    const hd_run *run;
    const char *task;
    void (*make_room)(void *context);
    void *context;
    int terminal; /* -1 until there is a breakpoint */
    bool is_wanted, has_left, has_complained;
    int64_t retry_ms;
    hd_session *session;
    int64_t after; /* the position of a breakpoint that the user has passed over, or 0 */
    hd_last_line line;
    bool is_hidden;
};

hd_prompt *hd_prompt_new(const hd_run *run, const char *task, void (*make_room)(void *context),
                         void *context)
{
    hd_prompt *prompt = HD_NEW(hd_prompt);
    *prompt = (hd_prompt){run, task, make_room, context, .terminal = -1};
    return prompt;
}

static void leave(hd_prompt *prompt)
{
    if (prompt->line.len && !prompt->is_hidden)
        hd_terminal_write(prompt->terminal, "\n", 1);
    prompt->line.len = 0;
    hd_session_free(HD_TAKE(prompt->session));
    hd_terminal_restore();
}

void hd_prompt_free(hd_prompt *prompt)
{
    if (!prompt)
        return;
    leave(prompt);
    hd_drop_fd(&prompt->terminal);
    free(prompt);
}

void hd_prompt_note_breakpoint(hd_prompt *prompt)
{
    /* The standard streams may be redirected, as they are under `| tee`. */
    if (prompt->terminal < 0)
        prompt->terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    prompt->is_wanted = prompt->terminal >= 0 && !prompt->has_left;
}

void hd_prompt_hide(hd_prompt *prompt)
{
    if (prompt->line.len && !prompt->is_hidden)
        hd_terminal_write(prompt->terminal, CLEAR_LINE, strlen(CLEAR_LINE));
    prompt->is_hidden = true;
}

static void show(hd_prompt *prompt)
{
    if (!prompt->is_hidden)
        return;
    prompt->make_room(prompt->context);
    hd_terminal_write(prompt->terminal, prompt->line.bytes, prompt->line.len);
    prompt->is_hidden = false;
}

static void on_output(void *context, bool is_stderr, const char *bytes, size_t len)
{
    (void)is_stderr;
    hd_prompt *prompt = context;
    hd_terminal_write(prompt->terminal, bytes, len);
    hd_last_line_add(&prompt->line, bytes, len);
}

static void take_next(hd_prompt *prompt)
{
    hd_session_message request = {
        .purpose = HD_SESSION_DEBUG, .process = prompt->task, .position = prompt->after};
    hd_terminal_size(prompt->terminal, &request.rows, &request.columns);
    hd_error err;
    prompt->session = hd_session_open(prompt->run, &request, &err);
    prompt->make_room(prompt->context);
    if (prompt->session) {
        const hd_session_message *opened = hd_session_opened(prompt->session);
        HD_AUTO(text)
        char *place = hd_text_printable(opened->place ?: "", strlen(opened->place ?: ""));
        hd_terminal_make_raw(prompt->terminal, true);
        prompt->after = 0;
        dprintf(prompt->terminal,
                "howdah: %s is at a breakpoint, %s (Ctrl-] goes to the next, Ctrl-\\ leaves)\n",
                opened->process ?: "a process", place);
        return;
    }
    prompt->is_wanted = err.cause != ESRCH && err.cause != EACCES;
    prompt->retry_ms = !prompt->is_wanted       ? 0
                       : err.cause == ETIMEDOUT ? hd_clock_steady_ms() + RETRY_UNREACHABLE_MS
                                                : hd_clock_steady_ms() + RETRY_MS;
    if ((err.cause == ETIMEDOUT || err.cause == EACCES) && !prompt->has_complained) {
        hd_say("no breakpoint's prompt can be shown here: %s", err.text);
        prompt->has_complained = true;
    }
}

/* False if the user has left, or the terminal has gone. */
static bool pass_keys_on(hd_prompt *prompt)
{
    char keys[4096];
    ssize_t got = read(prompt->terminal, keys, sizeof keys);
    if (got <= 0) {
        prompt->is_wanted = got < 0 && errno == EINTR;
        return prompt->is_wanted;
    }
    ssize_t len = 0;
    while (len < got && keys[len] != NEXT_KEY && keys[len] != LEAVE_KEY)
        len++;
    if (len)
        hd_session_send(prompt->session, keys, len);
    if (len == got)
        return true;
    prompt->after = hd_session_opened(prompt->session)->position;
    prompt->has_left = keys[len] == LEAVE_KEY;
    prompt->is_wanted = !prompt->has_left;
    return false;
}

bool hd_prompt_run(hd_prompt *prompt, int64_t wait_ms)
{
    int64_t until_ms = hd_clock_steady_ms() + wait_ms;
    if (!prompt->session && prompt->is_wanted && hd_clock_steady_ms() >= prompt->retry_ms &&
        hd_terminal_is_ours(prompt->terminal))
        take_next(prompt);
    if (!prompt->session)
        return false;
    show(prompt);
    int rows, columns;
    hd_terminal_size(prompt->terminal, &rows, &columns);
    hd_session_resize(prompt->session, rows, columns);
    bool lasts;
    do {
        hd_error ignored; /* if the process still waits, it is asked for again */
        lasts =
            (!hd_session_wait(prompt->session, prompt->terminal, until_ms - hd_clock_steady_ms()) ||
             pass_keys_on(prompt)) &&
            hd_session_receive(prompt->session, on_output, prompt, &(int){0}, &ignored) > 0;
    } while (lasts && hd_clock_steady_ms() < until_ms);
    if (!lasts)
        leave(prompt);
    return true;
}
