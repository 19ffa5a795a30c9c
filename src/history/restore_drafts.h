/* Gives the tier the content of each restore point: a capture of the broker, whose growing blobs it
 * ends so that they can be uploaded.
 *
 * D1: A point has no state of the transaction coordinator. So after a restore no producer can go on
 *     with a transaction of which a part was lost.
 * D2: A topic that may not be uploaded has only those of its records that are in the bucket. */
#pragma once

#include "partition/topics.h"

struct capture;
struct point_draft;
struct restore_drafts;
struct tier;
struct txns;

/* All outlive it. */
struct restore_drafts_options {
    struct store *store;
    struct topics *topics;
    struct txns *txns;
    struct tier *tier;
};

struct restore_drafts *restore_drafts_start(const struct restore_drafts_options *options);

/* Has the last point written. All that the options name must run until `stopped` is posted. */
void restore_drafts_stop(struct restore_drafts *drafts, struct task *stopped);
void restore_drafts_free(struct restore_drafts *drafts);

/* For a cluster, which writes its points itself: all of a capture that has worked. */
void restore_draft_fill(struct point_draft *draft, struct capture *capture);
