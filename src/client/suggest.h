#ifndef HD_CLIENT_SUGGEST_H
#define HD_CLIENT_SUGGEST_H
#include "job/job.h"

/* Says so if the script of a resolved job is plainly written for another framework. It is only a
 * warning: the script may use what it names in a branch that is not taken. */
void hd_suggest_framework(const hd_job *job);

#endif
