/* The registry of topics: which exist, with what configuration and partitions. It keeps their
 * snapshots too (snapshot.h). Any thread may call, but not under a lock ranked RANK_TOPICS or
 * below.
 *
 * T1: A `struct topic` never changes. A change publishes a new one, with the same id and the same
 *     partitions at the same indexes. Hold one for a request, and look it up again for the next.
 * T2: Changes take effect in the order asked, and are visible only once they are durable.
 * T3: Logs are durable before the catalog binds them, and unbound before they are dropped. */
#pragma once

#include "base/refcount.h"
#include "catalog/settings.h"
#include "os/host.h"
#include "wire/kafka_error.h"

struct catalog;
struct partition;
struct snapshot;
struct store;
struct topics;

#define TOPIC_CONSUMER_OFFSETS "__consumer_offsets"
#define TOPIC_TRANSACTION_STATE "__transaction_state"

enum { TOPIC_NAME_BYTES_MAX = 249 };

struct topic {
    const char *name; /* Valid, so safe to print. */
    struct uuid id;
    bool is_internal; /* Only the broker may write, trim, grow or delete it. */
    struct topic_config config;
    struct config_entries entries; /* What it sets itself. */
    int32_t partition_count;
    struct partition **partitions; /* It holds a reference to each. */

    /* Private. */
    struct refcount refs;
    struct arena arena;
};

struct topic *topic_ref(struct topic *topic);
void topic_unref(struct topic *topic);
static inline void topic_cleanup(struct topic **topic) {
    topic_unref(*topic);
}

/* A topic with the name, id and settings of `source`, and room for its partitions. */
struct topic *topic_new_like(const struct topic *source);

/* Whether the settings of `after` may discard records that those of `before` keep. */
bool topic_discards_more(const struct topic *before, const struct topic *after);

/* Borrowed from the topic. NULL if `topic` is NULL or has no such partition. */
static inline struct partition *topic_partition(const struct topic *topic, int32_t index) {
    bool exists = topic != NULL && index >= 0 && index < topic->partition_count;
    return exists ? topic->partitions[index] : NULL;
}

/* Fails with ERR_INVALID if no topic can have this name. */
MUST_USE bool topic_name_check(struct bytes name, struct error *err);
bool topic_name_is_internal(struct bytes name);

struct catalog_write;
struct topic_changes;

/* What a cluster does for the registry. */
struct topics_cluster {
    struct catalog *catalog;
    /* While the catalog is followed: has another broker make creations, and refuses the rest. */
    void (*forward)(struct topics_cluster *cluster, struct topic_changes *changes);
    /* Makes new logs durable, and finds them leaders. It runs in the catalog's turn, and blocks. */
    bool (*place)(struct topics_cluster *cluster, struct partition *const *partitions, size_t count,
                  struct error *err);
};

/* All outlive the registry. */
struct topics_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store;            /* Just opened. */
    struct topics_cluster *cluster; /* Or NULL. */
};

/* Opens the catalog and every partition that it binds. Blocks. It fails if the catalog does not
 * belong to the store. Only if it succeeds may store_start follow, which drops all other logs. */
MUST_USE bool topics_open(const struct topics_options *options, struct topics **out,
                          struct error *err);

/* Finishes the changes that were asked, refuses later ones, releases all topics, and posts
 * `stopped`. The store must run until then. If no change was ever asked, closing is enough. */
void topics_stop(struct topics *topics, struct task *stopped);
void topics_close(struct topics *topics);

/* For the records of other modules. Each round commits and publishes within one of its turns. */
struct catalog *topics_catalog(struct topics *topics);

/* Publishes a commit that another broker has made, within the catalog's turn. After a failure the
 * registry is of no more use. */
MUST_USE bool topics_follow(struct topics *topics, const struct catalog_write *writes, size_t count,
                            struct error *err);

/* Both give a new reference, or NULL. */
struct topic *topics_find(struct topics *topics, struct bytes name);
struct topic *topics_find_id(struct topics *topics, struct uuid id);

/* A reference to each topic, in order of name. */
struct topic_list {
    ARRAY_FIELDS(struct topic *);
};

struct topic_list topics_list(struct topics *topics);
void topic_list_cleanup(struct topic_list *list);

void topics_write_metrics(struct topics *topics, struct writer *page);

enum topic_change_kind {
    TOPIC_CREATE,
    TOPIC_ENSURE, /* Creates it unless it exists. Internal topics get their own settings. */
    TOPIC_DELETE,
    TOPIC_GROW,
    TOPIC_EDIT_CONFIG,
    TOPIC_REPLACE_CONFIG, /* Keys that the edits leave out go back to their defaults. */
    TOPIC_ADD_SNAPSHOT,
    TOPIC_DROP_SNAPSHOT,
};

/* Where a client wants partitions to be. */
struct topic_assignment {
    int32_t index; /* Only for CREATE. */
    const int32_t *broker_ids;
    size_t broker_count;
};

struct topic_assignments {
    struct topic_assignment *items;
    size_t count;
    bool is_given; /* For GROW, where an empty list is not the same as none. */
};

struct topic_change {
    enum topic_change_kind kind;
    struct bytes name; /* If null, `id` names an existing topic. */
    struct uuid id;
    int32_t partition_count;    /* CREATE: -1 for the default. GROW: the new total. */
    int32_t replication_factor; /* CREATE: -1 for the default. */
    struct topic_assignments assignments;
    struct config_edits edits; /* CREATE and both kinds of _CONFIG. */
    bool skips_undo;           /* DELETE: its logs go at once. */
    /* CREATE may be given its partitions, and then its `id`. ADD_SNAPSHOT names one that has no
     * name. The logs of both must be synced, and are the caller's to drop after a failure. */
    struct partition **partitions;
    struct snapshot *snapshot;

    /* The outcome. A change that is submitted with an error is passed over. */
    enum kafka_error error;
    const char *message;             /* NULL unless it failed. */
    struct topic *topic;             /* After the change, or before a DELETE. NULL if it failed. */
    enum error_code storage_failure; /* The cause of KAFKA_STORAGE_ERROR. */
    bool discards_data;              /* _CONFIG, also in a dry run: see topic_discards_more. */
    struct snapshot *undo;           /* Taken before a DELETE or such a _CONFIG, or NULL. */
};

/* Changes that each succeed or fail alone. Zero the private fields. */
struct topic_changes {
    struct topic_change *items;
    size_t count;
    bool is_dry_run; /* Checks only. The resulting topics have a count, but no `partitions`. */
    struct task *done;

    /* Private. */
    struct arena arena;
    struct link link;
};

/* Posts `done` when all have their outcome. Until then `changes`, and what it points to, must stay
 * as it is. Afterwards topic_changes_deinit releases the outcomes. Never call it under a lock: in a
 * cluster it may call the controller.
 *
 * A coordinator gets its topic with one change: {TOPIC_ENSURE,
 * bytes_of(TOPIC_CONSUMER_OFFSETS)}. */
void topics_change(struct topics *topics, struct topic_changes *changes);
void topic_changes_deinit(struct topic_changes *changes);

/* Hears of each change once it is visible, in order and before its `done` is posted. It is called
 * on a worker, with no lock held. `before` is NULL for a creation, and `after` for a deletion.
 * A crash can lose the call, so stored state about a topic should carry the topic's id. */
struct topics_watcher {
    void (*changed)(struct topics_watcher *watcher, struct topic *before, struct topic *after);
    struct link link;
};

/* Call it before any change is asked. The watcher must last until the registry has stopped. */
void topics_watch(struct topics *topics, struct topics_watcher *watcher);

/* Makes the undo snapshots. It is called on a worker, with no lock held, and may block. */
struct topics_keeper {
    /* A new snapshot without a name, or NULL for none. For a deletion its partitions are the
     * topic's own, and the registry hands their logs over. */
    struct snapshot *(*keep)(struct topics_keeper *keeper, const struct topic *topic,
                             enum topic_change_kind kind);
    /* The changes that it was asked about are visible, or have failed. */
    void (*settle)(struct topics_keeper *keeper);
};

/* The keeper must last until the registry has stopped. */
void topics_set_keeper(struct topics *topics, struct topics_keeper *keeper);
