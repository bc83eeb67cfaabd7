#ifndef HD_RECORD_GIT_H
#define HD_RECORD_GIT_H
#include <sys/types.h>

#include "base/json.h"

/* A question to git about a working tree, which goes on beside the caller. */
typedef struct {
    pid_t pid;
    int fd; /* readable once git has its answer; -1 if there is no question */
} hd_git_question;

/* Outside a repository, or without git, there is no question. Does not wait. */
hd_git_question hd_git_ask(const char *dir);

/* {commit, branch, dirty}, or null if there is no answer in that time. Ends the question. */
json_t *hd_git_answer(hd_git_question *question, int64_t patience_ms);

#endif
