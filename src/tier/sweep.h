/* Deletes objects. Those of deleted blobs are known, and go at once. Others are left by a crash or
 * a failed upload, and are found by listing the bucket once a grace has passed. Only the tier's job
 * may call.
 *
 * W1: An object is deleted only after a claim that was drawn when nothing referred to it any more.
 * W2: A listing spares the current generation, and whatever is being uploaded. */
#pragma once

#include "tier/claims.h"

struct uploads;

struct garbage {
    uint64_t blob_id, generation;
    uint64_t safe_generation;
};

struct sweep {
    uint64_t deleted_count;
    struct backoff delete_backoff, list_backoff;

    int64_t grace_ms; /* The rest is private. */
    ARRAY(struct garbage) garbage;
    struct call deletion;
    struct arena arena;
    struct bucket_keys keys;
    size_t deleting_count; /* Of the first of `garbage`. */

    uint64_t ripe_generation;  /* The listing at `due_ms` looks at those up to this. 0 for none. */
    uint64_t fresh_generation; /* For the listing after it. */
    int64_t due_ms;
    struct object_key folder;
    struct pages pages;
};

void sweep_init(struct sweep *sweep, struct uuid cluster_id, int64_t grace_ms);
void sweep_deinit(struct sweep *sweep);

/* There may be stray objects of this generation, or earlier ones. */
void sweep_suspect(struct sweep *sweep, const struct tier_context *context, uint64_t generation);

void sweep_advance(struct sweep *sweep, const struct tier_context *context, struct claims *claims,
                   const struct uploads *uploads);

bool sweep_drain(struct sweep *sweep); /* For a stop. True once no request is open. */
