#include "os/real_host.h"

#include "base/logger.h"
#include "base/mem.h"
#include "os/event_loop.h"
#include "os/process.h"
#include "os/worker_pool.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>

enum { WORKER_COUNT_DEFAULT = 16 };

struct real_executor {
    struct executor executor;
    struct worker_pool *workers;
    _Atomic(char *const *) restart_arguments;
    _Atomic(bool) has_given_up_restarts;
    struct event_loop *loops[];
};

static struct real_executor *real_of(struct executor *executor) {
    return CONTAINER_OF(executor, struct real_executor, executor);
}

static struct event_loop *loop_at(struct executor *executor, int index) {
    CHECK(index >= 0 && index < executor->loop_count);
    return real_of(executor)->loops[index];
}

static void post_all(struct executor *executor, struct list *tasks) {
    while (tasks->count > 0) {
        int place = CONTAINER_OF(tasks->first, struct task, link)->place;
        struct list same_place = {0};
        LIST_EACH(link, tasks) {
            if (CONTAINER_OF(link, struct task, link)->place != place) continue;
            list_remove(tasks, link);
            list_append(&same_place, link);
        }
        if (place == TASK_ON_WORKER) {
            worker_pool_post(real_of(executor)->workers, &same_place);
        } else {
            event_loop_post(loop_at(executor, place), &same_place);
        }
    }
}

static void set_timer(struct executor *executor, struct timer *timer, int64_t due_us) {
    event_loop_set_timer(loop_at(executor, timer->task.place), timer, due_us);
}

static void cancel_timer(struct executor *executor, struct timer *timer) {
    event_loop_cancel_timer(loop_at(executor, timer->task.place), timer);
}

static void halt(struct executor *executor, const struct error *cause) {
    char *const *arguments = real_of(executor)->restart_arguments;
    if (cause->code == ERR_CONFLICT && arguments != NULL) {
        logger_write_unlimited(LOGGER_WARN, "%s. Starting afresh", cause->text);
        process_restart(arguments);
    }
    if (cause->code == ERR_CONFLICT && real_of(executor)->has_given_up_restarts) {
        logger_write_unlimited(LOGGER_WARN, "%s. Nothing is left to stop", cause->text);
        _Exit(EXIT_SUCCESS);
    }
    logger_error("%s. Exiting, so that the next start recovers what is on disk", cause->text);
    _Exit(EXIT_FAILURE);
}

static const struct executor_functions executor_functions = {
    .post_all = post_all,
    .set_timer = set_timer,
    .cancel_timer = cancel_timer,
    .halt = halt,
};

bool real_host_open(const struct real_host_options *options, struct host *out, struct error *err) {
    int loop_count = options->loop_count > 0 ? options->loop_count : process_core_count();
    struct real_executor *real = mem_alloc(sizeof *real + loop_count * sizeof real->loops[0]);
    real->executor.functions = &executor_functions;
    real->workers = worker_pool_new(options->worker_count_max > 0 ? options->worker_count_max
                                                                  : WORKER_COUNT_DEFAULT);
    struct host host = {&real->executor, real_disk(), real_clock(), real_random()};
    for (int i = 0; i < loop_count; i++) {
        if (!event_loop_open(host.clock, i, &real->loops[i], err)) {
            real_host_close(&host);
            return false;
        }
        real->executor.loop_count++;
    }
    *out = host;
    return true;
}

void real_host_close(struct host *host) {
    if (host->executor == NULL) return;
    struct real_executor *real = real_of(host->executor);
    /* A thread may still be waking another, so nothing is freed until all have ended. */
    for (int i = 0; i < real->executor.loop_count; i++) event_loop_stop(real->loops[i]);
    worker_pool_stop(real->workers);
    for (int i = 0; i < real->executor.loop_count; i++) event_loop_close(real->loops[i]);
    worker_pool_free(real->workers);
    mem_free(real);
    *host = (struct host){0};
}

void real_host_restart_with(struct host *host, char *const *arguments) {
    struct real_executor *real = real_of(host->executor);
    real->has_given_up_restarts = arguments == NULL && real->restart_arguments != NULL;
    real->restart_arguments = arguments;
}

struct event_base *real_host_event_base(const struct host *host, int loop) {
    CHECK(host->executor->functions == &executor_functions);
    return event_loop_base(loop_at(host->executor, loop));
}

static int64_t read_clock_us(clockid_t id) {
    struct timespec now;
    CHECK(clock_gettime(id, &now) == 0);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t now_us(struct clock *clock) {
    return read_clock_us(CLOCK_MONOTONIC);
}

static int64_t wall_ms(struct clock *clock) {
    return read_clock_us(CLOCK_REALTIME) / 1000;
}

static void sleep_us(struct clock *clock, int64_t duration_us) {
    if (duration_us <= 0) return;
    struct timespec left = {duration_us / 1000000, duration_us % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0) CHECK(errno == EINTR);
}

static uint64_t yield(struct clock *clock) {
    sched_yield();
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return (uint64_t)usage.ru_nivcsw;
}

struct clock *real_clock(void) {
    static const struct clock_functions functions = {now_us, wall_ms, sleep_us, yield};
    static struct clock clock = {&functions};
    return &clock;
}

static void fill(struct random *random, void *out, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((uint8_t *)out + done, size - done, 0);
        CHECK(got > 0 || errno == EINTR);
        if (got > 0) done += (size_t)got;
    }
}

struct random *real_random(void) {
    static const struct random_functions functions = {.fill = fill};
    static struct random random = {&functions};
    return &random;
}
