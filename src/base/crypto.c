#include "base/crypto.h"

#include <limits.h>
#include <string.h>

/* MD5 is a checksum here. Its EVP form is missing on hosts in FIPS mode; the old one is not. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/md5.h>
#include <openssl/rand.h>

#include "base/late.h"
#include "base/memory.h"
#include "base/text.h"

#define HD_OPENSSL_SYMBOLS(X)                                                                      \
    X(HMAC)                                                                                        \
    X(EVP_sha256)                                                                                  \
    X(MD5)                                                                                         \
    X(EVP_EncodeBlock)                                                                             \
    X(EVP_DecodeBlock)                                                                             \
    X(RAND_bytes)                                                                                  \
    X(EVP_aes_256_gcm)                                                                             \
    X(EVP_CIPHER_CTX_new)                                                                          \
    X(EVP_CIPHER_CTX_free)                                                                         \
    X(EVP_CIPHER_CTX_ctrl)                                                                         \
    X(EVP_CipherInit_ex)                                                                           \
    X(EVP_CipherUpdate)                                                                            \
    X(EVP_CipherFinal_ex)
HD_LATE_DECLARE(openssl, HD_OPENSSL_SYMBOLS)
HD_LATE_DEFINE(openssl, HD_OPENSSL_SYMBOLS, "libcrypto.so.3", "libcrypto.so.1.1")

int hd_crypto_load(hd_error *err)
{
    return hd_openssl_load(err);
}

hd_mac hd_hmac_sha256(const void *key, size_t key_len, const char *text)
{
    hd_mac mac;
    hd_must(hd_openssl.HMAC(hd_openssl.EVP_sha256(), key, (int)key_len, (const unsigned char *)text,
                            strlen(text), mac.bytes, NULL));
    return mac;
}

/* A sealed message is the nonce, the ciphertext and the tag. */
enum { NONCE_BYTES = 12, TAG_BYTES = 16 };

/* Writes the tag when it encrypts, and checks it when it decrypts. */
static bool run_cipher(bool encrypts, const hd_key *key, const unsigned char *nonce,
                       const unsigned char *in, size_t len, unsigned char *out, unsigned char *tag)
{
    EVP_CIPHER_CTX *cipher = hd_must(hd_openssl.EVP_CIPHER_CTX_new());
    int written;
    bool worked = len <= INT_MAX &&
                  hd_openssl.EVP_CipherInit_ex(cipher, hd_openssl.EVP_aes_256_gcm(), NULL,
                                               key->bytes, nonce, encrypts) == 1 &&
                  hd_openssl.EVP_CipherUpdate(cipher, out, &written, in, (int)len) == 1 &&
                  (encrypts || hd_openssl.EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG,
                                                              TAG_BYTES, tag) == 1) &&
                  hd_openssl.EVP_CipherFinal_ex(cipher, out + len, &written) == 1 &&
                  (!encrypts || hd_openssl.EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG,
                                                               TAG_BYTES, tag) == 1);
    hd_openssl.EVP_CIPHER_CTX_free(cipher);
    return worked;
}

void *hd_encrypt(const void *plain, size_t len, hd_key *key, size_t *sealed_len, hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    *sealed_len = NONCE_BYTES + len + TAG_BYTES;
    HD_AUTO(memory) unsigned char *sealed = hd_alloc(*sealed_len, 1);
    unsigned char *body = sealed + NONCE_BYTES;
    if (hd_openssl.RAND_bytes(key->bytes, sizeof key->bytes) == 1 &&
        hd_openssl.RAND_bytes(sealed, NONCE_BYTES) == 1 &&
        run_cipher(true, key, sealed, plain, len, body, body + len))
        return HD_TAKE(sealed);
    hd_fail(err, 0, NULL, "OpenSSL cannot encrypt with AES-256-GCM");
    return NULL;
}

void *hd_decrypt(const void *sealed, size_t sealed_len, const hd_key *key, size_t *len,
                 hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    if (sealed_len >= NONCE_BYTES + TAG_BYTES) {
        *len = sealed_len - NONCE_BYTES - TAG_BYTES;
        const unsigned char *body = (const unsigned char *)sealed + NONCE_BYTES;
        unsigned char tag[TAG_BYTES];
        memcpy(tag, body + *len, sizeof tag);
        HD_AUTO(memory) unsigned char *plain = hd_alloc(*len + 1, 1);
        if (run_cipher(false, key, sealed, body, *len, plain, tag))
            return HD_TAKE(plain);
    }
    hd_fail(err, 0, NULL, "it is damaged, or was encrypted with another key");
    return NULL;
}

char *hd_base64(const void *bytes, size_t len)
{
    char *text = hd_alloc((len + 2) / 3 * 4 + 1, 1);
    hd_openssl.EVP_EncodeBlock((unsigned char *)text, bytes, (int)len);
    return text;
}

void *hd_base64_decode(const char *text, size_t *len)
{
    size_t text_len = strlen(text), padding = strlen(strchrnul(text, '='));
    HD_AUTO(memory) unsigned char *bytes = hd_alloc(text_len + 1, 1);
    int padded_len = hd_openssl.EVP_DecodeBlock(bytes, (const unsigned char *)text, (int)text_len);
    *len = padded_len - padding;
    return padding > 2 || padded_len < (int)padding ? NULL : HD_TAKE(bytes);
}

void *hd_base64url_decode(const char *text, size_t *len)
{
    HD_AUTO(text) char *padded = hd_format("%s%.*s", text, (int)(-strlen(text) % 4), "===");
    for (char *at = padded; *at; at++)
        *at = *at == '-' ? '+' : *at == '_' ? '/' : *at;
    return hd_base64_decode(padded, len);
}

hd_md5 hd_md5_of(const void *bytes, size_t len)
{
    hd_md5 sum;
    hd_openssl.MD5(bytes, len, sum.bytes);
    return sum;
}

char *hd_md5_base64(const void *bytes, size_t len)
{
    hd_md5 sum = hd_md5_of(bytes, len);
    return hd_base64(sum.bytes, sizeof sum.bytes);
}
