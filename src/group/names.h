/* A set of names, as a sorted array. A zeroed set is empty. */
#pragma once

#include "base/array.h"
#include "base/bytes.h"

struct names {
    ARRAY_FIELDS(struct bytes);
};

/* To build a set, push in any order and then sort. That drops repeats, and does not free them. */
void names_sort(struct names *names);
bool names_contain(const struct names *names, struct bytes name);

/* The first is for a set that owns its names, and the second for one that borrows them. */
void names_free(struct names *names);
static inline void names_cleanup(struct names *names) {
    ARRAY_DEINIT(names);
}
