/* A rewind, a cut or a deletion that is under way. removal.c takes it through its steps, reshape.c
 * works out what becomes of each partition, and purge.c looks after the other logs that share its
 * blobs. Only history's job may call. These block. */
#pragma once

#include "history/erasure.h"

enum removal_step { REMOVAL_FREEZE, REMOVAL_AWAIT_TXNS, REMOVAL_AWAIT_ERASURE };

/* What becomes of one partition. */
struct part {
    struct offset_range removed;
    bool is_changed;
    enum replaced_start start;
};

/* Another log that may have dead bytes of the records that are purged. */
struct relative {
    struct partition *partition; /* Owned reference. */
    struct offset_range offsets; /* That are purged. */
    int64_t shared_end;
    bool holds_compaction;
    struct log_state draft;
};

struct removal {
    struct history *history;
    struct history_call *call;
    enum removal_step step;
    int64_t deadline_ms;
    bool holds_compaction;
    struct partition_list gathered; /* Owned references. */
    bool has_waited;                /* For the transactions that were open at first. */

    struct topic *topic;
    int32_t first, end;   /* The partitions that it is about. */
    struct drafts drafts; /* One for each of those, as is the next. */
    struct part *parts;
    struct snapshot *snapshot; /* To rewind to. */
    const struct snapshot_topic *saved;

    ARRAY(struct relative) relatives;
    struct blob_move move; /* Off the blobs that must go. */
    struct erasure *erasure;
};

/* In a cluster, has this broker lead them until the removal has changed its logs. */
MUST_USE bool removal_gather(struct removal *removal, struct partition_list partitions,
                             struct error *err);

/* Until what has been put in place is durable. */
MUST_USE bool removal_keep(struct removal *removal, struct error *err);

/* Checks the call against the drafts, fills the parts, and tells the call what they lose. */
MUST_USE bool reshape_plan(struct removal *removal, struct error *err);

/* Tells the call of the transactions that are split and, unless it is a dry run, changes the
 * drafts. */
MUST_USE bool reshape_run(struct removal *removal, struct error *err);

/* After reshape_plan. Fails with ERR_CONFLICT, and names them in the call, if other logs can read
 * the records. Else it notes the relatives, and the drafts' blobs that must go. */
MUST_USE bool purge_plan(struct removal *removal, struct error *err);

/* Moves the drafts and the relatives off the blobs that must go. The relatives read as before. */
MUST_USE bool purge_move_off(struct removal *removal, struct error *err);

void purge_forget_relatives(struct removal *removal);
