/* A pool of memory, counted in bytes, with a queue of those who wait for it. Any thread may call,
 * under any lock.
 *
 * B1: Claims are granted in order, so a large one is not starved by small ones.
 * B2: A claim larger than the whole limit is granted once the pool is unused. */
#pragma once

#include "base/mutex.h"
#include "os/executor.h"

struct budget {
    struct executor *executor;
    size_t limit_bytes;
    struct mutex mutex; /* RANK_BUDGET. Guards the fields below. */
    size_t used_bytes;
    struct list claims;
};

struct budget_claim {
    size_t bytes;
    struct task *granted;
    int64_t since_us; /* When it was made, or 0 if nobody asks. */
    struct link link;
};

void budget_init(struct budget *budget, struct executor *executor, size_t limit_bytes);
void budget_deinit(struct budget *budget); /* All must have been released. */

/* True if the bytes are granted now. Otherwise the claim waits, and must stay where it is until
 * `granted` runs, which is posted once they are. */
MUST_USE bool budget_acquire(struct budget *budget, struct budget_claim *claim);

/* Withdraws a waiting claim. False if it has been granted: its task runs, and owns the bytes. */
MUST_USE bool budget_cancel(struct budget *budget, struct budget_claim *claim);

/* Takes as much as is free, up to `bytes_max` and 1/`divisor` of what is free, and returns that.
 * Takes nothing while claims wait. */
size_t budget_acquire_share(struct budget *budget, size_t bytes_max, size_t divisor);

/* Counts memory that cannot wait, even past the limit. */
void budget_charge(struct budget *budget, size_t bytes);
void budget_release(struct budget *budget, size_t bytes);

size_t budget_used_bytes(struct budget *budget);
bool budget_has_waiters(struct budget *budget);

/* True if the first waiting claim was made at or before `since_us`. */
bool budget_is_starved(struct budget *budget, int64_t since_us);
