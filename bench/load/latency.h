/* Turns the times that a step measured into percentiles. */
#pragma once

#include "load.h"

struct latency {
    double p50_ms, p99_ms;
};

/* Sorts `latencies_ns`, which must not be empty. */
struct latency latency_summarise(uint64_t *latencies_ns, uint64_t count);
