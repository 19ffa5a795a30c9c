#include "wire/batch_builder.h"

#include "base/crc32c.h"

enum { STAGED_BYTES_MAX = 64 * 1024 };

struct batch_header batch_header_plain(enum codec codec) {
    return (struct batch_header){
        .leader_epoch = -1,
        .attributes = (uint16_t)codec,
        .base_timestamp = RECORD_NO_TIMESTAMP,
        .max_timestamp = RECORD_NO_TIMESTAMP,
        .producer_id = -1,
        .producer_epoch = -1,
        .base_sequence = -1,
    };
}

void batch_seal(uint8_t *batch, struct batch_header *header) {
    CHECK(header->size >= BATCH_HEADER_BYTES && header->size <= INT32_MAX);
    struct writer out = writer_over(batch, BATCH_HEADER_BYTES);
    writer_i64(&out, header->base_offset);
    writer_i32(&out, (int32_t)(header->size - BATCH_LENGTH_END));
    writer_i32(&out, header->leader_epoch);
    writer_u8(&out, BATCH_MAGIC);
    size_t crc_pos = out.size;
    writer_u32(&out, 0);
    writer_u16(&out, header->attributes);
    writer_i32(&out, header->last_offset_delta);
    writer_i64(&out, header->base_timestamp);
    writer_i64(&out, header->max_timestamp);
    writer_i64(&out, header->producer_id);
    writer_i16(&out, header->producer_epoch);
    writer_i32(&out, header->base_sequence);
    writer_i32(&out, header->record_count);
    header->crc = crc32c(bytes_from(bytes_at(batch, header->size), BATCH_CRC_START));
    writer_patch_u32(&out, crc_pos, header->crc);
}

void batch_builder_init(struct batch_builder *builder, const struct batch_header *header,
                        struct writer *out) {
    *builder = (struct batch_builder){.header = *header, .out = out, .start_pos = out->size};
    builder->header.record_count = 0;
    writer_extend(out, BATCH_HEADER_BYTES);
}

void batch_builder_deinit(struct batch_builder *builder) {
    deflater_free(TAKE(builder->deflater));
    writer_deinit(&builder->staged);
}

static int64_t subtract_wrapping(int64_t value, int64_t base) {
    return (int64_t)((uint64_t)value - (uint64_t)base);
}

static size_t varint_bytes(int64_t value) {
    uint64_t zigzag = ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
    return (size_t)(63 - __builtin_clzll(zigzag | 1)) / 7 + 1;
}

static int64_t length_of(struct bytes bytes) {
    return bytes_is_null(bytes) ? -1 : (int64_t)bytes.size;
}

static void write_record(struct writer *out, const struct record *record, int64_t timestamp_delta,
                         int64_t offset_delta) {
    size_t size = 1 + varint_bytes(timestamp_delta) + varint_bytes(offset_delta) +
                  varint_bytes(length_of(record->key)) + record->key.size +
                  varint_bytes(length_of(record->value)) + record->value.size +
                  varint_bytes(record->header_count) + record->headers.size;
    CHECK(size <= INT32_MAX);
    writer_varint(out, (int64_t)size);
    writer_u8(out, 0);
    writer_varint(out, timestamp_delta);
    writer_varint(out, offset_delta);
    writer_varint(out, length_of(record->key));
    writer_bytes(out, record->key);
    writer_varint(out, length_of(record->value));
    writer_bytes(out, record->value);
    writer_varint(out, record->header_count);
    writer_bytes(out, record->headers);
}

static void deflate_staged(struct batch_builder *builder) {
    deflater_write(builder->deflater, writer_result(&builder->staged));
    writer_clear(&builder->staged);
}

void batch_builder_add(struct batch_builder *builder, const struct record *record) {
    struct batch_header *header = &builder->header;
    int64_t delta = subtract_wrapping(record->offset, header->base_offset);
    CHECK(delta >= builder->next_delta && delta <= INT32_MAX);
    builder->next_delta = delta + 1;
    header->last_offset_delta = MAX(header->last_offset_delta, (int32_t)delta);

    bool is_first = header->record_count++ == 0;
    if (is_first && !(header->attributes & BATCH_DELETE_HORIZON)) {
        header->base_timestamp = record->timestamp;
    }
    if (!(header->attributes & BATCH_LOG_APPEND_TIME) &&
        (is_first || record->timestamp > header->max_timestamp)) {
        header->max_timestamp = record->timestamp;
    }
    enum codec codec = header->attributes & BATCH_CODEC_MASK;
    if (is_first && codec != CODEC_NONE) builder->deflater = deflater_new(codec, builder->out);

    write_record(codec == CODEC_NONE ? builder->out : &builder->staged, record,
                 subtract_wrapping(record->timestamp, header->base_timestamp), delta);
    if (builder->staged.size >= STAGED_BYTES_MAX) deflate_staged(builder);
}

void batch_builder_append(struct batch_builder *builder, int64_t timestamp, struct bytes key,
                          struct bytes value) {
    struct record record = {
        .offset = builder->header.base_offset + builder->next_delta,
        .timestamp = timestamp,
        .key = key,
        .value = value,
    };
    batch_builder_add(builder, &record);
}

struct batch_header batch_builder_finish(struct batch_builder *builder) {
    struct batch_header *header = &builder->header;
    if (builder->deflater != NULL) {
        deflate_staged(builder);
        deflater_finish(builder->deflater);
    }
    if (header->record_count == 0) {
        header->attributes &= (uint16_t) ~(BATCH_CODEC_MASK | BATCH_DELETE_HORIZON);
        header->base_timestamp = RECORD_NO_TIMESTAMP;
    }
    header->size = builder->out->size - builder->start_pos;
    batch_seal(builder->out->data + builder->start_pos, header);
    batch_builder_deinit(builder);
    return *header;
}

void batch_write_empty(const struct batch_header *header, struct writer *out) {
    struct batch_builder builder;
    batch_builder_init(&builder, header, out);
    batch_builder_finish(&builder);
}
