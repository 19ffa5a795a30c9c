/* A reader stops at one step of its look-ups, while its extents are uploaded, evicted, compacted
 * and removed. A step is a call of the log's, a call of the disk's, or a wait for a download. */
#include "blob/blob.h"
#include "blob/log_read.h"
#include "blob/log_search.h"
#include "blob/remote.h"
#include "sim/tier_rig.h"

enum { READ_BYTES = 9000 };

struct reader_run {
    struct sim_host *sim;
    struct task task;
    struct sim_worker *worker;
    struct view view;
    int64_t timestamp; /* To search for. */
    int steps_left;    /* Negative for no pause. */
    bool is_paused, has_ended;
    struct remote_client client;
    bool is_woken;
    struct writer answer;
    size_t aborted_count;
};

static struct reader_run *running;
static const struct disk_functions *plain;
static struct disk_functions pausing;

static void step(void) {
    struct reader_run *run = running;
    if (run == NULL || run->worker != run->sim->executor.worker || run->steps_left-- != 0) return;
    run->is_paused = true;
    while (run->is_paused) clock_sleep_us(run->sim->host.clock, 20000);
}

static bool open_file(struct disk *disk, const char *path, unsigned flags, struct file **out,
                      struct error *err) {
    step();
    if (!plain->open(disk, path, flags, out, err)) return false;
    (*out)->functions = &pausing;
    return true;
}

static bool read_file(struct file *file, uint64_t pos, void *out, size_t size, size_t *read_bytes,
                      struct error *err) {
    step();
    return plain->read(file, pos, out, size, read_bytes, err);
}

static void on_download(struct remote_client *client) {
    CONTAINER_OF(client, struct reader_run, client)->is_woken = true;
}

static void await_download(struct reader_run *run, const struct error *err) {
    if (err->code != ERR_PENDING) test_fail("%s", err->text);
    remote_client_rest(&run->client);
    step();
    while (!TAKE(run->is_woken)) clock_sleep_us(run->sim->host.clock, 200);
}

static void note_aborted(struct reader_run *run, struct offset_range offsets) {
    struct aborted_ranges ranges = {0};
    view_aborted(&run->view, offsets, &ranges);
    ARRAY_EACH(range, &ranges) {
        writer_i64(&run->answer, range->producer_id);
        writer_i64(&run->answer, range->first_offset);
    }
    run->aborted_count += ranges.count;
    ARRAY_DEINIT(&ranges);
}

/* As a fetch does. How many batches come at once may differ, so the answer is noted for each. */
static int64_t fetch(struct reader_run *run, int64_t offset) {
    struct remote_reader reader = {&run->client, offset};
    struct read_mode mode = {.may_block = true, .reader = &reader};
    struct read_plan plan;
    struct error err;
    step();
    if (!log_read_plan(&run->view, (struct offset_range){offset, run->view.bounds.stable}, mode,
                       &plan, &err)) {
        await_download(run, &err);
        return offset;
    }
    step();
    uint8_t buffer[READ_BYTES];
    struct read_result result;
    if (!log_read(&run->view, &plan, mode, buffer, sizeof buffer, &result, &err)) {
        test_fail("%s", err.text);
    }
    remote_reader_finish(&reader);
    step();
    struct batch_header header;
    for (size_t pos = 0; pos < result.size; pos += header.size) {
        require(batch_header_parse(bytes_at(buffer + pos, result.size - pos), &header, &err));
        writer_bytes(&run->answer, bytes_at(buffer + pos, header.size));
        note_aborted(run, (struct offset_range){offset, batch_end_offset(&header)});
        offset = batch_end_offset(&header);
    }
    return offset;
}

static void search(struct reader_run *run) {
    for (;;) {
        struct remote_reader reader = {&run->client, -1};
        struct found_record found;
        struct error err;
        step();
        if (log_search_time(&run->view, (struct offset_range){0, run->view.bounds.stable},
                            run->timestamp, (struct read_mode){true, &reader}, &found, &err)) {
            require(found.timestamp == run->timestamp);
            writer_i64(&run->answer, found.offset);
            return;
        }
        await_download(run, &err);
    }
}

static void read_all(struct task *task) {
    struct reader_run *run = CONTAINER_OF(task, struct reader_run, task);
    run->worker = run->sim->executor.worker;
    for (int64_t offset = 9; offset < run->view.bounds.stable;) offset = fetch(run, offset);
    search(run);
    remote_client_leave(&run->client);
    view_deinit(&run->view);
    run->worker = NULL;
    running = NULL;
    run->has_ended = true;
}

static void begin(struct reader_run *run, struct tier_rig *rig, int pause_step) {
    *run = (struct reader_run){
        .sim = rig->sim,
        .task = task_on(TASK_ON_WORKER, read_all),
        .view = tier_rig_view(rig, "t"),
        .timestamp = rig->timestamp - 5,
        .steps_left = pause_step,
        .client.wake = on_download,
    };
    executor_post(rig->sim->host.executor, &run->task);
    running = run;
    SIM_RUN_UNTIL(rig->sim, run->is_paused || run->has_ended);
}

/* Two blobs with indexes. Transactions overlap, and span both. */
static void write_log(struct tier_rig *rig) {
    tier_rig_create(rig, "t", "remote.storage.enable", "false");
    for (int i = 0; i < 20; i++) {
        tier_rig_append(rig, "t", (struct rig_record){i % 4, 2000, i % 3});
        if (i == 11) tier_rig_roll(rig, "t");
        if (i == 14) tier_rig_mark(rig, "t", 1, MARKER_ABORT);
    }
    tier_rig_mark(rig, "t", 2, MARKER_ABORT);
    tier_rig_mark(rig, "t", 1, MARKER_COMMIT);
    tier_rig_roll(rig, "t");
    AUTO(view) view = tier_rig_view(rig, "t");
    for (size_t i = 0; i < 2; i++)
        assert_ok(blob_flush(blob_of(view_extent(&view, i)->blob), &err));
}

static void evict(struct tier_rig *rig) {
    tier_rig_configure(rig, "t", "remote.storage.enable", "true");
    tier_rig_await_eviction(rig, "t");
}

static void compact(struct tier_rig *rig) {
    tier_rig_configure(rig, "t", "cleanup.policy", "compact");
    for (int i = 0;; i++) {
        require(i < 200);
        sim_host_run_for(rig->sim, 50);
        AUTO(view) view = tier_rig_view(rig, "t");
        if (view_size_bytes(&view) < 12000) return;
    }
}

/* False if the reader has fewer steps. */
static bool pause_at(struct tier_rig *rig, bool is_evicted, int pause_step) {
    write_log(rig);
    struct reader_run expected;
    begin(&expected, rig, -1);
    require(expected.aborted_count > 10 && expected.answer.size > 22000);
    if (is_evicted) evict(rig);

    struct reader_run paused;
    begin(&paused, rig, pause_step);
    bool has_paused = paused.is_paused;
    evict(rig);
    compact(rig);
    tier_rig_delete(rig, "t");
    sim_host_run_for(rig->sim, 2200); /* Long enough to delete what it would. */
    paused.is_paused = false;
    SIM_RUN_UNTIL(rig->sim, paused.has_ended);
    assert_bytes_equal(writer_result(&paused.answer), writer_result(&expected.answer));
    writer_deinit(&paused.answer);
    writer_deinit(&expected.answer);
    return has_paused;
}

static void pause_at_each_step(bool is_evicted) {
    AUTO(tier_rig) *rig = tier_rig_new(test_seed());
    plain = rig->sim->disk.disk.functions;
    pausing = *plain;
    pausing.open = open_file;
    pausing.read = read_file;
    rig->sim->disk.disk.functions = &pausing;
    rig->settings.bucket_cache_bytes = 128 * KIB;
    assert_ok(tier_rig_start(rig, &err));
    int step_count = 0;
    while (pause_at(rig, is_evicted, step_count)) step_count++;
    print_message("%d steps\n", step_count);
    require(step_count > 15);
    sim_host_run_for(rig->sim, 3000);
    assert_int_equal(sim_bucket_count(rig->bucket, "blobs/"), 0);
    assert_int_equal(sim_disk_file_count(&rig->sim->disk, "/blobs/"), 0);
}

static void a_reader_of_the_disk_keeps_its_answer(void **state) {
    pause_at_each_step(false);
}

static void a_reader_of_the_bucket_keeps_its_answer(void **state) {
    pause_at_each_step(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_of_the_disk_keeps_its_answer),
        cmocka_unit_test(a_reader_of_the_bucket_keeps_its_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
