/* Where the tier gets the content of restore points, which only the modules above it can know. */
#pragma once

#include "tier/aged_blobs.h"

struct point_draft {
    struct task *done;

    struct error outcome; /* The source fills in the rest, which is zeroed. The tier releases it. */
    int64_t wall_ms;
    int32_t epoch_max;
    struct writer state;
    struct aged_blobs blobs; /* All that the state refers to. Each is durably finished. */
};

static inline void point_draft_cleanup(struct point_draft *draft) {
    writer_deinit(&draft->state);
    aged_blobs_cleanup(&draft->blobs);
}

struct point_source {
    /* Is called on a worker, for one draft at a time. It must not wait for the bucket. */
    void (*begin_draft)(struct point_source *source, struct point_draft *draft);
};
