#ifndef HD_FS_HDFS_DATA_LINK_H
#define HD_FS_HDFS_DATA_LINK_H
#include "base/ctr.h"
#include "hadoop/security/mechanism.h"

/* The bytes to and from one DataNode, inside the cipher or the SASL layer that was agreed on.
 * A failure has the cause EAGAIN, or EINTR after hd_fs_interrupt, and leaves it unusable. */
typedef struct {
    int fd;
    int timeout_ms; /* for each send, and each wait for bytes */
    /* All owned, and NULL unless agreed on. */
    hd_mechanism *layer;
    hd_ctr *encrypting, *decrypting;

    hd_packet received; /* in the clear */
    size_t taken;       /* how much of that has been given out */
    hd_packet sealed;   /* room for what is being sent */
} hd_data_link;

/* Takes over the socket, which must not block. */
hd_data_link *hd_data_link_new(int fd, int timeout_ms);
void hd_data_link_free(hd_data_link *link);
HD_DEFINE_DROP(data_link, hd_data_link, hd_data_link_free)

int hd_data_link_send(hd_data_link *link, hd_bytes bytes, hd_error *err);
/* Sends the message after its length, and after a prefix that may be empty. */
int hd_data_link_send_message(hd_data_link *link, hd_bytes prefix, const ProtobufCMessage *message,
                              hd_error *err);

/* Returns the next bytes, which the caller may change. They last until the next call. */
unsigned char *hd_data_link_take(hd_data_link *link, size_t len, hd_error *err);
/* A message after its length. HD_AUTO(proto) frees it. */
void *hd_data_link_take_message(hd_data_link *link, const ProtobufCMessageDescriptor *kind,
                                hd_error *err);

#define hd_data_link_refuse_reply(err)                                                             \
    hd_fs_fail_as(err, EAGAIN, NULL, "its reply is not in the transfer protocol")

#endif
