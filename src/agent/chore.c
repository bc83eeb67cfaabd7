#include "agent/chore.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/process.h"

struct hd_chore {
    pid_t pid;
    int answer; /* a file in memory, which unlike a pipe never fills */
    hd_chore_done *done;
    void *context;
};

static int do_work(hd_chore_work *work, void *context, int answer)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Programs that the work starts must not inherit blocked signals. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    hd_error err = {0};
    json_t *result = work(context, &err);
    HD_AUTO(json)
    json_t *reply = result ? json_pack("{so}", "result", result)
                           : json_pack("{so so}", "text", hd_json_string(err.text), "hint",
                                       hd_json_string(err.hint));
    return json_dumpfd(reply, answer, JSON_COMPACT) == 0 ? 0 : HD_EXIT_FAILURE;
}

static void finish(hd_chore **slot, const json_t *result, const hd_error *problem)
{
    hd_chore chore = **slot;
    free(*slot);
    *slot = NULL;
    hd_drop_fd(&chore.answer);
    chore.done(chore.context, result, problem);
}

void hd_chore_start(hd_chore **slot, const char *run_id, hd_chore_work *work, hd_chore_done *done,
                    void *context)
{
    hd_chore *chore = *slot = HD_NEW(hd_chore);
    *chore = (hd_chore){-1, memfd_create("howdah-chore", MFD_CLOEXEC), done, context};
    hd_error err;
    if (chore->answer < 0)
        hd_fail(&err, errno, "check `ulimit -n`", "starting howdah-chore");
    else if ((chore->pid = hd_process_fork_role("howdah-chore", run_id, chore->answer, &err)) == 0)
        hd_process_exit(do_work(work, context, chore->answer));
    if (chore->pid < 0)
        finish(slot, NULL, &err);
}

pid_t hd_chore_pid(const hd_chore *chore)
{
    return chore ? chore->pid : 0;
}

void hd_chore_ended(hd_chore **chore, int wait_status)
{
    HD_AUTO(text) char *path = hd_format("/proc/self/fd/%d", (*chore)->answer);
    HD_AUTO(json) json_t *reply = json_load_file(path, 0, NULL);
    const json_t *result = json_object_get(reply, "result");
    HD_AUTO(text) char *end = hd_process_describe_end(wait_status);
    hd_error err;
    if (reply)
        hd_fail(&err, 0, hd_json_text(reply, "hint", ""), "%s", hd_json_text(reply, "text", ""));
    else
        hd_fail(&err, 0, NULL, "howdah-chore %s", end);
    finish(chore, result, result ? NULL : &err);
}

void hd_chore_cancel(hd_chore **chore)
{
    if (!*chore)
        return;
    /* It is reaped as a stray, with anything that it started. */
    kill((*chore)->pid, SIGKILL);
    hd_error err;
    hd_fail(&err, ECANCELED, NULL, "howdah-chore");
    finish(chore, NULL, &err);
}
