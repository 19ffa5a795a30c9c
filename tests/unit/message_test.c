#include "support/test.h"
#include "wire/apis.h"
#include "wire/kafka_error.h"
#include "wire/messages.h"

static bool decode(const struct message_type *type, int version, struct bytes bytes,
                   struct arena *arena, void *out, struct error *err) {
    struct reader in = reader_of(bytes);
    return message_decode(type, version, &in, arena, out, err);
}

static void records_are_borrowed_in_both_directions(void **state) {
    static const uint8_t records[10000];
    AUTO(arena) arena = {0};
    struct produce_request request;
    produce_request_init(&request);
    request.topic_data.items = produce_request_topic_array(&arena, 1);
    request.topic_data.count = 1;
    struct produce_request_topic *topic = request.topic_data.items;
    topic->partition_data.items = produce_request_partition_array(&arena, 1);
    topic->partition_data.count = 1;
    topic->partition_data.items->records = bytes_at(records, sizeof records);
    AUTO(writer) out = {0};
    message_encode(&produce_request_type, 9, &request, &out);
    assert_int_equal(out.loan_bytes, sizeof records);

    struct bytes frame = writer_result(&out);
    assert_ok(decode(&produce_request_type, 9, frame, &arena, &request, &err));
    struct bytes decoded = request.topic_data.items->partition_data.items->records;
    assert_int_equal(decoded.size, sizeof records);
    require(decoded.data > frame.data && decoded.data < frame.data + frame.size);
}

static void a_refusal_names_the_message_and_field(void **state) {
    AUTO(arena) arena = {0};
    struct heartbeat_request request;
    const struct message_type *type = &heartbeat_request_type;
    assert_fails(decode(type, 0, BYTES_LITERAL("\xff\xff"), &arena, &request, &err), ERR_INVALID,
                 "HeartbeatRequest v0: group_id: a null is not allowed");
    assert_fails(decode(type, 4, BYTES_LITERAL("\x09g"), &arena, &request, &err), ERR_INVALID,
                 "group_id: the data ends early");
    assert_fails(decode(type, 4, BYTES_LITERAL("\x81\x80\x02"), &arena, &request, &err),
                 ERR_INVALID, "a string is too long");
    assert_fails(decode(type, 5, BYTES_LITERAL(""), &arena, &request, &err), ERR_UNSUPPORTED,
                 "no version 5");
}

static void a_false_count_takes_no_memory(void **state) {
    AUTO(arena) arena = {0};
    struct metadata_request request;
    assert_fails(decode(&metadata_request_type, 1, BYTES_LITERAL("\x7f\xff\xff\xff"), &arena,
                        &request, &err),
                 ERR_INVALID, "topics: a count is larger than the data");
    assert_int_equal(arena.held_bytes, 0);
}

static void tiny_items_cannot_amplify_a_frame(void **state) {
    enum { COUNT = 100000 };
    AUTO(writer) frame = {0};
    writer_i32(&frame, COUNT);
    memset(writer_extend(&frame, COUNT), 0, COUNT);
    AUTO(arena) arena = {0};
    struct metadata_request request;
    assert_fails(decode(&metadata_request_type, 1, writer_result(&frame), &arena, &request, &err),
                 ERR_LIMIT, "too many items");
    assert_int_equal(arena.held_bytes, 0);
}

static void many_topics_with_short_names_are_within_the_limit(void **state) {
    enum { COUNT = 100000 };
    AUTO(writer) frame = {0};
    writer_i32(&frame, COUNT);
    for (int i = 0; i < COUNT; i++) writer_bytes(&frame, BYTES_LITERAL("\0\1t"));
    AUTO(arena) arena = {0};
    struct metadata_request request;
    assert_ok(decode(&metadata_request_type, 1, writer_result(&frame), &arena, &request, &err));
    assert_int_equal(request.topics.count, COUNT);
}

static void a_tagged_field_cannot_be_read_past_its_size(void **state) {
    AUTO(arena) arena = {0};
    struct offset_commit_value value;
    offset_commit_value_init(&value);
    value.topic_id.bytes[0] = 1;
    AUTO(writer) out = {0};
    message_encode(&offset_commit_value_type, 4, &value, &out);
    out.data[out.size - sizeof value.topic_id - 1]--;
    assert_fails(decode(&offset_commit_value_type, 4, writer_result(&out), &arena, &value, &err),
                 ERR_INVALID, "ends early");
}

static void what_a_version_cannot_carry_is_still_encoded_validly(void **state) {
    static const uint8_t long_text[MESSAGE_STRING_BYTES_MAX + 10];
    for (int version = 0; version <= heartbeat_request_type.version_max; version++) {
        struct heartbeat_request request = {.member_id = bytes_at(long_text, sizeof long_text)};
        AUTO(writer) out = {0};
        message_encode(&heartbeat_request_type, version, &request, &out);
        AUTO(arena) arena = {0};
        assert_ok(
            decode(&heartbeat_request_type, version, writer_result(&out), &arena, &request, &err));
        require(!bytes_is_null(request.group_id) && request.group_id.size == 0);
        assert_int_equal(request.member_id.size, MESSAGE_STRING_BYTES_MAX);
    }
}

static void a_tagged_struct_of_defaults_is_not_taken_for_null(void **state) {
    struct consumer_member_value value;
    consumer_member_value_init(&value);
    value.classic.is_null = false;
    AUTO(writer) out = {0};
    message_encode(&consumer_member_value_type, 0, &value, &out);
    AUTO(arena) arena = {0};
    assert_ok(decode(&consumer_member_value_type, 0, writer_result(&out), &arena, &value, &err));
    require(!value.classic.is_null);
}

static void unknown_keys_and_codes_are_not_found(void **state) {
    assert_string_equal(api_type_find(API_FETCH)->name, "Fetch");
    assert_null(api_type_find(-1));
    assert_null(api_type_find(4));
    assert_null(api_type_find(API_KEY_END));
    assert_string_equal(kafka_error_name(KAFKA_UNKNOWN_SERVER_ERROR), "UNKNOWN_SERVER_ERROR");
    for (int code = -2; code < 2000; code += 1000) {
        assert_string_equal(kafka_error_name(code), "UNKNOWN");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_are_borrowed_in_both_directions),
        cmocka_unit_test(a_refusal_names_the_message_and_field),
        cmocka_unit_test(a_false_count_takes_no_memory),
        cmocka_unit_test(tiny_items_cannot_amplify_a_frame),
        cmocka_unit_test(many_topics_with_short_names_are_within_the_limit),
        cmocka_unit_test(a_tagged_field_cannot_be_read_past_its_size),
        cmocka_unit_test(what_a_version_cannot_carry_is_still_encoded_validly),
        cmocka_unit_test(a_tagged_struct_of_defaults_is_not_taken_for_null),
        cmocka_unit_test(unknown_keys_and_codes_are_not_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
