#include "base/ids.h"

#include <stdlib.h>

static int compare_ids(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void ids_sort(uint64_t *ids, size_t count) {
    if (count > 1) qsort(ids, count, sizeof *ids, compare_ids);
}

bool ids_have(const uint64_t *sorted, size_t count, uint64_t id) {
    return count > 0 && bsearch(&id, sorted, count, sizeof id, compare_ids) != NULL;
}
