/* Serves what tier/requests.h asks, and the last restore point of a run. Only the tier's job may
 * call. Requests of one kind that come while one is served wait, and are then served together. */
#pragma once

#include "tier/points.h"
#include "tier/sweep.h"

struct remote;

/* What other threads have asked since the job last looked. */
struct errand_inbox {
    struct list writes, erasures; /* Of struct tier_request. */
    struct point_source *source;
    struct task *closed; /* Write the last point, and then post this. */
    bool dismisses_requests;
    bool is_interrupted;
};

struct errand {
    struct list waiting, served;
    uint64_t attempt_number; /* Of the restore point that the served ones wait for. */
};

enum erasure_step { ERASURE_POINT, ERASURE_LISTING, ERASURE_DELETING };

struct errands {
    struct points *points; /* These four are borrowed. */
    struct claims *claims;
    struct sweep *sweep;
    struct remote *remote;
    bool is_interrupted;

    struct errand write, erasure; /* The rest is private. */
    enum erasure_step step;
    uint64_t listing_number, discarded_count, seen_failure_count;

    struct task *closed;
    uint64_t last_attempt_number;
    int64_t closing_since_ms;
    bool has_claimed, is_over;
};

/* Empties the inbox. */
void errands_accept(struct errands *errands, const struct tier_context *context,
                    struct errand_inbox *inbox);

/* Call it after the sweep has advanced. */
void errands_advance(struct errands *errands, const struct tier_context *context);
