/* Committed offsets, sorted by topic name and then partition. A zeroed table is empty. */
#pragma once

#include "base/array.h"
#include "base/uuid.h"

struct offset {
    int32_t partition;
    int32_t leader_epoch;
    int64_t offset;
    int64_t commit_wall_ms;
    int64_t expiry_wall_ms; /* -1 unless the client chose it. */
    uint64_t seq;           /* Orders the records of one shard as its log does. */
    struct uuid topic_id;   /* Zero matches any. */
    struct bytes metadata;  /* A table owns its copy, and keeps an empty one as null. */
};

struct offset_topic {
    struct bytes name;
    ARRAY_FIELDS(struct offset); /* Never empty. */
};

struct offset_table {
    ARRAY_FIELDS(struct offset_topic);
    size_t offset_count;
    size_t size_bytes; /* Roughly, its memory. */
};

void offset_table_deinit(struct offset_table *table);

/* Valid until the table changes. */
const struct offset *offset_table_find(const struct offset_table *table, struct bytes topic,
                                       int32_t partition);

/* Copies the name and the offset. True if the table had no offset for that partition. */
bool offset_table_put(struct offset_table *table, struct bytes topic, const struct offset *offset);

/* True if it was there. */
bool offset_table_remove(struct offset_table *table, struct bytes topic, int32_t partition);
