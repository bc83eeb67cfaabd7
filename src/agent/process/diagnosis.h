#ifndef HD_AGENT_PROCESS_DIAGNOSIS_H
#define HD_AGENT_PROCESS_DIAGNOSIS_H
#include "agent/process/child.h"
#include "agent/process/hook_socket.h"

/* Works out how one of the user's processes failed, and whether that may be secondary to another's
 * failure. It tells the coordinator in `fault` messages. */
typedef struct hd_diagnosis hd_diagnosis;

/* Borrows both. */
hd_diagnosis *hd_diagnosis_new(const hd_agent_context *agent, hd_child *child);
void hd_diagnosis_free(hd_diagnosis *diagnosis);

typedef struct {
    bool has_failed; /* or is suspected of it */
    hd_secondary secondary;
    char *complaint;   /* what it said of its peers, to follow its name; NULL if it is primary */
    bool saw_mismatch; /* its library found that a peer was in another collective */
    char *crash;       /* the Python stack at a fatal signal, as faulthandler wrote it; or NULL */
    int64_t exited_us; /* 0 while it runs */
} hd_diagnosis_facts;

/* Borrowed, and always current. */
const hd_diagnosis_facts *hd_diagnosis_facts_of(const hd_diagnosis *diagnosis);

/* The end of its output. The caller frees. */
char *hd_diagnosis_last_lines(const hd_diagnosis *diagnosis);

/* Whether a failure with these words complains of a peer. `last_word` is the part of them that is
 * surely about this failure. */
hd_secondary hd_diagnosis_grade(const char *words, const char *last_word);

/* An uncaught exception or a failing sys.exit makes the process a suspect, since a wrapper may
 * carry on after a Python that it started has failed. It becomes a fault when the process fails, or
 * when that Python is the process itself and is slow to exit. */
void hd_diagnosis_note_failure(hd_diagnosis *diagnosis, const hd_hook_message *failure);

/* That Python has run its exit handlers. If it is the process itself and has only lost a peer, a
 * stop need not wait for the rest of its exit. */
void hd_diagnosis_note_finish(hd_diagnosis *diagnosis, pid_t python);

/* Does nothing if the exit was clean, or caused by our own signal. */
void hd_diagnosis_note_exit(hd_diagnosis *diagnosis, int wait_status, int64_t at_us);

/* The framework's service has heard that the process failed, though it has not exited. */
void hd_diagnosis_note_service_report(hd_diagnosis *diagnosis, int status, const char *message);

/* Reports a fault whose cause the agent knows, unless one was reported already. */
void hd_diagnosis_blame(hd_diagnosis *diagnosis, hd_fault_kind kind, int status,
                        const char *message, const char *hint);

#endif
