/* The durable record of topics: their names, ids, configs, and which log is each partition. Calls
 * block, and one thread at a time may make them.
 *
 * C1: A commit applies all of its writes durably, or fails and applies none.
 * C2: A load gives every topic as it was written, or fails. */
#pragma once

#include "base/uuid.h"
#include "catalog/topic_config.h"

struct catalog_topic {
    const char *name;
    struct uuid id;
    struct config_entries entries;
    const uint64_t *log_ids; /* By partition. */
    int32_t partition_count;
};

struct catalog_content {
    struct uuid cluster_id;
    uint64_t log_id_max; /* The highest that was ever bound, or 0. */
    struct {
        struct catalog_topic *items;
        size_t count;
    } topics;
};

enum catalog_write_kind { CATALOG_ADD, CATALOG_REPLACE, CATALOG_REMOVE };

struct catalog_write {
    enum catalog_write_kind kind;
    struct catalog_topic topic;
};

struct catalog {
    const struct catalog_functions *functions;
    const char *location; /* For messages. */
};

struct catalog_functions {
    bool (*load)(struct catalog *catalog, struct arena *arena, struct catalog_content *out,
                 struct error *err);
    bool (*commit)(struct catalog *catalog, const struct catalog_write *writes, size_t count,
                   struct error *err);
    void (*close)(struct catalog *catalog);
};

MUST_USE static inline bool catalog_load(struct catalog *catalog, struct arena *arena,
                                         struct catalog_content *out, struct error *err) {
    return catalog->functions->load(catalog, arena, out, err);
}

/* The writes apply in order. */
MUST_USE static inline bool catalog_commit(struct catalog *catalog,
                                           const struct catalog_write *writes, size_t count,
                                           struct error *err) {
    return catalog->functions->commit(catalog, writes, count, err);
}

static inline void catalog_close(struct catalog *catalog) {
    if (catalog != NULL) catalog->functions->close(catalog);
}

static inline void catalog_cleanup(struct catalog **catalog) {
    catalog_close(*catalog);
}
