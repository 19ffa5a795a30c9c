#include "support/test.h"
#include "wire/batch_builder.h"
#include "wire/batch_validate.h"

#include <lz4frame.h>
#include <snappy-c.h>

enum { NOW_MS = 1000000, MAGIC_POS = 16 };

struct fixture {
    struct batch_rules rules;
    struct batch_header header;
    struct writer sent;
    struct arena arena;
    struct batch_verdict verdict;
};

static int set_up(void **state) {
    struct fixture *f = *state = MEM_NEW(struct fixture);
    f->rules = (struct batch_rules){
        .produce_version = 9,
        .wall_ms = NOW_MS,
        .batch_bytes_max = MIB,
        .segment_bytes = GIB,
        .limits = INFLATE_UNLIMITED,
        .timestamp_before_ms_max = INT64_MAX,
        .timestamp_after_ms_max = INT64_MAX,
    };
    return 0;
}

static int tear_down(void **state) {
    struct fixture *f = *state;
    writer_deinit(&f->sent);
    arena_deinit(&f->arena);
    mem_free(f);
    return 0;
}

static void build_records(struct fixture *f, enum codec codec, const struct record *records,
                          size_t count) {
    writer_clear(&f->sent);
    f->header = batch_header_plain(codec);
    struct batch_builder builder;
    batch_builder_init(&builder, &f->header, &f->sent);
    for (size_t i = 0; i < count; i++) batch_builder_add(&builder, &records[i]);
    f->header = batch_builder_finish(&builder);
}

/* Three records with keys, the second of which is the latest. */
static void build(struct fixture *f, enum codec codec, size_t value_bytes) {
    struct bytes key = BYTES_LITERAL("key");
    struct bytes value = bytes_at(arena_alloc(&f->arena, value_bytes, 1), value_bytes);
    struct record records[] = {
        {0, NOW_MS - 10, key, value}, {1, NOW_MS + 10, key, value}, {2, NOW_MS, key, value}};
    build_records(f, codec, records, COUNT_OF(records));
}

static void reseal(struct fixture *f) {
    f->header.size = f->sent.size;
    batch_seal(f->sent.data, &f->header);
}

static void replace_body(struct fixture *f, enum codec codec, struct bytes body) {
    f->sent.size = BATCH_HEADER_BYTES;
    writer_bytes(&f->sent, body);
    f->header.attributes = codec;
    reseal(f);
}

static enum kafka_error validate(struct fixture *f) {
    return batch_validate(writer_result(&f->sent), &f->rules, &f->arena, &f->verdict);
}

/* Returns the header as it would be stored. */
static struct batch_header accepted(struct fixture *f) {
    if (validate(f) != KAFKA_NONE) test_fail("refused: %s", f->verdict.message);
    struct batch_header header;
    assert_ok(batch_header_parse(f->verdict.batch, &header, &err));
    require(header.size == f->verdict.batch.size && header.crc == f->verdict.header.crc);
    require(batch_crc_matches(f->verdict.batch, &header));
    return header;
}

static void assert_refused(struct fixture *f, enum kafka_error code, const char *text) {
    enum kafka_error actual = validate(f);
    if (actual == KAFKA_NONE) test_fail("accepted, but expected \"%s\"", text);
    if (actual != code || strstr(f->verdict.message, text) == NULL) {
        test_fail("expected \"%s\", not %s: %s", text, kafka_error_name(actual),
                  f->verdict.message);
    }
}

static void a_good_batch_is_not_copied(void **state) {
    struct fixture *f = *state;
    for (enum codec codec = CODEC_NONE; codec <= CODEC_ZSTD; codec++) {
        build(f, codec, 100000);
        assert_int_equal(accepted(f).max_timestamp, NOW_MS + 10);
        assert_ptr_equal(f->verdict.batch.data, f->sent.data);
        require(!(f->verdict.header.attributes & BATCH_LOG_APPEND_TIME));
        require(batch_validate_is_slow(f->verdict.batch, &f->rules) == (codec != CODEC_NONE));
    }
}

static void the_input_must_be_one_whole_batch(void **state) {
    struct fixture *f = *state;
    assert_int_equal(batch_validate((struct bytes){0}, &f->rules, &f->arena, &f->verdict),
                     KAFKA_INVALID_RECORD);
    build(f, CODEC_NONE, 5);
    f->sent.size--;
    assert_refused(f, KAFKA_INVALID_RECORD, "exactly one batch");
    build(f, CODEC_NONE, 5);
    writer_bytes(&f->sent, arena_copy(&f->arena, writer_result(&f->sent)));
    assert_refused(f, KAFKA_INVALID_RECORD, "exactly one batch");
    build(f, CODEC_NONE, 5);
    f->sent.data[MAGIC_POS] = 1;
    assert_refused(f, KAFKA_INVALID_RECORD, "magic 2");
    build(f, CODEC_NONE, 5);
    f->sent.data[f->sent.size - 2] ^= 1;
    assert_refused(f, KAFKA_CORRUPT_MESSAGE, "CRC");
}

#define ASSERT_EDIT_REFUSED(f, edit, text)                                                         \
    (build(f, CODEC_NONE, 5), (edit), reseal(f), assert_refused(f, KAFKA_INVALID_RECORD, text))

static void each_bad_header_field_is_named(void **state) {
    struct fixture *f = *state;
    struct batch_header *h = &f->header;
    ASSERT_EDIT_REFUSED(f, h->base_offset = 1, "base offset");
    ASSERT_EDIT_REFUSED(f, h->record_count = 0, "record count");
    ASSERT_EDIT_REFUSED(f, h->last_offset_delta = INT32_MAX, "record count");
    ASSERT_EDIT_REFUSED(f, h->last_offset_delta = -1, "negative");
    ASSERT_EDIT_REFUSED(f, h->attributes = BATCH_CONTROL, "control");
    ASSERT_EDIT_REFUSED(f, h->attributes = BATCH_TRANSACTIONAL, "producer id");
    ASSERT_EDIT_REFUSED(f, h->attributes = 5, "compression type 5");
    ASSERT_EDIT_REFUSED(f, h->producer_id = 0, "sequence");
    ASSERT_EDIT_REFUSED(f, (h->record_count++, h->last_offset_delta++), "record 3: the data ends");
    ASSERT_EDIT_REFUSED(f, (h->record_count--, h->last_offset_delta--), "record 2: it is past");

    build(f, CODEC_NONE, 5);
    h->producer_epoch = 0; /* As kafkajs sends them, without a producer id. */
    h->base_sequence = 0;
    reseal(f);
    accepted(f);
}

/* With the larger value, the record is skimmed piece by piece. */
static void malformed_records_are_refused_at_any_size(void **state) {
    struct fixture *f = *state;
    const struct {
        int32_t header_count;
        struct bytes headers;
        const char *text;
    } cases[] = {
        {-1, BYTES_LITERAL(""), "header count is negative"},
        {1, BYTES_LITERAL(""), "ends early"},
        {1, BYTES_LITERAL("\2k\4v"), "ends early"},
        {1, BYTES_LITERAL("\1\1"), "null key"},
        {0, BYTES_LITERAL("\0"), "bytes follow"},
        {1, BYTES_LITERAL("\x80\x80\x80\x80\x80\1"), "varint is too long"},
    };
    for (size_t size = 3; size <= 300000; size *= 100000) {
        struct record record = {.value = bytes_at(arena_alloc(&f->arena, size, 1), size)};
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            record.header_count = cases[i].header_count;
            record.headers = cases[i].headers;
            build_records(f, CODEC_LZ4, &record, 1);
            assert_refused(f, KAFKA_INVALID_RECORD, cases[i].text);
        }
    }
}

static void the_max_timestamp_is_recomputed(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_GZIP, 5);
    f->header.max_timestamp = -1;
    reseal(f);
    assert_int_equal(accepted(f).max_timestamp, NOW_MS + 10);
}

static void attributes_that_only_a_broker_sets_are_cleared(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_NONE, 5);
    f->header.attributes = BATCH_LOG_APPEND_TIME | BATCH_DELETE_HORIZON;
    reseal(f);
    assert_int_equal(accepted(f).attributes, 0);
    f->rules.is_log_append_time = true;
    assert_refused(f, KAFKA_INVALID_TIMESTAMP, "LogAppendTime");
    assert_int_equal(f->verdict.bad_records.count, f->header.record_count);
}

static void log_append_time_changes_only_the_header(void **state) {
    struct fixture *f = *state;
    f->rules.is_log_append_time = true;
    f->rules.timestamp_after_ms_max = 0;
    build(f, CODEC_ZSTD, 5);
    struct batch_header header = accepted(f);
    assert_int_equal(header.attributes, CODEC_ZSTD | BATCH_LOG_APPEND_TIME);
    assert_int_equal(header.max_timestamp, NOW_MS);
    assert_int_equal(f->verdict.header.max_timestamp, NOW_MS);
    assert_bytes_equal(bytes_from(f->verdict.batch, BATCH_HEADER_BYTES),
                       bytes_from(writer_result(&f->sent), BATCH_HEADER_BYTES));
    f->rules.has_codec = true;
    assert_int_equal(accepted(f).max_timestamp, NOW_MS);
}

static void bad_timestamps_and_keys_are_listed_by_index(void **state) {
    struct fixture *f = *state;
    struct bytes key = BYTES_LITERAL("");
    struct record records[] = {{0, NOW_MS - 5, key}, {1, NOW_MS - 6, key}, {2, -1, key},
                               {3, NOW_MS + 8, key}, {4, NOW_MS + 7, key}, {5, NOW_MS}};
    build_records(f, CODEC_SNAPPY, records, COUNT_OF(records));
    accepted(f);
    f->rules.is_compacted = true;
    assert_refused(f, KAFKA_INVALID_RECORD, "record 5: a compacted topic needs a key");
    f->rules.timestamp_before_ms_max = 5;
    f->rules.timestamp_after_ms_max = 7;
    assert_refused(f, KAFKA_INVALID_TIMESTAMP, "record 1: the timestamp");
    assert_int_equal(f->verdict.bad_records.count, 3);
    for (int i = 0; i < 3; i++) assert_int_equal(f->verdict.bad_records.items[i].index, 1 + 2 * i);
}

static void the_list_of_bad_records_is_bounded(void **state) {
    struct fixture *f = *state;
    enum { COUNT = BATCH_BAD_RECORDS_MAX + 5 };
    struct record *records = ARENA_ARRAY(&f->arena, struct record, COUNT);
    for (int i = 0; i < COUNT; i++) records[i].offset = i;
    build_records(f, CODEC_NONE, records, COUNT);
    f->rules.is_compacted = true;
    assert_refused(f, KAFKA_INVALID_RECORD, "key");
    assert_int_equal(f->verdict.bad_records.count, BATCH_BAD_RECORDS_MAX);
}

static void offsets_with_gaps_are_renumbered(void **state) {
    struct fixture *f = *state;
    for (enum codec codec = CODEC_NONE; codec <= CODEC_ZSTD; codec++) {
        build_records(f, codec, (struct record[]){{.offset = 0}, {.offset = 1}}, 2);
        struct bytes expected = arena_copy(&f->arena, writer_result(&f->sent));
        build_records(f, codec, (struct record[]){{.offset = 4}, {.offset = 900}}, 2);
        f->header.last_offset_delta = 1;
        reseal(f);
        accepted(f);
        assert_bytes_equal(f->verdict.batch, expected);
    }
}

static void sizes_are_bounded_as_sent_and_after_recompression(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_GZIP, 1000);
    f->rules.batch_bytes_max = f->sent.size;
    accepted(f);
    f->rules.has_codec = true;
    assert_refused(f, KAFKA_MESSAGE_TOO_LARGE, "max.message.bytes");
    f->rules.has_codec = false;
    f->rules.segment_bytes = f->sent.size - 1;
    assert_refused(f, KAFKA_RECORD_LIST_TOO_LARGE, "segment.bytes");
    f->rules.batch_bytes_max--;
    assert_refused(f, KAFKA_MESSAGE_TOO_LARGE, "max.message.bytes");
}

static void inflation_is_bounded_in_every_codec(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_NONE, 100000);
    size_t inflated_bytes = f->sent.size - BATCH_HEADER_BYTES;
    for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec++) {
        build(f, codec, 100000);
        f->rules.limits = (struct inflate_limits){inflated_bytes, SIZE_MAX};
        accepted(f);
        f->rules.limits.batch_bytes_max--;
        assert_refused(f, KAFKA_MESSAGE_TOO_LARGE, "inflates to more than");
        f->rules.limits = (struct inflate_limits){SIZE_MAX, 100000};
        assert_refused(f, KAFKA_INVALID_RECORD, "the limit is 100000");
    }
}

static void compressed_data_must_end_where_the_batch_does(void **state) {
    struct fixture *f = *state;
    for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec++) {
        build(f, codec, 100);
        writer_u8(&f->sent, 1);
        for (; f->sent.size >= BATCH_HEADER_BYTES; f->sent.size--) {
            bool is_whole = f->sent.size == f->header.size;
            struct batch_header header = f->header;
            header.size = f->sent.size;
            batch_seal(f->sent.data, &header);
            assert_int_equal(validate(f), is_whole ? KAFKA_NONE : KAFKA_INVALID_RECORD);
        }
    }
}

static void raw_snappy_is_read_but_its_stated_size_is_not_trusted(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_NONE, 100000);
    struct bytes body = bytes_from(writer_result(&f->sent), BATCH_HEADER_BYTES);
    size_t size = snappy_max_compressed_length(body.size);
    char *block = arena_alloc_raw(&f->arena, size);
    require(snappy_compress((const char *)body.data, body.size, block, &size) == SNAPPY_OK);
    replace_body(f, CODEC_SNAPPY, bytes_at(block, size));
    accepted(f);
    replace_body(f, CODEC_SNAPPY, BYTES_LITERAL("\xff\xff\xff\xff\x07\0x"));
    assert_refused(f, KAFKA_INVALID_RECORD, "impossible size");
}

static void linked_lz4_blocks_are_refused(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_NONE, 100000);
    struct bytes body = bytes_from(writer_result(&f->sent), BATCH_HEADER_BYTES);
    size_t size = LZ4F_compressFrameBound(body.size, NULL);
    void *frame = arena_alloc_raw(&f->arena, size);
    size = LZ4F_compressFrame(frame, size, body.data, body.size, NULL);
    replace_body(f, CODEC_LZ4, bytes_at(frame, size));
    assert_refused(f, KAFKA_INVALID_RECORD, "not independent");
}

static void zstd_needs_produce_7_and_a_bounded_window(void **state) {
    struct fixture *f = *state;
    build(f, CODEC_ZSTD, 100000);
    f->rules.produce_version = 6;
    assert_refused(f, KAFKA_UNSUPPORTED_COMPRESSION_TYPE, "v7");
    f->rules.produce_version = 7;
    uint8_t *window_descriptor = f->sent.data + BATCH_HEADER_BYTES + 5;
    *window_descriptor = (27 - 10) << 3;
    reseal(f);
    accepted(f);
    *window_descriptor = (28 - 10) << 3;
    reseal(f);
    assert_refused(f, KAFKA_INVALID_RECORD, "too much memory");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_good_batch_is_not_copied),
        TEST(the_input_must_be_one_whole_batch),
        TEST(each_bad_header_field_is_named),
        TEST(malformed_records_are_refused_at_any_size),
        TEST(the_max_timestamp_is_recomputed),
        TEST(attributes_that_only_a_broker_sets_are_cleared),
        TEST(log_append_time_changes_only_the_header),
        TEST(bad_timestamps_and_keys_are_listed_by_index),
        TEST(the_list_of_bad_records_is_bounded),
        TEST(offsets_with_gaps_are_renumbered),
        TEST(sizes_are_bounded_as_sent_and_after_recompression),
        TEST(inflation_is_bounded_in_every_codec),
        TEST(compressed_data_must_end_where_the_batch_does),
        TEST(raw_snappy_is_read_but_its_stated_size_is_not_trusted),
        TEST(linked_lz4_blocks_are_refused),
        TEST(zstd_needs_produce_7_and_a_bounded_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
