/* Spreads logs over brokers with few moves. No I/O.
 *
 * B1: The brokers' counts differ by at most one, in each topic and in all.
 * B2: A spread that meets B1 is left as it is. */
#pragma once

#include "base/check.h"

enum { BALANCE_NOBODY = -1 };

struct balanced_log {
    size_t topic; /* The logs of a topic are together. */
    int broker;   /* In: where it is, or nobody. Out: where it should be. */
};

/* Brokers are numbered from 0. There is at least one. */
void balance(struct balanced_log *logs, size_t log_count, int broker_count);
