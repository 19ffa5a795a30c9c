/* Time, from any thread. `now` is monotonic and positive; `wall` is the calendar's and may jump. */
#pragma once

#include "base/check.h"

struct clock {
    const struct clock_functions *functions;
};

struct clock_functions {
    int64_t (*now_us)(struct clock *clock);
    int64_t (*wall_ms)(struct clock *clock);
    void (*sleep_us)(struct clock *clock, int64_t duration_us);
    uint64_t (*yield)(struct clock *clock);
};

static inline int64_t clock_now_us(struct clock *clock) {
    return clock->functions->now_us(clock);
}

static inline int64_t clock_now_ms(struct clock *clock) {
    return clock_now_us(clock) / 1000;
}

static inline int64_t clock_wall_ms(struct clock *clock) {
    return clock->functions->wall_ms(clock);
}

/* Blocks, so it is for workers only. */
static inline void clock_sleep_us(struct clock *clock, int64_t duration_us) {
    clock->functions->sleep_us(clock, duration_us);
}

/* For workers only. Gives way to threads that are ready. Returns a number that changes whenever
 * this thread has had to leave its core to another. */
static inline uint64_t clock_yield(struct clock *clock) {
    return clock->functions->yield(clock);
}
