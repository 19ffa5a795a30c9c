/* Readers of evicted records through the cache. As fetches do, they give up after a wait. */
#include "blob/log_read.h"
#include "blob/remote.h"
#include "sim/tier_rig.h"

enum { WAIT_MS = 500, NAP_MS = 5, CONSUMER_COUNT_MAX = 16 };

struct consumer {
    struct tier_rig *rig;
    struct task task;
    const struct view *view;
    struct bytes content; /* Of the log, whose batches have one size and one record. */
    int read_count;       /* At random offsets. 0 to read all of it in order. */
    int64_t wait_ms;
    struct remote_client client;
    bool is_woken, has_ended;
    int empty_count;
};

static void on_download(struct remote_client *client) {
    CONTAINER_OF(client, struct consumer, client)->is_woken = true;
}

/* Gives the offset after what it has read and checked. */
static int64_t try_read(struct consumer *consumer, int64_t offset) {
    const struct view *view = consumer->view;
    struct remote_reader reader = {&consumer->client, offset};
    struct read_mode mode = {.reader = &reader};
    struct read_plan plan;
    struct error failure;
    if (!log_read_plan(view, (struct offset_range){offset, view->bounds.end}, mode, &plan,
                       &failure)) {
        if (failure.code == ERR_UNAVAILABLE) remote_reader_finish(&reader);
        require(failure.code == ERR_PENDING || failure.code == ERR_UNAVAILABLE);
        return offset;
    }
    size_t capacity = MAX(plan.least_bytes, 32 * KIB);
    AUTO_FREE uint8_t *buffer = mem_alloc_raw(capacity);
    struct read_result result;
    assert_ok(log_read(view, &plan, mode, buffer, capacity, &result, &err));
    remote_reader_finish(&reader);
    size_t pos = consumer->content.size / (size_t)view->bounds.end * (size_t)offset;
    require(result.size > 0);
    assert_bytes_equal(bytes_at(buffer, result.size),
                       bytes_slice(consumer->content, pos, result.size));
    return result.end_offset;
}

static int64_t fetch(struct consumer *consumer, int64_t offset) {
    struct clock *clock = consumer->rig->sim->host.clock;
    int64_t end_ms = clock_now_ms(clock) + consumer->wait_ms;
    int64_t next = try_read(consumer, offset);
    while (next == offset && clock_now_ms(clock) < end_ms) {
        remote_client_rest(&consumer->client);
        while (!TAKE(consumer->is_woken) && clock_now_ms(clock) < end_ms) {
            clock_sleep_us(clock, (int64_t)NAP_MS * 1000);
        }
        next = try_read(consumer, offset);
    }
    remote_client_leave(&consumer->client);
    consumer->empty_count += next == offset;
    clock_sleep_us(clock, next == offset ? NAP_MS * 1000 : 500);
    return next;
}

static void consume(struct task *task) {
    struct consumer *consumer = CONTAINER_OF(task, struct consumer, task);
    int64_t end = consumer->view->bounds.end;
    for (int64_t offset = 0; consumer->read_count == 0 && offset < end;) {
        offset = fetch(consumer, offset);
    }
    for (int i = 0; i < consumer->read_count; i++) {
        int64_t offset = prng_between(&consumer->rig->prng, 0, end - 1);
        bool gives_up = prng_chance(&consumer->rig->prng, 10);
        while (fetch(consumer, offset) == offset && !gives_up) {
        }
    }
    consumer->has_ended = true;
}

struct cold_log {
    struct tier_rig *rig;
    struct writer content;
};

static void cold_log_cleanup(struct cold_log *log) {
    writer_deinit(&log->content);
    tier_rig_cleanup(&log->rig);
}

static struct cold_log cold_log_new(uint64_t seed, int64_t cache_bytes, int count,
                                    size_t value_bytes) {
    struct cold_log log = {tier_rig_new(seed)};
    struct tier_rig *rig = log.rig;
    rig->settings.bucket_cache_bytes = cache_bytes;
    rig->settings.bucket_upload_interval_ms = -1;
    rig->settings.retention_check_interval_ms = rig->settings.cleaner_backoff_ms = 1000;
    assert_ok(tier_rig_start(rig, &err));
    tier_rig_create(rig, "t", "remote.storage.enable", "false");
    for (int i = 0; i < 4; i++) {
        tier_rig_fill(rig, "t", count / 4, value_bytes);
        tier_rig_roll(rig, "t");
    }
    assert_ok(tier_rig_read(rig, "t", &log.content, &err));
    tier_rig_configure(rig, "t", "remote.storage.enable", "true");
    tier_rig_await_eviction(rig, "t");
    return log;
}

/* Gives how many fetches were empty. */
static int run_consumers(struct cold_log *log, int count, int read_count, int64_t wait_ms) {
    AUTO(view) view = tier_rig_view(log->rig, "t");
    struct consumer consumers[CONSUMER_COUNT_MAX];
    for (int i = 0; i < count; i++) {
        consumers[i] = (struct consumer){
            .rig = log->rig,
            .task = {.run = consume, .place = TASK_ON_WORKER, .is_urgent = true},
            .view = &view,
            .content = writer_result(&log->content),
            .read_count = i == 0 ? 0 : read_count,
            .wait_ms = wait_ms,
            .client.wake = on_download,
        };
        executor_post(log->rig->sim->host.executor, &consumers[i].task);
    }
    int empty_count = 0;
    for (int i = 0; i < count; i++) {
        SIM_RUN_UNTIL(log->rig->sim, consumers[i].has_ended);
        empty_count += consumers[i].empty_count;
    }
    return empty_count;
}

static void with_slow_gets_readers_advance_and_each_chunk_comes_once(void **state) {
    AUTO(cold_log) log = cold_log_new(test_seed(), 256 * KIB, 200, 3000);
    struct sim_bucket *bucket = log.rig->bucket;
    bucket->faults.get_delay_ms = 2000;
    int64_t start_ms = clock_now_ms(log.rig->sim->host.clock);
    require(run_consumers(&log, 3, 0, WAIT_MS) > 0);
    uint64_t stored_bytes = 0;
    for (size_t i = 0; i < 4; i++)
        stored_bytes += sim_bucket_object(bucket, "blobs/", i)->content.size;
    assert_in_range(bucket->got_bytes, log.content.size, stored_bytes);
    /* Reading ahead has had several chunks, of 8 KiB, under way at a time. */
    int64_t round_count = (clock_now_ms(log.rig->sim->host.clock) - start_ms) / 2000;
    require((uint64_t)round_count * 3 < bucket->got_bytes / (8 * KIB));
}

static void a_long_read_in_order_gets_several_chunks_with_each_request(void **state) {
    enum { CHUNK_BYTES = 8 * KIB, CACHE_BYTES = 60 * CHUNK_BYTES };
    AUTO(cold_log) log = cold_log_new(test_seed(), CACHE_BYTES, 800, 3000);
    (void)run_consumers(&log, 1, 0, WAIT_MS);
    assert_in_range(log.rig->bucket->request_counts[BUCKET_GET], 4,
                    log.content.size / CHUNK_BYTES * 2 / 3);
}

static void a_cache_below_the_working_set_keeps_its_bound_and_then_empties(void **state) {
    for (int run = 0; run < test_size(4, 100); run++) {
        AUTO(cold_log) log = cold_log_new(test_seed() + (uint64_t)run, 64 * KIB, 40, 15000);
        struct tier_rig *rig = log.rig;
        rig->bucket->faults = (struct sim_bucket_faults){30, .failure_percent = run % 2 * 3};
        int open_count = rig->sim->disk.open_count;
        run_consumers(&log, CONSUMER_COUNT_MAX, 8, run % 4 < 2 ? WAIT_MS : 0);
        require(tier_rig_metric(rig, "varve_bucket_cache_peak_bytes") <= 64 * KIB);
        require(tier_rig_metric(rig, "varve_bucket_cache_hits_total") > 0);
        assert_int_equal(rig->sim->disk.open_count, open_count);
        sim_host_run_for(rig->sim, 65000);
        require(tier_rig_metric(rig, "varve_bucket_cache_bytes") == 0);
    }
}

static void batches_larger_than_the_cache_are_read_one_at_a_time(void **state) {
    AUTO(cold_log) log = cold_log_new(test_seed(), 16 * KIB, 12, 60000);
    log.rig->bucket->faults = (struct sim_bucket_faults){30, .get_delay_ms = 600};
    run_consumers(&log, 5, 3, WAIT_MS);
    require(tier_rig_metric(log.rig, "varve_bucket_cache_peak_bytes") < 90000);
    sim_host_run_for(log.rig->sim, 3000);
    require(tier_rig_metric(log.rig, "varve_bucket_cache_bytes") <= 16 * KIB);
    tier_rig_require_content(log.rig, "t", &log.content);
}

/* It may be waiting for memory, or for the very worker that waits for the cache. */
static void a_reader_that_does_not_come_back_for_its_chunks_holds_up_no_other(void **state) {
    AUTO(cold_log) log = cold_log_new(test_seed(), 16 * KIB, 4, 20000);
    AUTO(view) view = tier_rig_view(log.rig, "t");
    struct consumer absent = {
        .view = &view, .content = writer_result(&log.content), .client.wake = on_download};
    for (int i = 0; i < 2; i++) { /* For the batch's header, and then for the rest. */
        assert_int_equal(try_read(&absent, 0), 0);
        remote_client_rest(&absent.client);
        SIM_RUN_UNTIL(log.rig->sim, TAKE(absent.is_woken));
    }
    tier_rig_require_content(log.rig, "t", &log.content);
    remote_client_leave(&absent.client);
}

static void a_stop_does_not_wait_for_a_stalled_bucket(void **state) {
    AUTO(cold_log) log = cold_log_new(test_seed(), 256 * KIB, 40, 3000);
    struct tier_rig *rig = log.rig;
    rig->bucket->faults.is_stalled = true;
    tier_rig_configure(rig, "t", "cleanup.policy", "compact");
    SIM_RUN_UNTIL(rig->sim, rig->bucket->request_counts[BUCKET_GET] > 0);
    tier_rig_stop(rig);
    assert_int_equal(rig->bucket->open_count, 0);
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_slow_gets_readers_advance_and_each_chunk_comes_once),
        cmocka_unit_test(a_long_read_in_order_gets_several_chunks_with_each_request),
        cmocka_unit_test(a_cache_below_the_working_set_keeps_its_bound_and_then_empties),
        cmocka_unit_test(batches_larger_than_the_cache_are_read_one_at_a_time),
        cmocka_unit_test(a_reader_that_does_not_come_back_for_its_chunks_holds_up_no_other),
        cmocka_unit_test(a_stop_does_not_wait_for_a_stalled_bucket),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
