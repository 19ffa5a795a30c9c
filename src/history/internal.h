/* What the files behind history.h share. Unless it says otherwise, a function here is for the job
 * alone, and blocks. */
#pragma once

#include "history/history.h"
#include "history/reach.h"
#include "history/wait.h"
#include "partition/draft.h"
#include "partition/partition.h"

enum { HISTORY_VERB_COUNT = HISTORY_UNDELETE + 1 };

struct history {
    struct history_options options;
    struct clock *clock;
    struct local_reach local_reach;
    struct reach *reach;
    struct job job;
    atomic_bool is_stopping;
    atomic_uint_fast64_t done_counts[HISTORY_VERB_COUNT], dropped_for_space_count, erasure_count;

    struct topics_keeper keeper;
    uint64_t keeper_hold; /* The hold on transactions that the registry's round has, or 0. */

    struct list waiting; /* Of calls. The fields of this group are the job's. */
    struct list erasures;
    bool has_loaded_erasures;
    bool is_job_stopping;
    int64_t upkeep_due_ms, schedule_retry_ms, space_retry_ms;

    struct mutex mutex; /* RANK_BLOB. Guards the fields below. */
    struct list queue;
    bool has_new_snapshots;
    struct task *stopped;
};

enum call_status { CALL_DONE, CALL_FAILED, CALL_WAITS };

/* lookup.c: what a call names. */

/* A new reference to a topic that is not internal. */
MUST_USE bool history_find_topic(struct history *history, struct bytes name, struct topic **out,
                                 struct error *err);
MUST_USE bool history_find_snapshot(struct history *history, struct bytes name,
                                    struct snapshot **out, struct error *err);
MUST_USE bool history_find_saved(const struct snapshot *snapshot, struct bytes topic_name,
                                 const struct snapshot_topic **out, struct error *err);

/* Sets ERR_CONFLICT, for a topic that went while a call worked on it. Returns false. */
static inline bool history_fail_deleted(const struct topic *topic, struct error *err) {
    return error_set(err, ERR_CONFLICT, "topic %s was deleted meanwhile", topic->name);
}

/* Adds a draft of each partition from `first` to `end`. ERR_CONFLICT if the topic has gone. */
MUST_USE bool history_copy(struct history *history, const struct topic *topic, int32_t first,
                           int32_t end, enum copy_mode mode, struct drafts *out, struct error *err);

/* Rounds the call's time down, and gives for each draft the first offset that came from then on.
 * Fails if the drafts no longer tell how the topic was then. */
MUST_USE bool history_find_time(struct history *history, struct history_call *call,
                                const struct drafts *drafts, int64_t *offsets, struct error *err);

PRINTF_LIKE(2) void history_warn(struct history_call *call, const char *format, ...);

/* These are as in reach.h. Any urgent worker may call. */

MUST_USE static inline bool history_hold_txns(struct history *history, uint64_t *hold,
                                              struct error *err) {
    return history->reach->functions->hold_txns(history->reach, hold, err);
}

/* Ends a hold that may be 0. If the work that was done under it failed, that error stays. */
bool history_resume_txns(struct history *history, uint64_t hold, bool has_worked,
                         struct error *err);

MUST_USE static inline bool history_await_groups(struct history *history, struct error *err) {
    return history->reach->functions->await_groups(history->reach, err);
}

/* offsets.c: the offsets of groups. */

/* OFFSETS_CHECK fails if a group has members. */
MUST_USE bool history_restore_offsets(struct history *history, struct history_call *call,
                                      const struct saved_offsets *offsets, struct topic_facts topic,
                                      enum offsets_mode mode, struct error *err);
void history_list_groups(struct history_call *call, const struct saved_offsets *offsets);

/* take.c: making and deleting snapshots. */

MUST_USE bool history_run_snapshot(struct history *history, struct history_call *call,
                                   struct error *err);
MUST_USE bool history_run_drop(struct history *history, struct history_call *call,
                               struct error *err);
MUST_USE bool history_take_scheduled(struct history *history, struct error *err);

/* Leaves `*out` NULL if undo snapshots are turned off. */
MUST_USE bool history_take_undo(struct history *history, const struct topic *topic,
                                enum snapshot_kind kind, struct snapshot **out, struct error *err);
MUST_USE bool history_drop_snapshots(struct history *history, struct snapshot_list snapshots,
                                     struct error *err);

/* For the registry's rounds. See topics_keeper. */
struct snapshot *history_keep(struct topics_keeper *keeper, const struct topic *topic,
                              enum topic_change_kind kind);

/* upkeep.c: expiry, the schedule, and a short disk. Returns when it is due again, or INT64_MAX. */
int64_t history_keep_up(struct history *history);

/* fork.c */

MUST_USE bool history_run_fork(struct history *history, struct history_call *call,
                               struct error *err);
MUST_USE bool history_run_undelete(struct history *history, struct history_call *call,
                                   struct error *err);

/* removal.c: a rewind, a cut or a deletion. Call it until it no longer waits, and then end it. */
enum call_status history_run_removal(struct history *history, struct history_call *call,
                                     struct error *err);
void history_end_removal(struct history_call *call);
