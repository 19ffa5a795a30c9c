/* Moves blobs to the bucket: uploads, evicts, and deletes the objects that nothing needs. One job
 * does it all, and never waits for the bucket.
 *
 * Life: tier_open, store_start, tier_start; at the end tier_interrupt, stop whatever may be reading
 * on a worker, tier_stop, tier_free, store_stop.
 *
 * T1: A blob is evicted only once its object, the record of it and a claim after both are durable.
 * T2: Nothing is uploaded, evicted or deleted in a run before it has won a claim. */
#pragma once

#include "bucket/bucket.h"
#include "partition/topics.h"

struct tier;

/* All outlive it. */
struct tier_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store; /* Not yet started. */
    struct topics *topics;
    struct bucket *bucket;
};

/* Lets the store read from the bucket. Does no I/O. */
MUST_USE bool tier_open(const struct tier_options *options, struct tier **out, struct error *err);

/* Claims the bucket. Blocks, on a worker. If the bucket is failing but was claimed before, it goes
 * on after a few seconds and claims it later. Stop the tier even after a failure. */
MUST_USE bool tier_start(struct tier *tier, struct error *err);

/* Cancels the bucket's requests, and fails the reads that wait for them. */
void tier_interrupt(struct tier *tier);
void tier_stop(struct tier *tier, struct task *stopped);
void tier_free(struct tier *tier);

void tier_write_metrics(struct tier *tier, struct writer *page);
