#include "sim/workload/reading.h"

#include "base/crc32c.h"
#include "sim/workload/compaction.h"
#include "sim/workload/steering.h"
#include "wire/batch_marker.h"
#include "wire/record.h"

enum { FETCH_SESSION_VERSION_MIN = 7, FETCH_BY_ID_VERSION_MIN = 13 };

/* The records of one partition in one reply. */
struct scan {
    struct actor *actor;
    struct cursor *cursor;
    enum isolation isolation;
    struct fetch_response_partition *answer;
};

/* A fetch does not wait for etcd. So a fenced broker that takes its lease to be running shows the
 * log as it was. */
static bool may_be_stale(const struct scan *scan) {
    const struct world *world = scan->actor->world;
    return world->has_lease_misled && machine_is_fenced(world, scan->actor->connection->machine);
}

static void skip_to(const struct scan *scan, int64_t offset) {
    struct cursor *cursor = scan->cursor;
    struct world *world = scan->actor->world;
    for (; cursor->offset < offset && !world_has_failed(world); cursor->offset++) {
        ledger_note_hole(world->ledger, cursor->partition, cursor->offset);
    }
}

static bool is_aborted(const struct scan *scan, const struct batch_header *header) {
    ARRAY_EACH(range, &scan->answer->aborted_transactions) {
        if (range->producer_id != header->producer_id) continue;
        if (range->first_offset <= header->base_offset) return true;
    }
    return false;
}

static void pass_marker(const struct scan *scan, struct bytes batch,
                        const struct batch_header *header) {
    struct world *world = scan->actor->world;
    struct marker marker;
    struct error err;
    if (!batch_marker_read(batch, header, &marker, &err)) {
        world_fail(world, "%s has a bad marker: %s", scan->cursor->partition->name, err.text);
        return;
    }
    skip_to(scan, header->base_offset);
    if (marker.producer_id == 0) { /* It ends a log that has lost its last records. */
        skip_to(scan, batch_end_offset(header));
        return;
    }
    ledger_note_marker(world->ledger, scan->cursor->partition, header->base_offset);
    scan->cursor->offset = batch_end_offset(header);
    ARRAY_EACH(range, &scan->answer->aborted_transactions) {
        if (marker.kind == MARKER_ABORT && range->producer_id == header->producer_id &&
            range->first_offset <= header->base_offset) {
            range->producer_id = -1;
        }
    }
}

static void check_record(const struct scan *scan, const struct batch_header *header,
                         const struct record *record) {
    struct world *world = scan->actor->world;
    struct ledger *ledger = world->ledger;
    struct known_partition *partition = scan->cursor->partition;
    uint64_t number = UINT64_MAX;
    struct reader headers = reader_of(record->headers);
    struct bytes value =
        bytes_is_null(record->value) ? record_header_read(&headers).value : record->value;
    if (value.size >= sizeof number) memcpy(&number, value.data, sizeof number);
    struct known_record *known =
        number < ledger->records.count ? ledger->records.items[number] : NULL;
    if (known == NULL || known->partition != partition || known->timestamp != record->timestamp ||
        known->value_crc != crc32c(value) || known->is_tombstone != bytes_is_null(record->value)) {
        world_fail(world, "%s has a foreign record at %" PRId64, partition->name, record->offset);
        return;
    }
    world->outcome.tallies.records_read++;
    ledger_note_record(ledger, known, record->offset);
    /* A takeover undoes the compactions, and the unanswered cuts, since the last checkpoint. */
    if (!world->plan.is_cluster) compaction_check_record(scan->actor, known);
    const struct slot *slot = ledger_slot(partition, record->offset);
    uint64_t gone_at = world->plan.is_cluster ? slot->cut_at : slot->gone_at;
    EXPECT(world, gone_at == 0 || gone_at > scan->actor->sent_at || may_be_stale(scan),
           "the record that was cut from %s at %" PRId64 " is back", partition->name,
           record->offset);
    if (known->txn == NULL || scan->isolation == READ_UNCOMMITTED) return;
    bool is_hidden = is_aborted(scan, header);
    world->outcome.tallies.aborted_records += is_hidden;
    ledger_note_outcome(ledger, known->txn, is_hidden ? TXN_IS_ABORTED : TXN_IS_COMMITTED);
    if (world_has_failed(world))
        world_trace(world, "%s at %" PRId64, partition->name, record->offset);
}

static void check_batch(const struct scan *scan, struct bytes batch,
                        const struct batch_header *header) {
    struct world *world = scan->actor->world;
    struct cursor *cursor = scan->cursor;
    const struct fetch_response_partition *answer = scan->answer;
    int64_t visible_end =
        scan->isolation == READ_COMMITTED ? answer->last_stable_offset : answer->high_watermark;
    if (!batch_crc_matches(batch, header) || batch_end_offset(header) <= cursor->offset ||
        batch_end_offset(header) > visible_end) {
        world_fail(world, "%s gave a bad batch at %" PRId64 " to a reader at %" PRId64,
                   cursor->partition->name, header->base_offset, cursor->offset);
        return;
    }
    if ((header->attributes & BATCH_CONTROL) != 0 && header->record_count > 0) {
        pass_marker(scan, batch, header);
        return;
    }
    AUTO(record_cursor) records = {0};
    record_cursor_init(&records, batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&records, &record);) {
        if (record.offset < cursor->offset) continue;
        skip_to(scan, record.offset);
        check_record(scan, header, &record);
        cursor->offset++;
    }
    struct error err;
    EXPECT(world, record_cursor_check(&records, &err), "%s: %s", cursor->partition->name, err.text);
    skip_to(scan, batch_end_offset(header));
}

static void check_bounds(struct world *world, struct cursor *cursor, int64_t start, int64_t end) {
    struct known_partition *partition = cursor->partition;
    EXPECT(world, end >= cursor->end_min, "%s has lost the records from %" PRId64 " to %" PRId64,
           partition->name, end, cursor->end_min);
    EXPECT(world, start >= cursor->start_min, "the start of %s fell from %" PRId64 " to %" PRId64,
           partition->name, cursor->start_min, start);
    partition->end = MAX(partition->end, end);
    ledger_note_start(world->ledger, partition, start);
}

static bool check_answer(const struct scan *scan) {
    struct world *world = scan->actor->world;
    struct cursor *cursor = scan->cursor;
    struct known_partition *partition = cursor->partition;
    const struct fetch_response_partition *answer = scan->answer;
    world_trace(world, "%s: %s from %" PRId64 ": %s, %zu bytes, log %" PRId64 " to %" PRId64,
                scan->actor->name, partition->name, cursor->offset,
                kafka_error_name(answer->error_code), answer->records.size,
                answer->log_start_offset, answer->high_watermark);
    if (answer->error_code == KAFKA_OFFSET_OUT_OF_RANGE) {
        /* Cursors never pass the end, so the start must have passed this one. */
        ledger_note_start(world->ledger, partition, cursor->offset + 1);
        return false;
    }
    if (!topic_accepts(scan->actor, partition->topic, "Fetch", answer->error_code)) return false;
    if (may_be_stale(scan)) cursor->start_min = cursor->end_min = 0;
    check_bounds(world, cursor, answer->log_start_offset, answer->high_watermark);
    struct error err;
    struct batch_header header;
    for (struct bytes rest = answer->records; rest.size >= BATCH_HEADER_BYTES;) {
        if (!batch_header_parse(rest, &header, &err)) {
            world_fail(world, "%s gave a bad batch: %s", partition->name, err.text);
        }
        if (world_has_failed(world) || header.size > rest.size) break;
        check_batch(scan, bytes_slice(rest, 0, header.size), &header);
        rest = bytes_from(rest, header.size);
    }
    return true;
}

static struct fetch_request make_request(struct actor *actor, struct reading *reading) {
    struct fetch_request request;
    fetch_request_init(&request);
    request.max_wait_ms = reading->max_wait_ms;
    request.min_bytes = reading->min_bytes;
    request.max_bytes = reading->max_bytes;
    request.isolation_level = (int8_t)reading->isolation;
    request.session_id = reading->session_id;
    request.session_epoch = reading->wants_session ? reading->session_epoch : -1;
    request.topics.items = fetch_request_topic_array(&actor->arena, reading->cursor_count);
    for (size_t i = 0; i < reading->cursor_count; i++) {
        struct cursor *cursor = &reading->cursors[i];
        cursor->start_min = cursor->partition->start;
        cursor->end_min = cursor->partition->end;
        if (request.session_epoch > 0 && cursor->session_offset == cursor->offset) continue;
        cursor->session_offset = cursor->offset;
        struct fetch_request_topic *topic = &request.topics.items[request.topics.count++];
        topic->topic = cursor->partition->topic->name;
        topic->topic_id = cursor->partition->topic->id;
        struct fetch_request_partition *wanted =
            FILL(actor, topic->partitions, fetch_request_partition, 1);
        wanted->partition = cursor->partition->index;
        wanted->fetch_offset = cursor->offset;
        wanted->partition_max_bytes = reading->max_bytes;
    }
    return request;
}

static struct cursor *find_cursor(struct reading *reading, const struct fetch_response_topic *topic,
                                  int32_t index) {
    for (size_t i = 0; i < reading->cursor_count; i++) {
        const struct known_partition *partition = reading->cursors[i].partition;
        bool is_named = reading->version >= FETCH_BY_ID_VERSION_MIN
                            ? uuid_equal(topic->topic_id, partition->topic->id)
                            : bytes_equal(topic->topic, partition->topic->name);
        if (is_named && partition->index == index) return &reading->cursors[i];
    }
    return NULL;
}

bool reading_poll(struct actor *actor, struct reading *reading) {
    reading->wants_session &= reading->version >= FETCH_SESSION_VERSION_MIN;
    struct fetch_request request = make_request(actor, reading);
    struct fetch_response *reply = actor_call(actor, API_FETCH, reading->version, &request);
    if (reply == NULL || reply->error_code == KAFKA_FETCH_SESSION_ID_NOT_FOUND ||
        !actor_accepts(actor, "Fetch", reply->error_code)) {
        reading->session_epoch = 0;
        return false;
    }
    actor->world->outcome.tallies.session_fetches += request.session_epoch > 0;
    reading->session_id = reply->session_id;
    reading->session_epoch = reply->session_id == 0 ? 0 : reading->session_epoch + 1;
    bool is_clean = true;
    ARRAY_EACH(topic, &reply->responses) {
        ARRAY_EACH(answer, &topic->partitions) {
            struct cursor *cursor = find_cursor(reading, topic, answer->partition_index);
            EXPECT(actor->world, cursor != NULL, "%s got a partition unasked", actor->name);
            is_clean &= cursor != NULL &&
                        check_answer(&(struct scan){actor, cursor, reading->isolation, answer});
        }
    }
    return is_clean;
}

/* Trims may race with the search, so it holds only from the start as it is known afterwards. */
static void check_search(struct actor *actor, struct known_partition *partition, int64_t timestamp,
                         int64_t end_min, int64_t found) {
    const struct known_topic *topic = partition->topic;
    /* A cut at a log's end leaves a marker in the place of the last record. */
    bool may_be_record = found != -1 && ledger_slot(partition, found)->cut_count == 0;
    const struct known_record *record =
        may_be_record ? ledger_slot(partition, found)->record : NULL;
    EXPECT(actor->world, record == NULL || record->timestamp >= timestamp,
           "a search of %s by time stopped early, at %" PRId64, partition->name, found);
    if (topic->retention_ms >= 0 || topic->retention_bytes >= 0 || topic->is_compacted) return;
    for (int64_t offset = partition->start_max; offset < (found == -1 ? end_min : found);
         offset++) {
        const struct slot *slot = ledger_slot(partition, offset);
        EXPECT(actor->world,
               slot->record == NULL || slot->cut_count > 0 || slot->record->timestamp < timestamp,
               "a search of %s by time passed over %" PRId64, partition->name, offset);
    }
}

bool reading_list_offset(struct actor *actor, struct known_partition *partition, int64_t timestamp,
                         int64_t *out) {
    struct list_offsets_request_partition wanted = {partition->index, -1, timestamp};
    struct list_offsets_request_topic topic = {partition->topic->name, {&wanted, 1}};
    struct list_offsets_request request = {-1, READ_UNCOMMITTED, {&topic, 1}, 30000};
    struct cursor known = {partition, .start_min = partition->start, .end_min = partition->end};
    int version = actor_version(actor, API_LIST_OFFSETS, 1, INT16_MAX);
    struct list_offsets_response *reply = actor_call(actor, API_LIST_OFFSETS, version, &request);
    if (reply == NULL) return false;
    const struct list_offsets_response_partition *answer = reply->topics.items->partitions.items;
    if (!topic_accepts(actor, partition->topic, "ListOffsets", answer->error_code)) return false;
    *out = answer->offset;
    if (timestamp == LIST_EARLIEST) check_bounds(actor->world, &known, *out, known.end_min);
    if (timestamp == LIST_LATEST) check_bounds(actor->world, &known, known.start_min, *out);
    if (timestamp >= 0) check_search(actor, partition, timestamp, known.end_min, *out);
    return true;
}
