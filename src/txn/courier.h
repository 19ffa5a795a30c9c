/* How a transaction coordinator in a cluster reaches the other brokers. The first two are called
 * under its lock. Nothing here blocks, or runs a task in place. */
#pragma once

#include "txn/coordinator.h"

struct partition;

struct txn_courier {
    const struct txn_courier_functions *functions;
};

struct txn_courier_functions {
    /* Has the partition's leader write the marker, however long that takes. `number` rises. */
    void (*send_marker)(struct txn_courier *courier, struct txn_partition partition,
                        const struct marker *marker, uint64_t number);

    /* Posts `durable` once the markers up to `number` are. */
    void (*await_markers)(struct txn_courier *courier, uint64_t number, struct task *durable);

    /* Puts an admission to the broker that leads `state`, and posts the call's `done`. */
    void (*ask)(struct txn_courier *courier, struct partition *state, struct txn_call *call);
};
