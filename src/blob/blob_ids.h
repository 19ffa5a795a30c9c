/* A list of blobs' ids. */
#pragma once

#include "base/array.h"

struct blob_ids {
    ARRAY_FIELDS(uint64_t);
};

void blob_ids_sort(struct blob_ids *ids);
bool blob_ids_have(const struct blob_ids *sorted, uint64_t id);
