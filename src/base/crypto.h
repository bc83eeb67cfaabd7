#ifndef HD_BASE_CRYPTO_H
#define HD_BASE_CRYPTO_H
#include <stddef.h>

#include "base/error.h"

/* The parts of libcrypto that other systems' protocols need, and a cipher. Content digests are in
 * digest.h. The other functions may be called once this one has returned 0. */
int hd_crypto_load(hd_error *err);

typedef struct {
    unsigned char bytes[32];
} hd_mac;

hd_mac hd_hmac_sha256(const void *key, size_t key_len, const char *text);

/* A key for AES-256-GCM. Each is used for one message only. */
typedef struct {
    unsigned char bytes[32];
} hd_key;

/* Encrypts with a new key, which it stores in *key. This and hd_decrypt load libcrypto themselves,
 * and the caller frees their results. */
void *hd_encrypt(const void *plain, size_t len, hd_key *key, size_t *sealed_len, hd_error *err);
/* Fails if the key is wrong or the bytes were changed. */
void *hd_decrypt(const void *sealed, size_t sealed_len, const hd_key *key, size_t *len,
                 hd_error *err);

typedef struct {
    unsigned char bytes[16];
} hd_md5;

hd_md5 hd_md5_of(const void *bytes, size_t len);

/* Both encode with padding. The caller frees the results. */
char *hd_base64(const void *bytes, size_t len);
char *hd_md5_base64(const void *bytes, size_t len);

/* Decodes base64. Returns NULL if the text is not valid. The caller frees. */
void *hd_base64_decode(const char *text, size_t *len);
/* The same for the form that is safe in URLs, which has no padding. */
void *hd_base64url_decode(const char *text, size_t *len);

#endif
