/* A snapshot: some topics as they were at one moment, with their settings and the offsets of
 * groups. The registry of topics keeps them (topics.h), and history/history.h makes and uses them.
 *
 * N1: A snapshot never changes once it is shared, and its logs read the same for its whole life.
 * N2: Its logs are ordinary logs of the store that no client reaches. They may have open
 *     transactions, which whoever uses them must abort. */
#pragma once

#include "catalog/catalog.h"
#include "partition/topics.h"

#define SNAPSHOT_RECORD_KIND "snapshot" /* In the catalog. The key is the name. */
#define SNAPSHOT_AUTO_PREFIX "auto-"    /* Only the broker gives names that begin with it. */

enum { SNAPSHOT_NAME_BYTES_MAX = TOPIC_NAME_BYTES_MAX };

/* The numbers are stored. */
enum snapshot_kind {
    SNAPSHOT_MANUAL = 0,
    SNAPSHOT_SCHEDULED = 1,
    SNAPSHOT_BEFORE_DELETE = 2, /* These four are the undo snapshots. Each has one topic. */
    SNAPSHOT_BEFORE_REWIND = 3,
    SNAPSHOT_BEFORE_CUT = 4,
    SNAPSHOT_BEFORE_ALTER = 5,
};

static inline bool snapshot_kind_is_undo(enum snapshot_kind kind) {
    return kind >= SNAPSHOT_BEFORE_DELETE;
}

/* "manual", "scheduled", "delete", "rewind", "cut" or "alter". */
const char *snapshot_kind_name(enum snapshot_kind kind);

/* A committed offset of a group. */
struct saved_offset {
    struct bytes group_id;
    int32_t partition;
    int32_t leader_epoch;
    int64_t offset;
    struct bytes metadata;
};

/* Those of one group are together. */
struct saved_offsets {
    ARRAY_FIELDS(struct saved_offset);
};

struct snapshot_topic {
    struct topic *topic; /* Its name, id and settings are the source's. */
    struct saved_offsets offsets;
};

struct snapshot {
    const char *name; /* Valid, so safe to print. */
    enum snapshot_kind kind;
    int64_t created_wall_ms;
    int64_t expires_wall_ms;             /* INT64_MAX for never. */
    ARRAY(struct snapshot_topic) topics; /* In order of name. It holds a reference to each. */

    /* Private, but for its maker, who puts the name and the offsets' bytes in `arena`. */
    uint64_t number; /* Orders snapshots, whatever the calendar does. */
    struct refcount refs;
    struct arena arena;
};

struct snapshot *snapshot_new(enum snapshot_kind kind, int64_t created_wall_ms);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot);
static inline void snapshot_cleanup(struct snapshot **snapshot) {
    snapshot_unref(*snapshot);
}

/* Borrowed, or NULL. */
const struct snapshot_topic *snapshot_find_topic(const struct snapshot *snapshot,
                                                 struct bytes name);

int64_t snapshot_partition_count(const struct snapshot *snapshot);

/* Deletes its logs, once nothing durable binds them. */
void snapshot_drop_logs(const struct snapshot *snapshot);

/* A reference to each snapshot, oldest first. */
struct snapshot_list {
    ARRAY_FIELDS(struct snapshot *);
};

void snapshot_list_cleanup(struct snapshot_list *list);

/* Both are cheap, and any thread may call. The first gives a new reference, or NULL. */
struct snapshot *topics_find_snapshot(struct topics *topics, struct bytes name);
struct snapshot_list topics_list_snapshots(struct topics *topics);

/* Its record in the catalog. */
void snapshot_encode(const struct snapshot *snapshot, struct writer *out);

/* That record as it is, for whoever has no store open. All of it is in the arena. */
struct stored_snapshot {
    uint64_t number;
    enum snapshot_kind kind;
    int64_t created_wall_ms, expires_wall_ms;
    struct {
        struct stored_topic {
            struct catalog_topic topic;
            struct saved_offsets offsets;
        } * items;
        size_t count;
    } topics;
};

MUST_USE bool snapshot_decode(struct bytes record, struct arena *arena, struct stored_snapshot *out,
                              struct error *err);

/* Opens its logs. If it keeps a topic that is being deleted, it shares the partitions of `base`. */
MUST_USE bool snapshot_open(const struct topics_options *options, struct bytes name,
                            struct bytes record, const struct topic *base, struct snapshot **out,
                            struct error *err);
