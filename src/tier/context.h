/* What the parts of the tier share. Only the tier's job may use it. */
#pragma once

#include "bucket/bucket.h"
#include "os/job.h"

struct tier_context {
    struct bucket *bucket;
    struct job *job;
    struct store *store;
    struct random *random;
    int64_t tick_ms; /* How often the job runs at least. */
    int64_t now_ms;  /* Of this run. */
};
