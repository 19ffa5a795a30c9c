#include "clean/pace.h"

#include "store/stored_log.h"

enum {
    PIECE_BYTES = 16 * KIB,
    ALLOWED_BYTES_MAX = MIB, /* Written between two looks at the free space. */
    SLICE_US_MIN = 300,
    SLICE_US_MAX = 5000,
    REST_US = 1500,
    CHECK_INTERVAL_US = 20 * 1000,
    BURST_US = 100 * 1000, /* How much of an idle time the throttle gives credit for. */
};

static struct clock *clock_of(const struct pace *pace) {
    return store_host(pace->store).clock;
}

bool pace_check(struct pace *pace, struct error *err) {
    pace->check_due_us = clock_now_us(clock_of(pace)) + CHECK_INTERVAL_US;
    if (pace->is_cancelled == NULL || !pace->is_cancelled(pace->context)) return true;
    return error_set(err, ERR_STOPPING, "the round was cancelled");
}

bool pace_sleep(struct pace *pace, int64_t duration_us, struct error *err) {
    struct clock *clock = clock_of(pace);
    int64_t end_us = clock_now_us(clock) + duration_us;
    for (; duration_us > 0; duration_us = end_us - clock_now_us(clock)) {
        clock_sleep_us(clock, MIN(duration_us, CHECK_INTERVAL_US));
        if (!pace_check(pace, err)) return false;
    }
    return true;
}

/* If others want the core, the round rests: a thread that only yields keeps it busy, and so keeps
 * the system from waking them there. A long wait means that every core is busy. Then short slices
 * help no one, and would leave the round too little of the processor to keep up. */
void pace_yield(struct pace *pace) {
    struct clock *clock = clock_of(pace);
    int64_t before_us = clock_now_us(clock);
    if (before_us < pace->yield_due_us) return;
    uint64_t displacement = clock_yield(clock);
    int64_t waited_us = clock_now_us(clock) - before_us;
    if (displacement != pace->displacement && waited_us < REST_US) {
        clock_sleep_us(clock, REST_US - waited_us);
    }
    pace->displacement = displacement;
    pace->yield_due_us = clock_now_us(clock) + MIN(MAX(waited_us / 2, SLICE_US_MIN), SLICE_US_MAX);
}

static bool throttle(struct pace *pace, size_t size, struct error *err) {
    struct pace_totals *totals = pace->totals;
    if (totals->bytes_per_second_max <= 0) return true;
    int64_t cost_ns = (int64_t)((double)size * 1e9 / MAX(totals->bytes_per_second_max, 1));
    int64_t now_us = clock_now_us(clock_of(pace));
    int_fast64_t paid_ns = totals->paid_until_ns;
    int_fast64_t next_ns = 0;
    do {
        next_ns = MAX(paid_ns, (now_us - BURST_US) * 1000) + cost_ns;
    } while (!atomic_compare_exchange_weak(&totals->paid_until_ns, &paid_ns, next_ns));
    return pace_sleep(pace, next_ns / 1000 - now_us, err);
}

static bool take_room(struct pace *pace, size_t size, struct error *err) {
    if (pace->allowed_bytes < (int64_t)size) {
        int64_t room_bytes = 0;
        if (!store_measure_room(pace->store, &room_bytes, err)) return false;
        if (room_bytes < (int64_t)size) {
            return error_set(err, ERR_NO_SPACE, "the disk has too little room to work in");
        }
        pace->allowed_bytes = MIN(room_bytes / 2, ALLOWED_BYTES_MAX);
    }
    pace->allowed_bytes -= (int64_t)size;
    return true;
}

bool pace_io(struct pace *pace, enum traffic kind, size_t size, struct error *err) {
    bool is_write = kind == TRAFFIC_DATA_WRITTEN || kind == TRAFFIC_INDEX_WRITTEN;
    if (is_write && !take_room(pace, size, err)) return false;
    pace->totals->bytes[kind] += size;
    pace->unpaced_bytes += size;
    if (pace->unpaced_bytes < PIECE_BYTES) return true;
    pace_yield(pace);
    if (!throttle(pace, TAKE(pace->unpaced_bytes), err)) return false;
    return clock_now_us(clock_of(pace)) < pace->check_due_us || pace_check(pace, err);
}
