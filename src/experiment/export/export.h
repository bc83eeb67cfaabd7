#ifndef HD_EXPERIMENT_EXPORT_EXPORT_H
#define HD_EXPERIMENT_EXPORT_EXPORT_H
#include "experiment/export/exporter.h"

/* One run on its way to one tracker. Calls block. */
typedef struct hd_export hd_export;

/* Borrows all. Only one process of a machine at a time has a run's export: the cause is EBUSY if
 * another kept it for this long. */
hd_export *hd_export_new(const hd_exporter *exporter, const hd_run *run, const char *url,
                         int64_t patience_ms, hd_error *err);
void hd_export_free(hd_export *export);
HD_DEFINE_DROP(export, hd_export, hd_export_free)

/* Borrowed. Besides the exporter's own members it has `url`, `problem`, which is why the last try
 * failed, and `complete`, once the tracker has all of a run that has ended. */
json_t *hd_export_note(const hd_export *export);

/* One try to find or make the run's place, unless that is done. */
int hd_export_open(hd_export *export, const json_t *summary, hd_error *err);

/* One try to do that, and to send all that is new. The note is stored if it has changed. */
int hd_export_send(hd_export *export, const json_t *summary, hd_error *err);

/* The stored note, or NULL. */
json_t *hd_export_load_note(const hd_exporter *exporter, const hd_run *run);

#endif
