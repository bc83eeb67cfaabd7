#include "engine/engine.h"
#include "engine/hadoop.h"
#include "engine/yarn/doctor.h"
#include "engine/yarn/job_state.h"
#include "engine/yarn/keytab.h"
#include "engine/yarn/master.h"
#include "engine/yarn/messages.h"
#include "engine/yarn/node.h"
#include "engine/yarn/options.h"
#include "engine/yarn/submit.h"

const hd_engine hd_yarn_engine = {
    .name = "yarn",
    .traits = {.is_remote = true,
               .is_submitted = true,
               .sizes_roles = true,
               .replaces_slots = true,
               .has_successors = true,
               .outlives_coordinator = true,
               .default_mib_per_process = HD_YARN_MIB_PER_PROCESS},
    .options = (hd_option_group *const[]){&hd_yarn_option_group, &hd_hadoop_option_group, NULL},
    .log_in = hd_hadoop_log_in,
    .default_store = hd_hadoop_default_store,
    .check = hd_yarn_check,
    .submit = hd_yarn_submit,
    .kill = hd_yarn_kill,
    .job_state = hd_yarn_job_state,
    .clean_up = hd_yarn_keytab_clean_up,
    .doctor = &hd_yarn_doctor,
    .node = &hd_yarn_node,
    .own_address = hd_master_own_address,
    .open = hd_master_open,
    .request = hd_master_request,
    .release = hd_master_release,
    .hung_up = hd_master_hung_up,
    .avoid = hd_master_avoid,
    .close = hd_master_close,
};
