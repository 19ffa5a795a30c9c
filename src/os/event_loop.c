#include "os/event_loop.h"

#include "base/mutex.h"
#include "os/timer_heap.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* A task often posts another. Running a few such rounds between polls saves system calls. */
enum { ROUNDS_BETWEEN_POLLS_MAX = 8 };

/* A descriptor whose only job is to end a poll. It is edge-triggered, so it is never read. */
struct alarm {
    int fd;
    struct event *event;
};

struct event_loop {
    struct clock *clock;
    pthread_t thread;
    struct event_base *base;
    struct alarm wake_alarm, timer_alarm;
    struct timer_heap timers; /* The thread's own, like `armed_us`. */
    int64_t armed_us;         /* When `timer_alarm` rings. INT64_MAX for never. */
    struct mutex mutex;       /* RANK_EXECUTOR. Guards the fields below. */
    struct list tasks;
    bool needs_wake; /* It is in a poll that may block, and nobody has woken it yet. */
    bool is_stopping;
};

static _Thread_local struct event_loop *current_loop;

static bool run_tasks(struct event_loop *loop) {
    mutex_lock(&loop->mutex);
    loop->needs_wake = false;
    struct list tasks = TAKE(loop->tasks);
    mutex_unlock(&loop->mutex);

    bool has_tasks = tasks.count > 0;
    while (tasks.count > 0) {
        struct task *task = CONTAINER_OF(list_pop(&tasks), struct task, link);
        task->run(task);
    }
    return has_tasks;
}

static void run_timers(struct event_loop *loop) {
    if (loop->timers.count == 0) return;
    int64_t now_us = clock_now_us(loop->clock);
    /* Bounded, since a timer may set itself to a time that has passed. */
    for (size_t left = loop->timers.count; left > 0; left--) {
        struct timer *timer = timer_heap_first(&loop->timers);
        if (timer == NULL || timer->due_us > now_us) break;
        timer_heap_remove(&loop->timers, timer);
        timer->task.run(&timer->task);
    }
}

/* Most timers are cancelled, so the alarm is only ever moved earlier, and may ring for nothing. */
static void arm_timer_alarm(struct event_loop *loop) {
    struct timer *first = timer_heap_first(&loop->timers);
    if (first == NULL || first->due_us >= loop->armed_us) return;
    loop->armed_us = first->due_us;
    int64_t due_us = MAX(first->due_us, 1); /* Zero would disarm it. */
    struct itimerspec when = {.it_value = {due_us / 1000000, due_us % 1000000 * 1000}};
    CHECK(timerfd_settime(loop->timer_alarm.fd, TFD_TIMER_ABSTIME, &when, NULL) == 0);
}

static void on_alarm(evutil_socket_t fd, short events, void *context) {
    struct event_loop *loop = context;
    if (fd == loop->timer_alarm.fd) loop->armed_us = INT64_MAX;
}

static void *run_thread(void *context) {
    struct event_loop *loop = context;
    current_loop = loop;
    for (;;) {
        run_timers(loop);
        for (int round = 0; round < ROUNDS_BETWEEN_POLLS_MAX; round++) {
            if (!run_tasks(loop)) break;
        }
        arm_timer_alarm(loop);

        mutex_lock(&loop->mutex);
        bool is_idle = loop->tasks.count == 0;
        bool is_stopping = loop->is_stopping;
        loop->needs_wake = is_idle;
        mutex_unlock(&loop->mutex);

        if (is_idle && is_stopping) return NULL;
        CHECK(event_base_loop(loop->base, EVLOOP_ONCE | (is_idle ? 0 : EVLOOP_NONBLOCK)) == 0);
    }
}

static bool open_base(struct event_loop *loop, struct error *err) {
    struct event_config *config = event_config_new();
    CHECK(config != NULL);
    event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    loop->base = event_base_new_with_config(config);
    int number = errno;
    event_config_free(config);
    return loop->base != NULL || error_errno(err, number, "create a poller");
}

/* Takes `fd`, the result of the call that should have made it. */
static bool open_alarm(struct event_loop *loop, struct alarm *alarm, int fd, struct error *err) {
    if (fd < 0) return error_errno(err, errno, "create a descriptor");
    alarm->fd = fd;
    alarm->event = event_new(loop->base, fd, EV_READ | EV_PERSIST | EV_ET, on_alarm, loop);
    CHECK(alarm->event != NULL);
    return event_add(alarm->event, NULL) == 0 || error_errno(err, errno, "watch a descriptor");
}

static void close_alarm(struct alarm *alarm) {
    if (alarm->event == NULL) return;
    event_free(alarm->event);
    close(alarm->fd);
}

static bool start_thread(struct event_loop *loop, int index, struct error *err) {
    int number = pthread_create(&loop->thread, NULL, run_thread, loop);
    if (number != 0) return error_errno(err, number, "start a thread");
    char name[16];
    snprintf(name, sizeof name, "loop-%d", index);
    pthread_setname_np(loop->thread, name);
    return true;
}

bool event_loop_open(struct clock *clock, int index, struct event_loop **out, struct error *err) {
    struct event_loop *loop = MEM_NEW(struct event_loop);
    loop->clock = clock;
    loop->armed_us = INT64_MAX;
    mutex_init(&loop->mutex, RANK_EXECUTOR);
    if (!open_base(loop, err) ||
        !open_alarm(loop, &loop->wake_alarm, eventfd(0, EFD_CLOEXEC), err) ||
        !open_alarm(loop, &loop->timer_alarm, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), err) ||
        !start_thread(loop, index, err)) {
        event_loop_close(loop);
        return error_wrap(err, "start event loop %d", index);
    }
    *out = loop;
    return true;
}

static void wake(struct event_loop *loop) {
    CHECK(eventfd_write(loop->wake_alarm.fd, 1) == 0);
}

void event_loop_stop(struct event_loop *loop) {
    mutex_lock(&loop->mutex);
    loop->is_stopping = true;
    mutex_unlock(&loop->mutex);
    wake(loop);
    CHECK(pthread_join(loop->thread, NULL) == 0);
}

void event_loop_close(struct event_loop *loop) {
    close_alarm(&loop->wake_alarm);
    close_alarm(&loop->timer_alarm);
    if (loop->base != NULL) event_base_free(loop->base);
    timer_heap_deinit(&loop->timers);
    mutex_deinit(&loop->mutex);
    mem_free(loop);
}

void event_loop_post(struct event_loop *loop, struct list *tasks) {
    mutex_lock(&loop->mutex);
    while (tasks->count > 0) list_append(&loop->tasks, list_pop(tasks));
    bool needs_wake = TAKE(loop->needs_wake);
    mutex_unlock(&loop->mutex);
    if (needs_wake && loop != current_loop) wake(loop);
}

void event_loop_set_timer(struct event_loop *loop, struct timer *timer, int64_t due_us) {
    CHECK(loop == current_loop);
    timer_heap_set(&loop->timers, timer, due_us);
}

void event_loop_cancel_timer(struct event_loop *loop, struct timer *timer) {
    CHECK(loop == current_loop);
    timer_heap_remove(&loop->timers, timer);
}

struct event_base *event_loop_base(struct event_loop *loop) {
    CHECK(loop == current_loop);
    return loop->base;
}
