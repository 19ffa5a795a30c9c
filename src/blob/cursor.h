/* Steps through the batch headers of an extent, which it borrows. */
#pragma once

#include "blob/blob.h"

struct cursor {
    const struct extent *extent;
    struct read_mode mode;
    struct blob_place place;
    struct batch_header header; /* Of the batch at `place`, after cursor_load or cursor_seek. */

    uint64_t window_pos; /* The rest is private. */
    size_t window_bytes;
    uint8_t window[INDEX_INTERVAL_BYTES + BATCH_HEADER_BYTES];
};

static inline struct blob_place extent_start_place(const struct extent *extent) {
    return (struct blob_place){extent->start_pos, extent->offsets.start};
}

/* Reads the header of the batch at `place` from `bytes`, and checks that it belongs there: the CRC
 * covers neither a batch's length nor its offset. */
MUST_USE bool extent_parse_header(const struct extent *extent, struct blob_place place,
                                  struct bytes bytes, struct batch_header *out, struct error *err);

/* How many of the extent's index entries lie at or below `offset`. `*last` is the last of those,
 * or else stands for the extent's start. */
MUST_USE bool extent_search_index(const struct extent *extent, int64_t offset,
                                  struct read_mode mode, uint32_t *count, struct index_entry *last,
                                  struct error *err);

void cursor_init(struct cursor *cursor, const struct extent *extent, struct blob_place place,
                 struct read_mode mode);

static inline bool cursor_is_at_end(const struct cursor *cursor) {
    return cursor->place.pos >= cursor->extent->end_pos;
}

MUST_USE bool cursor_load(struct cursor *cursor, struct error *err);

/* Passes the loaded batch. */
void cursor_advance(struct cursor *cursor);

/* Begins at, and loads, the first batch that ends after `offset`. The extent must have one. */
MUST_USE bool cursor_seek(struct cursor *cursor, const struct extent *extent, int64_t offset,
                          struct read_mode mode, struct error *err);

/* Puts the loaded batch in `buffer`, checked against its CRC. */
MUST_USE bool cursor_read_batch(const struct cursor *cursor, struct writer *buffer,
                                struct bytes *out, struct error *err);
