#ifndef HD_FS_HDFS_CHECKSUM_H
#define HD_FS_HDFS_CHECKSUM_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* HDFS keeps a big-endian CRC for each chunk of a block. The last chunk may be short. */

typedef enum { HD_CHECKSUM_NONE, HD_CHECKSUM_CRC32, HD_CHECKSUM_CRC32C } hd_checksum_type;

typedef struct {
    hd_checksum_type type;
    size_t chunk_size;
} hd_checksum;

/* False for an unknown type, or a chunk size that no cluster would have. */
bool hd_checksum_from(int32_t type, uint32_t chunk_size, hd_checksum *checksum);

/* How many bytes of checksums go with this many bytes of data. */
size_t hd_checksum_size(hd_checksum checksum, size_t len);

void hd_checksum_compute(hd_checksum checksum, const unsigned char *data, size_t len,
                         unsigned char *sums);
bool hd_checksum_verify(hd_checksum checksum, const unsigned char *data, size_t len,
                        const unsigned char *sums);

#endif
