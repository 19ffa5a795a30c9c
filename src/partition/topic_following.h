/* Private to the registry: turns the writes of another broker into steps. No I/O. */
#pragma once

#include "catalog/catalog.h"
#include "partition/snapshot_table.h"
#include "partition/topic_rules.h"

/* New references. A deletion that was kept has the snapshot in the same step. */
struct followed_step {
    struct topic_step topic;
    struct snapshot *added, *removed;
};

struct followed_steps {
    ARRAY_FIELDS(struct followed_step);
};

/* `writes` are a net change: removals first, and no name twice but for a topic that is removed and
 * added. Changes the tables. The caller releases the steps, also after a failure. */
MUST_USE bool topic_following_read(const struct topics_options *options, struct topic_table *table,
                                   struct snapshot_table *snapshots,
                                   const struct catalog_write *writes, size_t count,
                                   struct followed_steps *out, struct error *err);
