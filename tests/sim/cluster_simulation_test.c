/* Several brokers on a model etcd and bucket, under the clients of simulation_test.c. To repeat a
 * seed alone, with a log: TEST_SEED=N SIM_RUNS=1 SIM_TRACE=1 cluster_simulation_test 'any*' */
#include "sim/workload/simulation.h"
#include "support/test.h"

#include <stdlib.h>

static struct outcome run_cleanly(const struct plan *plan) {
    struct outcome outcome = cluster_simulation_run(plan);
    if (outcome.violation[0] != 0) test_fail("seed %" PRIu64 ": %s", plan->seed, outcome.violation);
    return outcome;
}

#define SHARED_TALLIES(each)                                                                       \
    each(boots) each(halts) each(acknowledged_batches) each(repeated_batches) each(records_read)   \
        each(topics_deleted) each(trims) each(cuts) each(commits) each(generations)                \
            each(committed_transactions) each(aborted_records) each(partitions_granted)            \
                each(compacted_records) each(bucket_reads) each(bucket_failures) each(rewinds)     \
                    each(forks) each(snapshots_reread)

/* The name of something that has not happened, or NULL. */
static const char *find_missing(const struct outcome *sum) {
#define RETURN_IF_MISSING(name)                                                                    \
    if (part.name == 0) return #name;
    {
        struct tallies part = sum->tallies;
        SHARED_TALLIES(RETURN_IF_MISSING)
    }
    struct cluster_tallies part = sum->cluster;
    CLUSTER_TALLIES(RETURN_IF_MISSING)
    return NULL;
}

/* It goes on until each thing that is tallied has happened, so it cannot pass by doing little. */
static void any_mix_of_faults_breaks_no_promise(void **state) {
    const char *given = getenv("SIM_RUNS");
    int run_count = given != NULL ? (int)strtol(given, NULL, 10) : test_size(6, 100);
    struct outcome sum = {0};
    for (int i = 0; i < run_count || (given == NULL && find_missing(&sum) != NULL); i++) {
        if (i == run_count + 200) test_fail("no run had any %s", find_missing(&sum));
        struct plan plan = cluster_plan_from_seed(test_seed() + (uint64_t)i);
        struct outcome outcome = run_cleanly(&plan);
#define ADD_SHARED(name) sum.tallies.name += outcome.tallies.name;
#define ADD_OWN(name) sum.cluster.name += outcome.cluster.name;
        SHARED_TALLIES(ADD_SHARED)
        CLUSTER_TALLIES(ADD_OWN)
    }
#define PRINT_SHARED(name) print_message("%24s %" PRIu64 "\n", #name, sum.tallies.name);
#define PRINT_OWN(name) print_message("%24s %" PRIu64 "\n", #name, sum.cluster.name);
    SHARED_TALLIES(PRINT_SHARED)
    CLUSTER_TALLIES(PRINT_OWN)
}

static void the_same_seed_gives_the_same_run(void **state) {
    for (int i = 0; i < test_size(1, 5); i++) {
        struct plan plan = cluster_plan_from_seed(test_seed() + (uint64_t)i);
        plan.faults = FAULT_ALL;
        assert_int_equal(run_cleanly(&plan).trace, run_cleanly(&plan).trace);
    }
}

static void a_removed_fence_is_found(void **state) {
    for (uint64_t i = 0; i < 100; i++) {
        struct plan plan = cluster_plan_from_seed(test_seed() + i);
        plan.faults = FAULT_PAUSE;
        plan.has_no_fence = true;
        struct outcome outcome = cluster_simulation_run(&plan);
        if (outcome.violation[0] == 0) continue;
        print_message("Run %" PRIu64 " found: %s\n", i + 1, outcome.violation);
        plan.has_no_fence = false;
        run_cleanly(&plan);
        return;
    }
    test_fail("nothing was found without the fence");
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_faults_breaks_no_promise),
        cmocka_unit_test(the_same_seed_gives_the_same_run),
        cmocka_unit_test(a_removed_fence_is_found),
    };
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
