#include "os/job.h"

/* Unlocks first, since the owner may free the job as soon as `stopped` runs. */
static void unlock_and_report_stop(struct job *job) {
    struct executor *executor = job->options.executor;
    bool is_idle = !job->is_running && !job->is_timer_task_posted && !job->has_timer;
    struct task *stopped = is_idle ? job->stopped : NULL;
    mutex_unlock(&job->mutex);
    if (stopped != NULL) executor_post(executor, stopped);
}

static void post_run_locked(struct job *job) {
    if (job->is_running || !job->is_requested || job->stopped != NULL) return;
    job->is_running = true;
    executor_post(job->options.executor, &job->run_task);
}

static void post_timer_task_locked(struct job *job) {
    if (job->is_timer_task_posted) return;
    job->is_timer_task_posted = true;
    executor_post(job->options.executor, &job->timer_task);
}

static void run(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, run_task);
    mutex_lock(&job->mutex);
    job->is_requested = false;
    bool is_wanted = job->stopped == NULL;
    mutex_unlock(&job->mutex);

    if (is_wanted) job->options.run(job->options.context);

    mutex_lock(&job->mutex);
    job->is_running = false;
    post_run_locked(job);
    unlock_and_report_stop(job);
}

static void update_timer_locked(struct job *job) {
    job->has_timer = job->stopped == NULL && job->due_us != INT64_MAX;
    if (job->has_timer) {
        executor_set_timer(job->options.executor, &job->timer, job->due_us);
    } else {
        executor_cancel_timer(job->options.executor, &job->timer);
    }
}

static void on_timer_task(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, timer_task);
    mutex_lock(&job->mutex);
    job->is_timer_task_posted = false;
    update_timer_locked(job);
    unlock_and_report_stop(job);
}

static int64_t next_interval_us(const struct job *job) {
    int64_t now_us = clock_now_us(job->options.clock);
    int64_t interval_ms = job->options.interval_ms;
    if (interval_ms == 0 || interval_ms >= (INT64_MAX - now_us) / 1000) return INT64_MAX;
    return now_us + interval_ms * 1000;
}

static void on_timer(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, timer.task);
    mutex_lock(&job->mutex);
    job->due_us = next_interval_us(job);
    job->is_requested = true;
    post_run_locked(job);
    update_timer_locked(job);
    unlock_and_report_stop(job);
}

void job_init(struct job *job, const struct job_options *options) {
    *job = (struct job){
        .options = *options,
        .run_task = {.run = run, .place = options->place, .is_urgent = true},
        .timer_task = task_on(0, on_timer_task),
        .timer.task = task_on(0, on_timer),
        .due_us = INT64_MAX,
    };
    mutex_init(&job->mutex, RANK_LEAF);
}

void job_init_on_worker(struct job *job, struct host host, void (*work)(void *context),
                        void *context) {
    job_init(job,
             &(struct job_options){host.executor, host.clock, TASK_ON_WORKER, 0, work, context});
}

void job_deinit(struct job *job) {
    CHECK(!job->is_running && !job->is_timer_task_posted && !job->has_timer);
    mutex_deinit(&job->mutex);
}

void job_start(struct job *job) {
    job_request_at(job, next_interval_us(job));
}

void job_request(struct job *job) {
    LOCK_SCOPE(&job->mutex);
    job->is_requested = true;
    post_run_locked(job);
}

void job_signal(struct job *job, atomic_bool *flag) {
    LOCK_SCOPE(&job->mutex);
    *flag = true;
    job->is_requested = true;
    post_run_locked(job);
}

void job_request_at(struct job *job, int64_t due_us) {
    LOCK_SCOPE(&job->mutex);
    if (due_us >= job->due_us || job->stopped != NULL) return;
    job->due_us = due_us;
    post_timer_task_locked(job);
}

void job_stop(struct job *job, struct task *stopped) {
    LOCK_SCOPE(&job->mutex);
    CHECK(job->stopped == NULL);
    job->stopped = stopped;
    post_timer_task_locked(job);
}

bool job_is_stopping(struct job *job) {
    LOCK_SCOPE(&job->mutex);
    return job->stopped != NULL;
}
