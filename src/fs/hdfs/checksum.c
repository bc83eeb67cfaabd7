#include "fs/hdfs/checksum.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"

enum { SUM_SIZE = 4, LARGEST_CHUNK = 1 << 20, BATCH = 256, WORD = 8, LANES = 4 };

/* For each polynomial, the effect of a byte that 0 to 7 more bytes follow. */
static uint32_t tables[2][WORD][256];

static void fill_tables(void)
{
    static const uint32_t polynomials[] = {0xedb88320, 0x82f63b78};
    for (size_t kind = 0; kind < HD_COUNT(polynomials); kind++) {
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t crc = byte;
            for (int bit = 0; bit < 8 * WORD; bit++) {
                crc = crc >> 1 ^ (crc & 1 ? polynomials[kind] : 0);
                tables[kind][bit / 8][byte] = crc;
            }
        }
    }
}

static uint64_t word_at(const unsigned char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

static uint32_t crc_by_table(hd_checksum_type type, const unsigned char *at, size_t len)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    uint32_t(*table)[256] = tables[type == HD_CHECKSUM_CRC32C];
    uint32_t crc = UINT32_MAX;
    for (; len >= WORD; at += WORD, len -= WORD) {
        uint64_t word = word_at(at) ^ crc;
        crc = 0;
        for (int i = 0; i < WORD; i++)
            crc ^= table[WORD - 1 - i][word >> 8 * i & 0xff];
    }
    while (len--)
        crc = crc >> 8 ^ table[0][(crc ^ *at++) & 0xff];
    return ~crc;
}

static unsigned char *put_sum(unsigned char *sums, uint32_t crc)
{
    crc = htobe32(crc);
    return mempcpy(sums, &crc, SUM_SIZE);
}

#ifdef __x86_64__
/* Returns how many bytes it has done, which are whole chunks. The instruction takes three cycles
 * and can start in each, so several chunks are done side by side. */
__attribute__((target("sse4.2"))) static size_t
compute_by_processor(size_t chunk, const unsigned char *data, size_t len, unsigned char *sums)
{
    if (chunk % WORD || !__builtin_cpu_supports("sse4.2"))
        return 0;
    size_t done = 0;
    for (; len - done >= LANES * chunk; done += LANES * chunk) {
        uint64_t a = UINT32_MAX, b = a, c = a, d = a;
        for (const unsigned char *at = data + done, *end = at + chunk; at < end; at += WORD) {
            a = __builtin_ia32_crc32di(a, word_at(at));
            b = __builtin_ia32_crc32di(b, word_at(at + chunk));
            c = __builtin_ia32_crc32di(c, word_at(at + 2 * chunk));
            d = __builtin_ia32_crc32di(d, word_at(at + 3 * chunk));
        }
        sums = put_sum(put_sum(put_sum(put_sum(sums, ~a), ~b), ~c), ~d);
    }
    return done;
}
#else
#define compute_by_processor(...) 0
#endif

bool hd_checksum_from(int32_t type, uint32_t chunk_size, hd_checksum *checksum)
{
    *checksum = (hd_checksum){type, chunk_size};
    return type >= HD_CHECKSUM_NONE && type <= HD_CHECKSUM_CRC32C && chunk_size > 0 &&
           chunk_size <= LARGEST_CHUNK;
}

size_t hd_checksum_size(hd_checksum checksum, size_t len)
{
    return checksum.type == HD_CHECKSUM_NONE
               ? 0
               : (len + checksum.chunk_size - 1) / checksum.chunk_size * SUM_SIZE;
}

void hd_checksum_compute(hd_checksum checksum, const unsigned char *data, size_t len,
                         unsigned char *sums)
{
    size_t chunk = checksum.chunk_size, done = 0;
    if (checksum.type == HD_CHECKSUM_NONE)
        return;
    if (checksum.type == HD_CHECKSUM_CRC32C)
        done = compute_by_processor(chunk, data, len, sums);
    for (sums += done / chunk * SUM_SIZE; done < len; done += chunk)
        sums = put_sum(sums, crc_by_table(checksum.type, data + done, HD_MIN(chunk, len - done)));
}

bool hd_checksum_verify(hd_checksum checksum, const unsigned char *data, size_t len,
                        const unsigned char *sums)
{
    unsigned char own[BATCH * SUM_SIZE];
    for (size_t done = 0, step; checksum.type != HD_CHECKSUM_NONE && done < len; done += step) {
        step = HD_MIN(len - done, BATCH * checksum.chunk_size);
        hd_checksum_compute(checksum, data + done, step, own);
        if (memcmp(own, sums + hd_checksum_size(checksum, done),
                   hd_checksum_size(checksum, step)) != 0)
            return false;
    }
    return true;
}
