/* What the multi-version log is for: snapshots, forks, rewinds, cuts, undeletes and purges. It also
 * takes the scheduled snapshots and the undo snapshots, and deletes those that expire. To look at
 * snapshots, see partition/snapshot.h and history/usage.h. Any thread may call.
 *
 * H1: A call that is refused, and a dry run, change nothing.
 * H2: A call that succeeds is durable.
 * H3: No snapshot holds a part of a committed transaction without the rest. */
#pragma once

#include "log/extent.h"
#include "partition/snapshot.h"

struct groups;
struct history;
struct reach;
struct tier;
struct tier_request;
struct txns;

/* All outlive it. */
struct history_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store;
    struct topics *topics;
    struct groups *groups;
    struct txns *txns;
    struct tier *tier; /* NULL without a bucket. */
    void (*erase_in_bucket)(struct tier *tier, struct tier_request *request); /* tier_erase. */
    struct reach *reach; /* A cluster's, or NULL. */
};

/* From now on the registry's deletions and changes of settings take undo snapshots. */
struct history *history_start(const struct history_options *options);

/* In a cluster, history is the controller's. This tells it that the catalog is no longer
 * followed. */
void history_take_charge(struct history *history);

/* From now on, calls that wait or have not begun end with ERR_STOPPING. For whoever must see its
 * calls end before the broker can stop. */
void history_interrupt(struct history *history);

/* Free it once the registry has stopped too. */
void history_stop(struct history *history, struct task *stopped);
void history_free(struct history *history);

void history_write_metrics(struct history *history, struct writer *page);

/* Each names the fields of the call that it reads, and then those that it fills. */
enum history_verb {
    HISTORY_SNAPSHOT,      /* name, topic_names, lifetime_ms -> snapshot. */
    HISTORY_DROP_SNAPSHOT, /* name -> snapshot. */
    HISTORY_FORK,          /* topic_name, name, point (not POINT_OFFSET) -> topic, size_bytes. */
    HISTORY_REWIND,        /* topic_name, point (not POINT_NOW), restores_groups -> a removal. */
    HISTORY_CUT,           /* topic_name, partition, offsets, purges -> a removal. */
    HISTORY_DELETE,        /* topic_name, purges -> a removal. */
    HISTORY_UNDELETE, /* topic_name, name if not null -> topic, snapshot, size_bytes, groups. */
};

enum point_kind { POINT_NOW, POINT_SNAPSHOT, POINT_TIME, POINT_OFFSET };

/* A state of a topic. */
struct history_point {
    enum point_kind kind;
    struct bytes snapshot_name;
    int64_t wall_ms;   /* Rounded down to a second, in place. What came before that is kept. */
    int32_t partition; /* These two are for POINT_OFFSET. */
    int64_t offset;    /* The first that is removed. */
};

struct removed_range {
    int32_t partition;
    struct offset_range offsets;
    uint64_t size_bytes; /* Of the batches that it touches. */
};

/* A committed transaction of which some records in a partition are removed, and others stay. */
struct split_txn {
    int32_t partition;
    int64_t producer_id;
    int64_t first_offset;
};

/* What can still read records that a purge was to erase. */
struct history_holder {
    bool is_snapshot; /* Or else a topic: a fork, or the source of one. */
    const char *name;
};

/* Zero what is not used. The call, and what it points to, must stay in place until `done` runs.
 * Then history_call_deinit releases the outcome. */
struct history_call {
    enum history_verb verb;
    bool is_dry_run;
    struct bytes topic_name;
    struct bytes name; /* Of the snapshot, or of the new topic. */
    struct {
        const struct bytes *items;
        size_t count;
    } topic_names;       /* None for all but the internal topics. */
    int64_t lifetime_ms; /* 0 for ever. */
    struct history_point point;
    bool restores_groups;
    int32_t partition;
    struct offset_range offsets;
    bool purges; /* Takes no undo snapshot, and ends once the bytes are gone. */
    struct task *done;

    /* ERR_NONE, or why not, with what is available:
     *   ERR_INVALID      A bad name, range or time; an internal topic; a rewind below compaction.
     *   ERR_NOT_FOUND    No such topic, partition or snapshot. The text names no other.
     *   ERR_EXISTS       The name is in use.
     *   ERR_CONFLICT     A purge has `holders`, a group has members, or the topic was deleted.
     *   ERR_BUSY         A transaction in the range has stayed open.
     *   ERR_LIMIT        Too many partitions, in topics or in snapshots.
     *   ERR_UNAVAILABLE  A coordinator or the bucket does not work.
     * Or ERR_NO_SPACE, ERR_IO, ERR_DAMAGED, ERR_STOPPING. */
    struct error outcome;
    bool is_changed; /* A purge has removed the records, even if it could not erase them yet. */
    ARRAY(struct history_holder) holders;

    /* In a dry run, a new topic has a count but no `partitions`, and a new snapshot's topics are
     * the live ones. */
    struct topic *topic;
    struct snapshot *snapshot;
    uint64_t size_bytes; /* Of the new topic, or of all of `removed`. */

    /* A removal: these, `size_bytes`, and as `snapshot` the undo snapshot, if one was taken. */
    ARRAY(struct removed_range) removed; /* Partitions that lose nothing are left out. */
    uint64_t restored_bytes;             /* What a rewind to a snapshot brings back. */
    ARRAY(struct split_txn) splits;
    ARRAY(struct bytes) groups;   /* Whose offsets are restored. */
    ARRAY(const char *) warnings; /* Sentences for the operator. */

    /* Private. */
    struct arena arena;
    struct link link;
    struct removal *removal;
};

/* Calls run one at a time, but one that waits for a transaction or for erasure holds up no
 * other. */
void history_submit(struct history *history, struct history_call *call);
void history_call_deinit(struct history_call *call);
