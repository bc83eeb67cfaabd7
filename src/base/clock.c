#include "base/clock.h"

#include <stdlib.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

int64_t hd_clock_steady_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t hd_clock_steady_ms(void)
{
    return read_us(CLOCK_MONOTONIC) / 1000;
}

int64_t hd_clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int64_t hd_clock_parse_utc_ms(const char *text)
{
    struct tm time = {0}, zone = {0};
    char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
    if (!rest || (*rest && !strptime(rest, "%z", &zone)))
        return 0;
    return (timegm(&time) - zone.tm_gmtoff) * INT64_C(1000) + (int64_t)(fraction * 1000 + 0.001);
}

void hd_clock_sleep_ms(int64_t ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

struct timeval hd_clock_timeval(int64_t ms)
{
    return ms > 0 ? (struct timeval){ms / 1000, ms % 1000 * 1000} : (struct timeval){0};
}
