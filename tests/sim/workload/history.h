/* Calls on history, which no request of Kafka's reaches. */
#pragma once

#include "history/history.h"
#include "sim/workload/ledger.h"

/* The ledger does not know the topics whose names begin with this. */
#define FORK_PREFIX "fork-"

static inline bool is_fork(struct bytes name) {
    size_t size = strlen(FORK_PREFIX);
    return name.size >= size && memcmp(name.data, FORK_PREFIX, size) == 0;
}

/* Only while the world gives access to all. It returns with the broker still there. False if that
 * has crashed meanwhile: then the call has done what its outcome says, or less. A failure that no
 * fault or deletion explains is a violation, unless its code is `excused`. */
bool history_ask(struct actor *actor, struct history_call *call, enum error_code excused);
