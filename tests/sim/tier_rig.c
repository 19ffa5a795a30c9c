#include "sim/tier_rig.h"

#include "blob/blob.h"
#include "support/store_rig.h"
#include "tier/requests.h"
#include "wire/batch_builder.h"

#include <stdlib.h>

static struct tier_rig *rig_on(struct sim_host *sim, struct sim_bucket *bucket, const char *dir) {
    struct tier_rig *rig = MEM_NEW(struct tier_rig);
    *rig = (struct tier_rig){sim, bucket, .prng = {prng_next(&sim->prng)}};
    rig->timestamp = clock_wall_ms(sim->host.clock) - 1000000;
    struct broker_settings *settings = &rig->settings;
    broker_settings_init(settings);
    assert_ok(broker_settings_set(settings, "bucket.url", bucket->url, &err));
    assert_ok(broker_settings_finish(settings, &err));
    settings->data_dir = dir;
    settings->journal_bytes = 512 * KIB;
    settings->disk_reserve_bytes = 256 * KIB;
    settings->retention_check_interval_ms = 100;
    settings->cleaner_backoff_ms = 50;
    settings->cleaner_memory_bytes = 256 * KIB;
    settings->bucket_upload_interval_ms = 100;
    settings->snapshot_undo_ms = 0;
    settings->bucket_sweep_grace_ms = 500;
    settings->bucket_cache_bytes = 256 * KIB;
    settings->topic_defaults.local_retention_bytes = 0;
    settings->topic_defaults.min_cleanable_dirty_ratio = 0;
    return rig;
}

struct tier_rig *tier_rig_new(uint64_t seed) {
    logger_set_level(getenv("SIM_TRACE") != NULL ? LOGGER_DEBUG : LOGGER_OFF);
    struct sim_host *sim = sim_host_new(seed, 2);
    return rig_on(sim, sim_bucket_new(sim, ~seed), "/data");
}

struct tier_rig *tier_rig_beside(struct tier_rig *host, const char *dir) {
    struct tier_rig *rig = rig_on(host->sim, host->bucket, dir);
    rig->is_guest = true;
    return rig;
}

void tier_rig_cleanup(struct tier_rig **rig) {
    tier_rig_stop(*rig);
    broker_settings_deinit(&(*rig)->settings);
    if (!(*rig)->is_guest) {
        sim_bucket_free((*rig)->bucket);
        sim_host_free((*rig)->sim);
    }
    mem_free(*rig);
}

void tier_rig_begin_start(struct tier_rig *rig) {
    rig->broker = broker_new(&(struct broker_options){
        .host = rig->sim->host,
        .settings = &rig->settings,
        .open_files_max = 8,
        .bucket = rig->settings.bucket_url == NULL ? NULL : sim_bucket_connect(rig->bucket),
    });
    broker_start(rig->broker, sim_signal_task(&rig->started, 0));
}

bool tier_rig_end_start(struct tier_rig *rig, struct error *err) {
    SIM_RUN_UNTIL(rig->sim, rig->started.has_run);
    if (broker_check_started(rig->broker, err)) return true;
    tier_rig_stop(rig);
    return false;
}

bool tier_rig_start(struct tier_rig *rig, struct error *err) {
    tier_rig_begin_start(rig);
    return tier_rig_end_start(rig, err);
}

void tier_rig_stop(struct tier_rig *rig) {
    if (rig->broker == NULL) return;
    struct sim_signal stopped;
    broker_stop(rig->broker, sim_signal_task(&stopped, 0));
    require(SIM_RUN_WITHIN(rig->sim, 30000, stopped.has_run));
    broker_free(TAKE(rig->broker));
}

void tier_rig_crash(struct tier_rig *rig) {
    sim_host_crash(rig->sim);
    tier_rig_stop(rig);
    sim_host_reboot(rig->sim, SIM_POWER_CUT);
}

static void change(struct tier_rig *rig, enum topic_change_kind kind, const char *topic,
                   const char *key, const char *value) {
    struct config_edit edit = {CONFIG_SET, bytes_of(key), bytes_of(value)};
    struct topic_change one = {
        .kind = kind,
        .name = bytes_of(topic),
        .partition_count = 1,
        .replication_factor = 1,
        .edits = {&edit, key != NULL},
    };
    struct sim_signal done;
    struct topic_changes changes = {&one, 1, .done = sim_signal_task(&done, 0)};
    topics_change(broker_services(rig->broker)->topics, &changes);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    if (one.error != KAFKA_NONE) test_fail("%s", one.message);
    topic_changes_deinit(&changes);
}

void tier_rig_create(struct tier_rig *rig, const char *topic, const char *key, const char *value) {
    change(rig, TOPIC_CREATE, topic, key, value);
}

void tier_rig_configure(struct tier_rig *rig, const char *topic, const char *key,
                        const char *value) {
    change(rig, TOPIC_EDIT_CONFIG, topic, key, value);
}

void tier_rig_delete(struct tier_rig *rig, const char *topic) {
    change(rig, TOPIC_DELETE, topic, NULL, NULL);
}

struct partition *tier_rig_partition(struct tier_rig *rig, const char *topic) {
    AUTO(topic) *found = topics_find(broker_services(rig->broker)->topics, bytes_of(topic));
    require(found != NULL);
    return found->partitions[0];
}

struct view tier_rig_view(struct tier_rig *rig, const char *topic) {
    return partition_view(tier_rig_partition(rig, topic));
}

static void settle(struct tier_rig *rig) {
    struct sim_signal durable;
    store_await(broker_services(rig->broker)->store, sim_signal_task(&durable, 0));
    SIM_RUN_UNTIL(rig->sim, durable.has_run);
}

static void append(struct tier_rig *rig, const char *topic, struct bytes batch) {
    AUTO(chunk) *chunk = chunk_copy(store_tails(broker_services(rig->broker)->store), batch);
    struct append one = {chunk, APPEND_BROKER, SEQUENCE_NONE, GIB, INT64_MAX};
    struct appended appended;
    require(partition_append(tier_rig_partition(rig, topic), &one, NULL, &appended) == KAFKA_NONE);
    settle(rig);
}

void tier_rig_append(struct tier_rig *rig, const char *topic, struct rig_record record) {
    AUTO_FREE uint8_t *value = mem_alloc_raw(record.value_bytes);
    prng_fill(&rig->prng, value, record.value_bytes);
    struct batch_header header = batch_header_plain(CODEC_NONE);
    if (record.producer_id != 0) {
        header.producer_id = record.producer_id;
        header.producer_epoch = 0;
        header.attributes |= BATCH_TRANSACTIONAL;
    }
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &out);
    batch_builder_append(&builder, ++rig->timestamp, bytes_at(&record.key, sizeof record.key),
                         bytes_at(value, record.value_bytes));
    batch_builder_finish(&builder);
    append(rig, topic, writer_result(&out));
}

void tier_rig_mark(struct tier_rig *rig, const char *topic, int64_t producer_id,
                   enum marker_kind kind) {
    AUTO(writer) out = {0};
    batch_marker_write(&(struct marker){kind, producer_id, .timestamp = ++rig->timestamp}, &out);
    append(rig, topic, writer_result(&out));
}

void tier_rig_roll(struct tier_rig *rig, const char *topic) {
    partition_roll(tier_rig_partition(rig, topic), INT64_MAX);
    settle(rig);
}

void tier_rig_fill(struct tier_rig *rig, const char *topic, int count, size_t value_bytes) {
    for (int i = 0; i < count; i++) {
        tier_rig_append(rig, topic, (struct rig_record){i % 10, value_bytes});
    }
}

bool view_is_evicted(const struct view *view) {
    for (size_t i = 0; i < view_extent_count(view); i++) {
        if (!blob_is_evicted(blob_of(view_extent(view, i)->blob))) return false;
    }
    return true;
}

static bool is_evicted(struct tier_rig *rig, const char *topic) {
    AUTO(view) view = tier_rig_view(rig, topic);
    return view_is_evicted(&view);
}

void tier_rig_await_eviction(struct tier_rig *rig, const char *topic) {
    for (int i = 0; !is_evicted(rig, topic); i++) {
        if (i == 1000) test_fail("%s is never evicted", topic);
        sim_host_run_for(rig->sim, 20);
    }
    sim_host_run_for(rig->sim, 20);
}

struct whole_read {
    struct task task;
    const struct view *view;
    struct writer *out;
    struct error *err;
    bool has_ended, has_worked;
};

static void read_on_worker(struct task *task) {
    struct whole_read *read = CONTAINER_OF(task, struct whole_read, task);
    read->has_worked = read_whole_view(read->view, read->out, read->err);
    read->has_ended = true;
}

bool tier_rig_read(struct tier_rig *rig, const char *topic, struct writer *out, struct error *err) {
    AUTO(view) view = tier_rig_view(rig, topic);
    struct whole_read read = {task_on(TASK_ON_WORKER, read_on_worker), &view, out, err};
    executor_post(rig->sim->host.executor, &read.task);
    SIM_RUN_UNTIL(rig->sim, read.has_ended);
    return read.has_worked;
}

void tier_rig_require_content(struct tier_rig *rig, const char *topic, struct writer *batches) {
    AUTO(writer) found = {0};
    assert_ok(tier_rig_read(rig, topic, &found, &err));
    require(batches->size > 0);
    assert_bytes_equal(writer_result(&found), writer_result(batches));
}

static bool ask(struct tier_rig *rig,
                void (*submit)(struct tier *tier, struct tier_request *request),
                struct error *err) {
    struct sim_signal done;
    struct tier_request request = {sim_signal_task(&done, 0)};
    submit(broker_services(rig->broker)->tier, &request);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    *err = request.outcome;
    return err->code == ERR_NONE;
}

bool tier_rig_write_point(struct tier_rig *rig, struct error *err) {
    return ask(rig, tier_write_point, err);
}

bool tier_rig_erase(struct tier_rig *rig, struct error *err) {
    return ask(rig, tier_erase, err);
}

double tier_rig_metric(struct tier_rig *rig, const char *name) {
    AUTO(writer) page = {0};
    broker_write_metrics(rig->broker, &page);
    writer_u8(&page, 0);
    AUTO_FREE char *start = mem_format("\n%s ", name);
    const char *line = strstr((const char *)page.data, start);
    if (line == NULL) test_fail("there is no metric %s", name);
    return strtod(line + strlen(start), NULL);
}
