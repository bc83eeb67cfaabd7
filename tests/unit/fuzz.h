#ifndef HD_TESTS_FUZZ_H
#define HD_TESTS_FUZZ_H
/* Seeded mutations. Each seed is one input, and `PROGRAM FIRST LAST` runs other ones, or more. */
#include "unit.h"

#include "base/memory.h"
#include "hadoop/wire.h"

static uint64_t first_seed = 1, last_seed, seed;
static unsigned short rng[3];

static inline void choose_seeds(int argc, char **argv, uint64_t usual_count)
{
    first_seed = argc == 3 ? HD_MAX(1, strtoull(argv[1], NULL, 10)) : 1;
    last_seed = argc == 3 ? strtoull(argv[2], NULL, 10) : usual_count;
}

static inline size_t random_below(size_t limit)
{
    if (!limit)
        abort();
    return nrand48(rng) % limit;
}

static inline bool next_seed(void)
{
    seed = seed < first_seed || seed > last_seed ? first_seed : seed + 1;
    memcpy(rng, &(uint64_t){seed * UINT64_C(0x9e3779b97f4a7c15) >> 16}, sizeof rng);
    return seed <= last_seed;
}

static inline void mutate(hd_packet *input)
{
    static const char telling[] = "\0\1\x7f\x80\x88\x8f\xff\"\\,=\n\r\t :#'%$!*-./09[]{}<>";
    for (size_t rounds = 1 + random_below(3); rounds-- && input->len;) {
        size_t at = random_below(input->len), span = 1 + random_below(HD_MIN(input->len - at, 16));
        size_t tail = input->len - at;
        switch (random_below(6)) {
        case 0:
            input->at[at] ^= 1 << random_below(8);
            break;
        case 1:
            input->at[at] = telling[random_below(sizeof telling - 1)];
            break;
        case 2:
            memset(input->at + at, 0xff, span);
            break;
        case 3:
            input->len = at;
            break;
        case 4:
            memmove(input->at + at, input->at + at + span, tail - span);
            input->len -= span;
            break;
        default:
            hd_put_room(input, span);
            memmove(input->at + at + span, input->at + at, tail);
        }
    }
}

/* A fuzzer whose input is always refused at once has tested little. */
static inline void assert_both_outcomes(uint64_t accepted)
{
    uint64_t all = last_seed - first_seed + 1;
    if (all >= 1000)
        assert_in_range(accepted, all / 100, all - all / 100);
}

#endif
