/* Slots on hosts that the user's own ssh reaches.
 *
 *     this machine                            each host
 *     howdah-coord -> howdah-ssh -> ssh ====> howdah-host -> howdah-super -> howdah-agent
 *
 * No host ever connects to this machine: the agents' links, a framework's service and a local store
 * all go through the tunnel in that one session. */
#include "engine/coordinator_process.h"
#include "engine/engine.h"
#include "engine/ssh/doctor.h"
#include "engine/ssh/node.h"
#include "engine/ssh/options.h"
#include "engine/ssh/slots.h"
#include "engine/ssh/submit.h"

const hd_engine hd_ssh_engine = {
    .name = "ssh",
    .traits = {.is_remote = true,
               .is_submitted = true,
               .serves_store = true,
               .sizes_roles = true,
               .replaces_slots = true},
    .options = (hd_option_group *const[]){&hd_ssh_option_group, NULL},
    .check = hd_ssh_check,
    .submit = hd_ssh_submit,
    .kill = hd_coordinator_process_kill,
    .job_state = hd_coordinator_process_state,
    .clean_up = hd_coordinator_process_clean_up,
    .doctor = &hd_ssh_doctor,
    .node = &hd_ssh_node,
    .own_address = hd_ssh_slots_own_address,
    .open = hd_ssh_slots_open,
    .request = hd_ssh_slots_request,
    .release = hd_ssh_slots_release,
    .avoid = hd_ssh_slots_avoid,
    .forward = hd_ssh_slots_forward,
    .close = hd_ssh_slots_close,
};
