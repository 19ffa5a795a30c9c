/* Private to the registry: brings the catalog and the store together at the start. */
#pragma once

#include "catalog/catalog.h"
#include "partition/topic_table.h"

/* Opens the catalog, and adds its topics to `table`, which the caller empties after a failure. */
MUST_USE bool topic_recovery_run(const struct topics_options *options, struct topic_table *table,
                                 struct catalog **out, struct error *err);
