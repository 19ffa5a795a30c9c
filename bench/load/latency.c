#include "latency.h"

#include <stdlib.h>

static int compare_latencies(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static double percentile_ms(const uint64_t *sorted_ns, uint64_t count, uint64_t percent) {
    uint64_t rank = (count * percent + 99) / 100;
    return (double)sorted_ns[rank - 1] / (double)LOAD_NS_PER_MS;
}

struct latency latency_summarise(uint64_t *latencies_ns, uint64_t count) {
    qsort(latencies_ns, count, sizeof(uint64_t), compare_latencies);
    return (struct latency){.p50_ms = percentile_ms(latencies_ns, count, 50),
                            .p99_ms = percentile_ms(latencies_ns, count, 99)};
}
