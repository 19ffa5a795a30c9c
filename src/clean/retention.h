/* Drops the oldest records by time and size, and forgets idle producers. */
#pragma once

#include "log/view.h"
#include "partition/topics.h"

/* The offset that the log should start at. Only whole extents go, from the front, and the growing
 * one is no exception. An extent's age is that of its latest timestamp or, if it has none, of its
 * latest append. By size, one goes only if at least `retention.bytes` remain. */
int64_t retention_plan(const struct view *view, const struct topic_config *config, int64_t wall_ms);

struct retention;

/* All three outlive it. */
struct retention_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct topics *topics;
};

/* Starts the background jobs. */
struct retention *retention_start(const struct retention_options *options);

/* The topics and the store must run until `stopped` is posted. */
void retention_stop(struct retention *retention, struct task *stopped);
void retention_free(struct retention *retention);
