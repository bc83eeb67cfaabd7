#ifndef HD_GANG_ABSENCE_H
#define HD_GANG_ABSENCE_H
#include "gang/fault.h"

/* When ranks wait for a peer in vain, finds that peer from where all of them are. */

typedef enum {
    HD_UNSEEN,  /* nothing is known of it */
    HD_ALIVE,   /* only its stack is known, so it may be working or waiting */
    HD_WORKING, /* it is surely in no collective */
    HD_WAITING, /* it is in a collective, or has complained of a peer */
    HD_LEFT,    /* its program has ended without a fault, or it has left its group */
    HD_ACTIVITIES,
} hd_activity;

extern const char *const hd_activity_names[HD_ACTIVITIES];

typedef struct {
    const char *group;
    int64_t number;        /* among the group's collectives */
    const char *operation; /* equal in all ranks of a program that is right */
} hd_collective;

enum { HD_RECENT_COLLECTIVES = 8 };

/* One process. Strings are borrowed. */
typedef struct {
    hd_activity activity;
    bool has_error;    /* it is handling an exception that is no complaint of a peer */
    bool saw_mismatch; /* its library found that a peer was in another collective */
    const char *stack; /* equal for processes at the same place; may be NULL */
    int64_t for_ms;    /* since it left, or entered its last collective */
    hd_collective collectives[HD_RECENT_COLLECTIVES]; /* the oldest first */
    size_t collective_count;
} hd_position;

typedef struct {
    hd_fault_kind kind;            /* LEFT_EARLY, ABSENT or MISMATCH */
    size_t count;                  /* 0 if no process stands out */
    size_t absent[HD_MOST_ABSENT]; /* indexes of positions, the likeliest first */
    bool is_late;                  /* they did reach the collective, long after the others */
    size_t others;                 /* how many waited, or else how many were at another place */
    bool others_wait;
    /* What the others are in, and in a mismatch what the first absent one entered in its place.
     * Borrowed from the positions, and NULL where not known. */
    const hd_collective *awaited, *entered;
} hd_absence;

hd_absence hd_absence_find(const hd_position *positions, size_t count);

enum { HD_DEADLOCK_MS = 4000 };

/* Whether the first absent process has raised, and has then waited for HD_DEADLOCK_MS in another
 * kind of collective than its peers entered. No timeout is needed to tell that none will go on. */
bool hd_absence_is_deadlock(const hd_absence *found, const hd_position *positions);

#endif
