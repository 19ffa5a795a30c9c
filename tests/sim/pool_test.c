#include "journal/pool.h"

#include "sim/host.h"
#include "support/test.h"

#define DIR "/data/journal"

enum { CALL_COUNT = 24, SEED_COUNT = 8 };

static void live_until_a_crash(struct sim_host *sim, uint64_t call_count, enum sim_reboot kind) {
    sim->disk.faults.crashing_call = sim->disk.call_count + call_count;
    struct pool pool;
    struct error err;
    (void)!(pool_open(&pool, sim->host, DIR, POOL_MAY_BE_NEW, &err) &&
            pool_add_fresh(&pool, DISK_BLOCK_BYTES, &err));
    pool_deinit(&pool);
    sim_host_crash(sim);
    sim_host_reboot(sim, kind);
    sim->disk.faults = (struct sim_faults){0};
}

static void a_new_pool_opens_after_a_kill_and_a_power_cut_at_any_calls(void **state) {
    for (uint64_t run = 0; run < (uint64_t)CALL_COUNT * CALL_COUNT * SEED_COUNT; run++) {
        AUTO(sim_host) *sim = sim_host_new(test_seed() + run, 1);
        assert_ok(disk_make_dir(sim->host.disk, "/data", &err));
        assert_ok(disk_make_dir(sim->host.disk, DIR, &err));
        assert_ok(disk_sync_dir(sim->host.disk, "/data", &err));
        live_until_a_crash(sim, 1 + run % CALL_COUNT, SIM_PROCESS_KILL);
        live_until_a_crash(sim, 1 + run / CALL_COUNT % CALL_COUNT, SIM_POWER_CUT);
        struct pool pool;
        assert_ok(pool_open(&pool, sim->host, DIR, POOL_MAY_BE_NEW, &err));
        pool_deinit(&pool);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_pool_opens_after_a_kill_and_a_power_cut_at_any_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
