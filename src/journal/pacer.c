#include "journal/pacer.h"

enum {
    ARRIVAL_COUNT_MIN = 3,
    SIZE_BYTES_MAX = 256 * 1024, /* Beside a write this large, a sync costs little. */
    SPARE_GAP_COUNT = 2,         /* The wait outlasts the last arrival by this many mean gaps. */
    PERIOD_US_MIN = 100,
};

int64_t pacer_note_commit(struct pacer *pacer, struct arrivals arrivals, int64_t now_us) {
    int64_t span_us = MIN(MAX(arrivals.last_us - pacer->start_us, 0), PACER_WAIT_US_MAX);
    if (arrivals.size_bytes > SIZE_BYTES_MAX) {
        pacer->period_us = 0;
    } else if (arrivals.count < ARRIVAL_COUNT_MIN) {
        pacer->period_us /= 2;
    } else {
        pacer->period_us = span_us + span_us * SPARE_GAP_COUNT / (int64_t)arrivals.count;
    }
    if (pacer->period_us < PERIOD_US_MIN) pacer->period_us = 0;
    pacer->period_us = MIN(pacer->period_us, PACER_WAIT_US_MAX);
    pacer->start_us = now_us;
    return now_us + pacer->period_us;
}
