/* What partition.c and leadership.c share. Nothing else includes this. */
#pragma once

#include "partition/leadership.h"
#include "store/stored_log.h"

/* The first batch of a producer that the log does not know was refused. */
struct refusal {
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
};

struct partition {
    struct refcount refs;
    struct stored_log *log; /* Owned reference. Its mutex guards the fields below. */
    struct view published;
    bool is_dropped;          /* Or handed over. */
    uint64_t settling_ticket; /* See partition_is_settled. Fixed. */
    bool has_appended;        /* In this run of the broker. */
    size_t compaction_hold_count;
    struct list watches;
    ARRAY(struct refusal) refusals; /* Oldest first. */
    /* In a cluster: until then, a refusal or a move may explain a sequence's gap. */
    int64_t gap_grace_end_ms;
    int64_t producer_count;   /* As the store was last told. */
    struct footprint summary; /* These two count while the log is away. */
    struct log_bounds summary_bounds;
};

static inline bool partition_is_led_locked(const struct partition *partition) {
    return !partition->is_dropped && !partition->log->is_away;
}

void partition_roll_locked(struct partition *partition);

/* Publishes a view without data, and returns the last one. Watches fire. */
struct view partition_close_locked(struct partition *partition);

void partition_begin_gap_grace_locked(struct partition *partition);
