#include "hadoop/rpc/sasl.h"

#include <errno.h>
#include <string.h>

#include "hadoop/security/kerberos.h"
#include "hadoop/security/principal.h"

#define FALLBACK_KEY "ipc.client.fallback-to-simple-auth-allowed"
enum { MOST_ROUNDS = 8 };

static int send_state(hd_frames *frames, int state, const hd_packet *token, Hd__Rpc__Offer *chosen,
                      hd_error *err)
{
    Hd__Rpc__Sasl message = HD__RPC__SASL__INIT;
    message.state = state;
    if ((message.has_token = token != NULL))
        message.token = hd_bytes_to_proto(hd_packet_bytes(token));
    message.n_offers = chosen != NULL;
    message.offers = &chosen;
    return hd_frames_send(frames, HD_CALL_SASL, &message.base, NULL, err);
}

static Hd__Rpc__Sasl *receive(hd_frames *frames, hd_error *err)
{
    return hd_frames_receive(frames, HD_CALL_SASL, &hd__rpc__sasl__descriptor, err);
}

static int fail_denied(hd_error *err, const char *hint, const char *reason)
{
    hd_fail(err, 0, hint, "%s", reason);
    err->cause = EACCES;
    return -1;
}

static Hd__Rpc__Offer *find_offer(const Hd__Rpc__Sasl *offers, const char *method)
{
    for (size_t i = 0; i < offers->n_offers; i++)
        if (hd_equal(offers->offers[i]->method, method))
            return offers->offers[i];
    return NULL;
}

/* A server that skips authentication proves nothing of itself either. */
static int go_without(hd_frames *frames, const hd_hadoop_config *config, Hd__Rpc__Offer *simple,
                      hd_error *err)
{
    if (hd_kerberos_is_required() && !hd_hadoop_is(config, FALLBACK_KEY, "true"))
        return fail_denied(err,
                           "use that cluster's own configuration, or set " FALLBACK_KEY " to true",
                           "it has no Kerberos, but hadoop.security.authentication is kerberos");
    return simple ? send_state(frames, HD_SASL_INITIATE, NULL, simple, err) : 0;
}

static hd_mechanism *mechanism_for(const Hd__Rpc__Offer *offer, const hd_rpc_target *target,
                                   const hd_hadoop_config *config, hd_error *err)
{
    const char *service = offer->protocol ?: "", *host = offer->server_id ?: "";
    hd_protections wanted;
    if (hd_protections_read(config, "hadoop.rpc.protection", &wanted, err) < 0)
        return NULL;
    if (!hd_equal(offer->mechanism, target->token ? "DIGEST-MD5" : "GSSAPI")) {
        HD_AUTO(text) char *name = hd_text_printable(offer->mechanism, strlen(offer->mechanism));
        hd_fail(err, 0, "the cluster's hadoop.security.sasl.mechanism must be DIGEST-MD5",
                "it authenticates with %s, which Howdah does not speak", name);
        return NULL;
    }
    if (target->token) {
        HD_AUTO(text) char *uri = hd_format("%s/%s", service, host);
        return hd_digest_md5_new(target->token, uri, &wanted, err);
    }
    HD_AUTO(text)
    char *principal =
        hd_principal_accept(config, target->principal_key, target->address, service, host, err);
    return principal ? hd_gssapi_new(principal, &wanted, err) : NULL;
}

static int converse(hd_frames *frames, hd_mechanism *mechanism, Hd__Rpc__Offer *offer,
                    hd_error *err)
{
    HD_AUTO(packet) hd_packet first = {0};
    if (mechanism->step(mechanism, hd_bytes_from_proto(offer->challenge), &first, err) < 0)
        return -1;
    offer->has_challenge = false;
    if (send_state(frames, HD_SASL_INITIATE, &first, offer, err) < 0)
        return -1;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        HD_AUTO(proto) Hd__Rpc__Sasl *reply = receive(frames, err);
        HD_AUTO(packet) hd_packet response = {0};
        if (!reply)
            return -1;
        if (reply->has_token && !mechanism->complete &&
            mechanism->step(mechanism, hd_bytes_from_proto(reply->token), &response, err) < 0)
            return -1;
        if (reply->state == HD_SASL_SUCCESS && mechanism->complete && !response.len)
            return 0;
        if (reply->state != HD_SASL_CHALLENGE)
            break;
        if (send_state(frames, HD_SASL_RESPONSE, &response, NULL, err) < 0)
            return -1;
    }
    return fail_denied(err, "check the address in the configuration",
                       "it ended the authentication without proving who it is");
}

int hd_sasl_negotiate(hd_frames *frames, const hd_rpc_target *target,
                      const hd_hadoop_config *config, hd_error *err)
{
    if (send_state(frames, HD_SASL_NEGOTIATE, NULL, NULL, err) < 0)
        return -1;
    HD_AUTO(proto) Hd__Rpc__Sasl *offers = receive(frames, err);
    if (!offers)
        return -1;
    Hd__Rpc__Offer *offer = target->token           ? find_offer(offers, "TOKEN")
                            : target->principal_key ? find_offer(offers, "KERBEROS")
                                                    : NULL;
    Hd__Rpc__Offer *simple = find_offer(offers, "SIMPLE");
    if (!offer && (simple || offers->state == HD_SASL_SUCCESS))
        return go_without(frames, config, simple, err);
    if (!offer)
        return fail_denied(err, "check the address: each of a daemon's ports has its own purpose",
                           target->token ? "it takes no token" : "it takes no Kerberos ticket");
    HD_AUTO(mechanism) hd_mechanism *mechanism = mechanism_for(offer, target, config, err);
    if (!mechanism || converse(frames, mechanism, offer, err) < 0)
        return -1;
    if (mechanism->protection != HD_AUTHENTICATION)
        frames->layer = HD_TAKE(mechanism);
    return 1;
}
