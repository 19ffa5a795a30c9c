/* Private to the registry: the making of topics, and a set of them by name and by id. A zeroed
 * table is empty. It has no lock of its own. */
#pragma once

#include "partition/topics.h"

/* A topic with no configuration or partitions yet. Its maker fills it in before sharing it. */
struct topic *topic_new(struct bytes name, struct uuid id);

/* Makes room for `count` partitions, and shares those of `base`, which may be NULL. */
void topic_init_partitions(struct topic *topic, const struct topic *base, int32_t count);

/* Whether two valid names are the same once "." is read as "_". */
bool topic_names_collide(struct bytes a, struct bytes b);

struct topic_table {
    struct topic_slot *by_name, *by_id;
    int64_t partition_count; /* Without the internal topics'. */
};

void topic_table_deinit(struct topic_table *table);

/* Puts `after` in the place of `before`. One of them may be NULL. The table has its own reference
 * to each topic in it. */
void topic_table_replace(struct topic_table *table, struct topic *before, struct topic *after);

/* Borrowed, or NULL. _find_colliding also gives a topic whose name only collides. */
struct topic *topic_table_find(const struct topic_table *table, struct bytes name);
struct topic *topic_table_find_colliding(const struct topic_table *table, struct bytes name);
struct topic *topic_table_find_id(const struct topic_table *table, struct uuid id);

size_t topic_table_count(const struct topic_table *table);
struct topic_list topic_table_list(const struct topic_table *table); /* In no order. */
