/* The record of the tasks' CPU and memory over time. */
#include <string.h>

#include "coordinator/state.h"
#include "record/history.h"

void hd_usage_record(hd_coordinator *self, int slot, const json_t *message)
{
    hd_appender *log = hd_attempt_open_log(self, &self->usage_log, HD_USAGE_FILE);
    HD_AUTO(text)
    char *line =
        hd_format("{\"time_ms\":%lld,\"task\":\"%s\",\"cores\":%.2f,\"memory_bytes\":%lld}\n",
                  (long long)hd_coordinator_now(self), hd_job_task_name(self->job, slot).text,
                  json_number_value(json_object_get(message, "cores")),
                  (long long)hd_json_int(message, "memory_bytes", 0));
    hd_appender_add(log, line, strlen(line)); /* a full disk is told of elsewhere */
}
