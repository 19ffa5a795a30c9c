/* Upload, eviction, compaction and look-up of blobs that forks and snapshots share. */
#include "clean/lookup.h"
#include "history/history.h"
#include "sim/tier_rig.h"

static void run_call(struct tier_rig *rig, struct history_call call) {
    struct sim_signal done;
    call.done = sim_signal_task(&done, 0);
    history_submit(broker_services(rig->broker)->history, &call);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    if (call.outcome.code != ERR_NONE) test_fail("%s", call.outcome.text);
    history_call_deinit(&call);
}

static void take_snapshot(struct tier_rig *rig) {
    run_call(rig, (struct history_call){HISTORY_SNAPSHOT, .name = bytes_of("s")});
}

static void fork_topic(struct tier_rig *rig, enum point_kind kind) {
    run_call(rig, (struct history_call){HISTORY_FORK, .topic_name = bytes_of("t"),
                                        .name = bytes_of("fork"), .point = {kind, bytes_of("s")}});
}

static struct tier_rig *start_with_topic(const char *key, const char *value) {
    struct tier_rig *rig = tier_rig_new(test_seed());
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", key, value);
    return rig;
}

static struct writer fill(struct tier_rig *rig) {
    tier_rig_fill(rig, "t", 10, 1000);
    struct writer content = {0};
    assert_ok(tier_rig_read(rig, "t", &content, &err));
    return content;
}

static size_t file_count_later(struct tier_rig *rig, const char *suffix) {
    sim_host_run_for(rig->sim, 3000);
    return sim_disk_file_count(&rig->sim->disk, suffix);
}

/* The offset, or -1. */
static int64_t look_up(struct tier_rig *rig, const char *name, int key) {
    const struct services *services = broker_services(rig->broker);
    AUTO(topic) *topic = topics_find(services->topics, bytes_of(name));
    struct sim_signal done;
    struct lookup lookup = {topic, bytes_at(&key, sizeof key), LOOKUP_ANY_PARTITION,
                            sim_signal_task(&done, 0)};
    lookups_submit(services->lookups, &lookup);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    if (lookup.outcome.code != ERR_NONE) test_fail("%s", lookup.outcome.text);
    int64_t offset = lookup.is_found ? lookup.record.offset : -1;
    lookup_deinit(&lookup);
    return offset;
}

static void a_shared_blob_is_uploaded_once_and_stays_while_a_topic_wants_it_local(void **state) {
    AUTO(tier_rig) *rig = start_with_topic("local.retention.bytes", "-1");
    AUTO(writer) content = fill(rig);
    fork_topic(rig, POINT_NOW);
    tier_rig_configure(rig, "t", "local.retention.bytes", "0");
    size_t count = file_count_later(rig, ".data");
    require(count > 0 && sim_bucket_count(rig->bucket, "blobs/") == count);
    tier_rig_configure(rig, "fork", "local.retention.bytes", "0");
    assert_int_equal(file_count_later(rig, ".data"), 0);
    tier_rig_fill(rig, "t", 1, 10);
    tier_rig_delete(rig, "t");
    assert_ok(tier_rig_erase(rig, &err));
    tier_rig_require_content(rig, "fork", &content);
}

static void a_snapshot_keeps_nothing_on_the_disk_and_survives_a_restore(void **state) {
    AUTO(tier_rig) *rig = start_with_topic("local.retention.bytes", "-1");
    tier_rig_configure(rig, "t", "cleanup.policy", "compact");
    AUTO(writer) content = fill(rig);
    take_snapshot(rig);
    assert_int_equal(look_up(rig, "t", 3), 3);
    require(file_count_later(rig, ".data") > 0 && file_count_later(rig, ".keys") > 0);
    tier_rig_delete(rig, "t");
    assert_int_equal(file_count_later(rig, "/blobs/"), 0);
    tier_rig_stop(rig);

    AUTO(tier_rig) *next = tier_rig_beside(rig, "/next");
    next->settings.restore_mode = RESTORE_TAKE_OVER;
    assert_ok(tier_rig_start(next, &err));
    fork_topic(next, POINT_SNAPSHOT);
    tier_rig_require_content(next, "fork", &content);
    assert_int_equal(look_up(next, "fork", 3), 3);
    tier_rig_delete(next, "fork");
    run_call(next, (struct history_call){HISTORY_DROP_SNAPSHOT, .name = bytes_of("s")});
    sim_host_run_for(rig->sim, 2000);
    assert_ok(tier_rig_write_point(next, &err));
    assert_int_equal(file_count_later(next, "/next/blobs/"), 0);
    assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), 0);
}

static void a_snapshot_of_a_topic_that_is_not_tiered_stays_out_of_the_bucket(void **state) {
    AUTO(tier_rig) *rig = start_with_topic("remote.storage.enable", "false");
    AUTO(writer) content = fill(rig);
    take_snapshot(rig);
    tier_rig_delete(rig, "t");
    assert_ok(tier_rig_write_point(rig, &err));
    require(file_count_later(rig, ".data") > 0);
    assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), 0);
}

static uint64_t size_later(struct tier_rig *rig, const char *topic) {
    sim_host_run_for(rig->sim, 3000);
    AUTO(view) view = tier_rig_view(rig, topic);
    return view_size_bytes(&view);
}

static void compaction_and_look_up_follow_each_log_through_forks_and_rewinds(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(NULL, NULL);
    tier_rig_fill(rig, "t", 10, 1000);
    AUTO(writer) content = fill(rig);
    take_snapshot(rig);
    fork_topic(rig, POINT_NOW);
    tier_rig_fill(rig, "t", 10, 1000);
    tier_rig_configure(rig, "t", "cleanup.policy", "compact");
    require(size_later(rig, "t") < content.size * 6 / 10);
    tier_rig_require_content(rig, "fork", &content);
    assert_int_equal(look_up(rig, "t", 3), 23);

    tier_rig_configure(rig, "fork", "cleanup.policy", "compact");
    run_call(rig, (struct history_call){HISTORY_CUT, .topic_name = bytes_of("fork"),
                                        .offsets = {14, 15}});
    require(look_up(rig, "fork", 3) == 13 && look_up(rig, "fork", 4) < 14);
    run_call(rig, (struct history_call){HISTORY_REWIND, .topic_name = bytes_of("t"),
                                        .point = {POINT_SNAPSHOT, bytes_of("s")}});
    assert_int_equal(look_up(rig, "t", 4), 14);
    require(size_later(rig, "t") < content.size * 6 / 10);
    require(look_up(rig, "t", 4) == 14 && look_up(rig, "t", 10) == -1);
}

static void a_purge_ends_when_the_bucket_and_its_point_have_let_go(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(NULL, NULL);
    AUTO(writer) content = fill(rig);
    assert_ok(tier_rig_write_point(rig, &err));
    run_call(rig,
             (struct history_call){HISTORY_DELETE, .topic_name = bytes_of("t"), .purges = true});
    assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), 0);
    tier_rig_crash(rig);
    AUTO(tier_rig) *next = tier_rig_beside(rig, "/next");
    next->settings.restore_mode = RESTORE_TAKE_OVER;
    assert_ok(tier_rig_start(next, &err));
    AUTO(topic) *topic = topics_find(broker_services(next->broker)->topics, bytes_of("t"));
    require(topic == NULL);
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_blob_is_uploaded_once_and_stays_while_a_topic_wants_it_local),
        cmocka_unit_test(a_snapshot_keeps_nothing_on_the_disk_and_survives_a_restore),
        cmocka_unit_test(a_snapshot_of_a_topic_that_is_not_tiered_stays_out_of_the_bucket),
        cmocka_unit_test(compaction_and_look_up_follow_each_log_through_forks_and_rewinds),
        cmocka_unit_test(a_purge_ends_when_the_bucket_and_its_point_have_let_go),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
