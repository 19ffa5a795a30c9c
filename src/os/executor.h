/* Runs tasks and timers. In production it is event loops and a pool of workers; in the simulator,
 * one seeded thread. Code above `os` never starts a thread or waits for one: it posts a task.
 *
 * X1: A loop runs one task at a time, in the order posted, and must never block.
 * X2: Workers may block on I/O. They run tasks in any order, several at once.
 * X3: Posting never runs the task in place, so it is allowed under any lock.
 * X4: A task is posted once at a time. From the start of its run it may be posted again or
 *     freed. */
#pragma once

#include "base/error.h"
#include "base/list.h"

/* Where a task runs: a loop's index, or this. */
enum { TASK_ON_WORKER = -1 };

/* Embed it, and find the owner with CONTAINER_OF. */
struct task {
    void (*run)(struct task *task);
    int place;
    bool is_urgent;   /* On a worker, never waits behind ordinary tasks. For the few jobs. */
    struct link link; /* The executor's while posted; before that, for whoever will post it. */
};

static inline struct task task_on(int place, void (*run)(struct task *task)) {
    return (struct task){.run = run, .place = place};
}

/* Runs `task` on its loop when due. Only that loop may set or cancel it, so a cancel is final.
 * Zero the other fields at first. */
struct timer {
    struct task task;
    int64_t due_us; /* By clock_now_us. */
    size_t slot;    /* The executor's. 0 unless the timer is set. */
};

struct executor {
    const struct executor_functions *functions;
    int loop_count;
};

struct executor_functions {
    void (*post_all)(struct executor *executor, struct list *tasks);
    void (*set_timer)(struct executor *executor, struct timer *timer, int64_t due_us);
    void (*cancel_timer)(struct executor *executor, struct timer *timer);
    void (*halt)(struct executor *executor, const struct error *cause);
};

/* Empties `tasks`. Each loop is woken at most once, after all of its tasks are queued. */
static inline void executor_post_all(struct executor *executor, struct list *tasks) {
    if (tasks->count > 0) executor->functions->post_all(executor, tasks);
}

static inline void executor_post(struct executor *executor, struct task *task) {
    struct list tasks = {0};
    list_append(&tasks, &task->link);
    executor_post_all(executor, &tasks);
}

static inline bool timer_is_set(const struct timer *timer) {
    return timer->slot != 0;
}

/* Moves the timer if it is already set. It is no longer set when its task runs. */
static inline void executor_set_timer(struct executor *executor, struct timer *timer,
                                      int64_t due_us) {
    executor->functions->set_timer(executor, timer, due_us);
}

static inline void executor_cancel_timer(struct executor *executor, struct timer *timer) {
    if (timer_is_set(timer)) executor->functions->cancel_timer(executor, timer);
}

/* For an outcome that cannot be known, such as a failed sync: logs the cause and ends the process,
 * so that recovery decides. The simulator records a crash here and returns; the caller then goes
 * on as if the call had worked, and nothing that follows counts. */
static inline void executor_halt(struct executor *executor, const struct error *cause) {
    executor->functions->halt(executor, cause);
}
