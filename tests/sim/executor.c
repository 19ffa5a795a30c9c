#include "sim/executor.h"

#include "base/mem.h"
#include "base/mutex.h"
#include "sim/fiber.h"

/* A task under way on a worker. While it blocks, its timer says when it goes on. */
struct sim_worker {
    struct sim_executor *executor;
    struct task *task;
    struct fiber *fiber;
    bool is_urgent;
    struct timer timer;
};

static struct sim_executor *sim_of(struct executor *executor) {
    return CONTAINER_OF(executor, struct sim_executor, executor);
}

static struct timer *timer_of(struct link *link) {
    return CONTAINER_OF(link, struct timer, task.link);
}

static void post_all(struct executor *executor, struct list *tasks) {
    for (struct link *link = list_pop(tasks); link != NULL; link = list_pop(tasks)) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        CHECK(task->run != NULL);
        CHECK(task->place >= TASK_ON_WORKER && task->place < executor->loop_count);
        list_append(&sim_of(executor)->queues[task->place + 1], link);
    }
}

static void cancel_timer(struct executor *executor, struct timer *timer) {
    struct sim_executor *sim = sim_of(executor);
    CHECK(timer->task.place >= 0 && timer->task.place < executor->loop_count);
    CHECK(sim->place == timer->task.place || sim->place == SIM_OUTSIDE);
    if (timer_is_set(timer)) list_remove(&sim->timers, &timer->task.link);
    timer->slot = 0;
}

static void insert_timer(struct sim_executor *sim, struct timer *timer, int64_t due_us) {
    timer->due_us = due_us;
    timer->slot = 1;
    struct link *next = sim->timers.first;
    while (next != NULL && timer_of(next)->due_us <= due_us) next = next->next;
    list_insert(&sim->timers, &timer->task.link, next);
}

static void set_timer(struct executor *executor, struct timer *timer, int64_t due_us) {
    cancel_timer(executor, timer);
    insert_timer(sim_of(executor), timer, due_us);
}

static void pause_worker(struct sim_executor *sim, int64_t duration_us) {
    insert_timer(sim, &sim->worker->timer, sim->now_us + duration_us);
    fiber_pause(sim->worker->fiber);
}

static void run_worker(void *context) {
    struct sim_worker *worker = context;
    worker->task->run(worker->task);
}

static void resume_worker(struct task *task) {
    struct sim_worker *worker = CONTAINER_OF(task, struct sim_worker, timer.task);
    struct sim_executor *sim = worker->executor;
    sim->worker = worker;
    if (!fiber_resume(worker->fiber)) {
        sim->busy_worker_count--;
        sim->urgent_worker_count -= worker->is_urgent;
        mem_free(worker);
    }
    sim->worker = NULL;
}

/* Gives the task that runs `task` on a worker of its own. */
static struct task *start_worker(struct sim_executor *sim, struct task *task) {
    struct sim_worker *worker = MEM_NEW(struct sim_worker);
    *worker = (struct sim_worker){sim, task, fiber_new(run_worker, worker), task->is_urgent};
    worker->timer.task = task_on(TASK_ON_WORKER, resume_worker);
    sim->busy_worker_count++;
    sim->urgent_worker_count += worker->is_urgent;
    return &worker->timer.task;
}

static void check_may_block(const struct sim_executor *sim) {
    mutex_check_none_held();
    bool is_on_a_loop = sim->place >= 0;
    CHECK(!is_on_a_loop);
}

static void sleep_us(struct clock *clock, int64_t duration_us) {
    struct sim_executor *sim = CONTAINER_OF(clock, struct sim_executor, clock);
    check_may_block(sim);
    if (sim->place == SIM_OUTSIDE) {
        sim->now_us += duration_us;
    } else {
        pause_worker(sim, duration_us);
    }
}

static uint64_t yield(struct clock *clock) {
    sleep_us(clock, 0);
    return 0;
}

static void halt(struct executor *executor, const struct error *cause) {
    struct sim_executor *sim = sim_of(executor);
    if (sim->on_halt == NULL) test_fail("halted: %s", cause->text);
    sim->on_halt(sim, cause);
}

static int64_t now_us(struct clock *clock) {
    return CONTAINER_OF(clock, struct sim_executor, clock)->now_us;
}

static int64_t wall_ms(struct clock *clock) {
    struct sim_executor *sim = CONTAINER_OF(clock, struct sim_executor, clock);
    return sim->now_us / 1000 + sim->wall_offset_ms;
}

/* Uneven weights let one thread fall far behind the others, which a fair choice never would. */
static void choose_weights(struct sim_executor *sim) {
    for (size_t i = 0; i < COUNT_OF(sim->weights); i++) {
        sim->weights[i] = 1 << prng_between(&sim->prng, 0, 5);
    }
}

void sim_executor_init(struct sim_executor *executor, uint64_t seed, int loop_count) {
    static const struct executor_functions executor_functions = {
        .post_all = post_all, .set_timer = set_timer, .cancel_timer = cancel_timer, .halt = halt};
    static const struct clock_functions clock_functions = {
        .now_us = now_us, .wall_ms = wall_ms, .sleep_us = sleep_us, .yield = yield};
    CHECK(loop_count > 0 && loop_count <= SIM_LOOP_COUNT_MAX);
    *executor = (struct sim_executor){
        .executor = {.functions = &executor_functions, .loop_count = loop_count},
        .clock = {.functions = &clock_functions},
        .worker_count = 4,
        .stall_us_max = 1000,
        .wall_offset_ms = 1700000000000,
        .now_us = 1000000,
        .place = SIM_OUTSIDE,
        .prng = {seed},
    };
    choose_weights(executor);
}

static struct task *next_task(struct sim_executor *sim, int place) {
    struct task *chosen = NULL;
    size_t seen_count = 0;
    LIST_EACH(link, &sim->queues[place + 1]) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        if (place != TASK_ON_WORKER) return task;
        int ordinary_count = sim->busy_worker_count - sim->urgent_worker_count;
        if (!task->is_urgent && ordinary_count >= sim->worker_count) continue;
        if (prng_index(&sim->prng, ++seen_count) == 0) chosen = task;
    }
    return chosen;
}

static struct task *take_posted(struct sim_executor *sim) {
    struct task *chosen = NULL;
    int total = 0;
    for (int place = TASK_ON_WORKER; place < sim->executor.loop_count; place++) {
        struct task *task = next_task(sim, place);
        if (task == NULL) continue;
        total += sim->weights[place + 1];
        if (prng_between(&sim->prng, 1, total) <= sim->weights[place + 1]) chosen = task;
    }
    if (chosen == NULL) return NULL;
    list_remove(&sim->queues[chosen->place + 1], &chosen->link);
    return chosen->place == TASK_ON_WORKER ? start_worker(sim, chosen) : chosen;
}

static struct task *take_timer(struct sim_executor *sim, int64_t deadline_us) {
    if (sim->timers.first == NULL) return NULL;
    struct timer *timer = timer_of(sim->timers.first);
    if (timer->due_us > deadline_us) return NULL;
    list_remove(&sim->timers, &timer->task.link);
    timer->slot = 0;
    sim->now_us = MAX(sim->now_us, timer->due_us);
    return &timer->task;
}

bool sim_executor_step(struct sim_executor *executor, int64_t deadline_us) {
    CHECK(executor->place == SIM_OUTSIDE);
    mutex_check_none_held();
    if (++executor->step_count % 256 == 0) choose_weights(executor);
    struct task *task = NULL;
    if (prng_chance(&executor->prng, 50)) task = take_timer(executor, executor->now_us);
    if (task == NULL) task = take_posted(executor);
    if (task == NULL) task = take_timer(executor, MAX(deadline_us, executor->now_us));
    if (task == NULL) {
        executor->now_us = MAX(executor->now_us, deadline_us);
        return false;
    }
    executor->now_us += prng_between(&executor->prng, 1, 10);
    executor->place = task->place;
    task->run(task);
    mutex_check_none_held();
    executor->place = SIM_OUTSIDE;
    return true;
}

int64_t sim_executor_first_due_us(const struct sim_executor *executor) {
    return executor->timers.first == NULL ? INT64_MAX : timer_of(executor->timers.first)->due_us;
}

bool sim_executor_is_empty(const struct sim_executor *executor) {
    size_t count = executor->timers.count;
    for (size_t i = 0; i < COUNT_OF(executor->queues); i++) count += executor->queues[i].count;
    return count == 0;
}

void sim_executor_block(struct sim_executor *executor) {
    check_may_block(executor);
    if (executor->place == SIM_OUTSIDE || prng_chance(&executor->prng, 60)) return;
    int64_t stall_us_max = prng_chance(&executor->prng, 3) ? executor->stall_us_max : 50;
    pause_worker(executor, prng_between(&executor->prng, 0, stall_us_max));
}
