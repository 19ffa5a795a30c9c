#include "group/names.h"

#include <stdlib.h>

static int compare_names(const void *a, const void *b) {
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

void names_sort(struct names *names) {
    if (names->count < 2) return;
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < names->count; i++) {
        if (bytes_equal(names->items[kept - 1], names->items[i])) continue;
        names->items[kept++] = names->items[i];
    }
    names->count = kept;
}

bool names_contain(const struct names *names, struct bytes name) {
    return names->count > 0 &&
           bsearch(&name, names->items, names->count, sizeof name, compare_names) != NULL;
}

void names_free(struct names *names) {
    ARRAY_EACH(name, names) bytes_free(name);
    ARRAY_DEINIT(names);
}
