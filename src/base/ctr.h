#ifndef HD_BASE_CTR_H
#define HD_BASE_CTR_H
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

/* AES in counter mode, which encrypts and decrypts alike. */
typedef struct hd_ctr hd_ctr;

enum { HD_CTR_IV_SIZE = 16 };

/* The key has 16, 24 or 32 bytes. The cipher starts at this offset of its stream. */
hd_ctr *hd_ctr_new(const void *key, size_t key_len, const unsigned char iv[HD_CTR_IV_SIZE],
                   uint64_t offset, hd_error *err);
void hd_ctr_free(hd_ctr *ctr);
HD_DEFINE_DROP(ctr, hd_ctr, hd_ctr_free)

/* Converts the stream's next bytes. `out` may be the same as `in`. */
void hd_ctr_apply(hd_ctr *ctr, const void *in, void *out, size_t len);

#endif
