/* The timers of one loop, earliest first. A zeroed heap is empty. One thread may use it. */
#pragma once

#include "base/array.h"
#include "os/executor.h"

struct timer_heap {
    ARRAY_FIELDS(struct timer *); /* A timer's slot is its index plus one. */
};

void timer_heap_deinit(struct timer_heap *heap);

/* Adds the timer, or moves it. */
void timer_heap_set(struct timer_heap *heap, struct timer *timer, int64_t due_us);
void timer_heap_remove(struct timer_heap *heap, struct timer *timer);

static inline struct timer *timer_heap_first(const struct timer_heap *heap) {
    return heap->count == 0 ? NULL : heap->items[0];
}
