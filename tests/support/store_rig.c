#include "support/store_rig.h"

#include "base/logger.h"
#include "blob/log_read.h"
#include "wire/batch_builder.h"

struct store_rig *store_rig_new(uint64_t seed) {
    logger_set_level(LOGGER_OFF);
    struct store_rig *rig = MEM_NEW(struct store_rig);
    rig->sim = sim_host_new(seed, 2);
    budget_init(&rig->tails, rig->sim->host.executor, 256 * KIB);
    rig->options = (struct store_options){
        .host = rig->sim->host,
        .dir = "/data",
        .tails = &rig->tails,
        .journal_bytes = 512 * KIB,
        .checkpoint_interval_ms = 30000,
        .reserve_bytes = 256 * KIB,
        .open_files_max = 4,
    };
    rig->segment_bytes = GIB;
    return rig;
}

void store_rig_cleanup(struct store_rig **rig) {
    store_rig_close(*rig);
    budget_deinit(&(*rig)->tails);
    sim_host_free((*rig)->sim);
    mem_free(*rig);
}

static void release_partitions(struct store_rig *rig) {
    for (size_t i = 0; i < RIG_PARTITION_COUNT; i++) partition_unref(TAKE(rig->partitions[i]));
}

static bool bind_and_start(struct store_rig *rig, struct error *err) {
    for (size_t i = 0; i < RIG_PARTITION_COUNT; i++) {
        if (rig->log_ids[i] == 0) continue;
        if (!partition_open(rig->store, rig->log_ids[i], &rig->partitions[i], err)) return false;
    }
    return store_start(rig->store, err);
}

bool store_rig_open(struct store_rig *rig, struct error *err) {
    if (!store_open(&rig->options, &rig->store, err)) return false;
    if (!bind_and_start(rig, err)) {
        release_partitions(rig);
        store_close(TAKE(rig->store));
        return false;
    }
    for (size_t i = 0; i < RIG_PARTITION_COUNT; i++) {
        if (rig->partitions[i] != NULL) continue;
        rig->partitions[i] = partition_create(rig->store);
        rig->log_ids[i] = partition_log_id(rig->partitions[i]);
        store_rig_settle(rig);
    }
    return true;
}

void store_rig_close(struct store_rig *rig) {
    if (rig->store == NULL) return;
    release_partitions(rig);
    struct sim_signal stopped;
    store_stop(rig->store, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(rig->sim, stopped.has_run);
    sim_host_run_until_idle(rig->sim);
    store_close(TAKE(rig->store));
}

void store_rig_crash(struct store_rig *rig, enum sim_reboot kind) {
    sim_host_crash(rig->sim);
    store_rig_close(rig);
    sim_host_reboot(rig->sim, kind);
}

void store_rig_settle(struct store_rig *rig) {
    struct sim_signal durable;
    store_await(rig->store, sim_signal_task(&durable, 0));
    SIM_RUN_UNTIL(rig->sim, durable.has_run);
}

void store_rig_checkpoint(struct store_rig *rig) {
    sim_host_run_for(rig->sim, rig->options.checkpoint_interval_ms + 2000);
    sim_host_run_until_idle(rig->sim);
}

enum kafka_error store_rig_append(struct store_rig *rig, size_t index, struct bytes batch) {
    struct batch_header header;
    assert_ok(batch_header_parse(batch, &header, &err));
    bool is_marker = header.attributes & BATCH_CONTROL;
    AUTO(chunk) *chunk = chunk_copy(&rig->tails, batch);
    struct append append = {
        .batch = chunk,
        .source = is_marker ? APPEND_BROKER : APPEND_CLIENT,
        .sequence_rule = header.base_sequence < 0 ? SEQUENCE_NONE : SEQUENCE_FROM_ANY,
        .segment_bytes = rig->segment_bytes,
        .segment_ms = INT64_MAX,
        .txn_guard = INT64_MAX,
    };
    struct appended appended;
    return partition_append(rig->partitions[index], &append, NULL, &appended);
}

void store_rig_append_value(struct store_rig *rig, size_t index, size_t value_bytes) {
    AUTO_FREE uint8_t *value = mem_alloc_raw(value_bytes);
    prng_fill(&rig->sim->prng, value, value_bytes);
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    struct batch_header header = batch_header_plain(CODEC_NONE);
    batch_builder_init(&builder, &header, &out);
    batch_builder_append(&builder, 1000, (struct bytes){0}, bytes_at(value, value_bytes));
    batch_builder_finish(&builder);
    require(store_rig_append(rig, index, writer_result(&out)) == KAFKA_NONE);
}

bool read_whole_view(const struct view *view, struct writer *out, struct error *err) {
    struct offset_range offsets = {view->bounds.start, view->bounds.end};
    AUTO(log_scan) scan = log_scan_of(view, offsets);
    while (log_scan_next(&scan, err)) writer_bytes(out, scan.batch);
    return !scan.has_failed;
}
