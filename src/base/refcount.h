/* A reference count that any thread may change. */
#pragma once

#include "base/check.h"

#include <stdatomic.h>

struct refcount {
    atomic_uint count;
};

static inline void refcount_init(struct refcount *refs) {
    atomic_init(&refs->count, 1);
}

static inline void refcount_add(struct refcount *refs) {
    CHECK(atomic_fetch_add_explicit(&refs->count, 1, memory_order_relaxed) > 0);
}

/* For a table that holds no reference of its own: fails if the last one has just gone. */
MUST_USE static inline bool refcount_try_add(struct refcount *refs) {
    unsigned count = atomic_load(&refs->count);
    while (count > 0) {
        if (atomic_compare_exchange_weak(&refs->count, &count, count + 1)) return true;
    }
    return false;
}

/* True for the last reference. */
MUST_USE static inline bool refcount_drop(struct refcount *refs) {
    unsigned before = atomic_fetch_sub_explicit(&refs->count, 1, memory_order_acq_rel);
    CHECK(before > 0);
    return before == 1;
}
