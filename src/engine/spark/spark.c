#include "engine/coordinator_process.h"
#include "engine/engine.h"
#include "engine/hadoop.h"
#include "engine/spark/node.h"
#include "engine/spark/options.h"
#include "engine/spark/stage.h"
#include "engine/spark/submit.h"

const hd_engine hd_spark_engine = {
    .name = "spark",
    .traits = {.is_remote = true, .is_submitted = true},
    .options = (hd_option_group *const[]){&hd_hadoop_option_group, &hd_spark_option_group, NULL},
    .log_in = hd_hadoop_log_in,
    .default_store = hd_spark_default_store,
    .check = hd_spark_check,
    .submit = hd_spark_submit,
    .kill = hd_coordinator_process_kill,
    .job_state = hd_coordinator_process_state,
    .clean_up = hd_coordinator_process_clean_up,
    .node = &hd_spark_node,
    .own_address = hd_stage_own_address,
    .open = hd_stage_open,
    .request = hd_stage_request,
    .release = hd_stage_release,
    .close = hd_stage_close,
};
