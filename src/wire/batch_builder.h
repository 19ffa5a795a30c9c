/* Makes batches:
 *
 *     struct batch_header header = batch_header_plain(CODEC_NONE);
 *     AUTO(batch_builder) builder = {0};
 *     batch_builder_init(&builder, &header, &out);
 *     batch_builder_append(&builder, wall_ms, key, value);
 *     header = batch_builder_finish(&builder);
 */
#pragma once

#include "wire/record.h"

/* Its fields are private. */
struct batch_builder {
    struct batch_header header;
    struct writer *out;
    size_t start_pos;
    int64_t next_delta;
    struct deflater *deflater;
    struct writer staged;
};

/* Base offset 0, CreateTime, no producer and no leader epoch. */
struct batch_header batch_header_plain(enum codec codec);

/* Starts a batch at the end of `out`, which nothing else may write to until it is finished. The
 * size, CRC and count come from the records, and so do these fields of `header`:
 * - the last offset delta, unless it is larger already;
 * - the base timestamp, unless it holds a delete horizon;
 * - the max timestamp, unless it holds a LogAppendTime or no record is added. */
void batch_builder_init(struct batch_builder *builder, const struct batch_header *header,
                        struct writer *out);
void batch_builder_deinit(struct batch_builder *builder);
static inline void batch_builder_cleanup(struct batch_builder *builder) {
    batch_builder_deinit(builder);
}

/* Offsets must ascend from the base offset, and stay within an int32 of it. */
void batch_builder_add(struct batch_builder *builder, const struct record *record);

/* Adds a record without headers at the next offset. */
void batch_builder_append(struct batch_builder *builder, int64_t timestamp, struct bytes key,
                          struct bytes value);

/* Returns the header that it wrote, and deinits the builder. */
struct batch_header batch_builder_finish(struct batch_builder *builder);

/* Appends a batch with no records that holds the offsets and producer state of `header`. */
void batch_write_empty(const struct batch_header *header, struct writer *out);

/* Overwrites the header of a whole batch, with a fresh CRC that is also put in `header`. */
void batch_seal(uint8_t *batch, struct batch_header *header);
