#include "os/latch.h"

#include <errno.h>

struct call {
    struct latch latch;
    void (*function)(void *context);
    void *context;
};

static void release(struct task *task) {
    CHECK(sem_post(&CONTAINER_OF(task, struct latch, task)->has_run) == 0);
}

struct task *latch_init(struct latch *latch) {
    latch->task = task_on(0, release);
    CHECK(sem_init(&latch->has_run, 0, 0) == 0);
    return &latch->task;
}

void latch_wait(struct latch *latch) {
    while (sem_wait(&latch->has_run) != 0) CHECK(errno == EINTR);
    sem_destroy(&latch->has_run);
}

static void run_call(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, latch.task);
    call->function(call->context);
    release(task);
}

void latch_call(struct executor *executor, int place, void (*function)(void *context),
                void *context) {
    struct call call = {.function = function, .context = context};
    *latch_init(&call.latch) = task_on(place, run_call);
    executor_post(executor, &call.latch.task);
    latch_wait(&call.latch);
}
