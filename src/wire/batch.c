#include "wire/batch.h"

#include "base/crc32c.h"
#include "base/reader.h"
#include "base/writer.h"

bool batch_header_parse(struct bytes bytes, struct batch_header *out, struct error *err) {
    struct reader in = reader_of(bytes);
    out->base_offset = reader_i64(&in);
    int32_t length = reader_i32(&in);
    out->leader_epoch = reader_i32(&in);
    uint8_t magic = reader_u8(&in);
    out->crc = reader_u32(&in);
    out->attributes = reader_u16(&in);
    out->last_offset_delta = reader_i32(&in);
    out->base_timestamp = reader_i64(&in);
    out->max_timestamp = reader_i64(&in);
    out->producer_id = reader_i64(&in);
    out->producer_epoch = reader_i16(&in);
    out->base_sequence = reader_i32(&in);
    out->record_count = reader_i32(&in);
    if (!reader_check(&in, err)) return error_wrap(err, "batch header");
    if (magic != BATCH_MAGIC) return error_set(err, ERR_INVALID, "batch has format %u", magic);
    if (length < BATCH_HEADER_BYTES - BATCH_LENGTH_END) {
        return error_set(err, ERR_INVALID, "batch has length %" PRId32, length);
    }
    if (out->last_offset_delta < 0) {
        return error_set(err, ERR_INVALID, "batch has a negative last offset delta");
    }
    out->size = (size_t)length + BATCH_LENGTH_END;
    return true;
}

bool batch_crc_matches(struct bytes batch, const struct batch_header *header) {
    return crc32c(bytes_from(batch, BATCH_CRC_START)) == header->crc;
}

void batch_stamp(uint8_t *batch, int64_t base_offset, int32_t leader_epoch) {
    struct writer out = writer_over(batch, BATCH_HEADER_BYTES);
    writer_i64(&out, base_offset);
    writer_extend(&out, sizeof(int32_t));
    writer_i32(&out, leader_epoch);
}
