#include "base/ctr.h"

#include <openssl/evp.h>

#include "base/late.h"

/* clang-format off */
#define HD_AES_SYMBOLS(X)                                                                          \
    X(EVP_aes_128_ctr) X(EVP_aes_192_ctr) X(EVP_aes_256_ctr) X(EVP_CIPHER_CTX_new)                 \
    X(EVP_CIPHER_CTX_free) X(EVP_EncryptInit_ex) X(EVP_EncryptUpdate)
/* clang-format on */
HD_LATE_DECLARE(aes, HD_AES_SYMBOLS)
HD_LATE_DEFINE(aes, HD_AES_SYMBOLS, "libcrypto.so.3", "libcrypto.so.1.1")

enum { LARGEST_STEP = 1 << 30 };

struct hd_ctr {
    EVP_CIPHER_CTX *context;
};

hd_ctr *hd_ctr_new(const void *key, size_t key_len, const unsigned char iv[HD_CTR_IV_SIZE],
                   uint64_t offset, hd_error *err)
{
    if (hd_aes_load(err) < 0)
        return NULL;
    unsigned char counter[HD_CTR_IV_SIZE];
    uint64_t carry = offset / HD_CTR_IV_SIZE;
    for (size_t i = sizeof counter; i-- > 0; carry >>= 8)
        counter[i] = (carry += iv[i]) & 0xff;
    const EVP_CIPHER *cipher = key_len == 16   ? hd_aes.EVP_aes_128_ctr()
                               : key_len == 24 ? hd_aes.EVP_aes_192_ctr()
                               : key_len == 32 ? hd_aes.EVP_aes_256_ctr()
                                               : NULL;
    HD_AUTO(ctr) hd_ctr *ctr = HD_NEW(hd_ctr);
    ctr->context = hd_must(hd_aes.EVP_CIPHER_CTX_new());
    if (!cipher || hd_aes.EVP_EncryptInit_ex(ctr->context, cipher, NULL, key, counter) != 1) {
        hd_fail(err, 0, NULL, "OpenSSL has no AES-CTR for a key of %zu bytes", key_len);
        return NULL;
    }
    unsigned char skipped[HD_CTR_IV_SIZE] = {0};
    hd_ctr_apply(ctr, skipped, skipped, offset % HD_CTR_IV_SIZE);
    return HD_TAKE(ctr);
}

void hd_ctr_free(hd_ctr *ctr)
{
    if (ctr)
        hd_aes.EVP_CIPHER_CTX_free(ctr->context);
    free(ctr);
}

void hd_ctr_apply(hd_ctr *ctr, const void *in, void *out, size_t len)
{
    for (size_t done = 0; done < len; done += LARGEST_STEP) {
        int written;
        /* A stream cipher that has its key cannot fail, and its input must never pass for output.
         */
        if (hd_aes.EVP_EncryptUpdate(ctr->context, (unsigned char *)out + done, &written,
                                     (const unsigned char *)in + done,
                                     (int)HD_MIN(len - done, LARGEST_STEP)) != 1)
            abort();
    }
}
