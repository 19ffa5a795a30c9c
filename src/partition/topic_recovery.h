/* Private to the registry: brings the catalog and the store together at the start. */
#pragma once

#include "catalog/catalog.h"
#include "partition/snapshot_table.h"
#include "partition/topic_table.h"

/* Opens the catalog, and adds its topics and snapshots to the tables, which the caller empties
 * after a failure. */
MUST_USE bool topic_recovery_run(const struct topics_options *options, struct topic_table *table,
                                 struct snapshot_table *snapshots, struct catalog **out,
                                 struct error *err);

/* One topic, with its partitions. It shares those of `base`, which may be NULL. */
MUST_USE bool topic_recovery_open(const struct topics_options *options,
                                  const struct catalog_topic *stored, const struct topic *base,
                                  struct topic **out, struct error *err);
