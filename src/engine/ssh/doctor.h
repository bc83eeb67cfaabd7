#ifndef HD_ENGINE_SSH_DOCTOR_H
#define HD_ENGINE_SSH_DOCTOR_H
#include "engine/doctor.h"

extern const hd_doctor_ops hd_ssh_doctor;

#endif
