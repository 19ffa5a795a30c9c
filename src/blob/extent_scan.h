/* Reads each batch of one extent, which it borrows, once and in order. Blocks.
 *
 *     AUTO(extent_scan) scan = extent_scan_of(extent, 64 * KIB);
 *     while (extent_scan_next(&scan, err)) use(scan.batch, &scan.header);
 *     if (scan.has_failed) return false; */
#pragma once

#include "blob/blob.h"

enum { EXTENT_SCAN_ENTRY_COUNT = 64 };

struct extent_scan {
    struct bytes batch; /* Checked against its CRC. Valid until the next step. */
    struct batch_header header;
    bool has_failed;

    const struct extent *extent; /* The rest is private. */
    struct blob_place place;     /* Of `batch`. */
    uint8_t *buffer;
    size_t buffer_bytes; /* It grows only to hold a batch that is larger. */
    struct bytes unread;

    bool has_wall;
    uint32_t wall_s, next_entry;
    size_t entry_index, entry_count;
    struct index_entry entries[EXTENT_SCAN_ENTRY_COUNT];
};

struct extent_scan extent_scan_of(const struct extent *extent, size_t buffer_bytes);
void extent_scan_cleanup(struct extent_scan *scan);

MUST_USE bool extent_scan_next(struct extent_scan *scan, struct error *err); /* False at the end. */

/* When the batch was appended, to the second. */
MUST_USE bool extent_scan_wall_ms(struct extent_scan *scan, int64_t *out, struct error *err);

/* Turns `err` into ERR_DAMAGED, with the file and position of the batch. Returns false. */
MUST_USE bool extent_scan_damaged(const struct extent_scan *scan, struct error *err);
