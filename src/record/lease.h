#ifndef HD_RECORD_LEASE_H
#define HD_RECORD_LEASE_H
#include "record/run.h"

/* What the coordinator in charge publishes, and renews while it lives. */
typedef struct {
    int64_t
        epoch; /* from 1; each successor takes the next. 0 while a cluster has yet to start one */
    int64_t expires_ms;
    char *address;  /* see channel/address.h */
    json_t *handle; /* the engine's own, by which it can tell whether the run lives */
} hd_lease;

enum { HD_LEASE_MS = 60000 };

/* Sets the expiry, and writes it. */
int hd_lease_renew(const hd_run *run, hd_lease *lease, hd_error *err);

/* The cause is ENOENT before the first coordinator has started. */
int hd_lease_load(const hd_run *run, hd_lease *lease, hd_error *err);

/* The same from the store, whatever the spool says. */
int hd_lease_fetch(const hd_run *run, hd_lease *lease, hd_error *err);

/* Writes it as it is. */
int hd_lease_save(const hd_run *run, const hd_lease *lease, hd_error *err);

void hd_drop_lease(hd_lease *lease);

#endif
