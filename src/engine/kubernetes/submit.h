#ifndef HD_ENGINE_KUBERNETES_SUBMIT_H
#define HD_ENGINE_KUBERNETES_SUBMIT_H
#include "record/run.h"

int hd_kube_submit(const hd_job *job, const hd_run *run, hd_error *err);

json_t *hd_kube_list_objects(const hd_job *job, hd_error *err);

#endif
