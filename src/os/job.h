/* Background work that never overlaps itself: it runs when asked, and at an interval. A job is the
 * usual way to own a timer and a worker task, and to stop both. Any thread may call, under any
 * lock above RANK_LEAF.
 *
 * J1: After job_request, a run starts that began after the call. Requests meanwhile merge.
 * J2: Once `stopped` is posted, the job is no longer used and may be freed. */
#pragma once

#include "base/mutex.h"
#include "os/host.h"

#include <stdatomic.h>

struct job_options {
    struct executor *executor;
    struct clock *clock;
    int place;           /* Of `run`. */
    int64_t interval_ms; /* 0 for none. The first timed run comes one interval after job_start. */
    void (*run)(void *context);
    void *context;
};

struct job {
    struct job_options options;
    struct task run_task;
    struct task timer_task; /* On loop 0, which owns `timer`. */
    struct timer timer;
    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    bool is_requested;
    bool is_running; /* Or posted. */
    bool is_timer_task_posted;
    bool has_timer;
    int64_t due_us; /* Of the next timed run. INT64_MAX for none. */
    struct task *stopped;
};

/* Posts nothing until the job is started or requested. */
void job_init(struct job *job, const struct job_options *options);
void job_init_on_worker(struct job *job, struct host host, void (*work)(void *context),
                        void *context); /* With no interval. */
void job_deinit(struct job *job);

void job_start(struct job *job); /* Starts the interval. */
void job_request(struct job *job);

/* Sets `*flag` and requests the job in one step, so a run that sees it may have the job freed. */
void job_signal(struct job *job, atomic_bool *flag);

/* Asks for one run at `due_us`, unless an earlier timed run is due; that run should ask again. */
void job_request_at(struct job *job, int64_t due_us);

/* Drops runs that have not begun, and ignores later requests. */
void job_stop(struct job *job, struct task *stopped);

/* Lets a long run end early. */
bool job_is_stopping(struct job *job);
