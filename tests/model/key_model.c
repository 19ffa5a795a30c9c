#include "model/key_model.h"

#include "blob/log_read.h"
#include "clean/workspace.h"
#include "support/cut.h"
#include "wire/batch_builder.h"

#include <stdio.h>

enum { TEXT_BYTES = 1024 };

struct key_model *key_model_open(uint64_t seed, int key_count) {
    struct key_model *model = MEM_NEW(struct key_model);
    model->rig = store_rig_new(seed);
    model->prng.state = seed;
    model->key_count = key_count;
    model->value_bytes = 8;
    model->memory_bytes = WORKSPACE_BYTES_MIN;
    model->config = (struct topic_config){
        .cleanup_policy = CLEANUP_COMPACT,
        .segment_bytes = MIB,
        .delete_retention_ms = 5000,
        .max_compaction_lag_ms = INT64_MAX,
    };
    assert_ok(store_rig_open(model->rig, &err));
    return model;
}

void key_model_cleanup(struct key_model **model) {
    store_rig_cleanup(&(*model)->rig);
    ARRAY_DEINIT(&(*model)->items);
    mem_free(*model);
}

int64_t key_model_wall_ms(const struct key_model *model) {
    return clock_wall_ms(model->rig->sim->host.clock);
}

/* Key 0 is empty, as is every tenth value: neither is null. */
static struct bytes key_of(int key, char text[TEXT_BYTES]) {
    if (key == KEY_NULL) return (struct bytes){0};
    return bytes_at(text, key == 0 ? 0 : (size_t)snprintf(text, TEXT_BYTES, "k%d", key));
}

static struct bytes value_of(const struct key_model *model, int64_t offset, char text[TEXT_BYTES]) {
    if (model->items.items[offset].is_tombstone) return (struct bytes){0};
    size_t size = offset % 10 == 0 ? 0 : model->value_bytes;
    prng_fill(&(struct prng){(uint64_t)offset}, text, size);
    return bytes_at(text, size);
}

static struct keyed_item *add_item(struct key_model *model, enum keyed_kind kind,
                                   int64_t producer_id) {
    struct keyed_item *item = ARRAY_PUSH(&model->items);
    int64_t wall_ms = key_model_wall_ms(model);
    *item = (struct keyed_item){
        .kind = kind,
        .key = KEY_NULL,
        .producer_id = producer_id,
        .marker_offset = -1,
        .timestamp = wall_ms - prng_between(&model->prng, 0, 50),
        .wall_ms = wall_ms,
        .horizon_ms = -1,
        .is_present = true,
    };
    return item;
}

void key_model_append(struct key_model *model, struct keyed_batch batch) {
    struct batch_header header = batch_header_plain(batch.codec);
    bool is_in_txn = batch.producer_id > 0 && batch.producer_id < KEY_MODEL_PRODUCER_COUNT;
    if (batch.producer_id > 0) {
        header.producer_id = batch.producer_id;
        header.producer_epoch = 0;
        header.base_sequence = model->sequences[batch.producer_id];
        model->sequences[batch.producer_id] += batch.count;
    }
    if (is_in_txn) header.attributes |= BATCH_TRANSACTIONAL;
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &out);
    for (int i = 0; i < batch.count; i++) {
        struct keyed_item *item =
            add_item(model, is_in_txn ? KEYED_OPEN : KEYED_COMMITTED, header.producer_id);
        if (batch.first_key != KEY_NULL) item->key = (batch.first_key + i) % model->key_count;
        item->batch_end = (int64_t)model->items.count - 1 - i + batch.count;
        item->is_tombstone = prng_chance(&model->prng, batch.tombstone_percent);
        char key[TEXT_BYTES];
        char value[TEXT_BYTES];
        batch_builder_append(&builder, item->timestamp, key_of(item->key, key),
                             value_of(model, (int64_t)model->items.count - 1, value));
    }
    batch_builder_finish(&builder);
    assert_int_equal(store_rig_append(model->rig, 0, writer_result(&out)), KAFKA_NONE);
}

void key_model_end_txn(struct key_model *model, int64_t producer_id, enum keyed_kind outcome) {
    ARRAY_EACH(item, &model->items) {
        if (item->kind != KEYED_OPEN || item->producer_id != producer_id) continue;
        item->kind = outcome;
        item->marker_offset = (int64_t)model->items.count;
    }
    struct marker marker = {
        .kind = outcome == KEYED_ABORTED ? MARKER_ABORT : MARKER_COMMIT,
        .producer_id = producer_id,
        .timestamp = add_item(model, KEYED_MARKER, producer_id)->timestamp,
    };
    AUTO(writer) out = {0};
    batch_marker_write(&marker, &out);
    assert_int_equal(store_rig_append(model->rig, 0, writer_result(&out)), KAFKA_NONE);
}

void key_model_roll(struct key_model *model) {
    partition_roll(model->rig->partitions[0], INT64_MAX);
}

bool key_model_cut(struct key_model *model, struct offset_range offsets) {
    store_rig_settle(model->rig);
    struct sim_signal done;
    struct cut cut = {.offsets = offsets, .done = sim_signal_task(&done, 0)};
    partition_cut(model->rig->partitions[0], &cut);
    SIM_RUN_UNTIL(model->rig->sim, done.has_run);
    if (cut.outcome.code == ERR_CONFLICT) return false;
    if (cut.outcome.code != ERR_NONE) test_fail("the cut failed: %s", cut.outcome.text);
    for (int64_t i = offsets.start; i < cut.offsets.end; i++) model->items.items[i].is_cut = true;
    return true;
}

static bool is_cancelled(void *context) {
    return ((struct key_model *)context)->is_cancelled;
}

static void run_round(struct task *task) {
    struct key_model *model = CONTAINER_OF(task, struct key_model, task);
    if (round_run(&model->round, &model->outcome)) model->outcome = (struct error){0};
    model->is_running = false;
}

void key_model_start_round(struct key_model *model, size_t extent_count_max) {
    store_rig_settle(model->rig);
    model->round = (struct round){
        .partition = model->rig->partitions[0],
        .config = model->config,
        .memory_bytes = model->memory_bytes,
        .spare_file_count = prng_index(&model->prng, 30),
        .extent_count_max = extent_count_max,
        .pace = {model->rig->store, &model->totals, is_cancelled, model},
        .progress = &model->progress,
    };
    model->is_running = true;
    model->is_cancelled = false;
    model->task = task_on(TASK_ON_WORKER, run_round);
    executor_post(model->rig->sim->host.executor, &model->task);
}

enum error_code key_model_await_round(struct key_model *model) {
    SIM_RUN_UNTIL(model->rig->sim, !model->is_running);
    store_rig_settle(model->rig);
    return model->outcome.code;
}

/* What one reading of the log shows. */
struct sighting {
    struct key_model *model;
    struct view view;
    bool *has_record;
    bool *has_batch; /* At each batch's base offset, even if it is empty. */
    int64_t *horizons;
};

static void sighting_cleanup(struct sighting *seen) {
    view_deinit(&seen->view);
    mem_free(seen->has_record);
    mem_free(seen->has_batch);
    mem_free(seen->horizons);
}

static void see_batch(struct sighting *seen, const struct log_scan *scan) {
    const struct batch_header *header = &scan->header;
    seen->has_batch[header->base_offset] = true;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        if (record.offset < seen->view.bounds.start) continue;
        const struct keyed_item *item = &seen->model->items.items[record.offset];
        /* A cut of the log's end leaves a marker of no producer there, if a marker is before it. */
        if (item->is_cut && (header->attributes & BATCH_CONTROL) && header->producer_id == 0)
            continue;
        if (!item->is_present) test_fail("offset %" PRId64 " has come back", record.offset);
        seen->has_record[record.offset] = true;
        seen->horizons[record.offset] =
            header->attributes & BATCH_DELETE_HORIZON ? header->base_timestamp : -1;
        require(record.timestamp == item->timestamp && header->producer_id == item->producer_id);
        require(((header->attributes & BATCH_CONTROL) != 0) == (item->kind == KEYED_MARKER));
        if (item->kind == KEYED_MARKER) continue;
        char text[TEXT_BYTES];
        require(bytes_is_null(record.key) == (item->key == KEY_NULL));
        require(bytes_is_null(record.value) == item->is_tombstone);
        assert_bytes_equal(record.key, key_of(item->key, text));
        assert_bytes_equal(record.value, value_of(seen->model, record.offset, text));
    }
    assert_ok(record_cursor_check(&cursor, &err));
}

static void see_log(struct sighting *seen) {
    struct log_bounds bounds = seen->view.bounds;
    AUTO(log_scan) scan = log_scan_of(&seen->view, (struct offset_range){bounds.start, bounds.end});
    struct error err;
    int64_t end = bounds.start;
    bool reaches_stable = end == bounds.stable;
    while (log_scan_next(&scan, &err)) {
        see_batch(seen, &scan);
        end = batch_end_offset(&scan.header);
        reaches_stable |= end == bounds.stable;
    }
    require(reaches_stable || seen->model->items.items[bounds.stable - 1].is_cut);
    if (scan.has_failed) test_fail("%s", err.text);
    if (end != bounds.end) test_fail("no batch ends at the log's end, %" PRId64, bounds.end);
}

static bool has_expired(const struct key_model *model, const struct keyed_item *item) {
    return item->horizon_ms >= item->wall_ms + model->config.delete_retention_ms &&
           item->horizon_ms <= key_model_wall_ms(model);
}

/* From the newest offset back, so that each record meets what is known of its key's later ones. */
static void check_losses(const struct sighting *seen) {
    struct key_model *model = seen->model;
    int64_t compacted_end = version_compaction(seen->view.version).offset;
    AUTO_FREE bool *has_later = mem_alloc_array((size_t)model->key_count, sizeof(bool));
    AUTO_FREE bool *has_lost_later = mem_alloc_array((size_t)model->key_count, sizeof(bool));
    for (int64_t offset = seen->view.bounds.end; offset-- > seen->view.bounds.start;) {
        const struct keyed_item *item = &model->items.items[offset];
        if (!item->is_present) continue;
        bool is_lost = !seen->has_record[offset] && !item->is_cut;
        if (is_lost && (offset >= compacted_end || item->kind == KEYED_OPEN)) {
            test_fail("offset %" PRId64 " is gone from outside the range", offset);
        }
        if (is_lost && item->kind == KEYED_MARKER) require(has_expired(model, item));
        if (item->kind != KEYED_COMMITTED || item->key == KEY_NULL) continue;
        if (is_lost && !has_later[item->key] && !(item->is_tombstone && has_expired(model, item))) {
            test_fail("the latest record of key %d, at %" PRId64 ", is gone", item->key, offset);
        }
        if (seen->has_record[offset] && has_lost_later[item->key]) {
            test_fail("key %d has returned to its value at %" PRId64, item->key, offset);
        }
        has_later[item->key] |= offset < compacted_end;
        has_lost_later[item->key] |= is_lost;
    }
}

/* A cut of any part of a batch drops it, if compaction has taken its other records. */
static bool is_batch_cut(const struct key_model *model, int64_t base_offset) {
    int64_t end = MAX(model->items.items[base_offset].batch_end, base_offset + 1);
    for (int64_t offset = base_offset; offset < end; offset++) {
        if (model->items.items[offset].is_cut) return true;
    }
    return false;
}

static void check_producers(const struct sighting *seen) {
    const struct key_model *model = seen->model;
    for (int64_t offset = seen->view.bounds.start; offset < seen->view.bounds.end; offset++) {
        const struct keyed_item *item = &model->items.items[offset];
        if (!seen->has_batch[offset] || item->marker_offset < 0 || item->is_cut) continue;
        require(seen->has_record[item->marker_offset] ||
                model->items.items[item->marker_offset].is_cut);
    }
    struct producer_states producers = {0};
    partition_list_producers(model->rig->partitions[0], &producers);
    ARRAY_EACH(producer, &producers) {
        size_t count = producer->batch_count;
        int64_t last =
            count > 0 ? producer->batches[count - 1].base_offset : producer->marker_offset;
        require(last < seen->view.bounds.start || seen->has_batch[last] ||
                is_batch_cut(model, last));
    }
    ARRAY_DEINIT(&producers);
}

/* Reads as a read_committed consumer does, which knows only the aborted ranges and the markers. */
static void check_isolation(const struct sighting *seen, int64_t start) {
    struct offset_range offsets = {start, seen->view.bounds.stable};
    struct aborted_ranges aborted = {0};
    view_aborted(&seen->view, offsets, &aborted);
    bool is_aborting[KEY_MODEL_PRODUCER_COUNT + 1] = {0};
    size_t next = 0;
    AUTO(log_scan) scan = log_scan_of(&seen->view, offsets);
    for (struct error err; log_scan_next(&scan, &err);) {
        const struct batch_header *header = &scan.header;
        for (; next < aborted.count && aborted.items[next].first_offset < batch_end_offset(header);
             next++) {
            is_aborting[aborted.items[next].producer_id] = true;
        }
        if (!(header->attributes & BATCH_TRANSACTIONAL) || header->record_count == 0) continue;
        struct marker marker;
        if (header->attributes & BATCH_CONTROL) {
            require(batch_marker_read(scan.batch, header, &marker, &err));
            if (marker.kind == MARKER_ABORT) is_aborting[header->producer_id] = false;
        } else {
            enum keyed_kind kind = seen->model->items.items[header->base_offset].kind;
            require(is_aborting[header->producer_id] == (kind == KEYED_ABORTED));
        }
    }
    require(!scan.has_failed);
    ARRAY_DEINIT(&aborted);
}

void key_model_check(struct key_model *model) {
    store_rig_settle(model->rig);
    size_t count = model->items.count;
    AUTO(sighting) seen = {
        .model = model,
        .view = partition_view(model->rig->partitions[0]),
        .has_record = mem_alloc_array(count, sizeof(bool)),
        .has_batch = mem_alloc_array(count, sizeof(bool)),
        .horizons = mem_alloc_array(count, sizeof(int64_t)),
    };
    struct log_bounds bounds = seen.view.bounds;
    assert_int_equal(bounds.end, count);
    see_log(&seen);
    check_losses(&seen);
    check_producers(&seen);
    check_isolation(&seen, bounds.start);
    check_isolation(&seen, prng_between(&model->prng, bounds.start, bounds.stable));
    for (size_t i = 0; i < count; i++) {
        struct keyed_item *item = &model->items.items[i];
        item->is_present = seen.has_record[i];
        if (!item->is_present) continue;
        require(item->horizon_ms < 0 || item->horizon_ms == seen.horizons[i]);
        item->horizon_ms = seen.horizons[i];
    }
}

void key_model_compact(struct key_model *model) {
    key_model_start_round(model, 0);
    if (key_model_await_round(model) != ERR_NONE) test_fail("%s", model->outcome.text);
    key_model_check(model);

    AUTO(view) view = partition_view(model->rig->partitions[0]);
    struct compaction_mark mark = version_compaction(view.version);
    AUTO_FREE bool *is_seen = mem_alloc_array((size_t)model->key_count, sizeof(bool));
    for (size_t i = 0; i < version_extent_count(view.version); i++) {
        struct offset_range offsets = version_extent(view.version, i)->offsets;
        if (offsets.end > mark.offset || view_extent(&view, i)->blob == view.active.blob) break;
        for (int64_t offset = offsets.start; offset < offsets.end; offset++) {
            const struct keyed_item *item = &model->items.items[offset];
            if (!item->is_present || item->kind == KEYED_MARKER) continue;
            require(item->kind == KEYED_COMMITTED && item->key != KEY_NULL && !is_seen[item->key]);
            require(!item->is_tombstone || item->horizon_ms >= mark.due_wall_ms ||
                    item->batch_end == view.bounds.stable);
            is_seen[item->key] = true;
        }
    }
}

size_t key_model_present_count(const struct key_model *model, enum keyed_kind kind) {
    size_t count = 0;
    ARRAY_EACH(item, &model->items) count += item->is_present && item->kind == kind;
    return count;
}
