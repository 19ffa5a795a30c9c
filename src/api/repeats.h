/* Finds the items that a request names more than once. Answering each of them would let a small
 * request ask for a huge reply. */
#pragma once

#include "base/arena.h"

enum repeat { REPEAT_NONE, REPEAT_FIRST, REPEAT_LATER };

/* One for each item of `array`, a struct with `items` and `count`. `compare` is as for qsort. */
#define REPEATS_IN(arena, array, compare)                                                          \
    repeats_find(arena, (array).items, (array).count, sizeof *(array).items, compare)

const enum repeat *repeats_find(struct arena *arena, const void *items, size_t count,
                                size_t item_bytes, int (*compare)(const void *a, const void *b));

/* Where Kafka answers each repeat, so does a reply that has so far taken little from its arena. */
static inline bool repeat_is_affordable(enum repeat repeat, const struct arena *arena) {
    return repeat != REPEAT_LATER || arena->held_bytes <= MIB;
}

/* Compares items whose first field is their name, a struct bytes. */
int repeats_compare_names(const void *a, const void *b);

int repeats_compare_int32(const void *left, const void *right);
