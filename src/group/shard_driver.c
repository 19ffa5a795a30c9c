#include "group/shard_driver.h"

#include "base/logger.h"
#include "blob/log_read.h"
#include "partition/partition.h"

enum { LOAD_RETRY_MS_MIN = 500, LOAD_RETRY_MS_MAX = 300000 };

struct shard_driver {
    struct driver_context *context;
    int32_t index;
    struct partition *partition; /* Borrowed from the topic. */

    /* The job's own. */
    struct shard *replayed; /* Between its load and its first step. */
    int32_t replayed_epoch;
    int64_t load_due_ms, load_retry_ms;

    struct mutex mutex;        /* RANK_GROUP. Guards the fields below. */
    struct shard *shard;       /* NULL until it is loaded. */
    int32_t resigned_epoch;    /* It serves only under a later leader epoch. */
    struct shard_stats former; /* The totals of the shards that it has resigned. */
    bool has_failed_load;
    uint64_t deletion_count;
    int64_t asked_ms; /* The job runs by then. */
    /* Offsets after the last record, the last one about members, and the last one known durable. */
    int64_t end_offset, members_end_offset, durable_end_offset;
};

struct shard_driver *shard_driver_new(struct driver_context *context, int32_t index) {
    struct shard_driver *driver = MEM_NEW(struct shard_driver);
    driver->context = context;
    driver->index = index;
    driver->partition = topic_partition(context->topic, index);
    driver->asked_ms = GROUP_NEVER;
    driver->resigned_epoch = -1;
    driver->load_retry_ms = LOAD_RETRY_MS_MIN;
    mutex_init(&driver->mutex, RANK_GROUP);
    return driver;
}

void shard_driver_free(struct shard_driver *driver) {
    shard_free(driver->shard);
    shard_free(driver->replayed);
    mutex_deinit(&driver->mutex);
    mem_free(driver);
}

static bool is_ours_locked(const struct shard_driver *driver, struct log_bounds bounds) {
    return !bounds.is_away && bounds.leader_epoch > driver->resigned_epoch;
}

static bool must_load(struct shard_driver *driver, struct log_bounds bounds) {
    LOCK_SCOPE(&driver->mutex);
    return driver->shard == NULL && is_ours_locked(driver, bounds);
}

static bool replay(struct shard_driver *driver, const struct view *view, struct shard *shard,
                   struct error *err) {
    AUTO(log_scan) scan =
        log_scan_of(view, (struct offset_range){view->bounds.start, view->bounds.end});
    while (log_scan_next(&scan, err)) {
        if (job_is_stopping(&driver->context->job)) {
            return error_set(err, ERR_STOPPING, "the broker is stopping");
        }
        if (!shard_replay(shard, scan.batch, &scan.header, err)) return false;
    }
    return !scan.has_failed;
}

void shard_driver_load(struct shard_driver *driver) {
    struct driver_context *context = driver->context;
    if (!must_load(driver, partition_bounds(driver->partition)) ||
        clock_now_ms(context->host.clock) < driver->load_due_ms) {
        return;
    }
    AUTO(view) view = partition_view(driver->partition);
    if (view.bounds.is_away) return;
    struct shard *shard = shard_new(&context->config, context->directory);
    struct error err = {0};
    bool is_loaded = replay(driver, &view, shard, &err);
    mutex_lock(&driver->mutex);
    driver->has_failed_load = !is_loaded;
    mutex_unlock(&driver->mutex);
    if (is_loaded) {
        driver->replayed = shard;
        driver->replayed_epoch = view.bounds.leader_epoch;
        driver->load_retry_ms = LOAD_RETRY_MS_MIN;
        return;
    }
    shard_free(shard);
    if (err.code == ERR_STOPPING) return;
    logger_error("the groups in %s-%d are unavailable until it can be read: %s",
                 TOPIC_CONSUMER_OFFSETS, driver->index, err.text);
    driver->load_due_ms = clock_now_ms(context->host.clock) + driver->load_retry_ms;
    if (err.code == ERR_UNAVAILABLE) return; /* The bucket is away. */
    driver->load_retry_ms = MIN(2 * driver->load_retry_ms, LOAD_RETRY_MS_MAX);
}

static enum kafka_error append_locked(struct shard_driver *driver, struct bytes batch,
                                      int32_t record_count) {
    const struct driver_context *context = driver->context;
    AUTO(chunk) *chunk = chunk_copy(store_tails(context->store), batch);
    struct append append = {
        .batch = chunk,
        .source = APPEND_BROKER,
        .sequence_rule = SEQUENCE_NONE,
        .segment_bytes = context->topic->config.segment_bytes,
        .segment_ms = context->topic->config.segment_ms,
    };
    struct appended appended;
    enum kafka_error error = partition_append(driver->partition, &append, NULL, &appended);
    if (error == KAFKA_NONE) driver->end_offset = appended.base_offset + record_count;
    return error;
}

/* The log takes the broker's batches even on a full disk. It refuses only a transaction's, if a
 * marker has since raised the producer's epoch. That marker left nothing pending, so an abort in
 * memory undoes the step. */
static void append_all_locked(struct shard_driver *driver, struct group_call *call,
                              struct bytes batches) {
    while (batches.size > 0) {
        struct batch_header header;
        struct error err;
        CHECK(batch_header_parse(batches, &header, &err));
        enum kafka_error error =
            append_locked(driver, bytes_slice(batches, 0, header.size), header.record_count);
        batches = bytes_from(batches, header.size);
        if (error == KAFKA_NONE) continue;
        CHECK(call != NULL && (header.attributes & BATCH_TRANSACTIONAL));
        call->error = error;
        struct marker abort = {.kind = MARKER_ABORT, .producer_id = header.producer_id};
        shard_step(driver->shard,
                   &(struct group_event){.kind = GROUP_EVENT_MARKER, .marker = &abort},
                   &(struct group_actions){0});
    }
}

static bool is_durable_locked(struct shard_driver *driver, enum group_wait wait) {
    if (wait == GROUP_WAIT_NOTHING) return true;
    int64_t end_offset = wait == GROUP_WAIT_ALL ? driver->end_offset : driver->members_end_offset;
    if (end_offset > driver->durable_end_offset) {
        driver->durable_end_offset = partition_bounds(driver->partition).end;
    }
    return end_offset <= driver->durable_end_offset;
}

/* True if `own` is among the calls, and needs no wait. Then its task is not posted. */
static bool release_locked(struct shard_driver *driver, struct list *answered,
                           const struct group_call *own) {
    bool is_own_done = false;
    struct list tasks = {0};
    for (struct link *link; (link = list_pop(answered)) != NULL;) {
        struct group_call *call = CONTAINER_OF(link, struct group_call, link);
        if (!is_durable_locked(driver, call->wait)) {
            store_await(driver->context->store, call->done);
        } else if (call == own) {
            is_own_done = true;
        } else {
            list_append(&tasks, &call->done->link);
        }
    }
    executor_post_all(driver->context->host.executor, &tasks);
    return is_own_done;
}

static void ask_for_timer_locked(struct shard_driver *driver) {
    int64_t due_ms = shard_due_ms(driver->shard);
    if (due_ms >= driver->asked_ms) return;
    driver->asked_ms = due_ms;
    job_request_at(&driver->context->job, due_ms * 1000);
}

static bool step_locked(struct shard_driver *driver, struct group_event event) {
    struct driver_context *context = driver->context;
    event.now_ms = clock_now_ms(context->host.clock);
    event.wall_ms = clock_wall_ms(context->host.clock);
    event.topics_version = atomic_load(&context->topics_version);
    struct group_actions actions = {0};
    shard_step(driver->shard, &event, &actions);
    struct group_call *own = event.kind == GROUP_EVENT_CALL ? event.call : NULL;
    /* The records and the waits for them share one commit. */
    bool has_records = actions.batches.size > 0;
    if (has_records) {
        store_cork(context->store);
        append_all_locked(driver, own, writer_result(&actions.batches));
    }
    if (actions.has_member_records) driver->members_end_offset = driver->end_offset;
    bool is_own_done = release_locked(driver, &actions.answered, own);
    if (has_records) store_uncork(context->store);
    writer_deinit(&actions.batches);
    ask_for_timer_locked(driver);
    return is_own_done;
}

void shard_driver_tend(struct shard_driver *driver) {
    struct driver_context *context = driver->context;
    LOCK_SCOPE(&driver->mutex);
    if (driver->replayed_epoch <= driver->resigned_epoch) shard_free(TAKE(driver->replayed));
    if (driver->shard == NULL && driver->replayed == NULL) {
        if (is_ours_locked(driver, partition_bounds(driver->partition))) {
            job_request_at(&context->job, driver->load_due_ms * 1000);
        }
        return;
    }
    uint64_t deletion_count = atomic_load(&context->deletion_count);
    if (driver->shard == NULL) {
        driver->shard = TAKE(driver->replayed);
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_LOADED});
    } else if (driver->deletion_count != deletion_count) {
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_TOPIC_DELETED});
    }
    driver->deletion_count = deletion_count;
    if (shard_due_ms(driver->shard) <= clock_now_ms(context->host.clock)) {
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_TIMER});
    }
    driver->asked_ms = GROUP_NEVER; /* This run may have been the one that was asked for. */
    ask_for_timer_locked(driver);
}

/* A listing is of this broker's groups only. */
static void refuse_unloaded_locked(const struct shard_driver *driver, struct group_call *call) {
    if (!is_ours_locked(driver, partition_bounds(driver->partition))) {
        if (call->kind != GROUP_CALL_LIST) call->error = KAFKA_NOT_COORDINATOR;
    } else if (driver->has_failed_load) {
        call->error = KAFKA_COORDINATOR_NOT_AVAILABLE;
        call->message = "The broker cannot read the group's log.";
    } else {
        call->error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    }
}

bool shard_driver_submit(struct shard_driver *driver, struct group_call *call) {
    struct group_event event = {.kind = GROUP_EVENT_CALL, .call = call};
    if (call->kind == GROUP_CALL_JOIN ||
        (call->kind == GROUP_CALL_CONSUMER_HEARTBEAT && call->version == 0)) {
        event.random = random_uuid(driver->context->host.random);
    }
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard == NULL) {
        refuse_unloaded_locked(driver, call);
        return true;
    }
    if (call->txn_guard_end != 0 &&
        partition_guard_txn(driver->partition, call->producer.id, call->producer.epoch)
                .marker_offset >= call->txn_guard_end - 1) {
        call->error = KAFKA_CONCURRENT_TRANSACTIONS;
        return true;
    }
    return step_locked(driver, event);
}

static void add_totals(struct shard_stats *sum, struct shard_stats stats) {
    sum->rebalance_total += stats.rebalance_total;
    sum->commit_total += stats.commit_total;
    sum->expired_member_total += stats.expired_member_total;
    sum->removed_offset_total += stats.removed_offset_total;
}

void shard_driver_resign(struct shard_driver *driver) {
    LOCK_SCOPE(&driver->mutex);
    driver->resigned_epoch = partition_bounds(driver->partition).leader_epoch;
    if (driver->shard == NULL) return;
    step_locked(driver, (struct group_event){.kind = GROUP_EVENT_RESIGN});
    add_totals(&driver->former, shard_stats(driver->shard));
    shard_free(TAKE(driver->shard));
    driver->end_offset = driver->members_end_offset = driver->durable_end_offset = 0;
}

void shard_driver_abandon(struct shard_driver *driver, struct group_call *call) {
    LOCK_SCOPE(&driver->mutex);
    if (call->held_at == NULL) return;
    step_locked(driver, (struct group_event){.kind = GROUP_EVENT_ABANDON, .call = call});
}

bool shard_driver_write_marker(struct shard_driver *driver, const struct marker *marker) {
    AUTO(writer) batch = {0};
    batch_marker_write(marker, &batch);
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard == NULL) return false;
    /* A marker that is refused has been overtaken by a later one, so it has nothing left to do. */
    if (append_locked(driver, writer_result(&batch), 1) == KAFKA_NONE) {
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_MARKER, .marker = marker});
    }
    return true;
}

void shard_driver_copy_offsets(struct shard_driver *driver, struct bytes id,
                               struct group_lags *out) {
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard != NULL) group_lags_copy(driver->shard, id, out);
}

bool shard_driver_save(struct shard_driver *driver, struct snapshot *snapshot) {
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard != NULL) saved_offsets_add(driver->shard, snapshot);
    return driver->shard != NULL;
}

bool shard_driver_restore(struct shard_driver *driver, const struct offsets_restore *restore) {
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard == NULL) return false;
    step_locked(driver, (struct group_event){.kind = GROUP_EVENT_RESTORE, .restore = restore});
    return true;
}

bool shard_driver_add_stats(struct shard_driver *driver, struct shard_stats *total) {
    LOCK_SCOPE(&driver->mutex);
    add_totals(total, driver->former);
    if (driver->shard == NULL) return !is_ours_locked(driver, partition_bounds(driver->partition));
    struct shard_stats stats = shard_stats(driver->shard);
    total->group_count += stats.group_count;
    total->member_count += stats.member_count;
    total->offset_count += stats.offset_count;
    total->pending_offset_count += stats.pending_offset_count;
    add_totals(total, stats);
    return true;
}
