/* How a round divides its memory budget. Only one batch that is larger than a buffer, its rewritten
 * form and its codec's state come on top. */
#pragma once

#include "clean/run.h"

enum { WORKSPACE_BYTES_MIN = 256 * KIB };

struct workspace {
    size_t buffer_bytes; /* For reading record data, and as much again for writing it. */
    struct words block;  /* For one run that is read or written beside the sorting. */
    struct words sorting;
    size_t open_index_count_max; /* At least 2. Up to three scratch files come on top. */
};

/* Takes less than the budget if `record_count_max` records can be sorted in less. */
struct workspace workspace_new(int64_t budget_bytes, uint64_t record_count_max);
void workspace_cleanup(struct workspace *workspace);
