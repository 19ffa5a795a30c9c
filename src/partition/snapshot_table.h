/* Private to the registry: a set of snapshots by name. A zeroed table is empty. It has no lock of
 * its own. */
#pragma once

#include "partition/snapshot.h"

struct snapshot_table {
    struct snapshot_slot *slots;
    uint64_t last_number;
};

void snapshot_table_deinit(struct snapshot_table *table);

/* The table has its own reference to each snapshot in it. */
void snapshot_table_add(struct snapshot_table *table, struct snapshot *snapshot);
void snapshot_table_remove(struct snapshot_table *table, const struct snapshot *snapshot);

struct snapshot *snapshot_table_find(const struct snapshot_table *table, struct bytes name);

/* In the order in which they were added. snapshot_list_sort puts the oldest first. */
struct snapshot_list snapshot_table_list(const struct snapshot_table *table);
void snapshot_list_sort(struct snapshot_list *list);

/* Gives a new snapshot the next number, and a name that is free if it has none. */
void snapshot_table_prepare(struct snapshot_table *table, struct snapshot *snapshot);
