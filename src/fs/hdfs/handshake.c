#include "fs/hdfs/handshake.h"

#include <errno.h>

#include "fs/driver.h"
#include "fs/hdfs/datanode.pb-c.h"

enum { SUCCESS = 0, AES_CTR = 2 };

static Hd__Datanode__Sasl *exchange(hd_data_link *link, hd_bytes prefix, hd_bytes payload,
                                    bool offers_aes, hd_error *err)
{
    Hd__Datanode__Cipher aes = HD__DATANODE__CIPHER__INIT, *offer = &aes;
    aes.suite = AES_CTR;
    Hd__Datanode__Sasl message = HD__DATANODE__SASL__INIT;
    message.has_payload = true;
    message.payload = hd_bytes_to_proto(payload);
    message.n_ciphers = offers_aes;
    message.ciphers = &offer;
    if (hd_data_link_send_message(link, prefix, &message.base, err) < 0)
        return NULL;
    HD_AUTO(proto)
    Hd__Datanode__Sasl *reply =
        hd_data_link_take_message(link, &hd__datanode__sasl__descriptor, err);
    if (!reply || reply->status == SUCCESS)
        return HD_TAKE(reply);
    /* A fresh block token or key may do. */
    hd_fs_fail_as(err, EAGAIN, NULL, "it did not accept us: %s", reply->message ?: "no reason");
    return NULL;
}

/* The DataNode sends each key inside the SASL layer. */
static hd_ctr *open_cipher(hd_mechanism *layer, ProtobufCBinaryData wrapped, ProtobufCBinaryData iv,
                           hd_error *err)
{
    HD_AUTO(packet) hd_packet key = {0};
    if (iv.len != HD_CTR_IV_SIZE) {
        hd_data_link_refuse_reply(err);
        return NULL;
    }
    if (layer->unwrap(layer, hd_bytes_from_proto(wrapped), &key, err) < 0)
        return NULL;
    return hd_ctr_new(key.at, key.len, iv.data, 0, err);
}

int hd_handshake(hd_data_link *link, hd_mechanism *mechanism, hd_error *err)
{
    static const unsigned char magic[] = {0xde, 0xad, 0xbe, 0xef};
    HD_AUTO(mechanism) hd_mechanism *own = mechanism;
    HD_AUTO(packet) hd_packet response = {0}, nothing = {0};
    HD_AUTO(proto)
    Hd__Datanode__Sasl *challenge =
        exchange(link, (hd_bytes){magic, sizeof magic}, hd_bytes_of(""), false, err);
    if (!challenge || own->step(own, hd_bytes_from_proto(challenge->payload), &response, err) < 0)
        return -1;
    if (!response.len)
        return hd_data_link_refuse_reply(err);
    bool is_private = own->protection == HD_PRIVACY;
    HD_AUTO(proto)
    Hd__Datanode__Sasl *proof =
        exchange(link, (hd_bytes){0}, hd_packet_bytes(&response), is_private, err);
    if (!proof || own->step(own, hd_bytes_from_proto(proof->payload), &nothing, err) < 0)
        return -1;
    /* Bytes that came unasked, and so outside the layer, must not pass for protected ones. */
    if (!own->complete || link->taken != link->received.len)
        return hd_data_link_refuse_reply(err);
    if (!is_private || !proof->n_ciphers) {
        link->layer = own->protection == HD_AUTHENTICATION ? NULL : HD_TAKE(own);
        return 0;
    }
    /* In and out are as the DataNode sees them. */
    const Hd__Datanode__Cipher *aes = proof->ciphers[0];
    if (aes->suite != AES_CTR)
        return hd_data_link_refuse_reply(err);
    return (link->encrypting = open_cipher(own, aes->in_key, aes->in_iv, err)) &&
                   (link->decrypting = open_cipher(own, aes->out_key, aes->out_iv, err))
               ? 0
               : -1;
}
