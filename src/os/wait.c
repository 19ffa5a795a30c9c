#include "os/wait.h"

enum { POLL_US_MIN = 50, POLL_US_MAX = 2000, LONG_WAIT_US = 1000000, SLOW_POLL_US = 20000 };

static void note_run(struct task *task) {
    CONTAINER_OF(task, struct wait, task)->has_run = true;
}

struct task *wait_task(struct wait *wait) {
    wait->task = task_on(0, note_run);
    wait->has_run = false;
    return &wait->task;
}

void wait_for(struct wait *wait, struct clock *clock) {
    int64_t waited_us = 0;
    for (int64_t us = POLL_US_MIN; !wait->has_run; waited_us += us) {
        clock_sleep_us(clock, us);
        us = MIN(us + us / 2, waited_us < LONG_WAIT_US ? POLL_US_MAX : SLOW_POLL_US);
    }
}

void wait_for_unit(struct budget *turns, struct clock *clock) {
    struct wait wait;
    struct budget_claim claim = {.bytes = 1, .granted = wait_task(&wait)};
    if (!budget_acquire(turns, &claim)) wait_for(&wait, clock);
}

void wait_for_stop(struct job *job) {
    struct wait wait;
    job_stop(job, wait_task(&wait));
    wait_for(&wait, job->options.clock);
}
