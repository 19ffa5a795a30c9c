#include "journal/pacer.h"
#include "support/test.h"

enum { SYNC_US = 600, ROUND_COUNT = 30 };

/* Returns the period that it settles on. */
static int64_t run_steady(struct pacer *pacer, int64_t gap_us, size_t write_bytes) {
    int64_t now_us = pacer->start_us + SYNC_US;
    for (int round = 0; round < ROUND_COUNT; round++) {
        size_t count = (size_t)(now_us / gap_us - pacer->start_us / gap_us);
        struct arrivals arrivals = {count, count * write_bytes, now_us / gap_us * gap_us};
        int64_t due_us = pacer_note_commit(pacer, arrivals, now_us);
        now_us = MAX(due_us, now_us + SYNC_US);
    }
    return pacer->period_us;
}

/* Each writer sends again 10 us after the one before it, once the sync is over. */
static int64_t run_waiting(struct pacer *pacer, size_t writer_count) {
    for (int round = 0; round < ROUND_COUNT; round++) {
        int64_t last_us = pacer->start_us + SYNC_US + 10 * (int64_t)writer_count;
        int64_t now_us = MAX(last_us, pacer->start_us + pacer->period_us);
        pacer_note_commit(pacer, (struct arrivals){writer_count, 1000, last_us}, now_us);
    }
    return pacer->period_us;
}

static void a_steady_stream_of_small_writes_gathers_for_the_longest_time(void **state) {
    assert_int_equal(run_steady(&(struct pacer){0}, 200, 300), PACER_WAIT_US_MAX);
}

static void sparse_or_large_writes_never_wait(void **state) {
    assert_int_equal(run_steady(&(struct pacer){0}, 5000, 300), 0);
    assert_int_equal(run_steady(&(struct pacer){0}, 200, 1000000), 0);
}

static void the_wait_shrinks_to_fit_writers_that_wait_for_their_answers(void **state) {
    struct pacer pacer = {.period_us = PACER_WAIT_US_MAX};
    assert_in_range(run_waiting(&pacer, 16), SYNC_US + 160, SYNC_US + 300);
    assert_int_equal(run_waiting(&pacer, 1), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_stream_of_small_writes_gathers_for_the_longest_time),
        cmocka_unit_test(sparse_or_large_writes_never_wait),
        cmocka_unit_test(the_wait_shrinks_to_fit_writers_that_wait_for_their_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
