#include "engine/kubernetes/options.h"

#define FIELD(type, field) HD_GROUP_FIELD(type, hd_kube_options, field)

static const hd_option rows[] = {
    {"image", 0, "IMAGE", "the pods' image, on Kubernetes (default: python:3.12)",
     FIELD(TEXT, image), .doctor_help = "the image to check a pod with"},
    {"namespace", 0, "NAME", "the namespace, on Kubernetes (default: the context's)",
     FIELD(TEXT, namespace), .doctor_help = "the Kubernetes namespace to check"},
    {"context", 0, "NAME", "the kubeconfig context (default: the current one)",
     FIELD(TEXT, context), .doctor_help = "the kubeconfig context to check"},
    {"volume", 0, "CLAIM:PATH", "mount a persistent volume claim in the pods; repeatable",
     FIELD(LIST, volumes), .doctor_help = "a claim that the pods mount"},
    {"pod-template", 0, "FILE", "a pod in YAML or JSON, for all that no flag sets",
     FIELD(PATH, pod_template), .doctor_help = "the template to check a pod with"},
    {0},
};

hd_option_group hd_kube_option_group = {rows, sizeof(hd_kube_options)};

const hd_kube_options *hd_kube_options_of(const hd_job *job)
{
    return hd_option_group_values(&hd_kube_option_group, job);
}
