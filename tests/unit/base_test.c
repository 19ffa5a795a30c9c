#include "base/arena.h"
#include "base/crc32c.h"
#include "base/envelope.h"
#include "base/list.h"
#include "base/metrics.h"
#include "base/uuid.h"
#include "support/test.h"

#include <errno.h>

static void crc32c_gives_the_standard_check_value_in_any_pieces(void **state) {
    assert_int_equal(crc32c(BYTES_LITERAL("123456789")), 0xe3069283);
    assert_int_equal(crc32c_extend(crc32c(BYTES_LITERAL("1234")), BYTES_LITERAL("56789")),
                     0xe3069283);
    assert_int_equal(crc32c((struct bytes){0}), 0);
}

static void varints_round_trip_at_their_extremes(void **state) {
    const int64_t values[] = {0, -1, 1, 63, -64, 64, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX};
    AUTO(writer) out = {0};
    for (size_t i = 0; i < COUNT_OF(values); i++) writer_varint(&out, values[i]);
    struct reader in = reader_of(writer_result(&out));
    for (size_t i = 0; i < COUNT_OF(values); i++) assert_int_equal(reader_varlong(&in), values[i]);
    assert_ok(reader_check(&in, &err));
    assert_int_equal(reader_left(&in), 0);
}

static void a_readers_first_failure_sticks(void **state) {
    struct reader in = reader_of(BYTES_LITERAL("\x01\x02\x03"));
    assert_int_equal(reader_u32(&in), 0);
    assert_int_equal(reader_u8(&in), 0);
    reader_fail(&in, "a later reason");
    assert_fails(reader_check(&in, &err), ERR_INVALID, "ends early");
}

static void a_count_that_cannot_fit_is_refused(void **state) {
    struct reader in = reader_of(BYTES_LITERAL("\0\0\0\3"
                                               "12345"));
    assert_int_equal(reader_count(&in, 2), 0);
    assert_false(reader_ok(&in));
}

static void borrowed_bytes_are_gathered_in_order_from_any_position(void **state) {
    AUTO(writer) out = {0};
    writer_borrow(&out, BYTES_LITERAL("ab"));
    writer_bytes(&out, BYTES_LITERAL("cde"));
    writer_borrow(&out, BYTES_LITERAL("f"));
    writer_borrow(&out, BYTES_LITERAL("gh"));
    writer_format(&out, "%c", 'i');
    struct bytes whole = BYTES_LITERAL("abcdefghi");
    for (size_t skip = 0; skip <= whole.size; skip++) {
        struct iovec pieces[8];
        size_t count = writer_gather(&out, skip, pieces, COUNT_OF(pieces));
        AUTO(writer) joined = {0};
        for (size_t i = 0; i < count; i++) {
            writer_bytes(&joined, bytes_at(pieces[i].iov_base, pieces[i].iov_len));
        }
        assert_bytes_equal(writer_result(&joined), bytes_from(whole, skip));
    }
    assert_bytes_equal(writer_result(&out), whole);
}

static void quoted_text_cannot_break_a_line_or_run_on(void **state) {
    const char *text = QUOTED(BYTES_LITERAL("a\"\n\x1b[2J\xff"));
    for (const char *each = text; *each != '\0'; each++) assert_in_range(*each, ' ', '~');
    assert_non_null(strstr(text, "\"a\\\""));
    char huge[5000];
    memset(huge, '\n', sizeof huge);
    assert_true(strlen(QUOTED(bytes_at(huge, sizeof huge))) < sizeof(struct quoted));
}

static void an_error_keeps_its_code_under_added_context(void **state) {
    struct error err;
    error_fill_errno(&err, ENOSPC, "write %s", "x");
    error_prefix(&err, "flush %d", 7);
    assert_int_equal(err.code, ERR_NO_SPACE);
    assert_string_equal(err.text, "flush 7: write x: No space left on device");
}

static void an_array_keeps_its_order(void **state) {
    ARRAY(int) numbers = {0};
    for (int i = 0; i < 100; i++) *ARRAY_PUSH(&numbers) = i;
    ARRAY_REMOVE(&numbers, 1, 98);
    *ARRAY_INSERT(&numbers, 1) = 50;
    assert_int_equal(numbers.count, 3);
    assert_memory_equal(numbers.items, ((int[]){0, 50, 99}), 3 * sizeof(int));
    ARRAY_DEINIT(&numbers);
}

static void a_list_may_lose_the_link_that_it_is_at(void **state) {
    struct link links[4] = {0};
    struct list list = {0};
    for (size_t i = 0; i < COUNT_OF(links); i++) list_append(&list, &links[i]);
    LIST_EACH(link, &list) {
        if (link != &links[2]) list_remove(&list, link);
    }
    assert_ptr_equal(list_pop(&list), &links[2]);
    assert_null(list_pop(&list));
}

static void an_arena_gives_zeroed_aligned_memory_of_any_size(void **state) {
    AUTO(arena) arena = {0};
    for (size_t size = 1; size < 300000; size = size * 3 + 1) {
        uint8_t *memory = arena_alloc(&arena, size, 1);
        assert_int_equal((uintptr_t)memory % sizeof(uint64_t), 0);
        assert_int_equal(memory[0] | memory[size - 1], 0);
        memset(memory, 0xff, size);
    }
}

static void an_envelope_notices_any_flipped_byte(void **state) {
    const struct envelope envelope = {"TEST", 2};
    AUTO(writer) out = {0};
    size_t start_pos = envelope_begin(&envelope, &out);
    writer_u32(&out, 77);
    envelope_end(start_pos, &out);
    struct bytes record = writer_result(&out);
    struct reader in;
    for (size_t i = 0; i < record.size; i++) {
        out.data[i] ^= 0x10;
        bool is_version = i >= 4 && i < 8;
        assert_fails(envelope_open(&envelope, record, &in, &err),
                     is_version ? ERR_UNSUPPORTED : ERR_DAMAGED, "");
        out.data[i] ^= 0x10;
    }
    assert_ok(envelope_open(&envelope, record, &in, &err));
    assert_int_equal(reader_u16(&in), 0);
    assert_fails(envelope_close(&in, &err), ERR_DAMAGED, "left over");
}

static void a_metrics_label_stays_one_value(void **state) {
    AUTO(writer) page = {0};
    metrics_sample(&page, "m", METRIC_LABEL("topic", "a\"} 1\nevil\\"), 2);
    assert_bytes_equal(writer_result(&page), BYTES_LITERAL("m{topic=\"a\\\"} 1%0Aevil\\\\\"} 2\n"));
}

static void a_uuid_is_written_as_kafka_writes_it(void **state) {
    assert_string_equal(UUID_TEXT(((struct uuid){{[15] = 1}})), "AAAAAAAAAAAAAAAAAAAAAQ");
    assert_string_equal(UUID_TEXT(((struct uuid){{0xfb, 0xff, 0xff}})), "-___AAAAAAAAAAAAAAAAAA");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crc32c_gives_the_standard_check_value_in_any_pieces),
        cmocka_unit_test(varints_round_trip_at_their_extremes),
        cmocka_unit_test(a_readers_first_failure_sticks),
        cmocka_unit_test(a_count_that_cannot_fit_is_refused),
        cmocka_unit_test(borrowed_bytes_are_gathered_in_order_from_any_position),
        cmocka_unit_test(quoted_text_cannot_break_a_line_or_run_on),
        cmocka_unit_test(an_error_keeps_its_code_under_added_context),
        cmocka_unit_test(an_array_keeps_its_order),
        cmocka_unit_test(a_list_may_lose_the_link_that_it_is_at),
        cmocka_unit_test(an_arena_gives_zeroed_aligned_memory_of_any_size),
        cmocka_unit_test(an_envelope_notices_any_flipped_byte),
        cmocka_unit_test(a_metrics_label_stays_one_value),
        cmocka_unit_test(a_uuid_is_written_as_kafka_writes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
