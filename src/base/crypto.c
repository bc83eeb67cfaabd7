#include "base/crypto.h"

#include <string.h>

/* MD5 is a checksum here. Its EVP form is missing on hosts in FIPS mode; the old one is not. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/md5.h>

#include "base/late.h"
#include "base/memory.h"

#define HD_OPENSSL_SYMBOLS(X) X(HMAC) X(EVP_sha256) X(MD5) X(EVP_EncodeBlock) X(EVP_DecodeBlock)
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
