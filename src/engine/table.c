/* Alone in its file, so that the tests can link in a table with engines that inject faults. */
#include "engine/engine.h"

extern const hd_engine hd_local_engine, hd_manual_engine, hd_yarn_engine, hd_slurm_engine,
    hd_spark_engine, hd_kubernetes_engine, hd_ssh_engine;

const hd_engine *const hd_engines[] = {
    &hd_local_engine, &hd_manual_engine,     &hd_yarn_engine, &hd_slurm_engine,
    &hd_spark_engine, &hd_kubernetes_engine, &hd_ssh_engine,  NULL};
