#include "base/digest.h"

#include <string.h>

/* The EVP functions of OpenSSL 3 first load its configuration and providers, which takes
 * milliseconds. The SHA256 functions run the same assembly without that. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/late.h"

#define HD_SHA_SYMBOLS(X) X(SHA256_Init) X(SHA256_Update) X(SHA256_Final)
HD_LATE_DECLARE(sha, HD_SHA_SYMBOLS)
HD_LATE_DEFINE(sha, HD_SHA_SYMBOLS, "libcrypto.so.3", "libcrypto.so.1.1")

static const char hex_digits[] = "0123456789abcdef";

struct hd_hasher {
    SHA256_CTX state;
};

bool hd_digest_is_valid(const char *text)
{
    size_t len = sizeof(hd_digest) - 1;
    return text && strspn(text, hex_digits) == len && !text[len];
}

hd_hasher *hd_hasher_new(hd_error *err)
{
    if (hd_sha_load(err) < 0)
        return NULL;
    hd_hasher *hasher = HD_NEW(hd_hasher);
    hd_sha.SHA256_Init(&hasher->state);
    return hasher;
}

void hd_hasher_free(hd_hasher *hasher)
{
    free(hasher);
}

void hd_hasher_add(hd_hasher *hasher, const void *bytes, size_t len)
{
    hd_sha.SHA256_Update(&hasher->state, bytes, len);
}

void hd_hasher_add_text(hd_hasher *hasher, const char *text)
{
    hd_hasher_add(hasher, text, strlen(text) + 1);
}

hd_digest hd_hasher_finish(hd_hasher *hasher)
{
    unsigned char raw[SHA256_DIGEST_LENGTH];
    hd_sha.SHA256_Final(raw, &hasher->state);
    hd_sha.SHA256_Init(&hasher->state);
    hd_digest digest = {0};
    for (size_t i = 0; i < sizeof raw; i++) {
        digest.hex[2 * i] = hex_digits[raw[i] >> 4];
        digest.hex[2 * i + 1] = hex_digits[raw[i] & 15];
    }
    return digest;
}

int hd_digest_of(const void *bytes, size_t len, hd_digest *digest, hd_error *err)
{
    HD_AUTO(hasher) hd_hasher *hasher = hd_hasher_new(err);
    if (!hasher)
        return -1;
    hd_hasher_add(hasher, bytes, len);
    *digest = hd_hasher_finish(hasher);
    return 0;
}
