#ifndef HD_SEARCH_DICE_H
#define HD_SEARCH_DICE_H
#include <stdint.h>

/* Random numbers that are the same on every machine and in every release, since a seed promises
 * that. This is SplitMix64. */
typedef struct {
    uint64_t state;
} hd_dice;

static inline uint64_t hd_dice_roll(hd_dice *dice)
{
    uint64_t bits = dice->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* Each trial has its own, so none depends on how many came before it. */
static inline hd_dice hd_dice_for(int64_t seed, int trial)
{
    hd_dice dice = {(uint64_t)seed};
    dice.state = hd_dice_roll(&dice) ^ (uint64_t)trial;
    return (hd_dice){hd_dice_roll(&dice)};
}

/* At least 0, and less than 1. */
static inline double hd_dice_share(hd_dice *dice)
{
    return (double)(hd_dice_roll(dice) >> 11) * 0x1p-53;
}

static inline int hd_dice_below(hd_dice *dice, int count)
{
    return (int)(hd_dice_share(dice) * count);
}

#endif
