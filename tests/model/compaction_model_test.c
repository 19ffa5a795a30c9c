/* Random keys, tombstones, transactions, budgets, races and crashes against tests/model/key_model.
 */
#include "clean/workspace.h"
#include "model/key_model.h"

static void append_some(struct key_model *model) {
    struct prng *prng = &model->prng;
    bool is_large = model->key_count > 1000 && prng_chance(prng, 15);
    struct keyed_batch batch = {
        .first_key = (int)prng_index(prng, (size_t)model->key_count),
        .count = (int)prng_between(prng, 1, is_large ? 3000 : 6),
        .tombstone_percent = prng_chance(prng, 30) ? 40 : 0,
        .producer_id = prng_between(prng, 0, KEY_MODEL_PRODUCER_COUNT),
        .codec = prng_chance(prng, 70) ? CODEC_NONE : (enum codec)prng_between(prng, 1, CODEC_ZSTD),
    };
    if (prng_chance(prng, 3)) batch.first_key = KEY_NULL;
    key_model_append(model, batch);
    if (prng_chance(prng, 50)) {
        key_model_end_txn(model, prng_between(prng, 1, KEY_MODEL_PRODUCER_COUNT - 1),
                          prng_chance(prng, 40) ? KEYED_ABORTED : KEYED_COMMITTED);
    }
    if (prng_chance(prng, 25)) key_model_roll(model);
}

static void remove_some(struct key_model *model) {
    store_rig_settle(model->rig);
    struct log_bounds bounds = partition_bounds(model->rig->partitions[0]);
    if (prng_chance(&model->prng, 50)) {
        int64_t start =
            bounds.start + prng_between(&model->prng, 0, (bounds.end - bounds.start) / 4);
        require(partition_trim(model->rig->partitions[0], start, NULL) == KAFKA_NONE);
    } else {
        int64_t start = prng_between(&model->prng, bounds.start, bounds.end);
        key_model_cut(model,
                      (struct offset_range){start, start + prng_between(&model->prng, 1, 30)});
    }
}

static void run_a_while(struct key_model *model) {
    struct sim_disk *disk = &model->rig->sim->disk;
    uint64_t call = disk->call_count + (uint64_t)prng_between(&model->prng, 0, 300);
    SIM_RUN_UNTIL(model->rig->sim, !model->is_running || disk->call_count >= call);
}

static void race_a_round(struct key_model *model) {
    key_model_start_round(model, prng_chance(&model->prng, 20) ? 3 : 0);
    run_a_while(model);
    append_some(model);
    if (prng_chance(&model->prng, 60)) remove_some(model);
    model->is_cancelled = prng_chance(&model->prng, 15);
    enum error_code code = key_model_await_round(model);
    if (code != ERR_NONE && code != ERR_CONFLICT && code != ERR_STOPPING) {
        test_fail("%s", model->outcome.text);
    }
}

static void crash_a_round(struct key_model *model) {
    key_model_start_round(model, 0);
    if (prng_chance(&model->prng, 50)) {
        uint64_t removed_count = model->totals.removed_record_count;
        SIM_RUN_UNTIL(model->rig->sim,
                      !model->is_running || model->totals.removed_record_count > removed_count);
    }
    run_a_while(model);
    sim_host_crash(model->rig->sim);
    key_model_await_round(model);
    store_rig_crash(model->rig, prng_chance(&model->prng, 70) ? SIM_POWER_CUT : SIM_PROCESS_KILL);
    assert_ok(store_rig_open(model->rig, &err));
    assert_int_equal(sim_disk_file_count(&model->rig->sim->disk, ".scratch"), 0);
}

static void damage_a_key_index(struct key_model *model) {
    struct sim_disk *disk = &model->rig->sim->disk;
    size_t count = sim_disk_file_count(disk, ".keys");
    if (count == 0) return;
    const char *path = sim_disk_path(disk, ".keys", prng_index(&model->prng, count));
    uint64_t size = sim_disk_file_bytes(disk, path);
    if (size > 0) sim_disk_flip_byte(disk, path, prng_index(&model->prng, size));
}

static void take_a_step(struct key_model *model) {
    struct prng *prng = &model->prng;
    for (int64_t left = prng_between(prng, 0, 25); left > 0; left--) append_some(model);
    model->memory_bytes = prng_chance(prng, 70) ? WORKSPACE_BYTES_MIN + prng_between(prng, 0, 9999)
                                                : prng_between(prng, MIB, 16 * MIB);
    /* A small one keeps extents apart, so that a round makes many edits. */
    model->config.segment_bytes = prng_chance(prng, 60) ? 200 : MIB;
    model->rig->sim->executor.wall_offset_ms += prng_between(prng, 0, 4000);
    if (prng_chance(prng, 20)) damage_a_key_index(model);
    if (prng_chance(prng, 15)) {
        remove_some(model);
        key_model_check(model);
    }
    int64_t choice = prng_between(prng, 0, 2);
    if (choice == 0) key_model_compact(model);
    if (choice == 1) race_a_round(model);
    if (choice == 2) crash_a_round(model);
    key_model_check(model);
}

/* In the end only the latest values are left, and the markers of their transactions. */
static void finish(struct key_model *model) {
    for (int id = 1; id < KEY_MODEL_PRODUCER_COUNT; id++)
        key_model_end_txn(model, id, KEYED_ABORTED);
    key_model_append(model, (struct keyed_batch){0, 1});
    key_model_roll(model);
    partition_expire_producers(model->rig->partitions[0], INT64_MAX);
    for (int i = 0; i < 3; i++) {
        key_model_compact(model);
        model->rig->sim->executor.wall_offset_ms += model->config.delete_retention_ms;
    }
    /* A producer's records, up to its next marker, may have lost their own marker to a cut. */
    bool has_record[KEY_MODEL_PRODUCER_COUNT + 1] = {0};
    /* A batch that the log starts within keeps its earlier records, and so its marker. */
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    if (view.bounds.start > 0) {
        const struct keyed_item *hidden = &model->items.items[view.bounds.start - 1];
        if (hidden->kind == KEYED_COMMITTED && hidden->producer_id > 0)
            has_record[hidden->producer_id] = hidden->batch_end > view.bounds.start;
    }
    ARRAY_EACH(item, &model->items) {
        if (!item->is_present) continue;
        require(!item->is_tombstone && item->kind != KEYED_ABORTED);
        if (item->kind == KEYED_MARKER) require(TAKE(has_record[item->producer_id]));
        if (item->kind == KEYED_COMMITTED && item->producer_id > 0)
            has_record[item->producer_id] = true;
    }
    require(version_compaction(view.version).due_wall_ms == INT64_MAX);

    store_rig_checkpoint(model->rig);
    struct sim_disk *disk = &model->rig->sim->disk;
    require(sim_disk_file_count(disk, ".data") <= view_extent_count(&view));
    require(sim_disk_file_count(disk, ".keys") <= view_extent_count(&view));
}

static void the_latest_committed_value_of_each_key_survives(void **state) {
    static const int key_counts[] = {3, 20, 200, 8000};
    uint64_t removed_count = 0;
    for (int run = 0; run < test_size(12, 400); run++) {
        uint64_t seed = test_seed() + (uint64_t)run;
        AUTO(key_model) *model = key_model_open(seed, key_counts[seed % COUNT_OF(key_counts)]);
        for (int step = 0; step < 14; step++) take_a_step(model);
        finish(model);
        removed_count += model->totals.removed_record_count;
    }
    require(removed_count > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_latest_committed_value_of_each_key_survives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
