/* Upload, eviction, deletion and claims, one behaviour at a time. */
#include "blob/blob.h"
#include "sim/tier_rig.h"
#include "support/cut.h"
#include "tier/offsets.h"

#define EVICTED_BYTES "varve_tier_bytes{place=\"bucket\"}"
#define PENDING_BYTES "varve_tier_bytes{place=\"disk\"}"

static struct tier_rig *start_with_topic(uint64_t seed) {
    struct tier_rig *rig = tier_rig_new(seed);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", NULL, NULL);
    return rig;
}

/* Adds blobs, and gives all that the topic then holds. */
static struct writer add_blobs(struct tier_rig *rig, int count) {
    for (int i = 0; i < count; i++) {
        tier_rig_fill(rig, "t", 10, 3000);
        tier_rig_roll(rig, "t");
    }
    struct writer content = {0};
    assert_ok(tier_rig_read(rig, "t", &content, &err));
    return content;
}

static size_t object_count(struct tier_rig *rig) {
    return sim_bucket_count(rig->bucket, "blobs/");
}

static size_t data_file_count(struct tier_rig *rig) {
    return sim_disk_file_count(&rig->sim->disk, ".data");
}

static bool holds_within(struct tier_rig *rig, int64_t limit_ms, size_t (*count)(struct tier_rig *),
                         size_t wanted) {
    for (int64_t ms = 0; ms < limit_ms && count(rig) != wanted; ms += 10) {
        sim_host_run_for(rig->sim, 10);
    }
    return count(rig) == wanted;
}

static void evicted_records_read_the_same_also_after_a_crash(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    AUTO(writer) content = add_blobs(rig, 3);
    tier_rig_await_eviction(rig, "t");
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/blobs/"), 0);
    assert_memory_equal(sim_bucket_object(rig->bucket, "blobs/", 0)->content.data, "VRVO\0\0\0\1",
                        8);
    tier_rig_require_content(rig, "t", &content);

    tier_rig_crash(rig);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);
    sim_host_run_for(rig->sim, 2000);
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/blobs/"), 0);
    require(tier_rig_metric(rig, EVICTED_BYTES) == (double)content.size);
    assert_int_equal(sim_bucket_count(rig->bucket, "claims/"), 1);
    tier_rig_require_content(rig, "t", &content);
}

static void a_quiet_partition_is_uploaded_within_the_interval(void **state) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    rig->settings.bucket_upload_interval_ms = 5000;
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", "local.retention.bytes", "-2");
    tier_rig_create(rig, "off", "remote.storage.enable", "false");
    tier_rig_fill(rig, "off", 1, 10);
    tier_rig_fill(rig, "t", 1, 10);
    sim_host_run_for(rig->sim, 4000);
    assert_int_equal(object_count(rig), 0);
    require(tier_rig_metric(rig, "varve_tier_upload_lag_seconds") > 3.5);
    require(holds_within(rig, 1150, object_count, 1));
    sim_host_run_for(rig->sim, 6000);
    assert_int_equal(object_count(rig), 1);
    assert_int_equal(data_file_count(rig), 2);
    require(tier_rig_metric(rig, "varve_tier_upload_lag_seconds") == 0);
}

static void require_offsets(struct tier_rig *rig, int64_t local_start, int64_t uploaded_end) {
    sim_host_run_for(rig->sim, 3000);
    AUTO(view) view = tier_rig_view(rig, "t");
    assert_int_equal(tier_local_start(&view), local_start);
    assert_int_equal(tier_uploaded_end(&view), uploaded_end);
}

static void local_retention_bounds_the_disk_and_retention_the_bucket(void **state) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    rig->settings.bucket_upload_interval_ms = -1;
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", "local.retention.bytes", "-1");
    AUTO(writer) content = add_blobs(rig, 5);
    tier_rig_fill(rig, "t", 1, 10);
    require_offsets(rig, 0, 50);
    tier_rig_configure(rig, "t", "local.retention.bytes", "70000");
    require_offsets(rig, 20, 50);
    uint64_t get_count = rig->bucket->request_counts[BUCKET_GET];
    tier_rig_configure(rig, "t", "retention.bytes", "100000");
    require_offsets(rig, 20, 50);
    assert_int_equal(object_count(rig), 4);
    tier_rig_configure(rig, "t", "local.retention.ms", "1000");
    require_offsets(rig, 51, 51);
    tier_rig_configure(rig, "t", "retention.ms", "1000");
    require(holds_within(rig, 3000, object_count, 0));
    assert_int_equal(rig->bucket->request_counts[BUCKET_GET], get_count);
}

static void a_short_disk_evicts_the_oldest_early_and_only_what_is_uploaded(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    tier_rig_configure(rig, "t", "local.retention.bytes", "-1");
    AUTO(writer) content = add_blobs(rig, 20);
    require_offsets(rig, 0, 200);
    struct sim_disk *disk = &rig->sim->disk;
    uint64_t used_bytes = sim_volume_used_bytes(disk->volume);
    disk->faults.capacity_bytes = used_bytes + used_bytes / 9;
    sim_host_run_for(rig->sim, 3000);
    {
        AUTO(view) view = tier_rig_view(rig, "t");
        assert_in_range(tier_local_start(&view), 10, 150);
        require(blob_is_evicted(blob_of(view_extent(&view, 0)->blob)));
    }
    tier_rig_require_content(rig, "t", &content);

    rig->bucket->faults.refusal = ERR_UNAVAILABLE;
    tier_rig_fill(rig, "t", 1, 100);
    sim_host_run_for(rig->sim, 500);
    disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume) / 2;
    require_offsets(rig, 200, 200);
    assert_int_equal(data_file_count(rig), 1);
    disk->faults.capacity_bytes = 0;
}

static void in_an_outage_local_data_is_served_and_uploads_catch_up(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    rig->bucket->faults.refusal = ERR_UNAVAILABLE;
    AUTO(writer) content = add_blobs(rig, 3);
    require_offsets(rig, 0, 0);
    require(tier_rig_metric(rig, "varve_tier_failing") == 1);
    require(tier_rig_metric(rig, PENDING_BYTES) == (double)content.size);
    tier_rig_crash(rig);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);

    tier_rig_stop(rig);
    rig->bucket->faults = (struct sim_bucket_faults){.is_stalled = true};
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);
    rig->bucket->faults.is_stalled = false;
    require_offsets(rig, 30, 30);
    require(tier_rig_metric(rig, "varve_tier_failing") == 0);

    rig->bucket->faults.refusal = ERR_UNAVAILABLE;
    AUTO(writer) none = {0};
    assert_fails(tier_rig_read(rig, "t", &none, &err), ERR_UNAVAILABLE, "sim://bucket");
    rig->bucket->faults.refusal = ERR_NONE;
    tier_rig_require_content(rig, "t", &content);
}

static void a_first_start_needs_the_bucket_and_later_ones_do_not(void **state) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    rig->bucket->faults.refusal = ERR_DENIED;
    assert_fails(tier_rig_start(rig, &err), ERR_DENIED, "sim://bucket: refused");
    rig->bucket->faults.refusal = ERR_NONE;
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_crash(rig);
    rig->bucket->faults.refusal = ERR_UNAVAILABLE;
    assert_ok(tier_rig_start(rig, &err));
}

static void require_damage(struct tier_rig *rig, struct writer *content, const char *cause) {
    tier_rig_stop(rig); /* Empties the cache. */
    assert_ok(tier_rig_start(rig, &err));
    AUTO(writer) found = {0};
    assert_fails(tier_rig_read(rig, "t", &found, &err), ERR_DAMAGED, cause);
    require(found.size < content->size);
    assert_bytes_equal(writer_result(&found), bytes_slice(writer_result(content), 0, found.size));
}

static void a_missing_short_corrupt_or_swapped_object_is_an_error(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    AUTO(writer) content = add_blobs(rig, 3);
    tier_rig_await_eviction(rig, "t");
    AUTO_FREE char *key = mem_strdup(sim_bucket_object(rig->bucket, "blobs/", 1)->key);
    struct bytes good = bytes_copy(sim_bucket_object(rig->bucket, key, 0)->content);
    /* The object's own header, a batch's offset, which no CRC of Kafka's covers, and any byte. */
    size_t places[] = {0, 7, OBJECT_HEADER_BYTES + BLOB_HEADER_BYTES + 7,
                       prng_index(&rig->prng, good.size * 9 / 10)};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        ((uint8_t *)sim_bucket_object(rig->bucket, key, 0)->content.data)[places[i]] ^= 1;
        require_damage(rig, &content, "bad CRC of the block");
        sim_bucket_put(rig->bucket, key, good);
    }
    sim_bucket_object(rig->bucket, key, 0)->content.size = good.size / 2;
    require_damage(rig, &content, "ends early");
    sim_bucket_put(rig->bucket, key, good);

    struct bytes other = sim_bucket_object(rig->bucket, "blobs/", 0)->content;
    memcpy((uint8_t *)sim_bucket_object(rig->bucket, key, 0)->content.data, other.data,
           MIN(other.size, good.size));
    require_damage(rig, &content, "bad CRC of the block");
    sim_bucket_put(rig->bucket, key, (struct bytes){0});
    require_damage(rig, &content, key);

    sim_bucket_put(rig->bucket, key, good);
    bytes_free(&good);
    tier_rig_require_content(rig, "t", &content);
}

static uint64_t size_of(struct tier_rig *rig) {
    AUTO(view) view = tier_rig_view(rig, "t");
    return view_size_bytes(&view);
}

static void cuts_and_compaction_work_on_what_is_only_in_the_bucket(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    AUTO(writer) content = add_blobs(rig, 4);
    size_t batch_bytes = content.size / 40;
    tier_rig_await_eviction(rig, "t");
    struct sim_signal done;
    struct cut cut = {{5, 23}, sim_signal_task(&done, 0)};
    partition_cut(tier_rig_partition(rig, "t"), &cut);
    SIM_RUN_UNTIL(rig->sim, done.has_run);
    assert_int_equal(cut.outcome.code, ERR_NONE);
    assert_int_equal(size_of(rig), 22 * batch_bytes);

    tier_rig_configure(rig, "t", "cleanup.policy", "compact");
    sim_host_run_for(rig->sim, 5000);
    require(size_of(rig) < 11 * batch_bytes);
    AUTO(writer) left = {0};
    assert_ok(tier_rig_read(rig, "t", &left, &err));
    assert_bytes_equal(bytes_from(writer_result(&left), left.size - 10 * batch_bytes),
                       bytes_from(writer_result(&content), 30 * batch_bytes));
    AUTO(view) view = tier_rig_view(rig, "t");
    assert_int_equal(object_count(rig), view_extent_count(&view));
    assert_int_equal(data_file_count(rig), 0);
}

static void
a_topic_deleted_in_an_upload_or_compaction_leaves_no_object_after_a_crash(void **state) {
    for (int run = 0; run < test_size(12, 300); run++) {
        AUTO(tier_rig) *rig = start_with_topic(test_seed() + (uint64_t)run);
        struct sim_bucket *bucket = rig->bucket;
        bucket->faults.stalls_puts = run % 2 == 0;
        AUTO(writer) content = add_blobs(rig, 3);
        if (bucket->faults.stalls_puts) {
            /* The start's restore point may have finished one more blob. */
            AUTO(view) view = tier_rig_view(rig, "t");
            assert_in_range(view_extent_count(&view), 3, 4);
            require(holds_within(rig, 1000, object_count, view_extent_count(&view)));
        } else {
            tier_rig_await_eviction(rig, "t");
            bucket->faults = (struct sim_bucket_faults){.delay_ms_max = 10, .failure_percent = 5};
            uint64_t get_count = bucket->request_counts[BUCKET_GET];
            rig->settings.bucket_cache_bytes = 16 * KIB;
            tier_rig_stop(rig);
            assert_ok(tier_rig_start(rig, &err));
            tier_rig_configure(rig, "t", "cleanup.policy", "compact");
            SIM_RUN_UNTIL(rig->sim, bucket->request_counts[BUCKET_GET] > get_count);
            sim_host_run_for(rig->sim, prng_between(&rig->prng, 0, 300));
        }
        tier_rig_delete(rig, "t");
        sim_host_run_for(rig->sim,
                         prng_between(&rig->prng, 0, 1) * prng_between(&rig->prng, 0, 1500));
        tier_rig_crash(rig);
        bucket->faults.stalls_puts = false;
        assert_ok(tier_rig_start(rig, &err));
        sim_host_run_for(rig->sim, SIM_BUCKET_LATE_MS_MAX);
        require(holds_within(rig, 10000, object_count, 0));
        require(holds_within(rig, 2000, data_file_count, 0));
    }
}

static void the_sweep_waits_for_its_grace_and_spares_what_is_not_its_own(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    AUTO(writer) content = add_blobs(rig, 5);
    tier_rig_await_eviction(rig, "t");
    struct uuid cluster_id = broker_services(rig->broker)->cluster_id;
    tier_rig_stop(rig);
    struct object_key stray = object_key(cluster_id, 7, 1);
    struct object_key later = object_key(cluster_id, 7, 1000);
    struct object_key foreign = object_key((struct uuid){{1}}, 7, 1);
    AUTO_FREE char *odd = mem_format("%s.copy", stray.text);
    const char *keys[] = {stray.text, later.text, foreign.text, odd, "claims/notes.txt"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) sim_bucket_put(rig->bucket, keys[i], bytes_of("x"));
    size_t count = object_count(rig);

    rig->bucket->page_keys_max = 2;
    rig->settings.bucket_sweep_grace_ms = 4000;
    assert_ok(tier_rig_start(rig, &err));
    sim_host_run_for(rig->sim, 3900);
    assert_int_equal(object_count(rig), count);
    sim_host_run_for(rig->sim, 2000);
    assert_int_equal(object_count(rig), count - 1);
    for (size_t i = 1; i < COUNT_OF(keys); i++)
        require(sim_bucket_count(rig->bucket, keys[i]) == 1);
    tier_rig_require_content(rig, "t", &content);
}

static uint64_t write_count(struct tier_rig *rig) {
    return rig->bucket->request_counts[BUCKET_PUT] + rig->bucket->request_counts[BUCKET_DELETE];
}

static void a_second_broker_is_refused_and_changes_nothing(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    AUTO(writer) content = add_blobs(rig, 2);
    tier_rig_await_eviction(rig, "t");
    tier_rig_stop(rig);
    AUTO(tier_rig) *other = tier_rig_beside(rig, "/other");
    uint64_t count = write_count(rig);
    for (int i = 0; i < 2; i++) {
        assert_fails(tier_rig_start(other, &err), ERR_CONFLICT, "belongs to another broker");
    }
    assert_int_equal(write_count(rig), count);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);
}

static void of_two_brokers_that_start_at_once_at_most_one_wins(void **state) {
    for (int run = 0; run < test_size(15, 500); run++) {
        AUTO(tier_rig) *a = tier_rig_new(test_seed() + (uint64_t)run);
        AUTO(tier_rig) *b = tier_rig_beside(a, "/other");
        a->bucket->faults.delay_ms_max = 50;
        tier_rig_begin_start(a);
        sim_host_run_for(a->sim, prng_between(&a->prng, 0, 80));
        tier_rig_begin_start(b);
        struct error failure;
        bool has_a_won = tier_rig_end_start(a, &failure);
        bool has_b_won = tier_rig_end_start(b, &failure);
        require(!has_a_won || !has_b_won);
        tier_rig_stop(a);
        tier_rig_stop(b);
        if (has_a_won || has_b_won) {
            assert_ok(tier_rig_start(has_b_won ? b : a, &err));
            continue;
        }
        /* While `a` was stopped, `b` may have tried again and won. The bucket is never nobody's. */
        bool has_a_started = tier_rig_start(a, &failure);
        require(tier_rig_start(b, &failure) != has_a_started);
    }
}

static void copy_data_dir(struct tier_rig *rig) {
    struct disk *disk = rig->sim->host.disk;
    AUTO(arena) arena = {0};
    ARRAY(const char *) paths = {0};
    for (const char *path;
         (path = sim_disk_path(&rig->sim->disk, "/data/", paths.count)) != NULL;) {
        *ARRAY_PUSH(&paths) = arena_format(&arena, "%s", path);
    }
    assert_ok(disk_make_dir(disk, "/copy/journal", &err) &&
              disk_make_dir(disk, "/copy/blobs", &err));
    ARRAY_EACH(path, &paths) {
        const struct sim_content *content = &sim_volume_find(rig->sim->disk.volume, *path)->content;
        uint8_t *data = arena_alloc_raw(&arena, content->cached.size);
        size_t size = sim_content_read(content, 0, data, content->cached.size);
        const char *to = arena_format(&arena, "/copy%s", *path + strlen("/data"));
        AUTO(file) *file = NULL;
        assert_ok(disk_open(disk, to, FILE_CREATE, &file, &err));
        assert_ok(size == 0 || file_write(file, 0, bytes_at(data, size), &err));
    }
    ARRAY_DEINIT(&paths);
}

static void a_copy_of_the_data_directory_is_refused_once_the_original_has_gone_on(void **state) {
    enum { RESTARTED, EVICTED, LEFT_IDLE, WAY_COUNT };
    for (int way = 0; way < WAY_COUNT; way++) {
        AUTO(tier_rig) *rig = tier_rig_new(test_seed());
        rig->settings.bucket_upload_interval_ms = -1;
        rig->settings.retention_check_interval_ms = rig->settings.cleaner_backoff_ms = 15000;
        assert_ok(tier_rig_start(rig, &err));
        tier_rig_create(rig, "t", NULL, NULL);
        sim_host_run_for(rig->sim, 5000);
        sim_host_run_until_idle(rig->sim);
        if (way == RESTARTED) tier_rig_stop(rig);
        copy_data_dir(rig);
        if (way == RESTARTED) assert_ok(tier_rig_start(rig, &err));
        if (way == LEFT_IDLE) sim_host_run_for(rig->sim, 11 * 60 * 1000);
        if (way == EVICTED) {
            AUTO(writer) content = add_blobs(rig, 1);
            tier_rig_await_eviction(rig, "t");
        }
        tier_rig_stop(rig);
        AUTO(tier_rig) *copy = tier_rig_beside(rig, "/copy");
        uint64_t count = write_count(rig);
        assert_fails(tier_rig_start(copy, &err), ERR_CONFLICT, "a later state of this data");
        assert_int_equal(write_count(rig), count);
    }
}

static void a_broker_whose_copy_has_taken_over_neither_evicts_nor_deletes(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    AUTO(writer) content = add_blobs(rig, 2);
    sim_host_run_for(rig->sim, 3000);
    sim_host_run_until_idle(rig->sim);
    copy_data_dir(rig);
    AUTO(tier_rig) *copy = tier_rig_beside(rig, "/copy");
    assert_ok(tier_rig_start(copy, &err));

    tier_rig_delete(rig, "t");
    tier_rig_create(rig, "t", NULL, NULL);
    AUTO(writer) newer = add_blobs(rig, 1);
    sim_host_run_for(rig->sim, 5000);
    require(tier_rig_metric(rig, "varve_tier_failing") == 1);
    require(tier_rig_metric(rig, EVICTED_BYTES) == 0);
    tier_rig_require_content(rig, "t", &newer);
    tier_rig_require_content(copy, "t", &content);
    tier_rig_stop(rig);
    assert_fails(tier_rig_start(rig, &err), ERR_CONFLICT, "belongs to another broker");
}

static void the_bucket_may_change_only_while_nothing_is_evicted(void **state) {
    AUTO(tier_rig) *rig = start_with_topic(test_seed());
    tier_rig_configure(rig, "t", "local.retention.bytes", "-1");
    AUTO(writer) content = add_blobs(rig, 2);
    require_offsets(rig, 0, 20);
    tier_rig_stop(rig);
    const char *url = TAKE(rig->settings.bucket_url);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);
    tier_rig_stop(rig);

    rig->settings.bucket_url = url;
    sim_bucket_free(rig->bucket);
    struct sim_bucket *second = rig->bucket = sim_bucket_new(rig->sim, 1);
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_configure(rig, "t", "local.retention.bytes", "0");
    tier_rig_await_eviction(rig, "t");
    tier_rig_require_content(rig, "t", &content);
    tier_rig_stop(rig);

    rig->bucket = sim_bucket_new(rig->sim, 2);
    assert_fails(tier_rig_start(rig, &err), ERR_CONFLICT, "blobs are only in the bucket that was");
    assert_int_equal(write_count(rig), 0);
    sim_bucket_free(rig->bucket);
    rig->bucket = second;
    rig->settings.bucket_url = NULL;
    assert_fails(tier_rig_start(rig, &err), ERR_INVALID, "only in a bucket; set bucket.url");
    rig->settings.bucket_url = second->url = "sim://renamed";
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_require_content(rig, "t", &content);
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evicted_records_read_the_same_also_after_a_crash),
        cmocka_unit_test(a_quiet_partition_is_uploaded_within_the_interval),
        cmocka_unit_test(local_retention_bounds_the_disk_and_retention_the_bucket),
        cmocka_unit_test(a_short_disk_evicts_the_oldest_early_and_only_what_is_uploaded),
        cmocka_unit_test(in_an_outage_local_data_is_served_and_uploads_catch_up),
        cmocka_unit_test(a_first_start_needs_the_bucket_and_later_ones_do_not),
        cmocka_unit_test(a_missing_short_corrupt_or_swapped_object_is_an_error),
        cmocka_unit_test(cuts_and_compaction_work_on_what_is_only_in_the_bucket),
        cmocka_unit_test(a_topic_deleted_in_an_upload_or_compaction_leaves_no_object_after_a_crash),
        cmocka_unit_test(the_sweep_waits_for_its_grace_and_spares_what_is_not_its_own),
        cmocka_unit_test(a_second_broker_is_refused_and_changes_nothing),
        cmocka_unit_test(of_two_brokers_that_start_at_once_at_most_one_wins),
        cmocka_unit_test(a_copy_of_the_data_directory_is_refused_once_the_original_has_gone_on),
        cmocka_unit_test(a_broker_whose_copy_has_taken_over_neither_evicts_nor_deletes),
        cmocka_unit_test(the_bucket_may_change_only_while_nothing_is_evicted),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
