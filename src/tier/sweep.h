/* Deletes objects. Those of deleted blobs are known, and go at once. Others are left by a crash or
 * a failed upload, and are found by listing the bucket once a grace has passed. Only the tier's job
 * may call.
 *
 * W1: An object is deleted only after a claim that was drawn when nothing referred to it any more.
 * W2: A listing spares the current generation, and whatever is being uploaded.
 * W3: What a restore point holds is put aside, and W1 counts from the end of that hold. So a broker
 *     that is restored meanwhile either finds a later root, or makes this one lose its claim. */
#pragma once

#include "tier/backoff.h"
#include "tier/claims.h"

struct points;
struct uploads;

/* An object that nothing needs. It may go once a claim of `safe_generation` is won. */
struct discard {
    uint64_t blob_id, generation;
    uint64_t safe_generation;
};

struct discards {
    ARRAY_FIELDS(struct discard);
};

struct sweep {
    uint64_t deleted_count;
    struct discards garbage; /* Deleted in this order. */
    uint64_t hurried_count;
    struct backoff delete_backoff, list_backoff;

    int64_t grace_ms; /* The rest is private. */
    const struct points *points;
    struct discards held;
    uint64_t seen_release_count;
    struct call deletion;
    struct arena arena;
    struct bucket_keys keys;
    size_t deleting_count; /* Of the first of `garbage`. */

    uint64_t ripe_generation;  /* The listing at `due_ms` looks at those up to this. 0 for none. */
    uint64_t fresh_generation; /* For the listing after it. */
    int64_t due_ms;
    uint64_t hurry_count, hurried_generation;
    struct {
        uint64_t generation, hurry_count;
        bool was_due;
    } listing; /* The one under way. */
    struct object_key folder;
    struct pages pages;
};

void sweep_init(struct sweep *sweep, struct uuid cluster_id, int64_t grace_ms,
                const struct points *points);
void sweep_deinit(struct sweep *sweep);

/* There may be stray objects of this generation, or earlier ones. */
void sweep_suspect(struct sweep *sweep, const struct tier_context *context, uint64_t generation);

/* Asks for a listing without a grace, besides those that are due. It has ended once `hurried_count`
 * reaches the result. */
uint64_t sweep_hurry(struct sweep *sweep, uint64_t generation);

void sweep_advance(struct sweep *sweep, const struct tier_context *context, struct claims *claims,
                   const struct uploads *uploads);

bool sweep_drain(struct sweep *sweep); /* For a stop. True once no request is open. */
