#ifndef HD_SEARCH_EVOLUTION_H
#define HD_SEARCH_EVOLUTION_H
#include "job/job.h"

/* Differential evolution (rand/1/bin) over positions, whose numbers are from 0 to 1. Each member
 * of the population has one candidate in a generation, which replaces it unless it is worse. */
typedef struct hd_evolution hd_evolution;

/* The first candidates are random. */
hd_evolution *hd_evolution_new(const hd_sweep *sweep, size_t dimensions);
/* Accepts NULL. */
void hd_evolution_free(hd_evolution *evolution);

/* Borrowed until the next generation. */
const double *hd_evolution_candidate(const hd_evolution *evolution, int member);

/* Takes a cost for each candidate, infinite if it has none, and makes the next candidates. */
void hd_evolution_advance(hd_evolution *evolution, const double *costs);

#endif
