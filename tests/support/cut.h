/* A cut of one partition while appends go on, for tests that have no history above their logs. */
#pragma once

#include "partition/partition.h"

struct cut {
    struct offset_range offsets; /* Clipped to the log, as it is when the cut starts. */
    struct task *done;
    /* Set before `done` is posted. ERR_NONE if the cut is durable; else nothing was removed.
     * ERR_CONFLICT if the range reaches an open transaction, or another cut came between. */
    struct error outcome;

    struct partition *partition; /* The rest is private. */
    struct task step;
};

/* `cut` must stay in place, and the store must not be stopped, until `done` runs. */
void partition_cut(struct partition *partition, struct cut *cut);
