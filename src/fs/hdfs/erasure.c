#include "fs/hdfs/erasure.h"

#include <errno.h>
#include <isa-l/erasure_code.h>
#include <string.h>

#include "base/late.h"
#include "base/text.h"
#include "base/units.h"
#include "fs/driver.h"

#define HD_ISAL_SYMBOLS(X)                                                                         \
    X(gf_gen_cauchy1_matrix) X(gf_invert_matrix) X(ec_init_tables) X(ec_encode_data)
HD_LATE_DECLARE(isal, HD_ISAL_SYMBOLS)
HD_LATE_DEFINE(isal, HD_ISAL_SYMBOLS, "libisal.so.2")

/* A NameNode allows 4 MiB by default. */
#define LARGEST_CELL (16 * HD_MIB)
#define USE_WEB_HINT "read it through WebHDFS, as webhdfs://HOST:9870/path"
enum { MATRIX_SIZE = HD_ERASURE_MOST_UNITS * HD_ERASURE_MOST_UNITS, TABLE_SIZE = 32 };

/* By their ids. */
static const hd_erasure_policy built_in[] = {
    [1] = {"rs", 6, 3, HD_MIB},  [2] = {"rs", 3, 2, HD_MIB},  [3] = {"rs-legacy", 6, 3, HD_MIB},
    [4] = {"xor", 2, 1, HD_MIB}, [5] = {"rs", 10, 4, HD_MIB},
};

int hd_erasure_policy_of(const Hd__Hdfs__Striping *striping, hd_erasure_policy *policy,
                         hd_error *err)
{
    const Hd__Hdfs__Schema *schema = striping->schema;
    if (!schema && striping->id && striping->id < HD_COUNT(built_in)) {
        *policy = built_in[striping->id];
        return 0;
    }
    if (!schema || !schema->data_units || !schema->parity_units ||
        (uint64_t)schema->data_units + schema->parity_units > HD_ERASURE_MOST_UNITS ||
        !striping->cell_size || striping->cell_size > LARGEST_CELL)
        return hd_fs_fail_as(err, ENOTSUP, USE_WEB_HINT,
                             "it is erasure-coded by policy %u, which Howdah does not know",
                             striping->id);
    *policy = (hd_erasure_policy){"", (int)schema->data_units, (int)schema->parity_units,
                                  striping->cell_size};
    snprintf(policy->codec, sizeof policy->codec, "%s", schema->codec);
    return 0;
}

int64_t hd_erasure_unit_size(const hd_erasure_policy *policy, int unit, int64_t size)
{
    int64_t cell = policy->cell_size, stripe = cell * policy->data_units;
    int64_t in_last_stripe = size % stripe - (unit < policy->data_units ? unit : 0) * cell;
    return size / stripe * cell + HD_MIN(HD_MAX(in_last_stripe, 0), cell);
}

int hd_erasure_decode(const hd_erasure_policy *policy, const bool *is_present,
                      unsigned char *const *cells, size_t len, hd_error *err)
{
    bool is_xor = hd_equal(policy->codec, "xor") && policy->parity_units == 1;
    if (!is_xor && !hd_equal(policy->codec, "rs"))
        return hd_fs_fail_as(err, ENOTSUP, USE_WEB_HINT,
                             "a part of it is lost, and Howdah cannot decode the erasure code %s",
                             policy->codec);
    if (hd_isal_load(err) < 0)
        return -1;
    /* Each unit is a row of the matrix times the data. Hadoop's "rs" is ISA-L's Cauchy code. */
    size_t data = policy->data_units, all = data + policy->parity_units, known = 0, lost = 0;
    unsigned char matrix[MATRIX_SIZE], rows[MATRIX_SIZE], inverse[MATRIX_SIZE];
    hd_isal.gf_gen_cauchy1_matrix(matrix, (int)all, (int)data);
    if (is_xor)
        memset(matrix + data * data, 1, data);
    unsigned char *sources[HD_ERASURE_MOST_UNITS], *targets[HD_ERASURE_MOST_UNITS];
    for (size_t unit = 0; unit < all; unit++) {
        if (is_present[unit]) {
            memcpy(rows + known * data, matrix + unit * data, data);
            sources[known++] = cells[unit];
        }
    }
    if (known != data || hd_isal.gf_invert_matrix(rows, inverse, (int)data) != 0)
        return hd_fs_fail_as(err, EIO, NULL, "the parts that are left do not determine the rest");
    for (size_t unit = 0; unit < data; unit++) {
        if (!is_present[unit]) {
            memcpy(rows + lost * data, inverse + unit * data, data);
            targets[lost++] = cells[unit];
        }
    }
    if (lost) {
        unsigned char tables[TABLE_SIZE * MATRIX_SIZE];
        hd_isal.ec_init_tables((int)data, (int)lost, rows, tables);
        hd_isal.ec_encode_data((int)len, (int)data, (int)lost, tables, sources, targets);
    }
    return 0;
}
