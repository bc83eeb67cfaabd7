#ifndef HD_COORDINATOR_ATTEMPT_SURVEY_H
#define HD_COORDINATOR_ATTEMPT_SURVEY_H
#include "coordinator/attempt/members.h"
#include "coordinator/parts.h"
#include "coordinator/services/stacks.h"
#include "gang/gang.h"

/* One look at where an attempt's processes are, for HD_DO_TAKE_STACKS, HD_DO_FIND_ABSENT or
 * HD_DO_WARN_OF_SILENCE. It ends in the events or the warning that the action asks for. One with
 * no action looks for a deadlock, and ends in a fault or in nothing. */
typedef struct hd_survey hd_survey;

typedef struct {
    int attempt;
    void (*post)(void *context, const hd_message *event);
    void *context;
} hd_survey_owner;

/* Borrows the parts and the members. The caller then adds the slots to its query. */
hd_survey *hd_survey_start(const hd_coordinator_parts *parts, const hd_members *members,
                           const hd_action *action, hd_survey_owner owner);
/* Accepts NULL. It may be called from `post`. */
void hd_survey_free(hd_survey *survey);

/* NULL once it has ended. Accepts NULL. */
hd_stack_query *hd_survey_query(const hd_survey *survey);

#endif
