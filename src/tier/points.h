/* Writes restore points, and knows which objects they keep. An attempt wins a claim, drafts the
 * state, waits until its blobs are uploaded, writes the root, and deletes the earlier roots. Only
 * the tier's job may call.
 *
 * P1: A root is written only after every object that it names.
 * P2: An object is held while any root that may be, or may yet become, the latest names it. A run
 *     does not know the roots of earlier runs, so it holds all their objects until its own first.
 * P3: With points turned off, the roots are deleted before anything that they name. */
#pragma once

#include "bucket/memory_source.h"
#include "tier/backoff.h"
#include "tier/point_record.h"
#include "tier/point_source.h"
#include "tier/requests.h"
#include "tier/uploads.h"

enum point_step {
    POINT_IDLE,
    POINT_CLAIMING,
    POINT_DRAFTING,
    POINT_UPLOADING,
    POINT_WRITING,
    POINT_LISTING,
    POINT_DELETING,
};

struct points {
    struct point_status status;
    struct point_source *source; /* No attempt begins while it is NULL. */
    uint64_t release_count;      /* Rises whenever an object may have ceased to be held. */
    uint64_t written_count;
    uint64_t drafted_count, ended_count; /* Of attempts. */
    enum point_step step;
    struct backoff backoff;

    int64_t due_ms; /* The rest is private. */
    bool is_hurried;
    uint64_t inherited_generation; /* The objects up to this one are held. */
    struct blob_objects held;
    uint64_t wanted_generation;
    uint64_t seen_failure_count;

    struct point_draft draft;
    struct task drafted;
    atomic_bool has_drafted;
    struct job *job;
    struct point_record record;
    struct writer content;
    struct memory_source memory;
    struct object_key key;
    struct call call;
    struct pages pages;
    struct bucket_keys stale; /* They borrow from `pages`. */
};

/* `inherited_generation` is the highest that an earlier run has drawn. */
void points_init(struct points *points, const struct point_status *status,
                 uint64_t inherited_generation);
void points_deinit(struct points *points);

/* Asks for an attempt that holds all that has happened so far. It has ended once `ended_count`
 * reaches the result, and `status.failure` then says how. */
uint64_t points_request(struct points *points);

/* True if blobs have just begun to wait for upload. */
bool points_advance(struct points *points, const struct tier_context *context,
                    struct claims *claims, const struct uploads *uploads);

/* Adds the blobs that the attempt waits for. */
void points_list_waiting(const struct points *points, struct aged_blobs *out);

/* While a state is on its way to the bucket, every object is held. */
static inline bool points_hold_all(const struct points *points) {
    return points->step >= POINT_DRAFTING && points->step <= POINT_WRITING;
}

bool points_hold(const struct points *points, uint64_t blob_id, uint64_t generation);

/* For a stop. True once the source is no longer at work; and for the second, no request open. */
bool points_leave_source(struct points *points);
bool points_drain(struct points *points);
