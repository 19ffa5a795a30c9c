/* In a cluster every checkpoint ends the blobs that were written to. This copies runs of small
 * neighbours into one, or a log's extents, and so its manifest, would grow with time and not with
 * its size. Readers see no change. */
#pragma once

#include "log/view.h"
#include "partition/topics.h"

/* Extents of a view, by index. */
struct extent_run {
    size_t first, count;
};

/* The oldest run that is worth joining, or one of no extents. None of it is more than a quarter of
 * the whole, so no byte is copied often. */
struct extent_run joiner_plan(const struct view *view, const struct topic_config *config);

/* All three outlive it. */
struct joiner_options {
    const struct broker_settings *settings;
    struct store *store;
    struct topics *topics;
};

struct joiner *joiner_start(const struct joiner_options *options);

/* The topics and the store must run until `stopped` is posted. */
void joiner_stop(struct joiner *joiner, struct task *stopped);
void joiner_free(struct joiner *joiner);

void joiner_write_metrics(struct joiner *joiner, struct writer *page);
