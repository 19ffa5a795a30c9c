/* The records inside a batch. Reading a compressed batch can take long, so it belongs on a worker.
 * Nothing here checks the batch's CRC. */
#pragma once

#include "base/reader.h"
#include "wire/batch.h"
#include "wire/codec.h"

enum { RECORD_NO_TIMESTAMP = -1 };

struct record {
    int64_t offset;
    int64_t timestamp; /* The batch's own, if that has LogAppendTime. */
    struct bytes key;  /* May be null, as may the value. */
    struct bytes value;
    int32_t header_count;
    struct bytes headers; /* Still encoded. */
};

struct record_header {
    struct bytes key;
    struct bytes value; /* May be null. */
};

/* Takes the next header from a reader over a record's `headers`. */
struct record_header record_header_read(struct reader *in);

/* They apply to compressed batches only. */
struct inflate_limits {
    size_t batch_bytes_max;
    size_t record_bytes_max;
};

/* For stored batches, which met the limits that applied when they were produced. */
#define INFLATE_UNLIMITED ((struct inflate_limits){SIZE_MAX, SIZE_MAX})

/* Gives the records in order, holding one at a time:
 *
 *     AUTO(record_cursor) cursor = {0};
 *     record_cursor_init(&cursor, batch, &header, INFLATE_UNLIMITED);
 *     for (struct record record; record_cursor_next(&cursor, &record);) use(&record);
 *     if (!record_cursor_check(&cursor, err)) return false;
 *
 * Its fields are private. */
struct record_cursor {
    struct batch_header header;
    size_t record_bytes_max;
    int32_t index;
    struct bytes unread; /* Of the batch itself, or of `window`. */
    struct inflater *inflater;
    struct writer window;
    struct error failure;
};

/* Borrows `batch`, which is the whole batch that `header` was parsed from. */
void record_cursor_init(struct record_cursor *cursor, struct bytes batch,
                        const struct batch_header *header, struct inflate_limits limits);
void record_cursor_deinit(struct record_cursor *cursor);
static inline void record_cursor_cleanup(struct record_cursor *cursor) {
    record_cursor_deinit(cursor);
}

/* False at the end or after a failure. The record's bytes are valid until the next call. */
bool record_cursor_next(struct record_cursor *cursor, struct record *out);

/* The same, but it never holds a large record. Of the key and value it tells only whether they are
 * null, and of the headers only their count. */
bool record_cursor_skim(struct record_cursor *cursor, struct record *out);

/* Fails with ERR_LIMIT if the batch inflated past its limit. Any other failure so far, a record
 * past its limit included, is ERR_INVALID. */
MUST_USE bool record_cursor_check(const struct record_cursor *cursor, struct error *err);
