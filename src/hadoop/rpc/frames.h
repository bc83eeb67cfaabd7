#ifndef HD_HADOOP_RPC_FRAMES_H
#define HD_HADOOP_RPC_FRAMES_H

#include "hadoop/rpc/rpc.pb-c.h"
#include "hadoop/rpc/socket.h"
#include "hadoop/security/mechanism.h"

/* The frames of one RPC connection, inside a security layer once there is one. */
typedef struct {
    int fd;
    int timeout_ms;
    hd_cancel *cancel;   /* may be NULL */
    hd_mechanism *layer; /* owned; NULL if frames travel as they are */
    hd_packet unwrapped; /* what the layer has given and no frame has taken yet */
    char client_id[17];
    char *exception; /* the class that the last reply threw, or NULL */
    bool broken;     /* nothing more can be sent or read */
} hd_frames;

enum { HD_CALL_CONTEXT = -3, HD_CALL_SASL = -33 };
enum {
    HD_SASL_SUCCESS,
    HD_SASL_NEGOTIATE,
    HD_SASL_INITIATE,
    HD_SASL_CHALLENGE,
    HD_SASL_RESPONSE,
    HD_SASL_WRAP
};

/* The second message may be NULL. */
int hd_frames_send(hd_frames *frames, int32_t call_id, const ProtobufCMessage *first,
                   const ProtobufCMessage *second, hd_error *err);

/* The reply to that call, which HD_AUTO(proto) frees. Causes are those of rpc.h. */
void *hd_frames_receive(hd_frames *frames, int32_t call_id, const ProtobufCMessageDescriptor *kind,
                        hd_error *err);

/* Whether the last reply was an exception of this class, without its package or outer class. */
bool hd_frames_threw(const hd_frames *frames, const char *name);

/* Closes the socket. */
void hd_frames_clear(hd_frames *frames);

#endif
