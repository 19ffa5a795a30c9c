/* What operators and history may ask of the tier. Any thread may call. Nothing here blocks. */
#pragma once

#include "os/executor.h"

struct tier;
struct writer;

struct point_status {
    bool is_enabled;   /* False if restore points are turned off, or the bucket is only read. */
    bool is_read_only; /* The broker runs with --read-only. */
    bool is_writing;   /* One is under way. */
    int64_t interval_ms;

    /* The latest point that this run wrote, or was restored from. 0 while there is none. */
    int64_t wall_ms; /* It holds all that was acknowledged before this time. */
    uint64_t object_count;
    uint64_t data_bytes;     /* Of the objects that it refers to. */
    uint64_t metadata_bytes; /* Of its own object. */

    int64_t restored_wall_ms; /* Of the point that this run was restored from, or 0. */
    struct error failure;     /* Of the latest attempt. ERR_NONE if it worked. */
};

struct point_status tier_point_status(struct tier *tier);
void point_status_write_metrics(const struct point_status *status, uint64_t count,
                                struct writer *page);

/* Zero it and set `done`. It must stay in place until that runs. */
struct tier_request {
    struct task *done;

    /* ERR_INVALID if the settings rule it out, ERR_CONFLICT if another broker has taken over the
     * bucket, ERR_STOPPING, or why the bucket keeps failing. */
    struct error outcome;

    struct link link; /* Private. */
};

/* Writes a restore point that holds all that was acknowledged before the call. */
void tier_write_point(struct tier *tier, struct tier_request *request);

/* For a purge. Call it once the blobs have left the blob table. It ends when no restore point
 * refers to them, and the bucket and its cache hold no object of any blob that had left by then.
 * After a failure they still go, once the bucket works. */
void tier_erase(struct tier *tier, struct tier_request *request);

/* For a purge in a cluster. Drops what has been read from the bucket. */
void tier_forget_cache(struct tier *tier);

/* For a stop. Ends the requests that wait, and later ones, with ERR_STOPPING. Their work goes
 * on. */
void tier_dismiss_requests(struct tier *tier);

/* For a stop. Fails every read of the bucket's records with ERR_STOPPING. Uploads go on. */
void tier_dismiss_reads(struct tier *tier);
