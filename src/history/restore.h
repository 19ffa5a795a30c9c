/* Starts a broker from the latest restore point in its bucket. It installs the metadata and the
 * groups' offsets; every other blob counts as evicted, and is read on demand. Both functions block,
 * on a worker, and run at every start.
 *
 * R1: It claims a new era, and only then settles on a point. From then on the previous broker wins
 *     no claim, so it deletes nothing that this point or a later one names.
 * R2: It claims nothing unless the directory can be written, and the point can be read or is being
 *     replaced faster than that.
 * R3: Incarnation and epochs leap, so they are above any that were given out after the point. */
#pragma once

#include "bucket/bucket.h"
#include "partition/topics.h"
#include "tier/requests.h"

struct restore {
    struct host host; /* Zero the rest but for these three. */
    const struct broker_settings *settings;
    struct bucket *bucket; /* NULL for none. */

    bool is_restoring;
    struct point_status point; /* For the tier. Zeroed unless it is restoring. */
};

/* Before store_open. With --restore it fills a data directory that is empty, or whose restore was
 * interrupted, and leaves any other alone. Without, it refuses the latter, and also an empty one if
 * the bucket is in use. */
MUST_USE bool restore_begin(struct restore *restore, struct error *err);

/* After tier_start, and before the coordinators open. Aborts the transactions that were open. */
MUST_USE bool restore_finish(struct restore *restore, struct store *store, struct topics *topics,
                             struct error *err);
