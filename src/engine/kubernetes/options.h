#ifndef HD_ENGINE_KUBERNETES_OPTIONS_H
#define HD_ENGINE_KUBERNETES_OPTIONS_H
#include "job/option.h"

typedef struct {
    char *image, *namespace, *context, *pod_template;
    hd_strings volumes; /* CLAIM:PATH */
} hd_kube_options;

extern hd_option_group hd_kube_option_group;

const hd_kube_options *hd_kube_options_of(const hd_job *job);

#endif
