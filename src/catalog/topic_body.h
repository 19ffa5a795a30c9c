/* How a topic is stored, apart from its name: in the catalog, in snapshots and in restore
 * points. */
#pragma once

#include "base/reader.h"
#include "base/writer.h"
#include "catalog/catalog.h"

void topic_body_encode(const struct catalog_topic *topic, struct writer *out);

/* Leaves the name alone. A failure is the reader's. */
void topic_body_decode(struct reader *in, struct arena *arena, struct catalog_topic *out);
