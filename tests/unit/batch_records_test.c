/* The cursor, and what works on stored batches: filtering and markers. */
#include "support/test.h"
#include "wire/batch_builder.h"
#include "wire/batch_filter.h"
#include "wire/batch_marker.h"

enum { BASE = 100, HORIZON_MS = 5000 };

static const int64_t times[] = {30, 10, 50, 50, 20};

struct stored {
    struct writer bytes;
    struct batch_header header;
    struct batch_filter_result result;
};

static void stored_cleanup(struct stored *stored) {
    writer_deinit(&stored->bytes);
}

static struct stored build(uint16_t attributes) {
    struct stored stored = {.header = {.base_offset = BASE,
                                       .leader_epoch = 4,
                                       .attributes = attributes,
                                       .max_timestamp = 77,
                                       .producer_id = 9,
                                       .producer_epoch = 2,
                                       .base_sequence = 40}};
    struct batch_builder builder;
    batch_builder_init(&builder, &stored.header, &stored.bytes);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        batch_builder_append(&builder, times[i], bytes_at(&times[i], 8), (struct bytes){0});
    }
    stored.header = batch_builder_finish(&builder);
    return stored;
}

/* The context has a letter for each offset: drop, keep or horizon. */
static enum record_choice choose_by_letter(void *context, const struct record *record) {
    char letter = ((const char *)context)[record->offset - BASE];
    if (letter == 'h') return RECORD_KEEP_UNTIL_HORIZON;
    return letter == 'k' ? RECORD_KEEP : RECORD_DROP;
}

static struct batch_filter by_letters(char *letters) {
    return (struct batch_filter){
        .choose = choose_by_letter, .context = letters, .delete_horizon_ms = HORIZON_MS};
}

static struct stored filtered(struct stored *in, struct batch_filter filter) {
    struct stored out = {0};
    assert_ok(batch_filter(writer_result(&in->bytes), &in->header, &filter, &out.bytes, &out.result,
                           &err));
    if (out.bytes.size == 0) return out;
    assert_ok(batch_header_parse(writer_result(&out.bytes), &out.header, &err));
    require(batch_crc_matches(writer_result(&out.bytes), &out.header));
    require(out.header.base_offset == BASE && out.header.leader_epoch == 4);
    require(out.header.producer_id == 9 && out.header.producer_epoch == 2);
    require(out.header.base_sequence == 40 && out.header.record_count == out.result.kept_count);
    return out;
}

/* `indexes` has a digit for each record. */
static void assert_holds(struct stored *stored, const char *indexes) {
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, writer_result(&stored->bytes), &stored->header, INFLATE_UNLIMITED);
    struct record record;
    for (; *indexes != '\0'; indexes++) {
        int index = *indexes - '0';
        require(record_cursor_next(&cursor, &record));
        require(record.offset == BASE + index && record.timestamp == times[index]);
        require(bytes_equal(record.key, bytes_at(&times[index], 8)) && bytes_is_null(record.value));
    }
    require(!record_cursor_next(&cursor, &record));
    assert_ok(record_cursor_check(&cursor, &err));
}

static void a_filtered_batch_keeps_its_range_flags_and_codec(void **state) {
    for (enum codec codec = CODEC_NONE; codec <= CODEC_ZSTD; codec++) {
        AUTO(stored) whole = build(codec | BATCH_TRANSACTIONAL);
        AUTO(stored) part = filtered(&whole, by_letters("kkddd"));
        assert_holds(&part, "01");
        require(part.result.is_changed && part.header.attributes == whole.header.attributes);
        require(part.header.last_offset_delta == 4 && part.header.max_timestamp == 30);
        AUTO(stored) same = filtered(&part, by_letters("kkddd"));
        require(!same.result.is_changed);
        assert_bytes_equal(writer_result(&same.bytes), writer_result(&part.bytes));
    }
}

static void an_emptied_batch_is_a_bare_header_or_nothing(void **state) {
    AUTO(stored) whole = build(CODEC_LZ4 | BATCH_TRANSACTIONAL | BATCH_DELETE_HORIZON);
    struct batch_filter filter = by_letters("ddddd");
    filter.keeps_empty = true;
    AUTO(stored) empty = filtered(&whole, filter);
    require(empty.header.size == BATCH_HEADER_BYTES && empty.header.last_offset_delta == 4);
    require(empty.header.attributes == BATCH_TRANSACTIONAL);
    require(empty.header.base_timestamp == -1 && empty.header.max_timestamp == 50);
    assert_holds(&empty, "");
    AUTO(writer) direct = {0};
    batch_write_empty(&whole.header, &direct);
    assert_bytes_equal(writer_result(&direct), writer_result(&empty.bytes));
    AUTO(stored) gone = filtered(&empty, by_letters(""));
    require(gone.bytes.size == 0 && gone.result.is_changed);
}

static void a_horizon_is_set_once_and_leaves_timestamps_alone(void **state) {
    AUTO(stored) whole = build(CODEC_GZIP);
    AUTO(stored) first = filtered(&whole, by_letters("kkkkh"));
    assert_holds(&first, "01234");
    struct batch_filter later = by_letters("dkkkh");
    later.delete_horizon_ms++;
    AUTO(stored) second = filtered(&first, later);
    assert_holds(&second, "1234");
    require(second.header.attributes & BATCH_DELETE_HORIZON);
    assert_int_equal(second.header.base_timestamp, HORIZON_MS);
}

static void a_cut_shortens_the_range(void **state) {
    AUTO(stored) whole = build(CODEC_ZSTD);
    struct batch_filter filter = {.has_end_offset = true, .end_offset = BASE + 2};
    AUTO(stored) cut = filtered(&whole, filter);
    assert_holds(&cut, "01");
    assert_int_equal(batch_end_offset(&cut.header), BASE + 2);
    filter.end_offset = INT64_MAX;
    AUTO(stored) uncut = filtered(&whole, filter);
    require(!uncut.result.is_changed);
}

static void damage_is_never_given_a_fresh_crc(void **state) {
    AUTO(stored) whole = build(CODEC_NONE);
    whole.bytes.data[whole.bytes.size - 4] ^= 1;
    struct batch_filter filter = by_letters("dkkkk");
    AUTO(writer) out = {0};
    assert_fails(batch_filter(writer_result(&whole.bytes), &whole.header, &filter, &out,
                              &whole.result, &err),
                 ERR_DAMAGED, "offset 100: bad CRC");
    assert_int_equal(out.size, 0);
}

static void assert_all_stamped(struct stored *stored, int64_t timestamp, int32_t record_count) {
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, writer_result(&stored->bytes), &stored->header, INFLATE_UNLIMITED);
    int32_t count = 0;
    for (struct record record; record_cursor_skim(&cursor, &record); count++) {
        assert_int_equal(record.timestamp, timestamp);
    }
    assert_int_equal(count, record_count);
}

static void log_append_time_stands_for_every_record(void **state) {
    AUTO(stored) batch = build(BATCH_LOG_APPEND_TIME);
    assert_all_stamped(&batch, 77, 5);
    AUTO(stored) part = filtered(&batch, by_letters("ddddk"));
    assert_all_stamped(&part, 77, 1);
}

static void skimming_never_holds_a_large_record(void **state) {
    AUTO_FREE uint8_t *zeros = mem_alloc(4 * MIB);
    struct record large = {
        .value = bytes_at(zeros, 4 * MIB), .header_count = 1, .headers = BYTES_LITERAL("\2k\1")};
    for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec++) {
        AUTO(stored) batch = {.header = batch_header_plain(codec)};
        struct batch_builder builder;
        batch_builder_init(&builder, &batch.header, &batch.bytes);
        batch_builder_add(&builder, &large);
        batch.header = batch_builder_finish(&builder);
        AUTO(record_cursor) cursor = {0};
        record_cursor_init(&cursor, writer_result(&batch.bytes), &batch.header, INFLATE_UNLIMITED);
        struct record record;
        require(record_cursor_skim(&cursor, &record));
        require(bytes_is_null(record.key) && !bytes_is_null(record.value));
        require(record.header_count == 1 && !record_cursor_skim(&cursor, &record));
        assert_ok(record_cursor_check(&cursor, &err));
        require(cursor.window.capacity <= 256 * KIB);
    }
}

static void a_marker_is_read_back_until_it_is_emptied(void **state) {
    struct marker written = {MARKER_COMMIT, 7, 3, 5, 1000};
    AUTO(stored) batch = {0};
    batch_marker_write(&written, &batch.bytes);
    assert_ok(batch_header_parse(writer_result(&batch.bytes), &batch.header, &err));
    struct marker read;
    assert_ok(batch_marker_read(writer_result(&batch.bytes), &batch.header, &read, &err));
    require(read.kind == MARKER_COMMIT && read.producer_id == 7 && read.producer_epoch == 3);
    require(read.coordinator_epoch == 5 && read.timestamp == 1000);
    AUTO(stored) empty = {0};
    batch_write_empty(&batch.header, &empty.bytes);
    assert_ok(batch_header_parse(writer_result(&empty.bytes), &empty.header, &err));
    assert_fails(batch_marker_read(writer_result(&empty.bytes), &empty.header, &read, &err),
                 ERR_NOT_FOUND, "no control record");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filtered_batch_keeps_its_range_flags_and_codec),
        cmocka_unit_test(an_emptied_batch_is_a_bare_header_or_nothing),
        cmocka_unit_test(a_horizon_is_set_once_and_leaves_timestamps_alone),
        cmocka_unit_test(a_cut_shortens_the_range),
        cmocka_unit_test(damage_is_never_given_a_fresh_crc),
        cmocka_unit_test(log_append_time_stands_for_every_record),
        cmocka_unit_test(skimming_never_holds_a_large_record),
        cmocka_unit_test(a_marker_is_read_back_until_it_is_emptied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
