#include "os/timer_heap.h"

void timer_heap_deinit(struct timer_heap *heap) {
    ARRAY_DEINIT(heap);
}

static void put(struct timer_heap *heap, struct timer *timer, size_t index) {
    heap->items[index] = timer;
    timer->slot = index + 1;
}

/* Puts `timer` in the vacant place `index`, or as far up or down from there as order needs. */
static void settle(struct timer_heap *heap, struct timer *timer, size_t index) {
    while (index > 0 && heap->items[(index - 1) / 2]->due_us > timer->due_us) {
        put(heap, heap->items[(index - 1) / 2], index);
        index = (index - 1) / 2;
    }
    for (size_t child = 2 * index + 1; child < heap->count; child = 2 * index + 1) {
        bool has_sibling = child + 1 < heap->count;
        if (has_sibling && heap->items[child + 1]->due_us < heap->items[child]->due_us) child++;
        if (heap->items[child]->due_us >= timer->due_us) break;
        put(heap, heap->items[child], index);
        index = child;
    }
    put(heap, timer, index);
}

void timer_heap_set(struct timer_heap *heap, struct timer *timer, int64_t due_us) {
    if (!timer_is_set(timer)) {
        *ARRAY_PUSH(heap) = timer;
        timer->slot = heap->count;
    }
    timer->due_us = due_us;
    settle(heap, timer, timer->slot - 1);
}

void timer_heap_remove(struct timer_heap *heap, struct timer *timer) {
    size_t index = timer->slot - 1;
    CHECK(index < heap->count && heap->items[index] == timer);
    timer->slot = 0;
    struct timer *last = heap->items[--heap->count];
    if (last != timer) settle(heap, last, index);
}
