/* Lets a thread that is not the executor's, such as that of `main` or a test, wait for a task:
 *
 *     struct latch latch;
 *     broker_stop(broker, latch_init(&latch));
 *     latch_wait(&latch);
 */
#pragma once

#include "os/executor.h"

#include <semaphore.h>

struct latch {
    struct task task;
    sem_t has_run;
};

/* Returns the task to post, once. It runs on loop 0. */
struct task *latch_init(struct latch *latch);

/* Returns once the task has run. The latch is then used up. */
void latch_wait(struct latch *latch);

/* Runs `function` at `place`, and waits until it has returned. */
void latch_call(struct executor *executor, int place, void (*function)(void *context),
                void *context);
