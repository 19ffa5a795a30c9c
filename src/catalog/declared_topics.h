/* The topics that a config file declares, each in a section of its own:
 *
 *     [topic orders]
 *     partitions = 12
 *     retention.ms = 604800000
 *
 * All of it lives in the arena of the settings. */
#pragma once

#include "base/list.h"
#include "catalog/topic_config.h"

struct declared_topic {
    const char *name;        /* Not checked yet. */
    const char *origin;      /* The file and line, for messages. */
    int32_t partition_count; /* -1 for the default. */
    struct config_entries entries;
    struct link link;
};

/* Takes the text between a section's brackets. `*out` is the topic that it begins, which is added
 * to `topics` unless it is there already, or NULL if the section is no topic's. */
MUST_USE bool declared_topics_begin(struct list *topics, struct bytes section, const char *origin,
                                    struct arena *arena, struct declared_topic **out,
                                    struct error *err);

MUST_USE bool declared_topic_set(struct declared_topic *topic, struct bytes key, struct bytes value,
                                 struct arena *arena, struct error *err);
