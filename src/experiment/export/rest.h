#ifndef HD_EXPERIMENT_EXPORT_REST_H
#define HD_EXPERIMENT_EXPORT_REST_H
#include "base/json.h"

/* A server that takes and gives JSON. */
typedef struct {
    char *url; /* with no final slash */
    hd_strings headers;
    const char *ca_bundle; /* may be NULL */
    const char *login_hint;
} hd_rest;

/* Refuses all but http and https. The caller drops it, also after a failure. */
int hd_rest_open(hd_rest *rest, const char *url, const char *login_hint, hd_error *err);
void hd_drop_rest(hd_rest *rest);

/* The variable holds what follows the scheme in an Authorization header. It may be unset. */
int hd_rest_authorize(hd_rest *rest, const char *scheme, const char *variable, hd_error *err);

/* One try. Takes the body over, which may be NULL. The reply is an object. A failure's cause is as
 * in hd_reply_cause, and its text has the server's own words. */
json_t *hd_rest_call(const hd_rest *rest, const char *method, const char *path, json_t *body,
                     hd_error *err);

/* The same, where the reply is of no interest. */
int hd_rest_send(const hd_rest *rest, const char *method, const char *path, json_t *body,
                 hd_error *err);

/* Its URL for people, with no user or password. The caller frees. */
char *hd_rest_public_url(const hd_rest *rest);

bool hd_rest_is_url(const char *text);

#endif
