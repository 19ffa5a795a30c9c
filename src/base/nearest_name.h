/* Finds the name that a mistyped one most likely meant. Set `wanted`, and offer each name. */
#pragma once

#include "base/bytes.h"

struct nearest_name {
    struct bytes wanted;
    const char *name; /* The best so far. */
    size_t distance;
};

void nearest_name_offer(struct nearest_name *nearest, const char *name);
