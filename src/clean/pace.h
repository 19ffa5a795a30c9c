/* Keeps a round of compaction out of the way. A round is straight code on a worker of its own, and
 * reports each small piece of work here. That is where it is counted, gives up the processor, is
 * throttled, is kept from filling the disk, and learns that it must end. */
#pragma once

#include "store/store.h"

#include <stdatomic.h>

enum traffic {
    TRAFFIC_DATA_READ, /* Record batches. */
    TRAFFIC_DATA_WRITTEN,
    TRAFFIC_INDEX_READ, /* Key indexes and scratch files. */
    TRAFFIC_INDEX_WRITTEN,
    TRAFFIC_KIND_COUNT,
};

/* Shared by all rounds. Any thread may read it. Zeroed has no throttle. */
struct pace_totals {
    double bytes_per_second_max;
    atomic_int_fast64_t paid_until_ns;
    atomic_uint_fast64_t bytes[TRAFFIC_KIND_COUNT];
    atomic_uint_fast64_t removed_record_count;
    atomic_uint_fast64_t rebuilt_index_count;
};

struct pace {
    struct store *store;
    struct pace_totals *totals;
    bool (*is_cancelled)(void *context); /* May be NULL. */
    void *context;

    size_t unpaced_bytes; /* The rest is private, and zeroed at first. */
    int64_t allowed_bytes;
    int64_t yield_due_us, check_due_us;
    uint64_t displacement; /* What clock_yield last gave. */
};

/* Call after a read, and before a write. Fails with ERR_STOPPING or ERR_NO_SPACE. */
MUST_USE bool pace_io(struct pace *pace, enum traffic kind, size_t size, struct error *err);

/* For work that does no I/O. Call it every 100 us or so. */
void pace_yield(struct pace *pace);

/* Both fail with ERR_STOPPING. */
MUST_USE bool pace_check(struct pace *pace, struct error *err);
MUST_USE bool pace_sleep(struct pace *pace, int64_t duration_us, struct error *err);
