/* What blob_table.c, blob_fate.c and blob_reconcile.c share. Nothing else includes this. */
#pragma once

#include "blob/blob_table.h"

#define SCRATCH_SUFFIX ".scratch"

struct blob_table {
    struct blob_resolver resolver;
    struct disk *disk;
    struct blob_home home;
    atomic_uint_fast64_t scratch_count;
    atomic_bool has_undeletable, is_hurried;
    struct mutex mutex; /* RANK_BLOB_TABLE. Guards the fields below. */
    struct blob *blobs;
    struct list unsynced; /* The files that were appended to since the last sync began. */
    struct blob_changes changes;
    struct object_rows dead_objects;
};

struct blob *blob_table_find_locked(struct blob_table *table, uint64_t id);
void blob_set_object(struct blob *blob, const struct blob_object *object);
