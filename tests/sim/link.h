/* The way from a simulated machine to a service that others use too. */
#pragma once

#include "sim/host.h"

struct sim_link {
    struct sim_host *from; /* Requests run as its workers, so they pause with it. */
    bool is_cut;           /* A test may change this at any time. */
};

/* Of a service. Zeroed is one that works at once. A test may change these at any time. */
struct sim_link_faults {
    int64_t delay_us_max; /* Each way. */
    int loss_percent;     /* Of requests, and again of replies. */
};

/* Waits as a message would, and says whether it has arrived. For a worker of `from`. */
static inline bool sim_link_carry(const struct sim_link *link, const struct sim_link_faults *faults,
                                  struct prng *prng) {
    clock_sleep_us(link->from->host.clock, prng_between(prng, 0, faults->delay_us_max));
    return !link->is_cut && !prng_chance(prng, faults->loss_percent);
}
