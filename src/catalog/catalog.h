/* The broker's durable metadata: topics, with their ids, configs and logs, and the records of the
 * modules above, such as users and ACLs. Loads and commits block. Only the holder of the turn may
 * make them, or the broker's start while it runs alone.
 *
 * C1: A commit applies all of its writes durably, or fails and applies none.
 * C2: A load gives every topic and record as it was written, or fails.
 * C3: Turns are given in the order asked. A module that decides, commits and publishes a change
 *     within one turn needs no other lock against its own changes. */
#pragma once

#include "base/uuid.h"
#include "catalog/topic_config.h"
#include "os/budget.h"

#include <stdatomic.h>

struct catalog_topic {
    const char *name;
    struct uuid id;
    struct config_entries entries;
    const uint64_t *log_ids; /* By partition. */
    int32_t partition_count;
};

/* The catalog does not look into a record. Its owner wraps the value in an envelope. */
struct catalog_record {
    const char *kind; /* A lower-case word that belongs to one module, such as "acl". */
    struct bytes key; /* Any bytes. Unique within the kind. */
    struct bytes value;
};

/* In order of kind, then key. Keys and values have a NUL after their end. */
struct catalog_records {
    struct catalog_record *items;
    size_t count;
};

/* All that a catalog holds. Committing its topics and records to an empty one makes a copy. */
struct catalog_content {
    struct uuid cluster_id;
    uint64_t log_id_max; /* The highest that was ever bound, or 0. */
    struct {
        struct catalog_topic *items;
        size_t count;
    } topics;
    struct catalog_records records;
};

enum catalog_write_kind {
    CATALOG_ADD, /* These three are of `topic`. */
    CATALOG_REPLACE,
    CATALOG_REMOVE,
    CATALOG_PUT_RECORD,  /* Adds or replaces `record`. */
    CATALOG_DROP_RECORD, /* By kind and key. It need not exist. */
};

struct catalog_write {
    enum catalog_write_kind kind;
    struct catalog_topic topic;
    struct catalog_record record;
};

struct catalog {
    const struct catalog_functions *functions;
    const char *location;    /* For messages. */
    struct budget turns;     /* Of one unit. */
    atomic_bool is_followed; /* In a cluster: another broker makes the commits. */
};

struct catalog_functions {
    bool (*load)(struct catalog *catalog, struct arena *arena, struct catalog_content *out,
                 struct error *err);
    bool (*load_records)(struct catalog *catalog, const char *kind, struct arena *arena,
                         struct catalog_records *out, struct error *err);
    bool (*commit)(struct catalog *catalog, const struct catalog_write *writes, size_t count,
                   struct error *err);
    void (*close)(struct catalog *catalog);
};

/* Posts `task`, which should be an urgent one on a worker, once it has the turn. `claim` must stay
 * where it is until then. Any thread may call, under any lock. */
static inline void catalog_take_turn(struct catalog *catalog, struct budget_claim *claim,
                                     struct task *task) {
    *claim = (struct budget_claim){.bytes = 1, .granted = task};
    if (budget_acquire(&catalog->turns, claim)) executor_post(catalog->turns.executor, task);
}

/* Every turn must have ended before the catalog closes. */
static inline void catalog_end_turn(struct catalog *catalog) {
    budget_release(&catalog->turns, 1);
}

MUST_USE static inline bool catalog_load(struct catalog *catalog, struct arena *arena,
                                         struct catalog_content *out, struct error *err) {
    return catalog->functions->load(catalog, arena, out, err);
}

/* Those of one kind. */
MUST_USE static inline bool catalog_load_records(struct catalog *catalog, const char *kind,
                                                 struct arena *arena, struct catalog_records *out,
                                                 struct error *err) {
    return catalog->functions->load_records(catalog, kind, arena, out, err);
}

/* The writes apply in order. */
MUST_USE static inline bool catalog_commit(struct catalog *catalog,
                                           const struct catalog_write *writes, size_t count,
                                           struct error *err) {
    return catalog->functions->commit(catalog, writes, count, err);
}

/* What a client is told of a failed commit. It names no path. */
static inline const char *catalog_failure_message(const struct error *err) {
    return err->code == ERR_NO_SPACE
               ? "the broker's disk is full, so nothing was changed"
               : "the broker cannot write its catalog, so nothing was changed";
}

static inline void catalog_close(struct catalog *catalog) {
    if (catalog != NULL) catalog->functions->close(catalog);
}

static inline void catalog_cleanup(struct catalog **catalog) {
    catalog_close(*catalog);
}
