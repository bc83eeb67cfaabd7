#include "fs/hdfs/striped_reader.h"

#include <string.h>

#include "fs/driver.h"
#include "fs/hdfs/block_reader.h"
#include "fs/hdfs/datanode.h"
#include "fs/hdfs/erasure.h"

/* One block of the group. Offsets here are inside that block. */
typedef struct {
    size_t location; /* the first of the group's locations that has not failed for it */
    hd_block_reader *reader;
    int64_t at, end;       /* what the reader has yet to give, with the unread bytes */
    unsigned char *unread; /* borrowed from the reader */
    size_t unread_len;
    unsigned char *decoded; /* its cell of the stripe that was decoded last */
} unit_reader;

struct hd_striped_reader {
    hd_hdfs *hdfs;
    hd_erasure_policy policy;
    const Hd__Hdfs__Located *group;
    int64_t at, end;     /* what is left to give */
    int64_t decoded_end; /* up to here, the bytes are in the units' decoded cells */
    bool is_degraded;    /* a unit that the range needs is lost */
    bool has_skipped;    /* a DataNode was not asked, since it had failed another reader lately */
    bool asks_all;
    hd_error failure; /* of the last block that failed */
    unit_reader units[HD_ERASURE_MOST_UNITS];
};

hd_striped_reader *hd_striped_reader_open(hd_hdfs *hdfs, const Hd__Hdfs__Striping *striping,
                                          const Hd__Hdfs__Located *group, int64_t offset,
                                          int64_t length, hd_error *err)
{
    hd_erasure_policy policy;
    if (hd_erasure_policy_of(striping, &policy, err) < 0)
        return NULL;
    if (group->stripe_indices.len != group->n_nodes || group->n_stripe_tokens != group->n_nodes) {
        hd_fs_fail_as(err, EPROTO, NULL, "the NameNode did not say which DataNode has which part");
        return NULL;
    }
    hd_striped_reader *reader = HD_NEW(hd_striped_reader);
    *reader = (hd_striped_reader){hdfs, policy, group, offset, offset + length};
    hd_fs_fail_as(&reader->failure, EAGAIN, NULL, "the NameNode knows of no DataNode for them");
    return reader;
}

void hd_striped_reader_free(hd_striped_reader *reader)
{
    for (size_t i = 0; reader && i < HD_COUNT(reader->units); i++) {
        hd_block_reader_free(reader->units[i].reader);
        free(reader->units[i].decoded);
    }
    free(reader);
}

static int64_t unit_size(const hd_striped_reader *self, int index)
{
    return hd_erasure_unit_size(&self->policy, index, self->group->block->size);
}

static void close_unit(unit_reader *unit)
{
    hd_block_reader_free(HD_TAKE(unit->reader));
    unit->unread_len = 0;
}

/* False once all of the unit's locations have failed. */
static bool find_location(hd_striped_reader *self, int index)
{
    const Hd__Hdfs__Located *group = self->group;
    unit_reader *unit = &self->units[index];
    for (; unit->location < group->n_nodes; unit->location++) {
        if (group->stripe_indices.data[unit->location] != index)
            continue;
        if (unit->reader || self->asks_all || !hd_datanode_has_failed(group->nodes[unit->location]))
            return true;
        self->has_skipped = true;
    }
    return false;
}

static void ask_all(hd_striped_reader *self)
{
    self->asks_all = true;
    for (size_t i = 0; i < HD_COUNT(self->units); i++) {
        close_unit(&self->units[i]);
        self->units[i].location = 0;
    }
}

static int fill_unread(hd_striped_reader *self, int index, int64_t offset, int64_t end)
{
    unit_reader *unit = &self->units[index];
    if (!unit->reader || unit->at != offset || unit->at == unit->end) {
        close_unit(unit);
        Hd__Hdfs__Block block = *self->group->block;
        block.id += index;
        block.size = unit_size(self, index);
        unit->at = offset;
        unit->end = end;
        unit->reader = hd_block_reader_open(self->hdfs, self->group->nodes[unit->location], &block,
                                            self->group->stripe_tokens[unit->location], offset,
                                            end - offset, &self->failure);
    }
    if (!unit->reader || unit->unread_len)
        return unit->reader ? 0 : -1;
    ssize_t got = hd_block_reader_next(unit->reader, &unit->unread, &self->failure);
    unit->unread_len = HD_MAX(got, 0);
    return got > 0 ? 0 : -1;
}

/* Gives up to `most` bytes from the offset on. Any DataNode is asked for all up to the end.
 * Returns 0 if the unit is lost, and -1 after an interrupt. */
static ssize_t take(hd_striped_reader *self, int index, int64_t offset, int64_t end, int64_t most,
                    unsigned char **bytes, hd_error *err)
{
    unit_reader *unit = &self->units[index];
    for (; find_location(self, index); unit->location++) {
        if (fill_unread(self, index, offset, end) == 0) {
            size_t len = HD_MIN(unit->unread_len, (size_t)most);
            *bytes = unit->unread;
            unit->unread += len;
            unit->unread_len -= len;
            unit->at += (int64_t)len;
            return (ssize_t)len;
        }
        close_unit(unit);
        if (hd_fs_check_interrupt(err) < 0)
            return -1;
        if (self->failure.cause != EBADMSG)
            hd_datanode_note_failure(self->group->nodes[unit->location]);
    }
    return 0;
}

/* The same bytes of each cell of one stripe. */
typedef struct {
    int64_t start, len; /* as offsets inside a block */
    int64_t ahead;      /* how far later stripes are sure to follow */
} columns;

/* A cell counts as zeros past its block's end. Returns 1, or as `take` does. */
static int load_cell(hd_striped_reader *self, int index, columns wanted, unsigned char *into,
                     hd_error *err)
{
    int64_t size = unit_size(self, index), end = HD_MIN(wanted.start + wanted.len, size);
    int64_t at = wanted.start, ahead = HD_MIN(HD_MAX(wanted.ahead, end), size);
    while (at < end) {
        unsigned char *bytes;
        ssize_t got = take(self, index, at, ahead, end - at, &bytes, err);
        if (got <= 0)
            return (int)got;
        into = mempcpy(into, bytes, got);
        at += got;
    }
    memset(into, 0, wanted.start + wanted.len - at);
    return 1;
}

/* Decodes what the range has left of the stripe that it has come to. */
static int decode_stripe(hd_striped_reader *self, hd_error *err)
{
    const hd_erasure_policy *policy = &self->policy;
    int64_t cell = policy->cell_size, stripe = cell * policy->data_units;
    int64_t len = HD_MIN(self->end - self->at, stripe - self->at % stripe);
    bool is_in_one_cell = self->at % cell + len <= cell;
    int64_t first = is_in_one_cell ? self->at % cell : 0;
    columns wanted = {self->at / stripe * cell + first, is_in_one_cell ? len : cell,
                      self->end / stripe * cell};
    unsigned char *cells[HD_ERASURE_MOST_UNITS] = {0};
    bool is_present[HD_ERASURE_MOST_UNITS] = {0};
    int present = 0, all = policy->data_units + policy->parity_units;
    for (int i = 0; i < all && present < policy->data_units; i++) {
        unit_reader *unit = &self->units[i];
        unit->decoded = unit->decoded ?: hd_resize(NULL, cell, 1);
        cells[i] = unit->decoded + first;
        int loaded = load_cell(self, i, wanted, cells[i], err);
        if (loaded < 0)
            return -1;
        present += is_present[i] = loaded;
    }
    if (present < policy->data_units && self->has_skipped && !self->asks_all) {
        ask_all(self);
        return decode_stripe(self, err);
    }
    if (present < policy->data_units) {
        *err = self->failure;
        return hd_wrap(err, "%d of an erasure-coded group's %d blocks cannot be read",
                       all - present, all);
    }
    if (hd_erasure_decode(policy, is_present, cells, wanted.len, err) < 0)
        return -1;
    self->decoded_end = self->at + len;
    return 0;
}

ssize_t hd_striped_reader_next(hd_striped_reader *self, unsigned char **bytes, hd_error *err)
{
    if (self->at == self->end)
        return 0;
    const hd_erasure_policy *policy = &self->policy;
    int index = (int)(self->at / policy->cell_size % policy->data_units);
    int64_t in_cell = self->at % policy->cell_size;
    ssize_t len = HD_MIN(policy->cell_size - in_cell, self->end - self->at);
    if (!self->is_degraded) {
        ssize_t got = take(self, index, hd_erasure_unit_size(policy, index, self->at),
                           hd_erasure_unit_size(policy, index, self->end), len, bytes, err);
        self->at += HD_MAX(got, 0);
        if (got)
            return got;
        self->is_degraded = true;
    }
    if (self->at >= self->decoded_end && decode_stripe(self, err) < 0)
        return -1;
    *bytes = self->units[index].decoded + in_cell;
    self->at += len;
    return len;
}
