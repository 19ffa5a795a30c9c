/* The simulated machine must be as hostile as the interfaces allow, and no more. */
#include "os/job.h"
#include "sim/host.h"

enum { TRIAL_COUNT = 300 };

static struct sim_host *host_with_dir(uint64_t trial) {
    struct sim_host *sim = sim_host_new(test_seed() + trial, 2);
    assert_ok(disk_make_dir(sim->host.disk, "/a/d", &err));
    return sim;
}

static struct file *create(struct sim_host *sim, const char *path) {
    struct file *file = NULL;
    assert_ok(disk_open(sim->host.disk, path, FILE_CREATE, &file, &err));
    return file;
}

static void fill(struct file *file, uint64_t pos, size_t size, int byte) {
    AUTO_FREE uint8_t *data = mem_alloc_raw(size);
    memset(data, byte, size);
    assert_ok(file_write(file, pos, bytes_at(data, size), &err));
}

static size_t load(struct sim_host *sim, const char *path, uint8_t *out, size_t size) {
    AUTO(file) *file = NULL;
    assert_ok(disk_open(sim->host.disk, path, FILE_EXISTING, &file, &err));
    assert_ok(file_read(file, 0, out, size, &size, &err));
    return size;
}

static void a_power_cut_tears_only_what_was_not_synced(void **state) {
    bool seen[2][2] = {{false}};
    bool was_short = false;
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        AUTO(sim_host) *sim = host_with_dir(trial);
        struct file *file = create(sim, "/a/d/f");
        fill(file, 0, 1100, 1);
        assert_ok(file_sync(file, &err) && disk_sync_dir(sim->host.disk, "/a/d", &err));
        fill(file, 100, 5000, 2);
        file_close(file);
        uint8_t data[8000];
        sim_host_reboot(sim, SIM_PROCESS_KILL);
        assert_int_equal(load(sim, "/a/d/f", data, sizeof data), 5100);
        assert_int_equal(data[5099], 2);

        sim_host_reboot(sim, SIM_POWER_CUT);
        size_t size = load(sim, "/a/d/f", data, sizeof data);
        assert_in_range(size, 1100, 5100);
        assert_int_equal(data[99], 1);
        assert_int_equal(data[512], data[1023]);
        seen[data[100] == 2][data[512] == 2] = true;
        was_short |= size == 1100;
    }
    require(was_short && seen[0][0] && seen[0][1] && seen[1][0] && seen[1][1]);
}

static void a_rename_is_atomic_and_durable_only_after_a_sync(void **state) {
    bool seen[3] = {false};
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        AUTO(sim_host) *sim = host_with_dir(trial);
        bool is_synced = trial % 2 == 0;
        for (int byte = 1; byte <= 2; byte++) {
            AUTO(file) *file = create(sim, "/a/d/new");
            fill(file, 0, 10, byte);
            assert_ok(file_sync(file, &err));
            assert_ok(disk_rename(sim->host.disk, "/a/d/new", "/a/d/f", &err));
            assert_ok(disk_sync_dir(sim->host.disk, byte == 1 || is_synced ? "/a/d" : "/a", &err));
        }
        sim_host_crash(sim);
        sim_host_reboot(sim, SIM_POWER_CUT);
        uint8_t byte = 0;
        assert_int_equal(load(sim, "/a/d/f", &byte, 1), 1);
        assert_in_range(byte, is_synced ? 2 : 1, 2);
        seen[byte] = true;
    }
    require(seen[1] && seen[2]);
}

static void nothing_after_a_halt_counts(void **state) {
    AUTO(sim_host) *sim = host_with_dir(0);
    file_close(create(sim, "/a/d/before"));
    executor_halt(sim->host.executor, &(struct error){ERR_IO, "cause"});
    file_close(create(sim, "/a/d/after"));
    assert_string_equal(sim->halt_cause.text, "cause");
    sim_host_reboot(sim, SIM_PROCESS_KILL);
    assert_int_equal(sim_disk_file_count(&sim->disk, "/a/d/"), 1);
    assert_string_equal(sim_disk_path(&sim->disk, "/a/d/", 0), "/a/d/before");
}

static void a_full_disk_keeps_allocated_space_and_frees_closed_files(void **state) {
    AUTO(sim_host) *sim = host_with_dir(0);
    AUTO(file) *second = create(sim, "/a/d/second");
    struct file *first = create(sim, "/a/d/first");
    sim->disk.faults.capacity_bytes = 8192;
    assert_ok(file_allocate(first, 8192, &err));
    fill(first, 0, 8192, 1);
    assert_ok(disk_remove(sim->host.disk, "/a/d/first", &err));
    assert_fails(file_write(second, 0, bytes_of("x"), &err), ERR_NO_SPACE, "second");
    file_close(first);
    fill(second, 0, 8192, 1);
    sim->disk.faults.failing_call = sim->disk.call_count + 1;
    assert_fails(file_sync(second, &err), ERR_IO, "second");
}

struct racer {
    struct sim_host *sim;
    struct job job;
    int run_count;
    int overlap_count;
};

static void race(void *context) {
    struct racer *racer = context;
    racer->run_count++;
    racer->overlap_count += racer->sim->executor.busy_worker_count > 1;
    assert_ok(disk_sync_dir(racer->sim->host.disk, "/a", &err));
}

static void workers_overlap_inside_disk_calls(void **state) {
    AUTO(sim_host) *sim = host_with_dir(0);
    struct racer racers[2] = {{sim}, {sim}};
    for (size_t i = 0; i < 2; i++) {
        job_init(&racers[i].job, &(struct job_options){sim->host.executor, sim->host.clock,
                                                       TASK_ON_WORKER, 10, race, &racers[i]});
        job_start(&racers[i].job);
    }
    sim_host_run_for(sim, 10000);
    for (size_t i = 0; i < 2; i++) {
        struct sim_signal stopped;
        job_stop(&racers[i].job, sim_signal_task(&stopped, 1));
        SIM_RUN_UNTIL(sim, stopped.has_run);
        job_deinit(&racers[i].job);
        assert_in_range(racers[i].run_count, 990, 1001);
    }
    require(racers[0].overlap_count + racers[1].overlap_count > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_cut_tears_only_what_was_not_synced),
        cmocka_unit_test(a_rename_is_atomic_and_durable_only_after_a_sync),
        cmocka_unit_test(nothing_after_a_halt_counts),
        cmocka_unit_test(a_full_disk_keeps_allocated_space_and_frees_closed_files),
        cmocka_unit_test(workers_overlap_inside_disk_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
