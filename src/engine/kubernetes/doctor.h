#ifndef HD_ENGINE_KUBERNETES_DOCTOR_H
#define HD_ENGINE_KUBERNETES_DOCTOR_H
#include "engine/doctor.h"

extern const hd_doctor_ops hd_kube_doctor;

#endif
