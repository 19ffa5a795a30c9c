/* History's life, and the one job that runs its calls and its upkeep. */
#include "base/logger.h"
#include "base/metrics.h"
#include "history/erasure.h"

enum { CALL_POLL_MS = 10 };

static const char *const verb_names[HISTORY_VERB_COUNT] = {
    "snapshot", "drop_snapshot", "fork", "rewind", "cut", "delete", "undelete"};

static bool is_in_charge(const struct history *history) {
    return !topics_catalog(history->options.topics)->is_followed;
}

bool history_resume_txns(struct history *history, uint64_t hold, bool has_worked,
                         struct error *err) {
    struct error unused;
    struct reach *reach = history->reach;
    return (hold == 0 || reach->functions->resume_txns(reach, hold, has_worked ? err : &unused)) &&
           has_worked;
}

static enum call_status run_verb(struct history *history, struct history_call *call,
                                 struct error *err) {
    bool is_done = false;
    if (history->is_stopping && call->removal == NULL) {
        error_fill(err, ERR_STOPPING, "the broker is stopping");
        return CALL_FAILED;
    }
    if (!is_in_charge(history)) {
        error_fill(err, ERR_UNAVAILABLE, "another broker is the controller");
        return CALL_FAILED;
    }
    switch (call->verb) {
    case HISTORY_SNAPSHOT: is_done = history_run_snapshot(history, call, err); break;
    case HISTORY_DROP_SNAPSHOT: is_done = history_run_drop(history, call, err); break;
    case HISTORY_FORK: is_done = history_run_fork(history, call, err); break;
    case HISTORY_UNDELETE: is_done = history_run_undelete(history, call, err); break;
    case HISTORY_REWIND:
    case HISTORY_CUT:
    case HISTORY_DELETE: return history_run_removal(history, call, err);
    }
    return is_done ? CALL_DONE : CALL_FAILED;
}

static void note_done(struct history *history, const struct history_call *call) {
    if (call->is_dry_run) return;
    history->done_counts[call->verb]++;
    if (call->verb != HISTORY_REWIND && call->verb != HISTORY_CUT) return;
    logger_info("%s topic %s: %s %" PRIu64 " bytes of %zu partitions",
                call->verb == HISTORY_CUT ? "cut" : "rewound", QUOTED(call->topic_name),
                call->purges ? "purged" : "removed", call->size_bytes, call->removed.count);
}

static void run_call(struct history *history, struct history_call *call) {
    struct error err;
    enum call_status status = run_verb(history, call, &err);
    if (status == CALL_WAITS) {
        list_append(&history->waiting, &call->link);
        return;
    }
    history_end_removal(call);
    if (status == CALL_DONE) {
        note_done(history, call);
    } else {
        call->outcome = err;
    }
    executor_post(history->options.host->executor, call->done);
}

static void run_calls(struct history *history, struct list calls) {
    for (struct link *link; (link = list_pop(&calls)) != NULL;) {
        run_call(history, CONTAINER_OF(link, struct history_call, link));
    }
}

static void run(void *context) {
    struct history *history = context;
    if (history->is_job_stopping) return;
    mutex_lock(&history->mutex);
    struct list queue = TAKE(history->queue);
    struct task *stopped = history->stopped;
    if (TAKE(history->has_new_snapshots)) history->upkeep_due_ms = 0;
    mutex_unlock(&history->mutex);

    run_calls(history, TAKE(history->waiting));
    run_calls(history, queue);
    if (stopped != NULL) {
        run_calls(history, TAKE(history->waiting)); /* Now each of them ends. */
        erasures_abandon(history);
        history->is_job_stopping = true;
        job_stop(&history->job, stopped);
        return;
    }
    if (history->is_stopping || !is_in_charge(history)) {
        if (history->waiting.count > 0) job_request(&history->job);
        return;
    }
    int64_t now_ms = clock_now_ms(history->clock);
    if (now_ms >= history->upkeep_due_ms) {
        history->upkeep_due_ms = INT64_MAX; /* A scheduled snapshot brings it forward. */
        int64_t upkeep_ms = history_keep_up(history);
        history->upkeep_due_ms = MIN(history->upkeep_due_ms, upkeep_ms);
    }
    int64_t due_ms = erasures_advance(history);
    due_ms = MIN(due_ms, history->upkeep_due_ms);
    if (history->waiting.count > 0) due_ms = MIN(due_ms, now_ms + CALL_POLL_MS);
    if (due_ms != INT64_MAX) job_request_at(&history->job, MAX(due_ms, now_ms) * 1000);
}

static void settle(struct topics_keeper *keeper) {
    struct history *history = CONTAINER_OF(keeper, struct history, keeper);
    struct error err;
    if (!history_resume_txns(history, TAKE(history->keeper_hold), true, &err)) {
        logger_warn("an undo snapshot may hold a part of a transaction: %s", err.text);
    }
    LOCK_SCOPE(&history->mutex);
    history->has_new_snapshots = true;
    job_request(&history->job);
}

struct history *history_start(const struct history_options *options) {
    struct history *history = MEM_NEW(struct history);
    history->options = *options;
    history->clock = options->host->clock;
    history->local_reach = local_reach_of(history->clock, options->groups, options->txns);
    history->reach = options->reach ?: &history->local_reach.reach;
    history->keeper = (struct topics_keeper){history_keep, settle};
    mutex_init(&history->mutex, RANK_BLOB);
    job_init(&history->job, &(struct job_options){.executor = options->host->executor,
                                                  .clock = history->clock,
                                                  .place = TASK_ON_WORKER,
                                                  .run = run,
                                                  .context = history});
    topics_set_keeper(options->topics, &history->keeper);
    job_request(&history->job);
    return history;
}

void history_take_charge(struct history *history) {
    job_request(&history->job);
}

void history_interrupt(struct history *history) {
    history->is_stopping = true;
    job_request(&history->job);
}

void history_stop(struct history *history, struct task *stopped) {
    history_interrupt(history);
    LOCK_SCOPE(&history->mutex);
    history->stopped = stopped;
    job_request(&history->job);
}

void history_free(struct history *history) {
    if (history == NULL) return;
    job_deinit(&history->job);
    mutex_deinit(&history->mutex);
    mem_free(history);
}

void history_submit(struct history *history, struct history_call *call) {
    LOCK_SCOPE(&history->mutex);
    if (history->stopped == NULL) {
        list_append(&history->queue, &call->link);
        job_request(&history->job);
        return;
    }
    error_fill(&call->outcome, ERR_STOPPING, "the broker is stopping");
    executor_post(history->options.host->executor, call->done);
}

void history_call_deinit(struct history_call *call) {
    topic_unref(TAKE(call->topic));
    snapshot_unref(TAKE(call->snapshot));
    ARRAY_DEINIT(&call->holders);
    ARRAY_DEINIT(&call->removed);
    ARRAY_DEINIT(&call->splits);
    ARRAY_DEINIT(&call->groups);
    ARRAY_DEINIT(&call->warnings);
    arena_deinit(&call->arena);
}

void history_write_metrics(struct history *history, struct writer *page) {
    AUTO(snapshot_list) snapshots = topics_list_snapshots(history->options.topics);
    int64_t partition_count = 0;
    ARRAY_EACH(snapshot, &snapshots) partition_count += snapshot_partition_count(*snapshot);
    metrics_gauge(page, "varve_snapshots", "Snapshots of all kinds.", (double)snapshots.count);
    metrics_gauge(page, "varve_snapshot_partitions", "Partitions in all snapshots together.",
                  (double)partition_count);
    metrics_counter(page, "varve_snapshots_dropped_for_space_total",
                    "Undo snapshots that went early, as the disk was short of space.",
                    (double)history->dropped_for_space_count);
    metrics_gauge(page, "varve_purges_unfinished", "Purges whose bytes are not yet all erased.",
                  (double)history->erasure_count);
    const char *name = "varve_history_operations_total";
    metrics_describe(page, name, METRIC_COUNTER, "Operations on history that were asked and done.");
    for (size_t i = 0; i < HISTORY_VERB_COUNT; i++) {
        metrics_sample(page, name, METRIC_LABEL("operation", verb_names[i]),
                       (double)history->done_counts[i]);
    }
}
