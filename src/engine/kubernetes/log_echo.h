#ifndef HD_ENGINE_KUBERNETES_LOG_ECHO_H
#define HD_ENGINE_KUBERNETES_LOG_ECHO_H
#include <stdbool.h>

/* Copies the lines of a slot's logs to stdout, with their tags, where `kubectl logs` finds them. It
 * reads the files, so that a slow container runtime never holds a task up. */
typedef struct hd_log_echo hd_log_echo;

/* Borrows the directory's path. */
hd_log_echo *hd_log_echo_new(const char *dir);
void hd_log_echo_free(hd_log_echo *echo);

/* Prints some of what is new. With `is_last`, it prints unfinished lines too. */
void hd_log_echo_step(hd_log_echo *echo, bool is_last);

#endif
