/* A whole broker under simulated clients and faults: see workload/simulation.h. A failure names its
 * seed. To repeat it alone, with a log: TEST_SEED=N SIM_RUNS=1 SIM_TRACE=1 simulation_test 'any*'
 */
#include "sim/workload/simulation.h"
#include "support/test.h"

#include <stdlib.h>

static struct outcome run_cleanly(const struct plan *plan) {
    struct outcome outcome = simulation_run(plan);
    if (outcome.violation[0] == 0 || outcome.is_damage_reported) return outcome;
    test_fail("seed %" PRIu64 ", failing call %" PRIu64 ", crashing call %" PRIu64 ": %s",
              plan->seed, plan->failing_call, plan->crashing_call, outcome.violation);
}

static int count_runs(int short_form, int long_form) {
    const char *given = getenv("SIM_RUNS");
    return given != NULL ? (int)strtol(given, NULL, 10) : test_size(short_form, long_form);
}

/* The name of something that has not happened, or NULL. */
static const char *find_missing(const struct tallies *sum) {
#define RETURN_IF_MISSING(name)                                                                    \
    if (sum->name == 0) return #name;
    TALLIES(RETURN_IF_MISSING)
    return NULL;
}

/* It goes on until each thing that is tallied has happened, so it cannot pass by doing little. */
static void run_many(int run_count, struct plan (*make_plan)(uint64_t seed)) {
    bool may_go_on = getenv("SIM_RUNS") == NULL;
    struct tallies sum = {0};
    for (int i = 0; i < run_count || (may_go_on && find_missing(&sum) != NULL); i++) {
        if (i == run_count + 200) test_fail("no run had any %s", find_missing(&sum));
        struct plan plan = make_plan(test_seed() + (uint64_t)i);
        struct tallies tallies = run_cleanly(&plan).tallies;
        require(tallies.requests >= plan.request_count_min && tallies.power_cuts > 0);
#define ADD_TALLY(name) sum.name += tallies.name;
        TALLIES(ADD_TALLY)
    }
#define PRINT_TALLY(name) print_message("%24s %" PRIu64 "\n", #name, sum.name);
    TALLIES(PRINT_TALLY)
}

static void any_mix_of_faults_breaks_no_promise(void **state) {
    run_many(count_runs(25, 500), plan_from_seed);
}

static struct plan plan_a_brief_life(uint64_t seed) {
    struct plan plan = plan_from_seed(seed);
    plan.episode_count = 1;
    plan.episode_ms_max = 100;
    plan.request_count_min = 1000;
    return plan;
}

/* More seeds an hour, and more of each spent on a young log and its first crashes. */
static void brief_lives_break_no_promise(void **state) {
    run_many(count_runs(10, 300), plan_a_brief_life);
}

static void the_same_seed_gives_the_same_run(void **state) {
    for (int i = 0; i < test_size(2, 10); i++) {
        struct plan plan = plan_from_seed(test_seed() + (uint64_t)i);
        plan.faults = FAULT_ALL;
        struct outcome first = run_cleanly(&plan);
        struct outcome second = run_cleanly(&plan);
        assert_int_equal(first.trace, second.trace);
        assert_int_equal(first.call_count, second.call_count);
    }
}

/* Takes every so many calls, from one that differs with the seed. SIM_RUNS=100000 takes all. */
static void sweep(struct plan *plan, uint64_t *call) {
    *plan = (struct plan){.seed = test_seed(), .episode_count = 2, .episode_ms_max = 100};
    plan->faults = FAULT_RESTART | FAULT_POWER_CUT;
    plan->has_bucket = plan->seed % 2 == 0;
    uint64_t call_count = run_cleanly(plan).call_count;
    uint64_t stride = call_count / (uint64_t)count_runs(15, 400) + 1;
    for (*call = 1 + plan->seed % stride; *call <= call_count; *call += stride) run_cleanly(plan);
}

static void any_one_disk_call_may_fail(void **state) {
    struct plan plan;
    sweep(&plan, &plan.failing_call);
}

static void the_power_may_be_cut_at_any_disk_call(void **state) {
    struct plan plan;
    sweep(&plan, &plan.crashing_call);
}

static void a_damaged_byte_is_reported_or_does_no_harm(void **state) {
    int report_count = 0;
    for (int i = 0; i < count_runs(6, 100) || (report_count == 0 && i < 100); i++) {
        struct plan plan = {.seed = test_seed() + (uint64_t)i, .faults = FAULT_RESTART};
        plan.episode_count = 2;
        plan.episode_ms_max = 200;
        plan.damages_a_byte = true;
        report_count += run_cleanly(&plan).is_damage_reported;
    }
    require(report_count > 0);
}

static void require_violation(const char *unsynced_path, const char *unsynced_dir) {
    for (uint64_t i = 0; i < 200; i++) {
        struct plan plan = plan_from_seed(test_seed() + i);
        plan.durability = DURABILITY_FSYNC;
        plan.faults = FAULT_POWER_CUT;
        plan.has_bucket = false; /* Eviction would hide what a file has lost. */
        plan.unsynced_path = unsynced_path;
        plan.unsynced_dir = unsynced_dir;
        struct outcome outcome = simulation_run(&plan);
        if (outcome.violation[0] == 0) continue;
        print_message("Run %" PRIu64 " found: %s\n", i + 1, outcome.violation);
        plan.unsynced_path = plan.unsynced_dir = NULL;
        run_cleanly(&plan);
        return;
    }
    test_fail("nothing was found without the syncs of %s",
              unsynced_path != NULL ? unsynced_path : unsynced_dir);
}

static void a_removed_sync_of_the_journal_is_found(void **state) {
    require_violation("/journal/0", NULL);
}

static void a_removed_sync_of_blobs_is_found(void **state) {
    require_violation("/blobs/", NULL);
}

static void a_removed_sync_of_the_checkpoint_is_found(void **state) {
    require_violation("/checkpoint.db", NULL);
}

static void a_removed_sync_of_the_catalog_is_found(void **state) {
    require_violation("/catalog.db", NULL);
}

static void a_removed_sync_of_any_directory_is_found(void **state) {
    require_violation(NULL, "/journal");
    require_violation(NULL, "/blobs");
    require_violation(NULL, "/data");
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_faults_breaks_no_promise),
        cmocka_unit_test(brief_lives_break_no_promise),
        cmocka_unit_test(the_same_seed_gives_the_same_run),
        cmocka_unit_test(any_one_disk_call_may_fail),
        cmocka_unit_test(the_power_may_be_cut_at_any_disk_call),
        cmocka_unit_test(a_damaged_byte_is_reported_or_does_no_harm),
        cmocka_unit_test(a_removed_sync_of_the_journal_is_found),
        cmocka_unit_test(a_removed_sync_of_blobs_is_found),
        cmocka_unit_test(a_removed_sync_of_the_checkpoint_is_found),
        cmocka_unit_test(a_removed_sync_of_the_catalog_is_found),
        cmocka_unit_test(a_removed_sync_of_any_directory_is_found),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
