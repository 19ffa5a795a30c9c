/* Reads a view's batches, wherever its blobs are. Any thread may call, under no lock. Every batch
 * from a file or the bucket is checked against its CRC; ERR_DAMAGED names where it lies. */
#pragma once

#include "blob/read_mode.h"
#include "log/view.h"

struct read_plan {
    /* The least that lets a consumer move on: the first batch and, while that may hold no record
     * for it, the next ones. 0 if there is nothing to read. */
    size_t least_bytes;
    uint64_t most_bytes; /* From the first batch to the end of the range, or more if that is far. */

    size_t extent_index; /* The rest is log_read's. */
    uint64_t pos;
    int64_t offset;
    size_t first_bytes;
    int64_t end_offset;
    uint64_t run_bytes;
};

struct read_result {
    size_t size;
    int64_t end_offset; /* After the last batch, if there is one. */
};

/* Finds the first batch that ends after `offsets.start`, passing over holes. Only batches that
 * begin below `offsets.end` count. Costs no I/O when the range is empty. With a reader, the least
 * is then in the cache. */
MUST_USE bool log_read_plan(const struct view *view, struct offset_range offsets,
                            struct read_mode mode, struct read_plan *out, struct error *err);

/* Copies as many whole batches as fit. Stops short of damage if it has read something. With a
 * reader it stops short of a download too, even if that leaves it with nothing. */
MUST_USE bool log_read(const struct view *view, const struct read_plan *plan, struct read_mode mode,
                       uint8_t *out, size_t capacity, struct read_result *result,
                       struct error *err);

/* Walks the batches that overlap a range, in a buffer of its own. Blocks. Borrows the view.
 *
 *     AUTO(log_scan) scan = log_scan_of(&view, offsets);
 *     while (log_scan_next(&scan, err)) use(scan.batch, &scan.header);
 *     if (scan.has_failed) return false; */
struct log_scan {
    struct bytes batch; /* Valid until the next step. */
    struct batch_header header;
    bool has_failed;

    const struct view *view; /* The rest is private. */
    struct offset_range offsets;
    struct writer buffer;
    struct bytes unread;
};

struct log_scan log_scan_of(const struct view *view, struct offset_range offsets);
MUST_USE bool log_scan_next(struct log_scan *scan, struct error *err); /* False at the end too. */
void log_scan_cleanup(struct log_scan *scan);
