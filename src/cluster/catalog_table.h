/* A cluster's catalog in memory, and the commits that change it. A commit is a list of entries to
 * put and drop; a whole one replaces all that was there. No I/O. Zeroed is empty. */
#pragma once

#include "base/writer.h"
#include "catalog/catalog.h"

struct catalog_table {
    struct catalog_entry *entries;
    size_t size_bytes;
    ARRAY(struct catalog_entry *) touched; /* Since the net change was last taken. */
};

void catalog_table_cleanup(struct catalog_table *table);

void catalog_commit_encode(const struct catalog_write *writes, size_t count, struct writer *out);
void catalog_table_encode(const struct catalog_table *table, struct writer *out); /* Whole. */

/* After a failure the table is of no more use. */
MUST_USE bool catalog_table_apply(struct catalog_table *table, struct bytes commit,
                                  struct error *err);

struct catalog_writes {
    ARRAY_FIELDS(struct catalog_write);
};

static inline void catalog_writes_cleanup(struct catalog_writes *writes) {
    ARRAY_DEINIT(writes);
}

/* What the commits since the last call amount to, in the order that topics_follow needs. */
struct catalog_writes catalog_table_take_change(struct catalog_table *table, struct arena *arena);

/* Fills in the topics, if `kind` is NULL, and the records of that kind or of all. */
void catalog_table_read(const struct catalog_table *table, const char *kind, struct arena *arena,
                        struct catalog_content *out);
