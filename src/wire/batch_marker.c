#include "wire/batch_marker.h"

#include "wire/batch_builder.h"

enum { MARKER_VERSION = 0, MARKER_KEY_BYTES = 4, MARKER_VALUE_BYTES = 6 };

void batch_marker_write(const struct marker *marker, struct writer *out) {
    uint8_t key_bytes[MARKER_KEY_BYTES];
    struct writer key = writer_over(key_bytes, sizeof key_bytes);
    writer_i16(&key, MARKER_VERSION);
    writer_i16(&key, (int16_t)marker->kind);
    uint8_t value_bytes[MARKER_VALUE_BYTES];
    struct writer value = writer_over(value_bytes, sizeof value_bytes);
    writer_i16(&value, MARKER_VERSION);
    writer_i32(&value, marker->coordinator_epoch);

    struct batch_header header = batch_header_plain(CODEC_NONE);
    header.attributes |= BATCH_TRANSACTIONAL | BATCH_CONTROL;
    header.producer_id = marker->producer_id;
    header.producer_epoch = marker->producer_epoch;
    struct batch_builder builder;
    batch_builder_init(&builder, &header, out);
    batch_builder_append(&builder, marker->timestamp, writer_result(&key), writer_result(&value));
    batch_builder_finish(&builder);
}

bool batch_marker_read(struct bytes batch, const struct batch_header *header, struct marker *out,
                       struct error *err) {
    if (!(header->attributes & BATCH_CONTROL) || header->record_count == 0) {
        return error_set(err, ERR_NOT_FOUND, "the batch holds no control record");
    }
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    struct record record;
    if (!record_cursor_next(&cursor, &record)) {
        return error_set(err, ERR_DAMAGED, "the control record cannot be read");
    }
    /* A later version may only add fields, so any is read. */
    struct reader key = reader_of(record.key);
    reader_i16(&key);
    int16_t kind = reader_i16(&key);
    if (kind != MARKER_ABORT && kind != MARKER_COMMIT) {
        return error_set(err, ERR_NOT_FOUND, "the control record has type %d", kind);
    }
    struct reader value = reader_of(record.value);
    reader_i16(&value);
    *out = (struct marker){
        .kind = (enum marker_kind)kind,
        .producer_id = header->producer_id,
        .producer_epoch = header->producer_epoch,
        .coordinator_epoch = reader_i32(&value),
        .timestamp = record.timestamp,
    };
    if (reader_ok(&key) && reader_ok(&value)) return true;
    return error_set(err, ERR_DAMAGED, "the marker is too short");
}
