/* An array that grows: `ARRAY(int) numbers = {0}; *ARRAY_PUSH(&numbers) = 7;`. Growth moves the
 * items. To pass one around, name it: `struct numbers { ARRAY_FIELDS(int); };`. */
#pragma once

#include "base/mem.h"

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression): types, maybe of pointers.
#define ARRAY_FIELDS(type)                                                                         \
    type *items;                                                                                   \
    size_t count, capacity
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        ARRAY_FIELDS(type);                                                                        \
    }

#define ARRAY_ITEM_BYTES(array) sizeof(__typeof__(*(array)->items))

/* Both yield a pointer to the new item, which is zeroed. */
#define ARRAY_PUSH(array) ARRAY_INSERT(array, (array)->count)
#define ARRAY_INSERT(array, index)                                                                 \
    ({                                                                                             \
        size_t index_ = (index);                                                                   \
        (array)->items = array_open_slot((array)->items, (array)->count++, &(array)->capacity,     \
                                         ARRAY_ITEM_BYTES(array), index_);                         \
        (array)->items + index_;                                                                   \
    })

/* Keeps the order of the rest. */
#define ARRAY_REMOVE(array, index, removed_count)                                                  \
    array_close_slots((array)->items, &(array)->count, ARRAY_ITEM_BYTES(array), index,             \
                      removed_count)

/* `item` points at each item in turn. Works on any struct with `items` and `count`. */
#define ARRAY_EACH(item, array)                                                                    \
    for (__typeof__(&*(array)->items) item = (array)->items;                                       \
         item != NULL && item != (array)->items + (array)->count; item++)
// NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression)

#define ARRAY_DEINIT(array)                                                                        \
    (mem_free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

__attribute__((returns_nonnull)) void *array_open_slot(void *items, size_t count, size_t *capacity,
                                                       size_t item_bytes, size_t index);
void array_close_slots(void *items, size_t *count, size_t item_bytes, size_t index,
                       size_t removed_count);
