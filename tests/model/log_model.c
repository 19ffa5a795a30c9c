#include "model/log_model.h"

#include "blob/log_read.h"
#include "blob/log_search.h"
#include "support/cut.h"
#include "wire/batch_builder.h"

enum { TIMESTAMP_SPREAD = 400, PRODUCER_ID_END = 16 };

struct log_model log_model_open(uint64_t seed) {
    struct log_model model = {.rig = store_rig_new(seed), .prng = {seed}};
    assert_ok(store_rig_open(model.rig, &err));
    return model;
}

void log_model_cleanup(struct log_model *model) {
    ARRAY_DEINIT(&model->items);
    store_rig_cleanup(&model->rig);
}

static struct bytes value_of(int64_t offset, size_t size, struct writer *buffer) {
    writer_clear(buffer);
    prng_fill(&(struct prng){(uint64_t)offset}, writer_extend(buffer, size), size);
    return writer_result(buffer);
}

void log_model_append(struct log_model *model, int count, size_t value_bytes, enum codec codec,
                      int64_t producer_id) {
    struct batch_header header = batch_header_plain(codec);
    if (producer_id >= 0) {
        header.attributes |= BATCH_TRANSACTIONAL;
        header.producer_id = producer_id;
        header.producer_epoch = 0;
    }
    AUTO(writer) batch = {0};
    AUTO(writer) value = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &batch);
    for (int i = 0; i < count; i++) {
        int64_t offset = (int64_t)model->items.count;
        struct item item = {
            .kind = producer_id >= 0 ? ITEM_OPEN : ITEM_PLAIN,
            .producer_id = producer_id,
            .timestamp = offset + prng_between(&model->prng, 0, TIMESTAMP_SPREAD),
            .value_bytes = value_bytes,
        };
        *ARRAY_PUSH(&model->items) = item;
        batch_builder_append(&builder, item.timestamp, (struct bytes){0},
                             value_of(offset, value_bytes, &value));
    }
    batch_builder_finish(&builder);
    require(store_rig_append(model->rig, 0, writer_result(&batch)) == KAFKA_NONE);
}

void log_model_end_txn(struct log_model *model, int64_t producer_id, enum item_kind outcome) {
    ARRAY_EACH(item, &model->items) {
        if (item->kind == ITEM_OPEN && item->producer_id == producer_id) item->kind = outcome;
    }
    /* Its time is that of no search, since a cut is free to keep or drop a marker. */
    struct marker marker = {
        .kind = outcome == ITEM_ABORTED ? MARKER_ABORT : MARKER_COMMIT,
        .producer_id = producer_id,
        .timestamp = -1,
    };
    *ARRAY_PUSH(&model->items) = (struct item){.kind = ITEM_MARKER, .timestamp = -1};
    AUTO(writer) batch = {0};
    batch_marker_write(&marker, &batch);
    require(store_rig_append(model->rig, 0, writer_result(&batch)) == KAFKA_NONE);
}

static int64_t stable_offset(const struct items *items) {
    size_t offset = 0;
    while (offset < items->count && items->items[offset].kind != ITEM_OPEN) offset++;
    return MAX((int64_t)offset, items->start);
}

void log_model_trim(struct log_model *model, int64_t offset) {
    store_rig_settle(model->rig);
    require(partition_trim(model->rig->partitions[0], offset, NULL) == KAFKA_NONE);
    model->items.start = MAX(model->items.start, offset);
    store_rig_settle(model->rig);
}

void log_model_cut(struct log_model *model, struct offset_range offsets, int racing_count) {
    store_rig_settle(model->rig);
    int64_t start = MAX(offsets.start, model->items.start);
    int64_t end = MIN(offsets.end, (int64_t)model->items.count);
    bool is_refused = start < end && end > stable_offset(&model->items);

    struct sim_signal done;
    struct cut cut = {.offsets = offsets, .done = sim_signal_task(&done, 0)};
    partition_cut(model->rig->partitions[0], &cut);
    for (; racing_count > 0; racing_count--) {
        log_model_append(model, 2, 30, CODEC_NONE, -1);
        sim_executor_step(&model->rig->sim->executor, model->rig->sim->executor.now_us + 100);
    }
    SIM_RUN_UNTIL(model->rig->sim, done.has_run);
    if (cut.outcome.code != (is_refused ? ERR_CONFLICT : ERR_NONE)) {
        test_fail("the cut ended with code %d: %s", cut.outcome.code, cut.outcome.text);
    }
    for (; !is_refused && start < end; start++) model->items.items[start].is_cut = true;
}

struct held_view log_model_hold(struct log_model *model) {
    store_rig_settle(model->rig);
    struct held_view held = {.view = partition_view(model->rig->partitions[0])};
    ARRAY_EACH(item, &model->items) *ARRAY_PUSH(&held.items) = *item;
    held.items.start = model->items.start;
    assert_ok(read_whole_view(&held.view, &held.bytes, &err));
    return held;
}

void held_view_cleanup(struct held_view *held) {
    view_deinit(&held->view);
    ARRAY_DEINIT(&held->items);
    writer_deinit(&held->bytes);
}

/* Reads as a Kafka consumer does, and compares each record with the array. */
struct consumer {
    const struct held_view *held;
    enum isolation isolation;
    int64_t position;
    int64_t checked_end;
};

static const struct item *item_at(const struct held_view *held, int64_t offset) {
    require(held->items.items != NULL && (size_t)offset < held->items.count);
    return &held->items.items[offset];
}

static bool is_visible(const struct consumer *consumer, int64_t offset) {
    const struct item *item = item_at(consumer->held, offset);
    if (item->is_cut || item->kind == ITEM_MARKER) return false;
    return consumer->isolation == READ_UNCOMMITTED || item->kind != ITEM_ABORTED;
}

static void check_nothing_before(struct consumer *consumer, int64_t offset) {
    for (; consumer->checked_end < offset; consumer->checked_end++) {
        if (is_visible(consumer, consumer->checked_end)) {
            test_fail("offset %" PRId64 " was skipped", consumer->checked_end);
        }
    }
}

static void consume_records(struct consumer *consumer, struct bytes batch,
                            const struct batch_header *header) {
    AUTO(writer) value = {0};
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        if (record.offset < consumer->position) continue;
        require(record.offset >= consumer->checked_end);
        check_nothing_before(consumer, record.offset);
        require(is_visible(consumer, consumer->checked_end++));
        const struct item *item = item_at(consumer->held, record.offset);
        require(record.timestamp == item->timestamp);
        assert_bytes_equal(record.value, value_of(record.offset, item->value_bytes, &value));
    }
    assert_ok(record_cursor_check(&cursor, &err));
}

static void consume_reply(struct consumer *consumer, struct bytes data,
                          const struct aborted_ranges *aborted) {
    bool is_aborted[PRODUCER_ID_END] = {0};
    size_t next_range = 0;
    while (data.size > 0) {
        struct batch_header header;
        assert_ok(batch_header_parse(data, &header, &err));
        struct bytes batch = bytes_slice(data, 0, header.size);
        require(batch_crc_matches(batch, &header));
        int64_t end = batch_end_offset(&header);
        require(end > consumer->position);
        while (next_range < aborted->count && aborted->items[next_range].first_offset < end) {
            is_aborted[aborted->items[next_range++].producer_id] = true;
        }
        if (header.attributes & BATCH_CONTROL) {
            struct marker marker;
            assert_ok(batch_marker_read(batch, &header, &marker, &err));
            if (marker.kind == MARKER_ABORT) is_aborted[marker.producer_id] = false;
        } else if (header.producer_id < 0 || !is_aborted[header.producer_id]) {
            consume_records(consumer, batch, &header);
        }
        consumer->position = end;
        data = bytes_from(data, header.size);
    }
}

/* False once there is no more to read. */
static bool fetch(struct log_model *model, struct consumer *consumer) {
    const struct view *view = &consumer->held->view;
    struct offset_range offsets = {consumer->position,
                                   log_visible_end(view->bounds, consumer->isolation)};
    struct read_plan plan;
    struct error first;
    if (!log_read_plan(view, offsets, READ_CACHED, &plan, &first)) {
        require(first.code == ERR_WOULD_BLOCK);
        assert_ok(log_read_plan(view, offsets, READ_BLOCKING, &plan, &err));
    }
    if (plan.least_bytes == 0) return false;
    size_t capacity =
        plan.least_bytes + prng_index(&model->prng, (size_t)1 << prng_index(&model->prng, 18));
    AUTO_FREE uint8_t *data = mem_alloc_raw(capacity);
    struct read_result result;
    if (!log_read(view, &plan, READ_CACHED, data, capacity, &result, &first)) {
        require(first.code == ERR_WOULD_BLOCK);
        assert_ok(log_read(view, &plan, READ_BLOCKING, data, capacity, &result, &err));
    }
    require(result.size >= plan.least_bytes && result.size <= plan.most_bytes);
    struct aborted_ranges aborted = {0};
    offsets.end = result.end_offset;
    if (consumer->isolation == READ_COMMITTED) view_aborted(view, offsets, &aborted);
    consume_reply(consumer, bytes_at(data, result.size), &aborted);
    require(consumer->position == result.end_offset);
    ARRAY_DEINIT(&aborted);
    return true;
}

static void check_consumer(struct log_model *model, const struct held_view *held, int64_t offset,
                           enum isolation isolation) {
    struct consumer consumer = {held, isolation, offset, offset};
    while (fetch(model, &consumer)) continue;
    int64_t end = log_visible_end(held->view.bounds, isolation);
    check_nothing_before(&consumer, end);
    if (end == held->view.bounds.end) require(consumer.position == end);
}

static void check_searches(struct log_model *model, const struct held_view *held,
                           struct offset_range offsets) {
    int64_t timestamp = prng_between(&model->prng, offsets.start, offsets.end + TIMESTAMP_SPREAD);
    struct found_record first = {-1, -1};
    struct found_record latest = {-1, -1};
    for (int64_t offset = offsets.start; offset < offsets.end; offset++) {
        const struct item *item = item_at(held, offset);
        if (item->is_cut) continue;
        struct found_record record = {offset, item->timestamp};
        if (first.offset < 0 && item->timestamp >= timestamp) first = record;
        if (item->timestamp > latest.timestamp) latest = record;
    }
    struct found_record found;
    assert_ok(log_search_time(&held->view, offsets, timestamp, READ_BLOCKING, &found, &err));
    require(found.offset == first.offset && found.timestamp == first.timestamp);
    assert_ok(log_search_latest(&held->view, offsets, READ_BLOCKING, &found, &err));
    require(found.offset == latest.offset && found.timestamp == latest.timestamp);
}

void log_model_check_held(struct log_model *model, const struct held_view *held) {
    struct log_bounds bounds = held->view.bounds;
    require(bounds.start == held->items.start && bounds.end == (int64_t)held->items.count);
    require(bounds.stable == stable_offset(&held->items));
    AUTO(writer) bytes = {0};
    assert_ok(read_whole_view(&held->view, &bytes, &err));
    assert_bytes_equal(bytes_at(bytes.data, bytes.size),
                       bytes_at(held->bytes.data, held->bytes.size));

    check_consumer(model, held, bounds.start, READ_UNCOMMITTED);
    check_consumer(model, held, prng_between(&model->prng, bounds.start, bounds.end),
                   READ_COMMITTED);
    check_searches(model, held, (struct offset_range){bounds.start, bounds.end});
    for (int i = 0; i < 3; i++) {
        struct offset_range offsets = {.start =
                                           prng_between(&model->prng, bounds.start, bounds.end)};
        offsets.end = prng_between(&model->prng, offsets.start, bounds.end);
        check_searches(model, held, offsets);
    }
}

void log_model_check(struct log_model *model) {
    AUTO(held_view) held = log_model_hold(model);
    log_model_check_held(model, &held);
}
