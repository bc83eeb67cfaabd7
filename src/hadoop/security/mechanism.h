#ifndef HD_HADOOP_SECURITY_MECHANISM_H
#define HD_HADOOP_SECURITY_MECHANISM_H

#include "hadoop/config/config.h"
#include "hadoop/security/tokens.h"

/* The levels of hadoop.rpc.protection and its like. Their values are RFC 4752's bits. */
typedef enum { HD_AUTHENTICATION = 1, HD_INTEGRITY = 2, HD_PRIVACY = 4 } hd_protection;

/* The levels that the configuration lists, in its order; 0 after the last. */
typedef struct {
    hd_protection levels[4];
    const char *key; /* the setting that lists them */
} hd_protections;

int hd_protections_read(const hd_hadoop_config *config, const char *key, hd_protections *wanted,
                        hd_error *err);

/* The first wanted level among the offered bits, or else a stronger one; never a weaker. */
int hd_protection_choose(const hd_protections *wanted, unsigned offered, hd_protection *chosen,
                         hd_error *err);

/* The client's side of one SASL exchange, and then of the security layer that it agreed on. */
typedef struct hd_mechanism hd_mechanism;
struct hd_mechanism {
    /* Adds the answer to a challenge. Never called once it is complete. */
    int (*step)(hd_mechanism *self, hd_bytes challenge, hd_packet *response, hd_error *err);
    /* Both add to out. Only for a complete exchange above HD_AUTHENTICATION. */
    int (*wrap)(hd_mechanism *self, hd_bytes plain, hd_packet *out, hd_error *err);
    int (*unwrap)(hd_mechanism *self, hd_bytes wrapped, hd_packet *out, hd_error *err);
    void (*free)(hd_mechanism *self);

    bool complete; /* the server has proved who it is, and the next two are set */
    hd_protection protection;
    size_t most_plain; /* in one wrap */
};

static inline void hd_drop_mechanism(hd_mechanism **mechanism)
{
    if (*mechanism)
        (*mechanism)->free(*mechanism);
}

/* DIGEST-MD5 (RFC 2831) with a token. The uri is "protocol/server". */
hd_mechanism *hd_digest_md5_new(const hd_token *token, const char *uri,
                                const hd_protections *wanted, hd_error *err);

/* The same with a name and a password. */
hd_mechanism *hd_digest_md5_login(const char *user, const char *password, const char *uri,
                                  const hd_protections *wanted, hd_error *err);

/* GSSAPI (RFC 4752) with this process's Kerberos identity, towards the server's principal. */
hd_mechanism *hd_gssapi_new(const char *principal, const hd_protections *wanted, hd_error *err);

#endif
