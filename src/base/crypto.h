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

typedef struct {
    unsigned char bytes[16];
} hd_md5;

hd_md5 hd_md5_of(const void *bytes, size_t len);

/* With padding. The caller frees both. */
char *hd_base64(const void *bytes, size_t len);
char *hd_md5_base64(const void *bytes, size_t len);

/* The reverse of hd_base64; NULL if the text is not that. The caller frees. */
void *hd_base64_decode(const char *text, size_t *len);

#endif
