/* Single behaviours of a round of compaction, on the simulated host. */
#include "blob/log_read.h"
#include "clean/plan.h"
#include "clean/sorter.h"
#include "model/key_model.h"

#include <stdlib.h>

static void add_extent(struct key_model *model, struct keyed_batch batch) {
    key_model_append(model, batch);
    key_model_roll(model);
    store_rig_settle(model->rig);
}

static struct compaction_plan plan_of(struct key_model *model) {
    store_rig_settle(model->rig);
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    return compaction_plan(&view, &model->config, key_model_wall_ms(model));
}

static void pass_time(struct key_model *model, int64_t duration_ms) {
    model->rig->sim->executor.wall_offset_ms += duration_ms;
}

static uint64_t size_of(struct key_model *model) {
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    return view_size_bytes(&view);
}

static size_t extent_count_of(struct key_model *model) {
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    return view_extent_count(&view);
}

static int compare_words(const void *left, const void *right) {
    const uint64_t *a = left;
    const uint64_t *b = right;
    size_t i = 0;
    while (i < RUN_WIDE_WORDS - 1 && a[i] == b[i]) i++;
    return (a[i] > b[i]) - (a[i] < b[i]);
}

static void check_sort(struct key_model *model, size_t count, size_t item_words) {
    struct pace pace = {model->rig->store, &model->totals};
    size_t word_count = (size_t)prng_between(&model->prng, 4 * RUN_BLOCK_WORDS, 3000);
    AUTO_FREE uint64_t *memory = mem_alloc_array(word_count, 8);
    AUTO(sorter) sorter = sorter_of(item_words, (struct words){memory, word_count}, &pace);
    AUTO_FREE uint64_t *items = mem_alloc_array(count, RUN_WIDE_WORDS * 8);
    uint64_t mask = UINT64_MAX >> prng_between(&model->prng, 0, 63);
    for (size_t i = 0; i < count; i++) {
        uint64_t *item = items + i * RUN_WIDE_WORDS;
        for (size_t j = 0; j < item_words; j++) {
            item[j] = prng_chance(&model->prng, 10) ? UINT64_MAX : prng_next(&model->prng) & mask;
        }
        assert_ok(sorter_add(&sorter, item, &err));
    }
    assert_ok(sorter_finish(&sorter, &err));
    qsort(items, count, RUN_WIDE_WORDS * 8, compare_words);
    struct error failure;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *item = sorter_next(&sorter, &failure);
        require(item != NULL && memcmp(item, items + i * RUN_WIDE_WORDS, item_words * 8) == 0);
    }
    require(sorter_next(&sorter, &failure) == NULL && !sorter.has_failed);
    assert_int_equal(sim_disk_file_count(&model->rig->sim->disk, ".scratch"), 0);
}

static void the_sorter_agrees_with_qsort_in_any_number_of_passes(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 1);
    static const size_t counts[] = {0, 1, 2, 31, 124, 125, 3000, 20000};
    for (int run = 0; run < test_size(2, 50); run++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            check_sort(model, counts[i], 1);
            check_sort(model, counts[i], RUN_WIDE_WORDS);
        }
    }
}

static void one_round_serves_far_more_keys_than_memory_holds(void **state) {
    enum { KEY_COUNT = 40000 };
    AUTO(key_model) *model = key_model_open(test_seed(), KEY_COUNT);
    for (int key = 0; key < 2 * KEY_COUNT; key += 500) {
        key_model_append(model, (struct keyed_batch){key, 500});
        if (key + 500 == KEY_COUNT) key_model_roll(model);
    }
    add_extent(model, (struct keyed_batch){0, 1});
    uint64_t size = size_of(model);
    key_model_compact(model);
    assert_int_equal(key_model_present_count(model, KEYED_COMMITTED), KEY_COUNT);
    require(model->totals.bytes[TRAFFIC_DATA_READ] <= 2 * size);
    assert_int_equal(model->totals.bytes[TRAFFIC_DATA_WRITTEN], size_of(model));
    require(!plan_of(model).is_due);
}

static void an_extent_with_nothing_to_remove_is_neither_read_again_nor_written(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 10000);
    model->value_bytes = 200;
    add_extent(model, (struct keyed_batch){0, 1000});
    key_model_compact(model);
    uint64_t first_bytes = size_of(model);
    store_rig_close(model->rig);
    assert_ok(store_rig_open(model->rig, &err));
    require(!plan_of(model).is_due);

    add_extent(model, (struct keyed_batch){1000, 1000});
    key_model_compact(model);
    require(size_of(model) > first_bytes);
    assert_int_equal(model->totals.bytes[TRAFFIC_DATA_READ], size_of(model));
    assert_int_equal(model->totals.bytes[TRAFFIC_DATA_WRITTEN], 0);
}

static void small_neighbours_are_joined_unless_retention_would_suffer(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 1000);
    for (int key = 0; key < 100; key++) {
        if (key == 50) pass_time(model, 100000);
        add_extent(model, (struct keyed_batch){key, 1});
    }
    model->config.cleanup_policy |= CLEANUP_DELETE;
    model->config.retention_ms = 400000;
    key_model_compact(model);
    assert_int_equal(extent_count_of(model), 2);
    model->config.cleanup_policy = CLEANUP_COMPACT;
    key_model_compact(model);
    assert_int_equal(extent_count_of(model), 1);
}

static void a_log_is_due_by_its_ratio_and_lags(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 1000);
    model->config.min_cleanable_dirty_ratio = 0.5;
    key_model_append(model, (struct keyed_batch){0, 100});
    require(!plan_of(model).is_due); /* The active blob. */
    key_model_roll(model);
    require(plan_of(model).is_due);
    key_model_compact(model);

    add_extent(model, (struct keyed_batch){0, 60});
    require(!plan_of(model).is_due && plan_of(model).extent_count == 2);
    model->config.max_compaction_lag_ms = 60000;
    require(!plan_of(model).is_due);
    pass_time(model, 60001);
    require(plan_of(model).is_due);

    model->config.max_compaction_lag_ms = INT64_MAX;
    model->config.min_compaction_lag_ms = 30000;
    add_extent(model, (struct keyed_batch){60, 60});
    require(!plan_of(model).is_due && plan_of(model).extent_count == 2);
    key_model_compact(model);
    require(!model->items.items[59].is_present && model->items.items[60].is_present);
    pass_time(model, 30000);
    require(plan_of(model).dirty_bytes > 0);
    model->config.cleanup_policy = CLEANUP_DELETE;
    require(!plan_of(model).is_due && plan_of(model).extent_count == 0);
}

static void a_tombstone_makes_its_log_due_at_its_horizon_even_after_a_crash(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 10);
    model->config.delete_retention_ms = 600000;
    add_extent(model, (struct keyed_batch){1, 2});
    add_extent(model, (struct keyed_batch){1, 1, .tombstone_percent = 100});
    key_model_append(model, (struct keyed_batch){2, 1});
    key_model_compact(model);
    store_rig_crash(model->rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(model->rig, &err));
    require(!plan_of(model).is_due);
    key_model_compact(model);
    assert_int_equal(key_model_present_count(model, KEYED_COMMITTED), 3);

    pass_time(model, 600000);
    require(plan_of(model).is_due);
    key_model_compact(model);
    assert_int_equal(key_model_present_count(model, KEYED_COMMITTED), 2);
    require(!plan_of(model).is_due);
}

static void a_tombstone_stays_while_it_is_the_last_record(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 10);
    add_extent(model, (struct keyed_batch){1, 1, .tombstone_percent = 100});
    for (int i = 0; i < 2; i++, pass_time(model, 10000)) key_model_compact(model);
    require(model->items.items[0].is_present && !plan_of(model).is_due);
    add_extent(model, (struct keyed_batch){2, 1});
    key_model_compact(model);
    require(!model->items.items[0].is_present);
}

static void a_marker_outlasts_the_last_batch_of_its_transaction(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 10);
    model->config.segment_bytes = 1;
    add_extent(model, (struct keyed_batch){1, 1});
    add_extent(model, (struct keyed_batch){1, 1, .producer_id = 1});
    add_extent(model, (struct keyed_batch){2, 1});
    require(plan_of(model).extent_count == 1); /* The transaction is open. */
    key_model_end_txn(model, 1, KEYED_ABORTED);
    add_extent(model, (struct keyed_batch){3, 1});
    for (int i = 0; i < 2; i++, pass_time(model, 10000)) key_model_compact(model);
    require(model->items.items[0].is_present && !model->items.items[1].is_present);
    require(model->items.items[3].is_present && model->items.items[3].horizon_ms < 0);

    partition_expire_producers(model->rig->partitions[0], INT64_MAX);
    key_model_compact(model);
    require(model->items.items[3].is_present && model->items.items[3].horizon_ms > 0);
    pass_time(model, 10000);
    require(plan_of(model).is_due);
    key_model_compact(model);
    assert_int_equal(key_model_present_count(model, KEYED_MARKER), 0);
}

/* Starts a round, and lets it run until it knows what is superseded. */
static void start_slow_round(struct key_model *model) {
    model->totals.bytes_per_second_max = 20000;
    model->progress.done_bytes = 0;
    key_model_start_round(model, 0);
    SIM_RUN_UNTIL(model->rig->sim, model->progress.done_bytes > model->progress.total_bytes / 2);
}

static void a_cut_of_the_later_value_saves_the_earlier(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 1000);
    model->value_bytes = 200;
    model->config.segment_bytes = 1;
    add_extent(model, (struct keyed_batch){0, 1000});
    add_extent(model, (struct keyed_batch){0, 1000});
    start_slow_round(model);
    require(key_model_cut(model, (struct offset_range){1000, 2000}));
    assert_int_equal(key_model_await_round(model), ERR_CONFLICT);
    key_model_check(model);
    assert_int_equal(key_model_present_count(model, KEYED_COMMITTED), 1000);
}

static void the_throttle_holds_and_a_cancel_is_prompt(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 1000);
    model->value_bytes = 200;
    for (int i = 0; i < 2; i++) add_extent(model, (struct keyed_batch){0, 1000});
    int64_t start_us = model->rig->sim->executor.now_us;
    start_slow_round(model);
    require(model->rig->sim->executor.now_us - start_us > (int64_t)size_of(model) * 50);
    model->is_cancelled = true;
    require(SIM_RUN_WITHIN(model->rig->sim, 2000, !model->is_running));
    assert_int_equal(key_model_await_round(model), ERR_STOPPING);
}

static void a_reader_keeps_its_view(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 100);
    for (int i = 0; i < 3; i++) add_extent(model, (struct keyed_batch){0, 100});
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    AUTO(writer) before = {0};
    AUTO(writer) after = {0};
    assert_ok(read_whole_view(&view, &before, &err));
    key_model_compact(model);
    store_rig_checkpoint(model->rig);
    assert_ok(read_whole_view(&view, &after, &err));
    assert_bytes_equal(writer_result(&before), writer_result(&after));
    require(size_of(model) < before.size / 2);
}

static void damage_to_any_part_of_a_key_index_rebuilds_it(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 1000);
    struct sim_disk *disk = &model->rig->sim->disk;
    add_extent(model, (struct keyed_batch){0, 300, .producer_id = 1});
    key_model_end_txn(model, 1, KEYED_COMMITTED);
    key_model_roll(model);
    for (int i = 0; i < 2; i++) key_model_compact(model);
    store_rig_checkpoint(model->rig);
    static const uint64_t positions[] = {0, 7, 30, 60, 100, 200, 9000};
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        sim_disk_flip_byte(disk, sim_disk_path(disk, ".keys", 0), positions[i]);
        key_model_compact(model);
        assert_int_equal(model->totals.rebuilt_index_count, i + 1);
    }
}

/* A key index can survive a power cut that the end of its blob does not. It would then speak for
 * whatever was written in the place of the lost records. */
static void a_blob_whose_end_may_be_lost_takes_no_more_records(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 10);
    struct store_rig *rig = model->rig;
    store_rig_close(rig);
    rig->options.durability = STORE_OS;
    assert_ok(store_rig_open(rig, &err));
    key_model_append(model, (struct keyed_batch){1, 1});
    store_rig_checkpoint(rig);
    store_rig_crash(rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(rig, &err));
    for (int i = 0; i < 2; i++) key_model_append(model, (struct keyed_batch){2, 1});
    key_model_check(model);
    assert_int_equal(extent_count_of(model), 2);
}

static void a_damaged_batch_stops_the_round_until_it_is_cut_out(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 100);
    struct sim_disk *disk = &model->rig->sim->disk;
    model->value_bytes = 300;
    for (int i = 0; i < 5; i++) key_model_append(model, (struct keyed_batch){0, 100});
    key_model_roll(model);
    store_rig_checkpoint(model->rig);
    uint64_t size = size_of(model);
    const char *path = sim_disk_path(disk, ".data", 0);
    sim_disk_flip_byte(disk, path, size / 2);
    key_model_start_round(model, 0);
    assert_int_equal(key_model_await_round(model), ERR_DAMAGED);
    require(strstr(model->outcome.text, path) && strstr(model->outcome.text, " at pos "));
    assert_int_equal(size_of(model), size);
    assert_int_equal(sim_disk_file_count(disk, ".scratch"), 0);

    require(key_model_cut(model, (struct offset_range){200, 300}));
    key_model_compact(model);
}

static void a_failure_of_any_disk_call_loses_nothing(void **state) {
    bool is_past_end = false;
    for (uint64_t call = 1; !is_past_end; call++) {
        AUTO(key_model) *model = key_model_open(test_seed(), 20);
        struct sim_host *sim = model->rig->sim;
        model->config.segment_bytes = 1;
        for (int i = 0; i < 3; i++) add_extent(model, (struct keyed_batch){i * 5, 15, 30});
        store_rig_checkpoint(model->rig);
        key_model_start_round(model, 0);
        sim->disk.faults.failing_call = sim->disk.call_count + call;
        SIM_RUN_UNTIL(sim, !model->is_running);
        is_past_end =
            sim->disk.call_count < TAKE(sim->disk.faults.failing_call) && !sim->has_crashed;
        key_model_await_round(model);
        if (sim->has_crashed) {
            store_rig_crash(model->rig, SIM_POWER_CUT);
            assert_ok(store_rig_open(model->rig, &err));
        }
        key_model_check(model);
        key_model_compact(model);
    }
}

static void on_a_nearly_full_disk_space_comes_back_a_blob_at_a_time(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 4000);
    struct sim_disk *disk = &model->rig->sim->disk;
    model->value_bytes = 1000;
    for (int key = 0; key < 4000; key += 400) {
        for (int i = 0; i < 5; i++) {
            key_model_append(model, (struct keyed_batch){key + i % 4 * 100, 100});
        }
        key_model_roll(model);
    }
    store_rig_checkpoint(model->rig);
    uint64_t size = size_of(model);
    disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume) + 100 * KIB;
    key_model_start_round(model, 0);
    assert_int_equal(key_model_await_round(model), ERR_NO_SPACE);
    key_model_check(model);
    assert_int_equal(size_of(model), size);

    disk->faults.capacity_bytes += size / 6; /* Four fifths of the log must be copied. */
    key_model_compact(model);
    assert_int_equal(key_model_present_count(model, KEYED_COMMITTED), 4000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sorter_agrees_with_qsort_in_any_number_of_passes),
        cmocka_unit_test(one_round_serves_far_more_keys_than_memory_holds),
        cmocka_unit_test(an_extent_with_nothing_to_remove_is_neither_read_again_nor_written),
        cmocka_unit_test(small_neighbours_are_joined_unless_retention_would_suffer),
        cmocka_unit_test(a_log_is_due_by_its_ratio_and_lags),
        cmocka_unit_test(a_tombstone_makes_its_log_due_at_its_horizon_even_after_a_crash),
        cmocka_unit_test(a_tombstone_stays_while_it_is_the_last_record),
        cmocka_unit_test(a_marker_outlasts_the_last_batch_of_its_transaction),
        cmocka_unit_test(a_cut_of_the_later_value_saves_the_earlier),
        cmocka_unit_test(the_throttle_holds_and_a_cancel_is_prompt),
        cmocka_unit_test(a_reader_keeps_its_view),
        cmocka_unit_test(damage_to_any_part_of_a_key_index_rebuilds_it),
        cmocka_unit_test(a_blob_whose_end_may_be_lost_takes_no_more_records),
        cmocka_unit_test(a_damaged_batch_stops_the_round_until_it_is_cut_out),
        cmocka_unit_test(a_failure_of_any_disk_call_loses_nothing),
        cmocka_unit_test(on_a_nearly_full_disk_space_comes_back_a_blob_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
