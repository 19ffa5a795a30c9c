/* Moves blobs to the bucket: uploads, evicts, and deletes the objects that nothing needs. One job
 * does it all, and never waits for the bucket.
 *
 * Life: tier_open, store_start, tier_start, tier_begin_points; at the end tier_end_points,
 * tier_interrupt, stop whatever may be reading on a worker, tier_stop, tier_free, store_stop.
 *
 * In a cluster it only reads and evicts. The cluster uploads, sweeps and writes restore points.
 *
 * T1: A blob is evicted only once its object, the record of it and a claim after both are durable.
 * T2: Nothing is uploaded, evicted or deleted in a run before it has won a claim. One whose
 *     bucket is read-only makes none. */
#pragma once

#include "bucket/bucket.h"
#include "partition/topics.h"
#include "tier/requests.h"

struct point_source;
struct tier;

/* All outlive it. */
struct tier_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store; /* Not yet started. */
    struct topics *topics;
    struct bucket *bucket;
    struct point_status restored; /* The point that this run was restored from. Zeroed for none. */
};

/* Lets the store read from the bucket. Does no I/O. */
MUST_USE bool tier_open(const struct tier_options *options, struct tier **out, struct error *err);

/* Claims the bucket. Blocks, on a worker. If the bucket is failing but was claimed before, it goes
 * on after a few seconds and claims it later. Stop the tier even after a failure. */
MUST_USE bool tier_start(struct tier *tier, struct error *err);

/* Restore points are written between these two. The second writes a last one, if the bucket allows
 * that within half a minute, and posts `ended` once the source is no longer used. */
void tier_begin_points(struct tier *tier, struct point_source *source);
void tier_end_points(struct tier *tier, struct task *ended);

/* Cancels the bucket's requests, and fails the reads that wait for them. */
void tier_interrupt(struct tier *tier);
void tier_stop(struct tier *tier, struct task *stopped);
void tier_free(struct tier *tier);

void tier_write_metrics(struct tier *tier, struct writer *page);
