/* The shape's consumers, which read the same records at the same time, each on its own thread and
 * connection. Each call does for all of them what its namesake in consumer.h does for one. */
#pragma once

#include "ledger.h"

struct audience;

struct audience *audience_open(const struct load_shape *shape, struct ledger *ledger);
void audience_close(struct audience *audience);

void audience_start(struct audience *audience);
void audience_stop(struct audience *audience);

/* `latencies_ns` has room for `count` times of each consumer. */
void audience_read(struct audience *audience, uint64_t count, uint64_t *latencies_ns);

/* Returns how many records each consumer read. */
uint64_t audience_catch_up(struct audience *audience);
