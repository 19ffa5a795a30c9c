#include "wire/batch_validate.h"

#include "wire/batch_builder.h"

enum {
    MAGIC_POS = 16, /* The same in every format. */
    CODEC_POS = BATCH_CRC_START + 1,
    ZSTD_PRODUCE_VERSION_MIN = 7,
};

struct validation {
    struct bytes batch;
    struct batch_header header; /* As sent, without the attributes that only a broker may set. */
    const struct batch_rules *rules;
    struct arena *arena;
    struct batch_verdict *out;
    int64_t max_timestamp;
    bool needs_renumbering;
    bool claims_append_time; /* The producer has set that attribute. */
};

static enum kafka_error refuse(struct validation *validation, enum kafka_error code,
                               const char *message) {
    validation->out->message = message;
    return code;
}

static enum kafka_error check_size(struct validation *validation, size_t size) {
    const struct batch_rules *rules = validation->rules;
    if (size > rules->batch_bytes_max) {
        return refuse(validation, KAFKA_MESSAGE_TOO_LARGE,
                      arena_format(validation->arena,
                                   "the batch is larger than max.message.bytes, which is %zu",
                                   rules->batch_bytes_max));
    }
    if (size > rules->segment_bytes) {
        return refuse(validation, KAFKA_RECORD_LIST_TOO_LARGE,
                      arena_format(validation->arena,
                                   "the batch is larger than segment.bytes, which is %zu",
                                   rules->segment_bytes));
    }
    return KAFKA_NONE;
}

/* Makes sure that the input is exactly one batch of format 2, and parses its header. */
static enum kafka_error check_framing(struct validation *validation) {
    struct bytes batch = validation->batch;
    if (batch.size > MAGIC_POS && batch.data[MAGIC_POS] != BATCH_MAGIC) {
        bool is_known = batch.data[MAGIC_POS] < BATCH_MAGIC;
        return refuse(validation, is_known ? KAFKA_INVALID_RECORD : KAFKA_CORRUPT_MESSAGE,
                      "only batches with magic 2 are accepted");
    }
    struct error err;
    if (!batch_header_parse(batch, &validation->header, &err)) {
        return refuse(validation, KAFKA_INVALID_RECORD,
                      arena_format(validation->arena, "%s", err.text));
    }
    if (validation->header.size != batch.size) {
        return refuse(validation, KAFKA_INVALID_RECORD,
                      "a partition's records must be exactly one batch");
    }
    return KAFKA_NONE;
}

static const char *header_fault(const struct batch_header *header) {
    if (header->base_offset != 0) return "the base offset must be 0";
    if (header->record_count != (int64_t)header->last_offset_delta + 1) {
        return "the record count does not match the last offset delta";
    }
    if (header->attributes & BATCH_CONTROL) return "clients may not write control batches";
    if (header->producer_id >= 0 && header->base_sequence < 0) {
        return "a batch with a producer id needs a sequence number";
    }
    if (header->producer_id < 0 && (header->attributes & BATCH_TRANSACTIONAL)) {
        return "a transactional batch needs a producer id";
    }
    return NULL;
}

static enum kafka_error check_header(struct validation *validation) {
    const struct batch_header *header = &validation->header;
    if ((header->attributes & BATCH_CODEC_MASK) == CODEC_ZSTD &&
        validation->rules->produce_version < ZSTD_PRODUCE_VERSION_MIN) {
        return refuse(validation, KAFKA_UNSUPPORTED_COMPRESSION_TYPE,
                      "zstd needs Produce v7 or later");
    }
    enum kafka_error code = check_size(validation, header->size);
    if (code != KAFKA_NONE) return code;
    if (!batch_crc_matches(validation->batch, header)) {
        return refuse(validation, KAFKA_CORRUPT_MESSAGE, "the batch does not match its CRC");
    }
    const char *fault = header_fault(header);
    if (fault != NULL) return refuse(validation, KAFKA_INVALID_RECORD, fault);
    return KAFKA_NONE;
}

struct time_range {
    int64_t first, last;
};

static struct time_range allowed_times(const struct batch_rules *rules) {
    struct time_range range = {INT64_MIN, INT64_MAX};
    if (rules->is_log_append_time) return range;
    int64_t bound = 0;
    /* The largest value means no limit, even for a timestamp that is further away than that. */
    if (rules->timestamp_before_ms_max != INT64_MAX &&
        !__builtin_sub_overflow(rules->wall_ms, rules->timestamp_before_ms_max, &bound)) {
        range.first = bound;
    }
    if (!__builtin_add_overflow(rules->wall_ms, rules->timestamp_after_ms_max, &bound)) {
        range.last = bound;
    }
    return range;
}

static void list_bad_record(struct validation *validation, int32_t index, const char *message) {
    struct batch_verdict *out = validation->out;
    if (out->bad_records.count == BATCH_BAD_RECORDS_MAX) return;
    if (out->bad_records.items == NULL) {
        int32_t count = MIN(validation->header.record_count, BATCH_BAD_RECORDS_MAX);
        out->bad_records.items = ARENA_ARRAY(validation->arena, struct bad_record, (size_t)count);
    }
    out->bad_records.items[out->bad_records.count++] = (struct bad_record){index, message};
}

static enum kafka_error check_records(struct validation *validation) {
    const struct batch_rules *rules = validation->rules;
    struct time_range allowed = allowed_times(rules);
    enum kafka_error code = KAFKA_NONE;
    AUTO(record_cursor) cursor;
    record_cursor_init(&cursor, validation->batch, &validation->header, rules->limits);
    struct record record;
    for (int32_t index = 0; record_cursor_skim(&cursor, &record); index++) {
        validation->max_timestamp = MAX(validation->max_timestamp, record.timestamp);
        validation->needs_renumbering |= record.offset != index;
        if (rules->is_compacted && bytes_is_null(record.key)) {
            if (code == KAFKA_NONE) code = KAFKA_INVALID_RECORD;
            list_bad_record(validation, index, "a compacted topic needs a key in each record");
        } else if (rules->is_log_append_time && validation->claims_append_time) {
            code = KAFKA_INVALID_TIMESTAMP;
            list_bad_record(validation, index, "a producer may not set LogAppendTime");
        } else if ((record.timestamp < allowed.first || record.timestamp > allowed.last) &&
                   record.timestamp != RECORD_NO_TIMESTAMP) {
            code = KAFKA_INVALID_TIMESTAMP;
            list_bad_record(validation, index,
                            record.timestamp < allowed.first
                                ? "the timestamp is past message.timestamp.before.max.ms"
                                : "the timestamp is past message.timestamp.after.max.ms");
        }
    }
    struct error err;
    if (!record_cursor_check(&cursor, &err)) {
        validation->out->bad_records.count = 0;
        if (err.code == ERR_LIMIT) {
            return refuse(
                validation, KAFKA_MESSAGE_TOO_LARGE,
                arena_format(validation->arena, "%s (max.decompressed.batch.bytes)", err.text));
        }
        return refuse(validation, KAFKA_INVALID_RECORD,
                      arena_format(validation->arena, "%s", err.text));
    }
    if (code == KAFKA_NONE) return code;
    const struct bad_record *first = validation->out->bad_records.items;
    return refuse(
        validation, code,
        arena_format(validation->arena, "record %" PRId32 ": %s", first->index, first->message));
}

static enum kafka_error rebuild(struct validation *validation, const struct batch_header *header) {
    AUTO(record_cursor) cursor;
    record_cursor_init(&cursor, validation->batch, &validation->header, validation->rules->limits);
    AUTO(writer) rebuilt = {0};
    AUTO(batch_builder) builder;
    batch_builder_init(&builder, header, &rebuilt);
    for (int32_t index = 0; index < header->record_count; index++) {
        struct record record;
        CHECK(record_cursor_next(&cursor, &record)); /* check_records has read it. */
        record.offset = index;
        if (validation->claims_append_time) record.timestamp = header->max_timestamp;
        batch_builder_add(&builder, &record);
        if (rebuilt.size > validation->rules->batch_bytes_max) {
            return check_size(validation, rebuilt.size);
        }
    }
    validation->out->header = batch_builder_finish(&builder);
    enum kafka_error code = check_size(validation, rebuilt.size);
    if (code != KAFKA_NONE) return code;
    validation->out->batch = arena_copy(validation->arena, writer_result(&rebuilt));
    return KAFKA_NONE;
}

static enum kafka_error settle(struct validation *validation, uint16_t sent_attributes) {
    const struct batch_rules *rules = validation->rules;
    struct batch_verdict *out = validation->out;
    struct batch_header header = validation->header;
    header.max_timestamp = validation->max_timestamp;
    if (rules->is_log_append_time) {
        header.attributes |= BATCH_LOG_APPEND_TIME;
        header.max_timestamp = rules->wall_ms;
    }
    if (rules->has_codec && rules->codec != (header.attributes & BATCH_CODEC_MASK)) {
        header.attributes = (uint16_t)((header.attributes & ~BATCH_CODEC_MASK) | (int)rules->codec);
        return rebuild(validation, &header);
    }
    if (validation->needs_renumbering) return rebuild(validation, &header);

    out->header = header;
    out->batch = validation->batch;
    if (header.attributes != sent_attributes ||
        header.max_timestamp != validation->header.max_timestamp) {
        uint8_t *copy = arena_alloc_raw(validation->arena, header.size);
        mem_copy(copy, validation->batch.data, header.size);
        batch_seal(copy, &out->header);
        out->batch = bytes_at(copy, header.size);
    }
    return KAFKA_NONE;
}

enum kafka_error batch_validate(struct bytes records, const struct batch_rules *rules,
                                struct arena *arena, struct batch_verdict *out) {
    *out = (struct batch_verdict){0};
    struct validation validation = {
        .batch = records, .rules = rules, .arena = arena, .out = out, .max_timestamp = INT64_MIN};
    enum kafka_error code = check_framing(&validation);
    if (code == KAFKA_NONE) code = check_header(&validation);
    if (code != KAFKA_NONE) return code;

    /* A horizon from a producer would let compaction drop its tombstones before anyone saw them. */
    uint16_t sent_attributes = validation.header.attributes;
    validation.claims_append_time = (sent_attributes & BATCH_LOG_APPEND_TIME) != 0;
    validation.header.attributes &= (uint16_t) ~(BATCH_LOG_APPEND_TIME | BATCH_DELETE_HORIZON);
    code = check_records(&validation);
    return code == KAFKA_NONE ? settle(&validation, sent_attributes) : code;
}

bool batch_validate_is_slow(struct bytes records, const struct batch_rules *rules) {
    if (records.size < BATCH_HEADER_BYTES) return false;
    return (records.data[CODEC_POS] & BATCH_CODEC_MASK) != CODEC_NONE ||
           (rules->has_codec && rules->codec != CODEC_NONE);
}
