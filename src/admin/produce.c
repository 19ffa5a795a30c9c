/* Appending records, as one batch through the Kafka handler. */
#include "admin/handlers.h"
#include "admin/quotas.h"
#include "admin/relay.h"
#include "wire/batch_builder.h"

enum { RECORD_COUNT_MAX = 10000, HEADER_COUNT_MAX = 1000, ALL_REPLICAS = -1 };

struct records {
    struct record *items;
    size_t count;
};

static void write_field(struct writer *out, struct bytes bytes) {
    writer_varint(out, bytes_is_null(bytes) ? -1 : (int64_t)bytes.size);
    writer_bytes(out, bytes);
}

static bool read_headers(struct input *in, struct record *record) {
    size_t count = input_count(in, "headers", HEADER_COUNT_MAX);
    AUTO(writer) encoded = {0};
    for (size_t i = 0; i < count; i++) {
        struct input header = input_item(in, "headers", i);
        write_field(&encoded, input_bytes(&header, input_required(&header, "key")));
        write_field(&encoded, input_bytes(&header, "value"));
        if (!input_check(&header)) return false;
    }
    record->header_count = (int32_t)count;
    record->headers = arena_copy(&in->call->arena, writer_result(&encoded));
    return true;
}

static struct records read_records(struct admin_call *call) {
    struct input *body = &call->body;
    size_t count = input_count(body, input_required(body, "records"), RECORD_COUNT_MAX);
    struct records records = {ARENA_ARRAY(&call->arena, struct record, count)};
    int64_t wall_ms = admin_wall_ms(call);
    for (; records.count < count; records.count++) {
        struct input in = input_item(body, "records", records.count);
        struct record *record = &records.items[records.count];
        record->offset = (int64_t)records.count;
        record->timestamp = input_integer(&in, "timestamp_ms", 0, INT64_MAX, wall_ms);
        record->key = input_bytes(&in, "key");
        record->value = input_bytes(&in, "value");
        json_t *headers = input_value(&in, "headers");
        bool has_none = json_is_array(headers) && json_array_size(headers) == 0;
        if ((!has_none && !read_headers(&in, record)) || !input_check(&in)) break;
    }
    return records;
}

/* MurmurHash2, with the seed that Java's producer uses. */
static uint32_t hash_key(struct bytes key) {
    const uint32_t factor = 0x5bd1e995;
    uint32_t hash = 0x9747b28c ^ (uint32_t)key.size;
    size_t pos = 0;
    for (; key.size - pos >= sizeof(uint32_t); pos += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, key.data + pos, sizeof word);
        word = le32toh(word) * factor;
        hash = hash * factor ^ (word ^ word >> 24) * factor;
    }
    for (size_t i = pos; i < key.size; i++) hash ^= (uint32_t)key.data[i] << 8 * (i - pos);
    if (pos < key.size) hash *= factor;
    hash = (hash ^ hash >> 13) * factor;
    return hash ^ hash >> 15;
}

static bool choose_partition(struct admin_call *call, struct records records, int64_t *out) {
    uint32_t count = (uint32_t)call->topic->partition_count;
    ARRAY_EACH(record, &records) {
        if (bytes_is_null(record->key)) continue;
        int64_t index = (hash_key(record->key) & INT32_MAX) % count;
        if (*out >= 0 && index != *out) {
            const char *field =
                arena_format(&call->arena, "records[%" PRId64 "].key", record->offset);
            return admin_fail(call, FAULT_INVALID, field,
                              "%s belongs in another partition than the keys before it. Send it "
                              "by itself, or give a partition",
                              field);
        }
        *out = index;
    }
    if (*out < 0) *out = (int64_t)(random_u64(call->services->host.random) % count);
    return true;
}

static void write_batch(struct records records, struct writer *out) {
    struct batch_header header = batch_header_plain(CODEC_NONE);
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, out);
    ARRAY_EACH(record, &records) batch_builder_add(&builder, record);
    batch_builder_finish(&builder);
}

static bool check_answer(struct admin_call *call, const struct produce_response_partition *answer) {
    if (answer->record_errors.count == 0) {
        return relay_check(call, "records", answer->error_code, answer->error_message);
    }
    const struct produce_response_record_error *first = &answer->record_errors.items[0];
    return relay_check(call, arena_format(&call->arena, "records[%d]", first->batch_index),
                       answer->error_code, first->batch_index_error_message);
}

bool admin_produce(struct admin_call *call) {
    int64_t index = input_integer(&call->body, "partition", 0, INT32_MAX, -1);
    struct records records = read_records(call);
    if (!admin_check_input(call) || (index < 0 && !choose_partition(call, records, &index)) ||
        !admin_check_partition(call, "partition", call->topic, index) ||
        !admin_check_quota(call, QUOTA_PRODUCE)) {
        return false;
    }
    AUTO(writer) batch = {0};
    write_batch(records, &batch);
    struct produce_request_partition partition = {(int32_t)index, writer_result(&batch)};
    struct produce_request_topic topic = {call->name, .partition_data = {&partition, 1}};
    struct produce_request request = {.acks = ALL_REPLICAS, .topic_data = {&topic, 1}};
    struct produce_response response;
    uint32_t leader = RELAY_HERE;
    if (!relay_await_leader(call, (int32_t)index, &leader) ||
        !relay_request_to(call, leader, API_PRODUCE, 11, &request, &response)) {
        return false;
    }
    const struct produce_response_partition *answer =
        &response.responses.items[0].partition_responses.items[0];
    if (!check_answer(call, answer)) return false;
    int64_t end_offset = answer->base_offset + (int64_t)records.count;
    return admin_reply(call, REPLY_OBJECT({"partition", json_integer(index)},
                                          {"start_offset", json_integer(answer->base_offset)},
                                          {"end_offset", json_integer(end_offset)}));
}
