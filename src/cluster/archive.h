/* The controller's care of the bucket: it writes restore points, and sweeps. Any thread may call.
 *
 * A1: It sweeps only after it has written a point of its own, or deleted all. So the latest point
 *     is one whose objects it knows, whatever an earlier controller still writes. */
#pragma once

#include "cluster/garbage.h"

struct archive {
    struct keeper *keeper;
    struct session *session;
    struct topics *topics; /* Fill in these two before the job is requested. */
    struct reach *reach;
    struct job job;
    atomic_uint_fast64_t point_count, deleted_count;

    bool has_point; /* These are the job's. */
    struct blob_objects point_objects;
    struct garbage garbage; /* Of the last sweep. The next deletes it. */
    int64_t point_due_ms, sweep_due_ms;

    struct mutex mutex; /* RANK_BLOB. Guards the fields below. */
    struct point_status status;
    struct list writes, erasures;
    bool is_stopped;
};

void archive_init(struct archive *archive, struct keeper *keeper);
void archive_stop(struct archive *archive); /* Blocks. */
void archive_deinit(struct archive *archive);

/* As in tier/requests.h. */
struct point_status archive_point_status(struct archive *archive);
void archive_write_point(struct archive *archive, struct tier_request *request);
void archive_erase(struct archive *archive, struct tier_request *request);
