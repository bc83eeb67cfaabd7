#ifndef HD_BASE_CRYPTO_H
#define HD_BASE_CRYPTO_H
#include <stddef.h>

#include "base/error.h"

/* The parts of libcrypto that other people's protocols ask for. For names of content, see
 * digest.h. The other functions may be called once this one has returned 0. */
int hd_crypto_load(hd_error *err);

typedef struct {
    unsigned char bytes[32];
} hd_mac;

hd_mac hd_hmac_sha256(const void *key, size_t key_len, const char *text);

/* With padding. The caller frees both. */
char *hd_base64(const void *bytes, size_t len);
char *hd_md5_base64(const void *bytes, size_t len);

#endif
