#include "base/nearest_name.h"

#include <ctype.h>

enum { NAME_BYTES_MAX = 100 }; /* The rest of what was typed is ignored. */

/* Levenshtein's distance, on one row of the table. */
static size_t edit_distance(struct bytes typed, const char *name) {
    size_t row[NAME_BYTES_MAX + 1];
    size_t size = MIN(typed.size, NAME_BYTES_MAX);
    for (size_t i = 0; i <= size; i++) row[i] = i;
    for (; *name != '\0'; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            size_t replaced = diagonal + (tolower(typed.data[i - 1]) != *name);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[size];
}

void nearest_name_offer(struct nearest_name *nearest, const char *name) {
    size_t distance = edit_distance(nearest->wanted, name);
    if (nearest->name == NULL || distance < nearest->distance) {
        nearest->name = name;
        nearest->distance = distance;
    }
}
