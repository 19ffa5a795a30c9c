/* Finds and deletes the objects that a cluster no longer needs. Only the controller's archive may
 * call. These block.
 *
 * G1: An object is garbage if it was listed; then every broker took a checkpoint; and then, with no
 *     stream waiting for a replay, neither a manifest, the latest restore point nor the
 *     controller's own copies referred to it. Nothing can come to refer to it again. So even a
 *     controller that has been deposed meanwhile does no harm by deleting it.
 * G2: Nothing is deleted once a restore has taken the bucket over. */
#pragma once

#include "cluster/keeper.h"
#include "tier/point_record.h"

struct object_names {
    ARRAY_FIELDS(struct object_name);
};

struct garbage {
    struct blob_objects blobs;
    struct object_names packs, frames;
};

void garbage_cleanup(struct garbage *garbage);

/* `kept` is sorted. For an erasure, the brokers also let go of all that they only cache. */
MUST_USE bool garbage_find(struct keeper *keeper, const struct blob_objects *kept, bool is_erasure,
                           struct garbage *out, struct error *err);

/* Empties it, and adds to `*count`. */
MUST_USE bool garbage_delete(struct garbage *garbage, struct session *session, uint64_t *count,
                             struct error *err);
