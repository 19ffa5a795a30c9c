/* How much space snapshots take. It walks every extent in memory, so call it on a worker. */
#pragma once

#include "partition/snapshot.h"

struct snapshot_usage {
    uint64_t size_bytes;      /* Of its records. */
    uint64_t exclusive_bytes; /* Of those, the ones that no topic and no other snapshot holds. */
};

/* Fills one item of `out` for each of `wanted`. */
void snapshots_measure(struct topics *topics, struct snapshot_list wanted,
                       struct snapshot_usage *out);

/* Adds undo snapshots to the empty `out`, oldest first, until deleting them would free
 * `wanted_bytes` of the disk. It leaves out those that keep nothing on the disk. */
void snapshots_choose_spare(struct topics *topics, uint64_t wanted_bytes,
                            struct snapshot_list *out);
