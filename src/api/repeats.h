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

/* Compares items whose first field is their name, a struct bytes. */
int repeats_compare_names(const void *a, const void *b);
