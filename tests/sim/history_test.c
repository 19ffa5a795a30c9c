/* History at the edges that need a simulated machine: a short disk, and crashes at chosen moments.
 */
#include "blob/log_read.h"
#include "sim/history_rig.h"

enum { DAY_MS = 24 * 60 * 60 * 1000 };

static struct tier_rig *start_local(void) {
    struct tier_rig *rig = tier_rig_new(test_seed());
    rig->settings.bucket_url = NULL;
    rig->settings.topic_defaults.is_remote_storage_enabled = false;
    rig->settings.snapshot_undo_ms = DAY_MS;
    assert_ok(tier_rig_start(rig, &err));
    return rig;
}

static void add_topic(struct tier_rig *rig, const char *topic, int record_count) {
    tier_rig_create(rig, topic, NULL, NULL);
    tier_rig_fill(rig, topic, record_count, 50 * KIB);
}

static bool can_undelete(struct tier_rig *rig, const char *topic) {
    AUTO(history_call) call = {HISTORY_UNDELETE, .is_dry_run = true, .topic_name = bytes_of(topic)};
    history_rig_call(rig, &call);
    return call.outcome.code == ERR_NONE;
}

static void undo_snapshots_go_oldest_first_when_the_disk_is_short(void **state) {
    AUTO(tier_rig) *rig = start_local();
    add_topic(rig, "pinned", 10);
    history_rig_do(rig, (struct history_call){HISTORY_SNAPSHOT, .name = bytes_of("manual")});
    add_topic(rig, "empty", 0);
    add_topic(rig, "older", 20);
    add_topic(rig, "newer", 20);
    const char *const topics[] = {"pinned", "empty", "older", "newer"};
    for (size_t i = 0; i < COUNT_OF(topics); i++) tier_rig_delete(rig, topics[i]);
    sim_host_run_for(rig->sim, 40000);
    assert_int_equal(history_rig_snapshot_count(rig), 5);

    struct sim_disk *disk = &rig->sim->disk;
    disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume) + 100 * KIB;
    sim_host_run_for(rig->sim, 20000);

    require(!can_undelete(rig, "older"));
    require(can_undelete(rig, "newer") && can_undelete(rig, "empty") &&
            can_undelete(rig, "pinned"));
    assert_int_equal(history_rig_snapshot_count(rig), 4);
    assert_int_equal(tier_rig_metric(rig, "varve_disk_full"), 0);
}

static void scheduled_snapshots_leave_the_reserve_to_deletions(void **state) {
    AUTO(tier_rig) *rig = start_local();
    add_topic(rig, "kept", 10);
    tier_rig_stop(rig);
    rig->settings.snapshot_interval_ms = 100;
    assert_ok(tier_rig_start(rig, &err));
    struct sim_disk *disk = &rig->sim->disk;
    sim_host_run_for(rig->sim, 2000);
    disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume) + 200 * KIB;
    SIM_RUN_UNTIL(rig->sim, tier_rig_metric(rig, "varve_disk_full") == 1);
    sim_host_run_for(rig->sim, 200);
    size_t count = history_rig_snapshot_count(rig);

    sim_host_run_for(rig->sim, 20000);
    assert_int_equal(history_rig_snapshot_count(rig), count);

    disk->faults.capacity_bytes = 0;
    SIM_RUN_UNTIL(rig->sim, history_rig_snapshot_count(rig) > count);
}

static void an_undo_snapshot_lasts_a_day_across_a_restart(void **state) {
    AUTO(tier_rig) *rig = start_local();
    add_topic(rig, "t", 2);
    tier_rig_delete(rig, "t");
    tier_rig_crash(rig);
    rig->sim->executor.wall_offset_ms += DAY_MS - 10000;
    assert_ok(tier_rig_start(rig, &err));
    sim_host_run_for(rig->sim, 5000);
    require(can_undelete(rig, "t"));
    sim_host_run_for(rig->sim, 10000);
    require(!can_undelete(rig, "t"));
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/blobs/"), 0);
}

/* Between the freeze and the install the source drops the blob, so the replay does too. */
static void check_install_after_trim(struct tier_rig *rig) {
    struct partition *source = tier_rig_partition(rig, "t");
    AUTO(log_content) before = history_rig_read(rig, source);
    struct log_state draft;
    assert_ok(partition_copy(source, COPY_AND_FREEZE, &draft, &err));
    require(partition_trim(source, draft.offsets.end, NULL) == KAFKA_NONE);
    struct partition *copy = partition_install(partition_store(source), &draft);
    struct sim_signal done;
    store_sync(partition_store(source), sim_signal_task(&done, 0));
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    struct topic_change change = {TOPIC_CREATE, bytes_of("copy"), {{1}}, 1, 1, .partitions = &copy};
    struct topic_changes changes = {&change, 1, .done = sim_signal_task(&done, 0)};
    topics_change(history_rig_topics(rig), &changes);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    topic_changes_deinit(&changes);
    partition_unref(copy);

    tier_rig_crash(rig);
    assert_ok(tier_rig_start(rig, &err));
    sim_host_run_for(rig->sim, 3000);
    AUTO(log_content) after = history_rig_read(rig, tier_rig_partition(rig, "copy"));
    require(before.count > 0 && after.crc == before.crc);
}

static void a_replay_keeps_the_tail_of_a_blob_that_is_shared_later(void **state) {
    AUTO(tier_rig) *rig = start_local();
    tier_rig_create(rig, "t", NULL, NULL);
    tier_rig_fill(rig, "t", 5, 100);
    check_install_after_trim(rig);
}

static void a_replay_keeps_the_object_of_a_blob_that_is_shared_later(void **state) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", NULL, NULL);
    tier_rig_fill(rig, "t", 5, 100);
    tier_rig_await_eviction(rig, "t");
    check_install_after_trim(rig);
}

static void a_purge_waits_for_a_reader_and_outlives_a_crash(void **state) {
    AUTO(tier_rig) *rig = start_local();
    tier_rig_create(rig, "t", NULL, NULL);
    history_rig_append(rig, tier_rig_partition(rig, "t"), (struct numbered_batch){1, 3});
    struct view reader = tier_rig_view(rig, "t");
    struct history_call call = {HISTORY_DELETE, .topic_name = bytes_of("t"), .purges = true};
    struct sim_signal done;
    history_rig_begin(rig, &call, &done);
    require(!SIM_RUN_WITHIN(rig->sim, 5000, done.has_run));
    require(history_rig_find_record(rig, 2) != NULL);

    sim_host_crash(rig->sim);
    view_deinit(&reader);
    tier_rig_crash(rig);
    history_call_deinit(&call);
    assert_ok(tier_rig_start(rig, &err));
    sim_host_run_for(rig->sim, 5000);
    require(history_rig_find_record(rig, 2) == NULL);
    assert_int_equal(tier_rig_metric(rig, "varve_purges_unfinished"), 0);
}

struct first_batch {
    struct task task;
    struct view view;
    int64_t offset; /* To read from, and then that of the batch. */
    bool has_ended;
};

static void read_first_batch(struct task *task) {
    struct first_batch *read = CONTAINER_OF(task, struct first_batch, task);
    AUTO(view) view = TAKE(read->view);
    AUTO(log_scan) scan = log_scan_of(&view, (struct offset_range){read->offset, view.bounds.end});
    assert_ok(log_scan_next(&scan, &err));
    read->offset = scan.header.base_offset;
    read->has_ended = true;
}

static void a_read_across_a_cut_misleads_no_reader_of_a_fork(void **state) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", NULL, NULL);
    struct partition *partition = tier_rig_partition(rig, "t");
    for (uint64_t number = 1; number < 10; number += 3) {
        history_rig_append(rig, partition, (struct numbered_batch){number, 3});
    }
    tier_rig_await_eviction(rig, "t");
    struct bytes t = bytes_of("t");
    history_rig_do(rig,
                   (struct history_call){HISTORY_FORK, .topic_name = t, .name = bytes_of("f")});
    history_rig_do(rig, (struct history_call){HISTORY_CUT, .topic_name = t, .offsets = {3, 6}});
    AUTO(log_content) content = history_rig_read(rig, partition);
    assert_int_equal(content.count, 6);

    struct first_batch read = {task_on(TASK_ON_WORKER, read_first_batch), tier_rig_view(rig, "f"),
                               3};
    executor_post(rig->sim->host.executor, &read.task);
    SIM_RUN_UNTIL(rig->sim, read.has_ended);
    assert_int_equal(read.offset, 3);
}

static void a_cut_gives_up_on_a_transaction_that_stays_open(void **state) {
    AUTO(tier_rig) *rig = start_local();
    tier_rig_create(rig, "t", NULL, NULL);
    struct partition *partition = tier_rig_partition(rig, "t");
    history_rig_append(rig, partition, (struct numbered_batch){1, 3});
    history_rig_append(rig, partition, (struct numbered_batch){4, 3, .producer_id = 7});
    struct history_call call = {HISTORY_CUT, .topic_name = bytes_of("t"), .offsets = {2, 4}};
    history_rig_refuse(rig, call, ERR_BUSY, "open from offset 3");
    assert_int_equal(history_rig_snapshot_count(rig), 0);
    require(!partition_compaction_is_held(partition));

    call.offsets.end = 3;
    history_rig_do(rig, call);
    AUTO(log_content) content = history_rig_read(rig, partition);
    require(content.count == 5 && content.bounds.stable == 3);
}

static void bad_input_changes_nothing(void **state) {
    AUTO(tier_rig) *rig = start_local();
    add_topic(rig, "t", 3);
    struct bytes t = bytes_of("t");
    history_rig_do(rig, (struct history_call){HISTORY_SNAPSHOT, .name = bytes_of("s")});
    struct bytes internal = bytes_of(TOPIC_CONSUMER_OFFSETS);
    const struct {
        struct history_call call;
        enum error_code code;
        const char *text;
    } cases[] = {
        {{HISTORY_SNAPSHOT, .name = bytes_of("s")}, ERR_EXISTS, "exists already"},
        {{HISTORY_SNAPSHOT, .name = bytes_of("a/b")}, ERR_INVALID, "cannot be named"},
        {{HISTORY_SNAPSHOT, .name = bytes_of("auto-1")}, ERR_INVALID, "are kept for"},
        {{HISTORY_SNAPSHOT, .name = t, .topic_names = {&internal, 1}}, ERR_INVALID, "internal"},
        {{HISTORY_DROP_SNAPSHOT, .name = t}, ERR_NOT_FOUND, "does not exist"},
        {{HISTORY_FORK, .topic_name = t, .name = t}, ERR_EXISTS, "already exists"},
        {{HISTORY_FORK, .topic_name = t, .name = internal}, ERR_INVALID, "internal"},
        {{HISTORY_REWIND, .topic_name = t}, ERR_INVALID, "needs a snapshot"},
        {{HISTORY_REWIND, .topic_name = t, .point = {POINT_SNAPSHOT, t}},
         ERR_NOT_FOUND,
         "snapshot"},
        {{HISTORY_REWIND, .topic_name = t, .point = {POINT_TIME}}, ERR_INVALID, "earliest time"},
        {{HISTORY_REWIND, .topic_name = t, .point = {POINT_TIME, .wall_ms = INT64_MAX}},
         ERR_INVALID,
         "future"},
        {{HISTORY_REWIND, .topic_name = t, .point = {POINT_OFFSET, .offset = 3}},
         ERR_INVALID,
         "offsets 0 to 2"},
        {{HISTORY_CUT, .topic_name = t, .offsets = {1, 4}}, ERR_INVALID, "offsets 0 to 2"},
        {{HISTORY_CUT, .topic_name = t, .offsets = {2, 1}}, ERR_INVALID, "ends before"},
        {{HISTORY_CUT, .topic_name = t, .partition = 1}, ERR_NOT_FOUND, "only 0 to 0"},
        {{HISTORY_DELETE, .topic_name = t, .purges = true}, ERR_CONFLICT, "holds those records"},
        {{HISTORY_UNDELETE, .topic_name = t}, ERR_NOT_FOUND, "no deleted topic"},
    };
    sim_host_run_for(rig->sim, 40000);
    uint64_t written_bytes = rig->sim->disk.written_bytes;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        history_rig_refuse(rig, cases[i].call, cases[i].code, cases[i].text);
    }
    assert_int_equal(rig->sim->disk.written_bytes, written_bytes);
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(undo_snapshots_go_oldest_first_when_the_disk_is_short),
        cmocka_unit_test(scheduled_snapshots_leave_the_reserve_to_deletions),
        cmocka_unit_test(an_undo_snapshot_lasts_a_day_across_a_restart),
        cmocka_unit_test(a_replay_keeps_the_tail_of_a_blob_that_is_shared_later),
        cmocka_unit_test(a_replay_keeps_the_object_of_a_blob_that_is_shared_later),
        cmocka_unit_test(a_purge_waits_for_a_reader_and_outlives_a_crash),
        cmocka_unit_test(a_read_across_a_cut_misleads_no_reader_of_a_fork),
        cmocka_unit_test(a_cut_gives_up_on_a_transaction_that_stays_open),
        cmocka_unit_test(bad_input_changes_nothing),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
