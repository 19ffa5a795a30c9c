/* An executor and a clock on one thread. The seed picks the order of tasks, within X1-X4 of
 * os/executor.h. Time passes only as tasks run, and jumps ahead when none is ready. */
#pragma once

#include "os/clock.h"
#include "os/executor.h"
#include "support/test.h"

enum {
    SIM_LOOP_COUNT_MAX = 8,
    SIM_OUTSIDE = -2, /* The place of the test itself. It may block, and set any timer. */
};

struct sim_executor {
    struct executor executor;
    struct clock clock;

    /* A test may change these at any time. */
    int worker_count;       /* How many may be at work at once. Urgent tasks need none. */
    int64_t stall_us_max;   /* Of the slowest disk calls. */
    int64_t wall_offset_ms; /* The calendar's time less the monotonic time. */
    void (*on_halt)(struct sim_executor *executor, const struct error *cause);

    int64_t now_us;
    uint64_t step_count;
    int place; /* Of the code that is running. */
    int busy_worker_count;
    int urgent_worker_count;   /* Of those. */
    struct sim_worker *worker; /* The one that is running, if any. */
    struct prng prng;
    struct list queues[SIM_LOOP_COUNT_MAX + 1]; /* The workers' first, then each loop's. */
    int weights[SIM_LOOP_COUNT_MAX + 1];        /* How often each queue gets a turn, for now. */
    struct list timers;                         /* The earliest first. */
};

void sim_executor_init(struct sim_executor *executor, uint64_t seed, int loop_count);

/* Runs one task, or a worker's task up to its next blocking call. If none is ready it waits, but
 * not past `deadline_us`: then false. */
bool sim_executor_step(struct sim_executor *executor, int64_t deadline_us);

/* When its first timer is due, or INT64_MAX. */
int64_t sim_executor_first_due_us(const struct sim_executor *executor);

/* True if no task is posted or under way, and no timer is set. */
bool sim_executor_is_empty(const struct sim_executor *executor);

/* Stands for a call that blocks. Aborts on a loop or under a lock. On a worker, other tasks may run
 * meanwhile, as other threads would. */
void sim_executor_block(struct sim_executor *executor);
