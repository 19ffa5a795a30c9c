/* The store by itself: recovery, damage, space and the order of changes. */
#include "blob/log_read.h"
#include "support/store_rig.h"
#include "wire/batch_builder.h"

#define FIRST_JOURNAL_FILE "/data/journal/000"

static struct store_rig *open_rig(uint64_t seed) {
    struct store_rig *rig = store_rig_new(seed);
    assert_ok(store_rig_open(rig, &err));
    return rig;
}

static int64_t end_of(struct store_rig *rig, size_t index) {
    return partition_bounds(rig->partitions[index]).end;
}

static struct writer content_of(struct store_rig *rig, size_t index) {
    AUTO(view) view = partition_view(rig->partitions[index]);
    struct writer content = {0};
    assert_ok(read_whole_view(&view, &content, &err));
    return content;
}

static void commit_each(struct store_rig *rig, int count, size_t value_bytes) {
    for (; count > 0; count--) {
        store_rig_append_value(rig, 0, value_bytes);
        store_rig_settle(rig);
    }
}

static void remove_file(struct store_rig *rig, const char *path) {
    assert_ok(disk_remove(rig->sim->host.disk, path, &err));
}

/* Appends go round the partitions, so any prefix of them leaves the ends within one of each other.
 */
static void run_round(struct store_rig *rig, struct prng *prng) {
    int64_t count = end_of(rig, 0) + end_of(rig, 1) + end_of(rig, 2);
    int64_t seen = count;
    rig->sim->disk.faults.crashing_call = rig->sim->disk.call_count + prng_between(prng, 1, 200);
    for (int i = 0; i < 300 && !rig->sim->has_crashed; i++) {
        seen = end_of(rig, 0) + end_of(rig, 1) + end_of(rig, 2);
        size_t size = prng_index(prng, prng_chance(prng, 3) ? 200000 : 3000);
        store_rig_append_value(rig, (size_t)(count++ % RIG_PARTITION_COUNT), size);
        for (size_t steps = prng_index(prng, 6); steps > 0; steps--) {
            sim_executor_step(&rig->sim->executor, rig->sim->executor.now_us + 300);
        }
    }
    enum sim_reboot kind = prng_index(prng, 2);
    store_rig_crash(rig, kind);
    rig->options.bypass_bytes = prng_chance(prng, 30) ? 0 : prng_between(prng, 1000, 20000);
    rig->sim->disk.faults.crashing_call = 0;
    assert_ok(store_rig_open(rig, &err));

    require(end_of(rig, 0) >= end_of(rig, 1) && end_of(rig, 1) >= end_of(rig, 2));
    require(end_of(rig, 0) <= end_of(rig, 2) + 1);
    int64_t kept = end_of(rig, 0) + end_of(rig, 1) + end_of(rig, 2);
    require(kept <= count);
    if (rig->options.durability == STORE_FSYNC || kind == SIM_PROCESS_KILL) require(kept >= seen);
    AUTO(writer) content = content_of(rig, prng_index(prng, RIG_PARTITION_COUNT));
}

static void what_survives_a_crash_is_a_prefix_across_logs(void **state) {
    struct prng prng = {test_seed()};
    for (int run = test_size(12, 300); run > 0; run--) {
        AUTO(store_rig) *rig = store_rig_new(prng_next(&prng));
        rig->options.durability = run % 2 == 0 ? STORE_FSYNC : STORE_OS;
        rig->options.journal_bytes = prng_between(&prng, 128, 1024) * KIB;
        rig->options.checkpoint_interval_ms = prng_between(&prng, 2, 50);
        rig->segment_bytes = 300 * KIB;
        assert_ok(store_rig_open(rig, &err));
        for (int round = 0; round < 12; round++) run_round(rig, &prng);
    }
}

static void a_batch_larger_than_the_journal_is_kept(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 2, 3 * (size_t)rig->options.journal_bytes);
    AUTO(writer) before = content_of(rig, 0);
    store_rig_crash(rig, SIM_POWER_CUT);
    assert_true(sim_disk_file_bytes(&rig->sim->disk, "/journal/") <=
                (uint64_t)rig->options.journal_bytes + DISK_BLOCK_BYTES);
    assert_ok(store_rig_open(rig, &err));
    AUTO(writer) after = content_of(rig, 0);
    assert_bytes_equal(writer_result(&before), writer_result(&after));
}

static void a_start_reads_nothing_of_the_stored_data(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 100, 100000);
    store_rig_close(rig);
    uint64_t before = rig->sim->disk.read_bytes;
    assert_ok(store_rig_open(rig, &err));
    assert_true(rig->sim->disk.read_bytes - before < 200 * KIB);
    assert_int_equal(end_of(rig, 0), 100);
}

static void a_bad_frame_that_was_synced_stops_the_start(void **state) {
    const uint64_t positions[] = {3, 50, 5 * DISK_BLOCK_BYTES + 9, 5 * DISK_BLOCK_BYTES + 100};
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        AUTO(store_rig) *rig = open_rig(test_seed());
        commit_each(rig, 6, 100);
        store_rig_crash(rig, SIM_POWER_CUT);
        sim_disk_flip_byte(&rig->sim->disk, FIRST_JOURNAL_FILE, positions[i]);
        AUTO_FREE char *text = mem_format(FIRST_JOURNAL_FILE " at pos %" PRIu64 ":",
                                          positions[i] - positions[i] % DISK_BLOCK_BYTES);
        assert_fails(store_rig_open(rig, &err), ERR_DAMAGED, text);

        sim_disk_flip_byte(&rig->sim->disk, FIRST_JOURNAL_FILE, positions[i]);
        assert_ok(store_rig_open(rig, &err));
        assert_int_equal(end_of(rig, 0), 6);
    }
}

static void a_bad_last_frame_is_the_torn_tail(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 6, 100);
    store_rig_crash(rig, SIM_POWER_CUT);
    uint64_t last_frame_pos = (RIG_PARTITION_COUNT + 5) * DISK_BLOCK_BYTES;
    sim_disk_flip_byte(&rig->sim->disk, FIRST_JOURNAL_FILE, last_frame_pos + 100);
    assert_ok(store_rig_open(rig, &err));
    assert_int_equal(end_of(rig, 0), 5);
}

static void a_missing_file_stops_the_start(void **state) {
    const char *fragments[] = {"/journal/000", "/journal/pool", ".data"};
    for (size_t i = 0; i < COUNT_OF(fragments); i++) {
        AUTO(store_rig) *rig = open_rig(test_seed());
        commit_each(rig, 3, 100);
        store_rig_close(rig);
        AUTO_FREE char *path = mem_strdup(sim_disk_path(&rig->sim->disk, fragments[i], 0));
        AUTO_FREE char *text = mem_format("%s is missing", path);
        remove_file(rig, path);
        assert_fails(store_rig_open(rig, &err), ERR_DAMAGED, text);
    }
}

/* An upload takes the whole file, and would fail for ever. */
static void a_torn_index_of_lost_batches_is_removed(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 1, 100);
    store_rig_close(rig);
    const char *data_path = sim_disk_path(&rig->sim->disk, ".data", 0);
    AUTO_FREE char *path = mem_format("%.*s.index", (int)strlen(data_path) - 5, data_path);
    struct file *file = NULL;
    assert_ok(disk_open(rig->sim->host.disk, path, FILE_CREATE, &file, &err));
    assert_ok(file_write(file, 0, bytes_of("what a power cut left of the first entries"), &err));
    assert_ok(file_sync(file, &err));
    file_close(file);
    assert_ok(disk_sync_dir(rig->sim->host.disk, "/data/blobs", &err));

    assert_ok(store_rig_open(rig, &err));
    store_rig_crash(rig, SIM_POWER_CUT);
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, ".index"), 0);
}

static void bulk_is_written_once_and_survives_a_power_cut(void **state) {
    AUTO(store_rig) *rig = store_rig_new(test_seed());
    rig->options.bypass_bytes = 50000;
    rig->tails.limit_bytes = 8 * MIB;
    assert_ok(store_rig_open(rig, &err));
    commit_each(rig, 1, 100);
    uint64_t start_bytes = rig->sim->disk.written_bytes;
    for (int i = 0; i < 10; i++) {
        commit_each(rig, 1, 100);
        for (int j = 0; j < 10; j++) store_rig_append_value(rig, 0, 20000);
        store_rig_settle(rig);
    }
    assert_in_range(rig->sim->disk.written_bytes - start_bytes, 2000000, 2300000);
    commit_each(rig, 1, 100);
    AUTO(writer) before = content_of(rig, 0);
    store_rig_crash(rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(rig, &err));
    AUTO(writer) after = content_of(rig, 0);
    assert_bytes_equal(writer_result(&before), writer_result(&after));
}

static void data_without_its_checkpoint_is_left_alone(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 3, 100);
    store_rig_close(rig);
    remove_file(rig, "/data/checkpoint.db");
    remove_file(rig, "/data/checkpoint.db-wal");
    assert_fails(store_rig_open(rig, &err), ERR_DAMAGED, "checkpoint.db is missing");
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, ".data"), 1);
}

static void a_newer_journal_is_refused(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    store_rig_close(rig);
    sim_disk_flip_byte(&rig->sim->disk, "/data/journal/pool", 7);
    assert_fails(store_rig_open(rig, &err), ERR_UNSUPPORTED, "format version 254");
}

static void a_second_store_cannot_open_the_directory(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    struct store *second = NULL;
    assert_fails(store_open(&rig->options, &second, &err), ERR_BUSY, "another broker");
}

static void no_flipped_byte_of_a_blob_goes_unreported(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 3, 20);
    store_rig_close(rig);
    struct sim_disk *disk = &rig->sim->disk;
    AUTO_FREE char *path = mem_strdup(sim_disk_path(disk, ".data", 0));
    for (uint64_t pos = 0; pos < sim_disk_file_bytes(disk, path); pos++) {
        sim_disk_flip_byte(disk, path, pos);
        assert_ok(store_rig_open(rig, &err));
        AUTO(writer) content = {0};
        struct view view = partition_view(rig->partitions[0]);
        assert_fails(read_whole_view(&view, &content, &err), ERR_DAMAGED, ".data at pos");
        view_deinit(&view);
        store_rig_close(rig);
        sim_disk_flip_byte(disk, path, pos);
    }
}

static enum kafka_error try_append(struct store_rig *rig, int32_t sequence) {
    struct batch_header header = batch_header_plain(CODEC_NONE);
    header.producer_id = 7;
    header.producer_epoch = 0;
    header.base_sequence = sequence;
    static const uint8_t value[20000];
    AUTO(writer) batch = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &batch);
    batch_builder_append(&builder, 1, (struct bytes){0}, bytes_at(value, sizeof value));
    batch_builder_finish(&builder);
    enum kafka_error outcome = store_rig_append(rig, 0, writer_result(&batch));
    store_rig_settle(rig);
    return outcome;
}

static void a_full_disk_refuses_appends_until_a_trim_makes_room(void **state) {
    AUTO(store_rig) *rig = store_rig_new(test_seed());
    rig->sim->disk.faults.capacity_bytes = 4 * MIB;
    rig->segment_bytes = 200 * KIB;
    assert_ok(store_rig_open(rig, &err));
    int32_t count = 0;
    while (try_append(rig, count) == KAFKA_NONE) count++;
    store_rig_checkpoint(rig);
    while (try_append(rig, count) == KAFKA_NONE) count++;
    assert_int_equal(try_append(rig, count), KAFKA_STORAGE_ERROR);
    assert_in_range(count, 120, 200);

    store_rig_crash(rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(rig, &err));
    assert_int_equal(end_of(rig, 0), count);
    assert_int_equal(partition_trim(rig->partitions[0], count / 2, NULL), KAFKA_NONE);
    sim_host_run_for(rig->sim, 5000);
    assert_int_equal(try_append(rig, count), KAFKA_NONE);
}

static void the_journal_does_not_grow_into_the_reserve(void **state) {
    AUTO(store_rig) *rig = store_rig_new(test_seed());
    rig->sim->disk.faults.capacity_bytes = 6 * MIB;
    rig->options.journal_bytes = 8 * MIB;
    assert_ok(store_rig_open(rig, &err));
    for (int32_t count = 0; try_append(rig, count) == KAFKA_NONE;) count++;
    store_rig_checkpoint(rig);
    assert_int_equal(sim_disk_file_bytes(&rig->sim->disk, "/reserve"), rig->options.reserve_bytes);
    assert_true(store_disk_space(rig->store).free_bytes > 0);
    assert_int_equal(rig->sim->disk.failure_count, 0);
}

static void a_disk_that_others_fill_still_lets_a_log_be_deleted(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 100, 20000);
    store_rig_checkpoint(rig);
    rig->sim->disk.faults.capacity_bytes = sim_disk_file_bytes(&rig->sim->disk, "/data/");
    sim_host_run_for(rig->sim, 3000);
    assert_int_equal(try_append(rig, 0), KAFKA_STORAGE_ERROR);

    assert_int_equal(partition_trim(rig->partitions[0], 100, NULL), KAFKA_NONE);
    sim_host_run_for(rig->sim, 5000);
    assert_int_equal(try_append(rig, 1), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_int_equal(try_append(rig, 0), KAFKA_NONE);
    assert_int_equal(try_append(rig, 1), KAFKA_NONE);
}

static void a_producer_is_remembered_across_a_trim_and_a_restart(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    for (int32_t i = 0; i < 7; i++) assert_int_equal(try_append(rig, i), KAFKA_NONE);
    assert_int_equal(partition_trim(rig->partitions[0], 7, NULL), KAFKA_NONE);
    store_rig_close(rig);
    assert_ok(store_rig_open(rig, &err));
    assert_int_equal(try_append(rig, 2), KAFKA_NONE);
    assert_int_equal(try_append(rig, 1), KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_int_equal(end_of(rig, 0), 7);

    partition_expire_producers(rig->partitions[0], clock_wall_ms(rig->sim->host.clock) + 1);
    store_rig_settle(rig);
    store_rig_crash(rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(rig, &err));
    assert_int_equal(try_append(rig, 50), KAFKA_NONE);
}

static void only_an_unclean_start_after_os_durability_raises_epochs(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 2, 10);
    store_rig_crash(rig, SIM_POWER_CUT);
    rig->options.durability = STORE_OS;
    assert_ok(store_rig_open(rig, &err));
    store_rig_close(rig);
    assert_ok(store_rig_open(rig, &err));
    assert_int_equal(partition_bounds(rig->partitions[0]).leader_epoch, 0);

    store_rig_crash(rig, SIM_POWER_CUT);
    rig->options.durability = STORE_FSYNC;
    assert_ok(store_rig_open(rig, &err));
    commit_each(rig, 3, 10);
    store_rig_crash(rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(rig, &err));
    assert_int_equal(partition_bounds(rig->partitions[1]).leader_epoch, 1);
    AUTO(view) view = partition_view(rig->partitions[0]);
    assert_int_equal(view_epoch_end(&view, 0).offset, 2);
    assert_int_equal(view_epoch_end(&view, 1).offset, 5);
    assert_int_equal(view_epoch_end(&view, 2).offset, -1);
}

static void a_log_that_nothing_binds_is_deleted_by_the_start(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 3, 100);
    int64_t producer_id = store_new_producer_id(rig->store);
    store_rig_checkpoint(rig);
    store_rig_crash(rig, SIM_POWER_CUT);
    uint64_t dropped_id = TAKE(rig->log_ids[0]);
    assert_ok(store_rig_open(rig, &err));
    assert_true(rig->log_ids[0] > dropped_id);
    assert_true(store_new_producer_id(rig->store) > producer_id);
    store_rig_close(rig);
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/blobs/"), 0);

    rig->log_ids[0] = dropped_id;
    assert_fails(store_rig_open(rig, &err), ERR_DAMAGED, "neither checkpoint nor journal");
}

static void a_view_outlives_the_drop_of_its_partition(void **state) {
    AUTO(store_rig) *rig = open_rig(test_seed());
    commit_each(rig, 3, 100);
    AUTO(writer) before = content_of(rig, 0);
    struct view view = partition_view(rig->partitions[0]);
    partition_drop(rig->partitions[0]);
    assert_int_equal(try_append(rig, 0), KAFKA_NOT_LEADER_OR_FOLLOWER);
    store_rig_checkpoint(rig);
    AUTO(writer) after = {0};
    assert_ok(read_whole_view(&view, &after, &err));
    assert_bytes_equal(writer_result(&before), writer_result(&after));

    view_deinit(&view);
    sim_host_run_for(rig->sim, 3000);
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/blobs/"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_larger_than_the_journal_is_kept),
        cmocka_unit_test(a_start_reads_nothing_of_the_stored_data),
        cmocka_unit_test(a_bad_frame_that_was_synced_stops_the_start),
        cmocka_unit_test(a_bad_last_frame_is_the_torn_tail),
        cmocka_unit_test(a_missing_file_stops_the_start),
        cmocka_unit_test(a_torn_index_of_lost_batches_is_removed),
        cmocka_unit_test(bulk_is_written_once_and_survives_a_power_cut),
        cmocka_unit_test(data_without_its_checkpoint_is_left_alone),
        cmocka_unit_test(a_newer_journal_is_refused),
        cmocka_unit_test(a_second_store_cannot_open_the_directory),
        cmocka_unit_test(no_flipped_byte_of_a_blob_goes_unreported),
        cmocka_unit_test(a_full_disk_refuses_appends_until_a_trim_makes_room),
        cmocka_unit_test(the_journal_does_not_grow_into_the_reserve),
        cmocka_unit_test(a_disk_that_others_fill_still_lets_a_log_be_deleted),
        cmocka_unit_test(a_producer_is_remembered_across_a_trim_and_a_restart),
        cmocka_unit_test(only_an_unclean_start_after_os_durability_raises_epochs),
        cmocka_unit_test(a_log_that_nothing_binds_is_deleted_by_the_start),
        cmocka_unit_test(a_view_outlives_the_drop_of_its_partition),
        cmocka_unit_test(what_survives_a_crash_is_a_prefix_across_logs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
