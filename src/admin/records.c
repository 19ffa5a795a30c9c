/* Reading records: by position, and by key. */
#include "admin/browse.h"
#include "admin/cursor.h"
#include "admin/handlers.h"
#include "admin/position.h"
#include "admin/quotas.h"
#include "clean/lookup.h"
#include "os/latch.h"

enum {
    LIMIT_DEFAULT = 50,
    LIMIT_MAX = 1000,
    FIELD_BYTES_DEFAULT = 64 * 1024,
    FIELD_BYTES_MAX = 16 * 1024 * 1024,
};

/* A cursor is its kind, the topic's id, and a partition and a position for each lane. */
enum cursor_kind { CURSOR_FORWARD = 'F', CURSOR_BACKWARD = 'B', CURSOR_TAIL = 'T' };

static json_t *cursor_json(const struct browse *browse, enum cursor_kind kind) {
    const struct uuid *id = &browse->call->topic->id;
    AUTO(writer) content = {0};
    writer_u8(&content, kind == CURSOR_TAIL ? CURSOR_FORWARD : kind);
    writer_bytes(&content, bytes_at(id->bytes, sizeof id->bytes));
    ARRAY_EACH(lane, &browse->lanes) {
        int64_t position = kind == CURSOR_TAIL ? lane->held.end : lane->position;
        if (position == 0) continue;
        writer_varint(&content, lane->partition);
        writer_varint(&content, position);
    }
    return admin_cursor_json(writer_result(&content));
}

/* A partition that the cursor leaves out, such as one added since, stands at 0. */
static bool resume(struct browse *browse, struct bytes cursor) {
    struct admin_call *call = browse->call;
    const struct topic *topic = call->topic;
    size_t head_bytes = 1 + sizeof topic->id.bytes;
    if (cursor.size < head_bytes) return admin_cursor_refuse(call);
    if (cursor.data[0] != (browse->is_backward ? CURSOR_BACKWARD : CURSOR_FORWARD)) {
        return admin_fail(call, FAULT_INVALID, "cursor", "cursor is not for this direction");
    }
    if (memcmp(cursor.data + 1, topic->id.bytes, sizeof topic->id.bytes) != 0) {
        return admin_fail(call, FAULT_CONFLICT, "cursor",
                          "cursor is for another topic, or one of this name that was deleted");
    }
    int64_t *positions = ARENA_ARRAY(&call->arena, int64_t, (size_t)topic->partition_count);
    struct reader in = reader_of(bytes_from(cursor, head_bytes));
    while (reader_left(&in) > 0) {
        int64_t partition = reader_varlong(&in);
        int64_t position = reader_varlong(&in);
        if (partition < 0 || partition >= topic->partition_count || position <= 0) {
            return admin_cursor_refuse(call);
        }
        positions[partition] = position;
    }
    ARRAY_EACH(lane, &browse->lanes) lane->position = positions[lane->partition];
    return true;
}

static bool seek(struct browse *browse, struct position position) {
    bool starts_after = browse->is_backward && position.kind == POSITION_OFFSET;
    if (starts_after && position.number < INT64_MAX) position.number++;
    ARRAY_EACH(lane, &browse->lanes) {
        if (!position_find(browse->call, position, &lane->view, lane->held, &lane->position)) {
            return false;
        }
    }
    return true;
}

static bool read_records(struct admin_call *call, struct input *in) {
    static const char *const isolations[] = {"read_uncommitted", "read_committed", NULL};
    AUTO(browse) browse = {.call = call};
    input_at_most_one(in, (const char *[]){"from", "offset", "timestamp_ms", "cursor", NULL});
    browse.is_backward =
        input_choice(in, "direction", (const char *[]){"forward", "backward", NULL}, 0);
    browse.isolation = input_choice(in, "isolation", isolations, READ_COMMITTED);
    browse.key = input_bytes(in, "key");
    browse.contains = input_text(in, "contains");
    browse.limit = (size_t)input_integer(in, "limit", 1, LIMIT_MAX, LIMIT_DEFAULT);
    browse.field_bytes_max =
        (size_t)input_integer(in, "field_bytes_max", 0, FIELD_BYTES_MAX, FIELD_BYTES_DEFAULT);
    struct position position = position_read(
        in, "from", (struct position){browse.is_backward ? POSITION_END : POSITION_START});
    struct bytes cursor = admin_cursor_read(in);
    struct input_numbers partitions = input_numbers(in, "partitions");
    if (!admin_check_input(call) || !admin_check_quota(call, QUOTA_FETCH) ||
        !admin_choose_partitions(call, call->topic, partitions, &partitions)) {
        return false;
    }
    ARRAY_EACH(partition, &partitions) browse_add_lane(&browse, *partition);
    bool is_placed = bytes_is_null(cursor) ? seek(&browse, position) : resume(&browse, cursor);
    if (!is_placed || !browse_run(&browse)) return false;
    admin_charge_reading(call, browse.page_bytes);
    json_t *next = cursor_json(&browse, browse.is_backward ? CURSOR_BACKWARD : CURSOR_FORWARD);
    return admin_reply(call, REPLY_OBJECT({"items", TAKE(browse.records)}, {"next", next},
                                          {"done", json_boolean(browse.is_done)},
                                          {"tail", cursor_json(&browse, CURSOR_TAIL)},
                                          {"scanned_count", reply_size(browse.scanned_count)}));
}

bool admin_get_records(struct admin_call *call) {
    return read_records(call, &call->query);
}

bool admin_query_records(struct admin_call *call) {
    return read_records(call, &call->body);
}

static bool reply_found(struct admin_call *call, const struct lookup *lookup) {
    if (lookup->outcome.code != ERR_NONE) return admin_fail_with(call, NULL, &lookup->outcome);
    const struct record *record = &lookup->record;
    bool has_value = lookup->is_found && !bytes_is_null(record->value);
    if (has_value) admin_charge_reading(call, record->key.size + record->value.size);
    json_t *shown =
        has_value ? browse_record_json(lookup->found_partition, record, SIZE_MAX) : json_null();
    return admin_reply(call, REPLY_OBJECT({"record", shown},
                                          {"deleted", json_boolean(lookup->is_found && !has_value)},
                                          {"holder_count", json_integer(lookup->holder_count)}));
}

bool admin_look_up(struct admin_call *call) {
    struct input *body = &call->body;
    struct lookup lookup = {.topic = call->topic};
    lookup.key = input_bytes(body, input_required(body, "key"));
    lookup.partition =
        (int32_t)input_integer(body, "partition", 0, INT32_MAX, LOOKUP_ANY_PARTITION);
    if (!admin_check_input(call) || !admin_check_quota(call, QUOTA_FETCH) ||
        !admin_check_partition(call, "partition", call->topic, MAX(lookup.partition, 0))) {
        return false;
    }
    struct latch latch;
    lookup.done = latch_init(&latch);
    lookups_submit(call->services->lookups, &lookup);
    latch_wait(&latch);
    bool has_worked = reply_found(call, &lookup);
    lookup_deinit(&lookup);
    return has_worked;
}
