#include "sim/history_rig.h"

#include "wire/batch_builder.h"

enum { VALUE_BYTES = 200, SIGNATURE_BYTES = 16, SEGMENT_BYTES = 8000 };

void history_rig_begin(struct tier_rig *rig, struct history_call *call, struct sim_signal *done) {
    call->done = sim_signal_task(done, 0);
    history_submit(broker_services(rig->broker)->history, call);
}

void history_rig_call(struct tier_rig *rig, struct history_call *call) {
    struct sim_signal done;
    history_rig_begin(rig, call, &done);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    call->done = NULL;
}

void history_rig_do(struct tier_rig *rig, struct history_call call) {
    history_rig_refuse(rig, call, ERR_NONE, "");
}

void history_rig_refuse(struct tier_rig *rig, struct history_call call, enum error_code code,
                        const char *text) {
    history_rig_call(rig, &call);
    if (call.outcome.code != code || strstr(call.outcome.text, text) == NULL) {
        test_fail("verb %d ended with code %d: %s", call.verb, call.outcome.code,
                  call.outcome.text);
    }
    history_call_deinit(&call);
}

struct topics *history_rig_topics(struct tier_rig *rig) {
    return broker_services(rig->broker)->topics;
}

size_t history_rig_snapshot_count(struct tier_rig *rig) {
    AUTO(snapshot_list) all = topics_list_snapshots(history_rig_topics(rig));
    return all.count;
}

void history_rig_drop_snapshots(struct tier_rig *rig) {
    AUTO(snapshot_list) all = topics_list_snapshots(history_rig_topics(rig));
    ARRAY_EACH(snapshot, &all) {
        history_rig_do(
            rig, (struct history_call){HISTORY_DROP_SNAPSHOT, .name = bytes_of((*snapshot)->name)});
    }
}

void history_rig_create(struct tier_rig *rig, const char *topic, int32_t partition_count,
                        const char *key, const char *value) {
    struct config_edit edit = {CONFIG_SET, bytes_of(key), bytes_of(value)};
    struct topic_change change = {TOPIC_CREATE, bytes_of(topic), .partition_count = partition_count,
                                  .replication_factor = 1, .edits = {&edit, key != NULL}};
    struct sim_signal done;
    struct topic_changes changes = {&change, 1, .done = sim_signal_task(&done, 0)};
    topics_change(history_rig_topics(rig), &changes);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    if (change.error != KAFKA_NONE) test_fail("%s", change.message);
    topic_changes_deinit(&changes);
}

static int64_t append(struct tier_rig *rig, struct partition *partition, struct bytes batch) {
    AUTO(chunk) *chunk = chunk_copy(store_tails(partition_store(partition)), batch);
    struct append one = {chunk, APPEND_BROKER, SEQUENCE_NONE, SEGMENT_BYTES, INT64_MAX};
    struct appended appended;
    struct sim_signal durable;
    require(partition_append(partition, &one, sim_signal_task(&durable, 0), &appended) ==
            KAFKA_NONE);
    SIM_RUN_UNTIL(rig->sim, durable.has_run);
    return appended.base_offset;
}

static void fill_value(uint64_t number, uint8_t *value, size_t size) {
    memcpy(value, &number, sizeof number);
    prng_fill(&(struct prng){number}, value + sizeof number, size - sizeof number);
}

int64_t history_rig_append(struct tier_rig *rig, struct partition *partition,
                           struct numbered_batch batch) {
    struct batch_header header = batch_header_plain(batch.codec);
    if (batch.producer_id != 0) {
        header.producer_id = batch.producer_id;
        header.producer_epoch = 0;
        header.attributes |= BATCH_TRANSACTIONAL;
    }
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &out);
    for (uint64_t i = 0; i < (uint64_t)batch.count; i++) {
        uint8_t key = (uint8_t)((batch.first_number + i) % NUMBERED_KEY_COUNT);
        uint8_t value[VALUE_BYTES];
        fill_value(batch.first_number + i, value, sizeof value);
        batch_builder_append(&builder, ++rig->timestamp, bytes_at(&key, 1),
                             bytes_at(value, sizeof value));
    }
    batch_builder_finish(&builder);
    return append(rig, partition, writer_result(&out));
}

void history_rig_mark(struct tier_rig *rig, struct partition *partition, int64_t producer_id,
                      enum marker_kind kind) {
    AUTO(writer) out = {0};
    batch_marker_write(&(struct marker){kind, producer_id, .timestamp = ++rig->timestamp}, &out);
    append(rig, partition, writer_result(&out));
}

struct log_content history_rig_read(struct tier_rig *rig, struct partition *partition) {
    struct content_read read = {.executor = rig->sim->host.executor,
                                .view = partition_view(partition)};
    content_read_begin(&read);
    SIM_RUN_UNTIL(rig->sim, read.has_ended);
    if (read.outcome.code != ERR_NONE) test_fail("cannot read: %s", read.outcome.text);
    return read.content;
}

const char *history_rig_find_record(struct tier_rig *rig, uint64_t number) {
    uint8_t value[VALUE_BYTES];
    fill_value(number, value, sizeof value);
    struct sim_disk *disk = &rig->sim->disk;
    const char *path = NULL;
    for (size_t i = 0; (path = sim_disk_path(disk, "/", i)) != NULL; i++) {
        const struct sim_content *content = &sim_volume_find(disk->volume, path)->content;
        if (strstr(path, "/reserve") != NULL || strstr(path, ".db") != NULL) continue;
        AUTO_FREE char *data = mem_alloc_raw(content->cached.size + 1);
        size_t size = sim_content_read(content, 0, data, content->cached.size);
        if (memmem(data, size, value, SIGNATURE_BYTES) != NULL) return path;
    }
    const struct sim_object *object = NULL;
    for (size_t i = 0; (object = sim_bucket_object(rig->bucket, "", i)) != NULL; i++) {
        if (memmem(object->content.data, object->content.size, value, SIGNATURE_BYTES) != NULL) {
            return object->key;
        }
    }
    return NULL;
}
