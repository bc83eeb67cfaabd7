#include "client/follow/interrupts.h"

#include <signal.h>

#include "base/clock.h"
#include "base/units.h"

enum {
    CLOSED_READER_MS = 3000, /* a run may take this long to finish after `| head` has left */
    SAME_INTERRUPT_MS = 20,  /* `timeout` and the like signal both us and our group */
};

static volatile sig_atomic_t count, first_signal;

bool hd_interrupts_note(int signal)
{
    static int64_t last_ms;
    int64_t now_ms = hd_clock_steady_ms();
    if (signal == SIGALRM || (count && (signal != SIGINT || now_ms - last_ms < SAME_INTERRUPT_MS)))
        return false;
    last_ms = now_ms;
    first_signal = first_signal ?: signal;
    count++;
    return true;
}

int hd_interrupts_count(void)
{
    return count;
}

const char *hd_interrupts_reason(void)
{
    return count > 1                 ? "stopped by a second interrupt"
           : first_signal == SIGINT  ? "stopped by Ctrl-C"
           : first_signal == SIGTERM ? "stopped because its client got SIGTERM"
                                     : "stopped because its terminal closed";
}

void hd_interrupts_announce(hd_follower *follower, int64_t grace_ms)
{
    static bool is_announced;
    if (count != 1 || is_announced)
        return;
    is_announced = true;
    hd_follower_say(follower, "stopping; SIGKILL follows in %s, or at another Ctrl-C",
                    hd_show_duration(grace_ms).text);
}

bool hd_interrupts_take_closed_reader(const hd_follower *follower)
{
    static int64_t closed_ms;
    static bool is_taken;
    if (is_taken || !hd_follower_lost_reader(follower))
        return false;
    closed_ms = closed_ms ?: hd_clock_steady_ms();
    return is_taken = hd_clock_steady_ms() - closed_ms > CLOSED_READER_MS;
}
