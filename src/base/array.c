#include "base/array.h"

#include <string.h>

void *array_open_slot(void *items, size_t count, size_t *capacity, size_t item_bytes,
                      size_t index) {
    CHECK(index <= count && count <= *capacity);
    if (count == *capacity) {
        *capacity = MAX(2 * count, 2);
        items = mem_resize(items, *capacity, item_bytes);
    }
    char *slot = (char *)items + index * item_bytes;
    memmove(slot + item_bytes, slot, (count - index) * item_bytes);
    memset(slot, 0, item_bytes);
    return items;
}

void array_close_slots(void *items, size_t *count, size_t item_bytes, size_t index,
                       size_t removed_count) {
    CHECK(index <= *count && removed_count <= *count - index);
    if (removed_count == 0) return;
    char *slot = (char *)items + index * item_bytes;
    *count -= removed_count;
    memmove(slot, slot + removed_count * item_bytes, (*count - index) * item_bytes);
}
