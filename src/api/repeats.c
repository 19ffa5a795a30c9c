#include "api/repeats.h"

#include "base/mem.h"

#include <stdlib.h>

struct ordering {
    const char *items;
    size_t item_bytes;
    int (*compare)(const void *a, const void *b);
};

static int compare_items(const struct ordering *ordering, size_t a, size_t b) {
    return ordering->compare(ordering->items + a * ordering->item_bytes,
                             ordering->items + b * ordering->item_bytes);
}

static int compare_indexes(const void *left, const void *right, void *ordering) {
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return compare_items(ordering, a, b) ?: (a > b) - (a < b);
}

const enum repeat *repeats_find(struct arena *arena, const void *items, size_t count,
                                size_t item_bytes, int (*compare)(const void *a, const void *b)) {
    enum repeat *repeats = ARENA_ARRAY(arena, enum repeat, count);
    if (count < 2) return repeats;
    struct ordering ordering = {items, item_bytes, compare};
    AUTO_FREE size_t *order = mem_alloc_array(count, sizeof *order);
    for (size_t i = 0; i < count; i++) order[i] = i;
    qsort_r(order, count, sizeof *order, compare_indexes, &ordering);
    for (size_t i = 1; i < count; i++) {
        if (compare_items(&ordering, order[i - 1], order[i]) != 0) continue;
        if (repeats[order[i - 1]] == REPEAT_NONE) repeats[order[i - 1]] = REPEAT_FIRST;
        repeats[order[i]] = REPEAT_LATER;
    }
    return repeats;
}

int repeats_compare_names(const void *a, const void *b) {
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

int repeats_compare_int32(const void *left, const void *right) {
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    return (a > b) - (a < b);
}
