/* Restore points, and brokers that start from them. */
#include "blob/object.h"
#include "catalog/catalog.h"
#include "sim/tier_rig.h"
#include "tier/requests.h"

static struct tier_rig *start_with_topic(uint64_t seed, int64_t interval_ms) {
    struct tier_rig *rig = tier_rig_new(seed);
    rig->settings.bucket_restore_point_interval_ms = interval_ms;
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", NULL, NULL);
    return rig;
}

static struct tier_rig *restorer(struct tier_rig *host, const char *dir, enum restore_mode mode) {
    struct tier_rig *rig = tier_rig_beside(host, dir);
    rig->settings.restore_mode = mode;
    return rig;
}

static struct writer content_of(struct tier_rig *rig, const char *topic) {
    struct writer content = {0};
    assert_ok(tier_rig_read(rig, topic, &content, &err));
    return content;
}

static struct log_bounds bounds_of(struct tier_rig *rig, const char *topic) {
    return partition_bounds(tier_rig_partition(rig, topic));
}

static uint64_t write_count(struct tier_rig *rig) {
    return rig->bucket->request_counts[BUCKET_PUT] + rig->bucket->request_counts[BUCKET_DELETE];
}

static void a_restore_has_the_point_and_downloads_no_record(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed(), INT64_MAX);
    const struct services *services = broker_services(rig->broker);
    struct uuid cluster_id = services->cluster_id;
    tier_rig_configure(rig, "t", "retention.bytes", "7000000");
    tier_rig_fill(rig, "t", 100, 3000);
    sim_host_run_until_idle(rig->sim);
    struct catalog_write write = {CATALOG_PUT_RECORD,
                                  .record = {"note", BYTES_LITERAL("a\0b"), bytes_of("c")}};
    assert_ok(catalog_commit(topics_catalog(services->topics), &write, 1, &err));
    assert_ok(tier_rig_write_point(rig, &err));
    AUTO(writer) content = content_of(rig, "t");
    struct point_status written = tier_point_status(services->tier);
    tier_rig_fill(rig, "t", 5, 10);
    tier_rig_create(rig, "later", NULL, NULL);
    int64_t producer_id = store_new_producer_id(services->store);
    tier_rig_crash(rig);

    AUTO(tier_rig) *next = restorer(rig, "/next", RESTORE_TAKE_OVER);
    uint64_t got_bytes = rig->bucket->got_bytes;
    assert_ok(tier_rig_start(next, &err));
    assert_int_equal(rig->bucket->got_bytes - got_bytes, written.metadata_bytes);
    services = broker_services(next->broker);
    assert_int_equal(tier_point_status(services->tier).restored_wall_ms, written.wall_ms);
    require(uuid_equal(services->cluster_id, cluster_id));
    require(store_new_producer_id(services->store) > producer_id);
    require(bounds_of(next, "t").leader_epoch > 0);
    tier_rig_require_content(next, "t", &content);
    AUTO(topic_list) topics = topics_list(services->topics);
    require(topics.count == 1 && topics.items[0]->config.retention_bytes == 7000000);
    sim_host_run_for(rig->sim, 2000);
    sim_host_run_until_idle(rig->sim);
    AUTO(arena) arena = {0};
    struct catalog_records notes;
    assert_ok(catalog_load_records(topics_catalog(services->topics), "note", &arena, &notes, &err));
    require(notes.count == 1 && bytes_equal(notes.items[0].key, write.record.key));
    assert_int_equal(sim_bucket_count(rig->bucket, "points/"), 1);
    assert_fails(tier_rig_start(rig, &err), ERR_CONFLICT, "which was restored from it");
}

static void a_clean_stop_loses_nothing_and_the_flag_may_stay(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed(), INT64_MAX);
    tier_rig_fill(rig, "t", 3, 10);
    tier_rig_stop(rig);
    AUTO(tier_rig) *next = restorer(rig, "/next", RESTORE_TAKE_OVER);
    assert_ok(tier_rig_start(next, &err));
    assert_int_equal(bounds_of(next, "t").end, 3);
    sim_host_run_for(rig->sim, 1000);
    tier_rig_fill(next, "t", 1, 10);
    AUTO(writer) content = content_of(next, "t");
    tier_rig_crash(next);
    assert_ok(tier_rig_start(next, &err));
    tier_rig_require_content(next, "t", &content);
}

static void a_transaction_that_was_open_is_aborted(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed(), INT64_MAX);
    tier_rig_append(rig, "t", (struct rig_record){1, 10, .producer_id = 5});
    tier_rig_append(rig, "t", (struct rig_record){2, 10});
    assert_ok(tier_rig_write_point(rig, &err));
    tier_rig_mark(rig, "t", 5, MARKER_COMMIT);
    tier_rig_crash(rig);
    AUTO(tier_rig) *next = restorer(rig, "/next", RESTORE_TAKE_OVER);
    assert_ok(tier_rig_start(next, &err));
    tier_rig_crash(next);
    assert_ok(tier_rig_start(next, &err));
    AUTO(view) view = tier_rig_view(next, "t");
    require(view.bounds.stable == 3 && view.bounds.end == 3);
    struct aborted_ranges aborted = {0};
    view_aborted(&view, (struct offset_range){0, 3}, &aborted);
    require(aborted.count == 1 && aborted.items[0].producer_id == 5);
    ARRAY_DEINIT(&aborted);
}

static void what_cannot_be_restored_is_refused_and_locks_no_one_out(void **state) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    AUTO(tier_rig) *next = restorer(rig, "/next", RESTORE_TAKE_OVER);
    assert_fails(tier_rig_start(next, &err), ERR_INVALID, "no broker has used it");
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_stop(rig);
    uint64_t count = write_count(rig);
    next->settings.restore_mode = RESTORE_NONE;
    assert_fails(tier_rig_start(next, &err), ERR_CONFLICT, "start with --restore");

    next->settings.restore_mode = RESTORE_TAKE_OVER;
    require(sim_bucket_count(rig->bucket, "points/") == 1);
    struct bytes root = sim_bucket_object(rig->bucket, "points/", 0)->content;
    uint8_t *byte = (uint8_t *)root.data + 8 + prng_index(&rig->prng, root.size - 8);
    *byte ^= 1;
    assert_fails(tier_rig_start(next, &err), ERR_DAMAGED, ".point: bad CRC");
    *byte ^= 1;
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/next/"), 0);
    rig->sim->disk.faults.failing_path = "/next/restoring";
    assert_fails(tier_rig_start(next, &err), ERR_IO, "restore into /next");
    assert_int_equal(write_count(rig), count);

    rig->sim->disk.faults.failing_path = "/next/catalog.db";
    require(!tier_rig_start(next, &(struct error){0}));
    rig->sim->disk.faults.failing_path = NULL;
    next->settings.restore_mode = RESTORE_NONE;
    assert_fails(tier_rig_start(next, &err), ERR_CONFLICT, "was interrupted");
    assert_fails(tier_rig_start(rig, &err), ERR_CONFLICT, "can no longer use it");
    sim_bucket_put(rig->bucket, sim_bucket_object(rig->bucket, "claims/0000000100000000-", 0)->key,
                   (struct bytes){0});
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_stop(rig);
    next->settings.restore_mode = RESTORE_TAKE_OVER;
    assert_ok(tier_rig_start(next, &err));
}

static void a_drill_changes_nothing_in_the_bucket_and_never_takes_it_over(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed(), INT64_MAX);
    tier_rig_fill(rig, "t", 10, 100);
    AUTO(writer) content = content_of(rig, "t");
    tier_rig_stop(rig);
    uint64_t count = write_count(rig);
    AUTO(tier_rig) *drill = restorer(rig, "/drill", RESTORE_READ_ONLY);
    assert_ok(tier_rig_start(drill, &err));
    tier_rig_require_content(drill, "t", &content);
    tier_rig_fill(drill, "t", 10, 100);
    assert_fails(tier_rig_write_point(drill, &err), ERR_INVALID, "--read-only");
    tier_rig_stop(drill);
    assert_ok(tier_rig_start(drill, &err));
    tier_rig_delete(drill, "t");
    sim_host_run_for(rig->sim, 5000);
    tier_rig_stop(drill);
    drill->settings.restore_mode = RESTORE_TAKE_OVER;
    assert_fails(tier_rig_start(drill, &err), ERR_CONFLICT, "was restored with --read-only");
    assert_int_equal(write_count(rig), count);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);
}

static void a_point_keeps_its_objects_until_the_next_or_until_points_are_off(void **state) {
    enum { NEXT_POINT, ERASURE, TURNED_OFF, WAY_COUNT };
    for (int way = 0; way < WAY_COUNT; way++) {
        AUTO(tier_rig) *rig = start_with_topic(test_seed(), INT64_MAX);
        tier_rig_fill(rig, "t", 10, 100);
        assert_ok(tier_rig_write_point(rig, &err));
        size_t count = sim_bucket_count(rig->bucket, "blobs/");
        tier_rig_fill(rig, "t", 10, 100);
        tier_rig_await_eviction(rig, "t");
        tier_rig_delete(rig, "t");
        sim_host_run_for(rig->sim, 4000);
        assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), count);
        if (way == NEXT_POINT) assert_ok(tier_rig_write_point(rig, &err));
        if (way == TURNED_OFF) {
            tier_rig_crash(rig);
            rig->settings.bucket_restore_point_interval_ms = -1;
            assert_ok(tier_rig_start(rig, &err));
        }
        if (way == ERASURE) {
            assert_ok(tier_rig_erase(rig, &err));
        } else {
            sim_host_run_for(rig->sim, 2000);
        }
        assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), 0);
        assert_int_equal(sim_bucket_count(rig->bucket, "points/"), way != TURNED_OFF);
    }
}

static void an_erasure_takes_strays_and_the_cache_or_says_why_not(void **state) {
    for (int64_t interval_ms = -1; interval_ms < 100000; interval_ms += 100000) {
        AUTO(tier_rig) *rig = tier_rig_new(test_seed());
        rig->settings.bucket_restore_point_interval_ms = interval_ms;
        rig->settings.bucket_sweep_grace_ms = INT32_MAX;
        assert_ok(tier_rig_start(rig, &err));
        tier_rig_create(rig, "t", NULL, NULL);
        tier_rig_fill(rig, "t", 10, 100);
        tier_rig_await_eviction(rig, "t");
        AUTO(writer) content = content_of(rig, "t");
        struct object_key stray = object_key(broker_services(rig->broker)->cluster_id, 7, 1);
        sim_bucket_put(rig->bucket, stray.text, bytes_of("x"));
        tier_rig_delete(rig, "t");
        rig->bucket->faults.refusal = ERR_DENIED;
        assert_fails(tier_rig_erase(rig, &err), ERR_DENIED, "refused");
        rig->bucket->faults.refusal = ERR_NONE;
        require(tier_rig_metric(rig, "varve_bucket_cache_bytes") > 0);
        assert_ok(tier_rig_erase(rig, &err));
        assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), 0);
        require(tier_rig_metric(rig, "varve_bucket_cache_bytes") == 0);
    }
}

static void a_topic_that_is_not_uploaded_comes_back_with_what_the_bucket_has(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed(), INT64_MAX);
    tier_rig_create(rig, "off", "remote.storage.enable", "false");
    tier_rig_fill(rig, "off", 4, 10);
    tier_rig_fill(rig, "t", 3, 10);
    tier_rig_await_eviction(rig, "t");
    AUTO(writer) content = content_of(rig, "t");
    tier_rig_append(rig, "t", (struct rig_record){1, 10, .producer_id = 5});
    tier_rig_await_eviction(rig, "t");
    tier_rig_configure(rig, "t", "remote.log.copy.disable", "true");
    tier_rig_mark(rig, "t", 5, MARKER_ABORT);
    size_t count = sim_bucket_count(rig->bucket, "blobs/");
    tier_rig_stop(rig);
    assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), count);

    AUTO(tier_rig) *next = restorer(rig, "/next", RESTORE_TAKE_OVER);
    assert_ok(tier_rig_start(next, &err));
    require(bounds_of(next, "off").start == 4 && bounds_of(next, "off").end == 4);
    tier_rig_require_content(next, "t", &content);
}

static void a_failing_bucket_holds_up_neither_the_disk_nor_a_stop(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed(), 200);
    sim_host_run_for(rig->sim, 500);
    rig->bucket->faults.stalls_puts = true;
    tier_rig_fill(rig, "t", 3, 10);
    sim_host_run_for(rig->sim, 500);
    rig->bucket->faults = (struct sim_bucket_faults){.failure_percent = 100};
    tier_rig_fill(rig, "t", 3, 10);
    tier_rig_delete(rig, "t");
    sim_host_run_for(rig->sim, 5000);
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, ".data"), 0);
    require(tier_point_status(broker_services(rig->broker)->tier).failure.code == ERR_UNAVAILABLE);
    rig->bucket->faults = (struct sim_bucket_faults){.is_stalled = true};
    struct sim_signal done;
    struct tier_request request = {sim_signal_task(&done, 0)};
    tier_write_point(broker_services(rig->broker)->tier, &request);
    require(!SIM_RUN_WITHIN(rig->sim, 1000, done.has_run));
    tier_dismiss_requests(broker_services(rig->broker)->tier);
    require(SIM_RUN_WITHIN(rig->sim, 1000, done.has_run) && request.outcome.code == ERR_STOPPING);
    int64_t start_ms = clock_now_ms(rig->sim->host.clock);
    tier_rig_stop(rig);
    require(clock_now_ms(rig->sim->host.clock) - start_ms < 4000);
}

/* One topic through the lives of many brokers. A record's timestamp tells it from any other. */
struct descent {
    ARRAY(int64_t) timestamps; /* By offset. */
    int64_t promised_end;      /* A point is known to reach this far. */
    int32_t epoch;
    int64_t producer_id;
};

static void work(struct descent *descent, struct tier_rig *rig, bool is_counted) {
    struct prng *prng = &rig->prng;
    tier_rig_fill(rig, "t", 1, (size_t)prng_between(prng, 1, 5000));
    if (is_counted) *ARRAY_PUSH(&descent->timestamps) = rig->timestamp;
    if (prng_chance(prng, 40)) tier_rig_roll(rig, "t");
    if (prng_chance(prng, 50)) {
        int64_t start = bounds_of(rig, "t").end - prng_between(prng, 1, 4);
        partition_trim(tier_rig_partition(rig, "t"), MAX(start, 0), NULL);
        sim_host_run_for(rig->sim, 5);
        store_request_checkpoint(broker_services(rig->broker)->store);
    }
    sim_host_run_for(rig->sim, prng_between(prng, 0, 80));
}

static void serve(struct descent *descent, struct tier_rig *rig) {
    for (int64_t left = prng_between(&rig->prng, 0, 15); left > 0; left--) {
        work(descent, rig, true);
        if (prng_chance(&rig->prng, 15) && tier_rig_write_point(rig, &(struct error){0})) {
            descent->promised_end = (int64_t)descent->timestamps.count;
        }
    }
    descent->epoch = bounds_of(rig, "t").leader_epoch;
    descent->producer_id = store_new_producer_id(broker_services(rig->broker)->store);
}

static void check_records(struct descent *descent, struct tier_rig *rig) {
    struct sim_bucket_faults faults = TAKE(rig->bucket->faults);
    sim_host_run_for(rig->sim, 100);
    struct log_bounds bounds = bounds_of(rig, "t");
    assert_in_range(bounds.end, descent->promised_end, descent->timestamps.count);
    AUTO(writer) content = content_of(rig, "t");
    int64_t offset = bounds.start;
    for (struct bytes left = writer_result(&content); left.size > 0;) {
        struct batch_header header;
        assert_ok(batch_header_parse(left, &header, &err));
        left = bytes_from(left, header.size);
        if (header.base_offset < bounds.start) continue;
        assert_int_equal(header.base_offset, offset);
        CHECK(descent->timestamps.items != NULL);
        assert_int_equal(header.max_timestamp, descent->timestamps.items[offset++]);
    }
    assert_int_equal(offset, bounds.end);
    descent->timestamps.count = (size_t)bounds.end;
    rig->bucket->faults = faults;
}

/* A claim of an earlier try may take effect late, and then looks like a rival's. */
static void note_failure(struct tier_rig *rig, const struct error *err, int try_count) {
    if (try_count >= 6) rig->bucket->faults.failure_percent = 0;
    bool is_passing = err->code == ERR_UNAVAILABLE || err->code == ERR_CONFLICT;
    if (!is_passing || try_count > 40) test_fail("try %d: %s", try_count, err->text);
}

/* The machine is lost, and so are some of the restores, at any step. */
static void restore_after_a_loss(struct tier_rig *old, struct tier_rig *next) {
    struct sim_host *sim = old->sim;
    tier_rig_crash(old);
    bool has_started = false;
    for (int try_count = 1; !has_started; try_count++) {
        if (prng_chance(&next->prng, 60)) {
            sim->disk.faults.crashing_call =
                sim->disk.call_count + (uint64_t)prng_between(&next->prng, 1, 220);
        }
        struct error err;
        has_started = tier_rig_start(next, &err);
        sim->disk.faults.crashing_call = 0;
        if (sim->has_crashed) {
            has_started = false;
            tier_rig_crash(next);
        } else if (!has_started) {
            note_failure(next, &err, try_count);
        }
    }
}

/* The old broker goes on dropping records, writing points and sweeping, and at last drops all. */
static void restore_beside(struct descent *descent, struct tier_rig *old, struct tier_rig *next) {
    struct error err;
    for (int try_count = 1;; try_count++) {
        tier_rig_begin_start(next);
        while (!next->started.has_run) work(descent, old, true);
        if (tier_rig_end_start(next, &err)) break;
        note_failure(next, &err, try_count);
    }
    check_records(descent, next);
    for (int i = 0; i < 5; i++) work(descent, old, false);
    tier_rig_delete(old, "t");
    sim_host_run_for(old->sim, 1500);
    require(!tier_rig_write_point(old, &err));
    tier_rig_stop(old);
}

static void every_restore_is_whole_whatever_fails_or_races(void **state) {
    static const char *const dirs[] = {"/first", "/second", "/third"};
    for (int run = 0; run < test_size(10, 600); run++) {
        AUTO(tier_rig) *host = start_with_topic(test_seed() + (uint64_t)run, 50);
        AUTO(tier_rig) *held = tier_rig_beside(host, "/unused");
        struct descent descent = {0};
        assert_ok(tier_rig_write_point(host, &err));
        host->bucket->page_keys_max = (size_t)prng_between(&host->prng, 1, 20);
        struct tier_rig *rig = host;
        for (size_t i = 0; i < COUNT_OF(dirs); i++) {
            host->bucket->faults = (struct sim_bucket_faults){
                .delay_ms_max = prng_between(&host->prng, 0, 2) * 10,
                .get_delay_ms = prng_between(&host->prng, 0, 2) * 30,
                .failure_percent = (int)prng_between(&host->prng, 0, 2) * 5,
            };
            serve(&descent, rig);
            struct tier_rig *next = restorer(host, dirs[i], RESTORE_TAKE_OVER);
            next->settings.bucket_restore_point_interval_ms = 50;
            next->timestamp = rig->timestamp + 100000;
            if (prng_chance(&host->prng, 50)) {
                restore_after_a_loss(rig, next);
            } else {
                restore_beside(&descent, rig, next);
            }
            tier_rig_cleanup(&held);
            rig = held = next;
            check_records(&descent, rig);
            require(bounds_of(rig, "t").leader_epoch > descent.epoch);
            require(store_new_producer_id(broker_services(rig->broker)->store) >
                    descent.producer_id);
        }
        host->bucket->faults = (struct sim_bucket_faults){0};
        tier_rig_delete(rig, "t");
        sim_host_run_for(host->sim, 1500);
        assert_ok(tier_rig_erase(rig, &err));
        assert_int_equal(sim_bucket_count(host->bucket, "blobs/"), 0);
        ARRAY_DEINIT(&descent.timestamps);
    }
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restore_has_the_point_and_downloads_no_record),
        cmocka_unit_test(a_clean_stop_loses_nothing_and_the_flag_may_stay),
        cmocka_unit_test(a_transaction_that_was_open_is_aborted),
        cmocka_unit_test(what_cannot_be_restored_is_refused_and_locks_no_one_out),
        cmocka_unit_test(a_drill_changes_nothing_in_the_bucket_and_never_takes_it_over),
        cmocka_unit_test(a_point_keeps_its_objects_until_the_next_or_until_points_are_off),
        cmocka_unit_test(an_erasure_takes_strays_and_the_cache_or_says_why_not),
        cmocka_unit_test(a_topic_that_is_not_uploaded_comes_back_with_what_the_bucket_has),
        cmocka_unit_test(a_failing_bucket_holds_up_neither_the_disk_nor_a_stop),
        cmocka_unit_test(every_restore_is_whole_whatever_fails_or_races),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
