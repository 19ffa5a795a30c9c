#include "base/mem.h"
#include "support/live_host.h"
#include "support/test.h"

#include <stdatomic.h>

enum { HOP_COUNT = 2000, TRAVELLER_COUNT = 16, TIMER_COUNT = 300 };

struct traveller {
    struct task task;
    struct executor *executor;
    struct prng prng;
    int hop_count;
    struct latch arrived;
};

static void hop(struct task *task) {
    struct traveller *traveller = CONTAINER_OF(task, struct traveller, task);
    if (++traveller->hop_count == HOP_COUNT) {
        executor_post(traveller->executor, &traveller->arrived.task);
        return;
    }
    task->place = (int)prng_between(&traveller->prng, TASK_ON_WORKER, 1);
    task->is_urgent = prng_chance(&traveller->prng, 50);
    executor_post(traveller->executor, task);
}

/* A lost wake-up hangs this test, and a missing barrier shows under TSan. */
static void tasks_hop_between_loops_and_workers(void **state) {
    struct live_host *live = *state;
    uint64_t seed = test_seed();
    for (size_t count = 1; count <= TRAVELLER_COUNT; count *= 4) {
        struct traveller travellers[TRAVELLER_COUNT];
        struct list tasks = {0};
        for (size_t i = 0; i < count; i++) {
            travellers[i] = (struct traveller){task_on(0, hop), live->host.executor, {seed + i}};
            latch_init(&travellers[i].arrived);
            list_append(&tasks, &travellers[i].task.link);
        }
        executor_post_all(live->host.executor, &tasks);
        for (size_t i = 0; i < count; i++) {
            latch_wait(&travellers[i].arrived);
            assert_int_equal(travellers[i].hop_count, HOP_COUNT);
        }
    }
}

struct numbered {
    struct task task;
    int *next_number;
    int number;
};

static void take_number(struct task *task) {
    struct numbered *numbered = CONTAINER_OF(task, struct numbered, task);
    numbered->number = (*numbered->next_number)++;
}

static void do_nothing(void *context) {
}

static void a_loop_keeps_the_order_of_posts(void **state) {
    struct executor *executor = ((struct live_host *)*state)->host.executor;
    struct numbered items[1000];
    int next_numbers[2] = {0};
    struct list tasks = {0};
    for (int i = 0; i < (int)COUNT_OF(items); i++) {
        items[i] = (struct numbered){task_on(i % 2, take_number), &next_numbers[i % 2]};
        list_append(&tasks, &items[i].task.link);
        if (i % 7 == 0) executor_post_all(executor, &tasks);
    }
    executor_post_all(executor, &tasks);
    for (int loop = 0; loop < 2; loop++) latch_call(executor, loop, do_nothing, NULL);
    for (size_t i = 0; i < COUNT_OF(items); i++) assert_int_equal(items[i].number, i / 2);
}

struct alarm {
    struct timer timer;
    struct alarms *alarms;
    int64_t ran_us;
    int number;
};

struct alarms {
    struct host host;
    struct prng prng;
    struct alarm items[TIMER_COUNT];
    int run_count;
    struct latch done;
};

static bool is_cancelled(size_t index) {
    return index % 3 == 0;
}

static void ring(struct task *task) {
    struct alarm *alarm = CONTAINER_OF(task, struct alarm, timer.task);
    struct alarms *alarms = alarm->alarms;
    CHECK(!timer_is_set(&alarm->timer));
    alarm->ran_us = clock_now_us(alarms->host.clock);
    alarm->number = ++alarms->run_count;
    if (alarm->number == TIMER_COUNT / 3 * 2) {
        executor_post(alarms->host.executor, &alarms->done.task);
    }
}

static void set_alarms(void *context) {
    struct alarms *alarms = context;
    int64_t now_us = clock_now_us(alarms->host.clock);
    for (size_t i = 0; i < TIMER_COUNT; i++) {
        alarms->items[i] = (struct alarm){.timer.task = task_on(1, ring), .alarms = alarms};
        executor_set_timer(alarms->host.executor, &alarms->items[i].timer, INT64_MAX - 1);
    }
    for (size_t i = 0; i < 2 * TIMER_COUNT; i++) {
        executor_set_timer(alarms->host.executor, &alarms->items[i % TIMER_COUNT].timer,
                           now_us + prng_between(&alarms->prng, -1000, 30000));
    }
    for (size_t i = 0; i < TIMER_COUNT; i++) {
        if (is_cancelled(i)) executor_cancel_timer(alarms->host.executor, &alarms->items[i].timer);
    }
}

static void timers_run_in_order_never_early_and_not_once_cancelled(void **state) {
    struct alarms alarms = {.host = ((struct live_host *)*state)->host, .prng = {test_seed()}};
    latch_init(&alarms.done);
    latch_call(alarms.host.executor, 1, set_alarms, &alarms);
    latch_wait(&alarms.done);
    for (size_t i = 0; i < TIMER_COUNT; i++) {
        const struct alarm *alarm = &alarms.items[i];
        assert_int_equal(alarm->number == 0, is_cancelled(i));
        if (is_cancelled(i)) continue;
        require(alarm->ran_us >= alarm->timer.due_us);
        for (size_t j = 0; j < TIMER_COUNT; j++) {
            const struct alarm *other = &alarms.items[j];
            if (other->timer.due_us < alarm->timer.due_us) require(other->number < alarm->number);
        }
    }
}

struct spinner {
    struct host host;
    struct task spin;
    struct timer timer;
    bool has_rung;
    struct latch done;
};

static void spin(struct task *task) {
    struct spinner *spinner = CONTAINER_OF(task, struct spinner, spin);
    executor_post(spinner->host.executor, spinner->has_rung ? &spinner->done.task : task);
}

static void stop_spinning(struct task *task) {
    CONTAINER_OF(task, struct spinner, timer.task)->has_rung = true;
}

static void start_spinning(void *context) {
    struct spinner *spinner = context;
    int64_t due_us = clock_now_us(spinner->host.clock) + 500;
    executor_set_timer(spinner->host.executor, &spinner->timer, due_us);
    executor_post(spinner->host.executor, &spinner->spin);
}

static void a_task_that_posts_itself_does_not_starve_timers(void **state) {
    struct spinner spinner = {.host = ((struct live_host *)*state)->host,
                              .spin = task_on(0, spin),
                              .timer.task = task_on(0, stop_spinning)};
    latch_init(&spinner.done);
    latch_call(spinner.host.executor, 0, start_spinning, &spinner);
    latch_wait(&spinner.done);
    require(spinner.has_rung);
}

struct blocker {
    struct task task;
    sem_t *entered, *gate;
    atomic_int *begun_count;
};

static void block(struct task *task) {
    struct blocker *blocker = CONTAINER_OF(task, struct blocker, task);
    ++*blocker->begun_count;
    sem_post(blocker->entered);
    sem_wait(blocker->gate);
}

static void urgent_work_passes_a_full_pool(void **state) {
    struct host host;
    assert_ok(real_host_open(&(struct real_host_options){1, .worker_count_max = 3}, &host, &err));
    sem_t entered;
    sem_t gate;
    sem_init(&entered, 0, 0);
    sem_init(&gate, 0, 0);
    atomic_int begun_count = 0;
    struct blocker blockers[50];
    for (size_t i = 0; i < COUNT_OF(blockers); i++) {
        blockers[i] =
            (struct blocker){task_on(TASK_ON_WORKER, block), &entered, &gate, &begun_count};
        executor_post(host.executor, &blockers[i].task);
    }
    for (int i = 0; i < 3; i++) sem_wait(&entered);

    struct latch urgent;
    latch_init(&urgent)->place = TASK_ON_WORKER;
    urgent.task.is_urgent = true;
    executor_post(host.executor, &urgent.task);
    latch_wait(&urgent);
    assert_int_equal(begun_count, 3);

    for (size_t i = 0; i < COUNT_OF(blockers); i++) sem_post(&gate);
    real_host_close(&host);
    assert_int_equal(begun_count, COUNT_OF(blockers));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        live_host_test(tasks_hop_between_loops_and_workers),
        live_host_test(a_loop_keeps_the_order_of_posts),
        live_host_test(timers_run_in_order_never_early_and_not_once_cancelled),
        live_host_test(a_task_that_posts_itself_does_not_starve_timers),
        cmocka_unit_test(urgent_work_passes_a_full_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
