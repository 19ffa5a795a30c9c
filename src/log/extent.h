/* An extent: a byte range of a blob, and the offsets that it holds. It is a plain value that owns
 * its references. A zeroed extent is empty.
 *
 * E1: It starts and ends between batches, and its batches ascend by offset.
 * E2: Growing an extent changes nothing that a copy of it can see. */
#pragma once

#include "base/reader.h"
#include "base/refcount.h"
#include "base/writer.h"
#include "wire/batch.h"

enum {
    BLOB_HEADER_BYTES = 16, /* The position of a blob's first batch. */
    INDEX_INTERVAL_BYTES = 16 * 1024,
};

struct offset_range {
    int64_t start, end;
};

/* What a log knows of a blob. `release` runs after the last unref, under any lock. */
struct blob_handle {
    struct refcount refs;
    uint64_t id;
    void (*release)(struct blob_handle *blob);
};

struct blob_handle *blob_handle_ref(struct blob_handle *blob);
void blob_handle_unref(struct blob_handle *blob);
static inline void blob_handle_cleanup(struct blob_handle **blob) {
    blob_handle_unref(*blob);
}

/* Turns a stored id into a new reference. */
struct blob_resolver {
    struct blob_handle *(*resolve)(struct blob_resolver *resolver, uint64_t id);
};

struct aborted_range {
    int64_t producer_id;
    int64_t first_offset;
    int64_t marker_offset;
    int64_t stable_offset; /* No later range starts below this, so a search can stop here. */
};

struct extent {
    struct blob_handle *blob;
    uint64_t start_pos, end_pos;
    struct offset_range offsets;
    int64_t max_timestamp;               /* Of its records, or -1. */
    int64_t first_wall_ms, last_wall_ms; /* Its batches were appended between these, included. */
    uint32_t index_count;                /* It may use this many of the blob's index entries. */
    bool has_holes;                      /* If not, each batch begins where the last ended. */
    bool is_plain;                       /* It is known to hold no batch of a transaction. */
    uint32_t aborted_count;
    struct aborted_list *aborted; /* The ranges whose markers it holds, by marker offset. */
};

/* An entry of a blob's index. It ends an interval, which began at the entry before, or else at the
 * blob's first batch. */
struct index_entry {
    uint64_t pos; /* Of the first batch after the interval. */
    int64_t offset;
    int64_t max_timestamp; /* In the interval. */
    uint32_t wall_s;       /* When the batch at `pos` was appended. */
};

/* The interval that is still growing at the end of a blob. */
struct index_tip {
    uint64_t start_pos;
    int64_t max_timestamp;
    uint32_t wall_s;
};

enum index_choice { INDEX_SKIP, INDEX_ADD };

/* Where a batch goes, and the index entry that goes with it. */
struct placement {
    struct blob_handle *blob; /* Borrowed from the extent. */
    uint64_t pos;
    enum index_choice choice;
    uint32_t entry_number;
    struct index_entry entry;
};

static inline uint64_t extent_size_bytes(const struct extent *extent) {
    return extent->end_pos - extent->start_pos;
}

struct extent extent_copy(const struct extent *extent);
void extent_deinit(struct extent *extent);
static inline void extent_cleanup(struct extent *extent) {
    extent_deinit(extent);
}

/* An empty extent at the start of a new blob. Takes the reference. */
struct extent extent_begin(struct blob_handle *blob, struct index_tip *tip);

/* An empty extent that goes on in the same blob, where `extent` ends. */
struct extent extent_follow(const struct extent *extent);

/* An entry is due every INDEX_INTERVAL_BYTES, and for the first batch of each second. */
enum index_choice extent_choose_index(const struct extent *extent, const struct index_tip *tip,
                                      int64_t wall_ms);

/* Adds a batch to an extent that ends where its blob does. */
struct placement extent_grow(struct extent *extent, struct index_tip *tip,
                             const struct batch_header *header, int64_t wall_ms,
                             enum index_choice choice);

/* `aborted_count` of them. */
const struct aborted_range *extent_aborted(const struct extent *extent);
void extent_add_aborted(struct extent *extent, const struct aborted_range *range);

/* A part of `extent`, with the aborted ranges whose markers lie in `offsets`. */
struct extent extent_slice(const struct extent *extent, uint64_t start_pos, uint64_t end_pos,
                           struct offset_range offsets, int64_t max_timestamp);

enum { EXTENT_ENCODED_BYTES_MIN = 73 };
void extent_encode(const struct extent *extent, struct writer *out);

/* The caller owns the result, even if `in` fails. */
struct extent extent_decode(struct reader *in, struct blob_resolver *blobs);
