/* Decides which logs are compacted, and when. It looks at all of them each log.cleaner.backoff.ms,
 * without I/O, and those that are due take turns. Beside a long round, a second one with the least
 * memory serves small logs, so that they do not wait for it. A log that fails backs off alone. */
#pragma once

#include "partition/topics.h"

struct cleaner;

enum { CLEANER_FILE_COUNT = 10 }; /* What it may have open, apart from blobs and spare files. */

/* What they point to outlives it. */
struct cleaner_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store;
    struct topics *topics;
    size_t spare_file_count; /* They let a round merge more key indexes at once. */
};

struct cleaner *cleaner_start(const struct cleaner_options *options);

/* Cancels the rounds that run. The topics and the store must run until `stopped` is posted. */
void cleaner_stop(struct cleaner *cleaner, struct task *stopped);
void cleaner_free(struct cleaner *cleaner);

void cleaner_write_metrics(struct cleaner *cleaner, struct writer *page);
