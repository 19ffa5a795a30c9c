#include "os/job.h"

#include "base/mem.h"
#include "support/live_host.h"
#include "support/test.h"

#include <stdatomic.h>

struct counter {
    struct job job;
    atomic_bool is_running;
    atomic_int asked, seen;
    sem_t has_run;
};

static void count(void *context) {
    struct counter *counter = context;
    CHECK(!atomic_exchange(&counter->is_running, true));
    counter->seen = counter->asked;
    sem_post(&counter->has_run);
    counter->is_running = false;
}

static struct counter *counter_new(const struct host *host, int place, int64_t interval_ms) {
    struct counter *counter = MEM_NEW(struct counter);
    sem_init(&counter->has_run, 0, 0);
    job_init(&counter->job, &(struct job_options){host->executor, host->clock, place, interval_ms,
                                                  count, counter});
    return counter;
}

/* ASan or TSan reports any use of the job after its stop. */
static void counter_free(struct counter *counter) {
    struct latch stopped;
    job_stop(&counter->job, latch_init(&stopped));
    latch_wait(&stopped);
    require(!counter->is_running);
    job_deinit(&counter->job);
    mem_free(counter);
}

static void every_request_is_followed_by_a_run_and_runs_never_overlap(void **state) {
    struct counter *counter = counter_new(&((struct live_host *)*state)->host, TASK_ON_WORKER, 0);
    struct prng prng = {test_seed()};
    for (int round = 0; round < 500; round++) {
        for (int64_t left = prng_between(&prng, 1, 20); left > 0; left--) {
            counter->asked++;
            job_request(&counter->job);
        }
        while (counter->seen != counter->asked) sem_wait(&counter->has_run);
    }
    counter_free(counter);
}

static void timed_runs_repeat_and_are_never_early(void **state) {
    const struct host *host = &((struct live_host *)*state)->host;
    struct counter *counter = counter_new(host, 1, 2);
    int64_t began_us = clock_now_us(host->clock);
    job_start(&counter->job);
    for (int i = 0; i < 5; i++) sem_wait(&counter->has_run);
    require(clock_now_us(host->clock) >= began_us + 5 * 2000);
    counter_free(counter);
}

static void a_stop_may_race_with_runs_and_timers(void **state) {
    const struct host *host = &((struct live_host *)*state)->host;
    struct prng prng = {test_seed()};
    for (int round = 0; round < 500; round++) {
        struct counter *counter = counter_new(host, (int)prng_between(&prng, TASK_ON_WORKER, 1), 1);
        if (prng_chance(&prng, 50)) job_start(&counter->job);
        if (prng_chance(&prng, 50)) job_request(&counter->job);
        if (prng_chance(&prng, 50)) {
            job_request_at(&counter->job, clock_now_us(host->clock) + prng_between(&prng, 0, 100));
            if (prng_chance(&prng, 50)) sem_wait(&counter->has_run);
        }
        counter_free(counter);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        live_host_test(every_request_is_followed_by_a_run_and_runs_never_overlap),
        live_host_test(timed_runs_repeat_and_are_never_early),
        live_host_test(a_stop_may_race_with_runs_and_timers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
