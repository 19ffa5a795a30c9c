#include "group/shard_driver.h"

#include "base/logger.h"
#include "blob/log_read.h"
#include "partition/partition.h"

enum { APPEND_RETRY_MS = 200, LOAD_RETRY_MS_MIN = 500, LOAD_RETRY_MS_MAX = 300000 };

struct shard_driver {
    struct driver_context *context;
    int32_t index;
    struct partition *partition; /* Borrowed from the topic. */

    /* The job's own. */
    bool is_loaded;
    struct shard *replayed; /* Between its load and its first step. */
    int64_t load_due_ms, load_retry_ms;

    struct mutex mutex;  /* RANK_GROUP. Guards the fields below. */
    struct shard *shard; /* NULL until it is loaded. */
    uint64_t deletion_count;
    int64_t asked_ms; /* The job runs by then. */
    struct writer backlog;
    size_t backlog_pos; /* The batches before it are appended. */
    bool has_member_backlog;
    struct list parked; /* Answered calls that wait for the backlog. */
    /* Offsets after the last record, the last one about members, and the last one known durable. */
    int64_t end_offset, members_end_offset, durable_end_offset;
};

struct shard_driver *shard_driver_new(struct driver_context *context, int32_t index) {
    struct shard_driver *driver = MEM_NEW(struct shard_driver);
    driver->context = context;
    driver->index = index;
    driver->partition = topic_partition(context->topic, index);
    driver->asked_ms = GROUP_NEVER;
    driver->load_retry_ms = LOAD_RETRY_MS_MIN;
    mutex_init(&driver->mutex, RANK_GROUP);
    return driver;
}

void shard_driver_free(struct shard_driver *driver) {
    CHECK(driver->parked.count == 0);
    shard_free(driver->shard);
    shard_free(driver->replayed);
    writer_deinit(&driver->backlog);
    mutex_deinit(&driver->mutex);
    mem_free(driver);
}

static bool replay(struct shard_driver *driver, struct shard *shard, struct error *err) {
    AUTO(view) view = partition_view(driver->partition);
    AUTO(log_scan) scan =
        log_scan_of(&view, (struct offset_range){view.bounds.start, view.bounds.end});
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
    if (driver->is_loaded || clock_now_ms(context->host.clock) < driver->load_due_ms) return;
    struct shard *shard = shard_new(&context->config, context->directory);
    struct error err = {0};
    driver->is_loaded = replay(driver, shard, &err);
    if (driver->is_loaded) {
        driver->replayed = shard;
        return;
    }
    shard_free(shard);
    if (err.code == ERR_STOPPING) return;
    logger_error("the groups in %s-%d are unavailable until it can be read: %s",
                 TOPIC_CONSUMER_OFFSETS, driver->index, err.text);
    driver->load_due_ms = clock_now_ms(context->host.clock) + driver->load_retry_ms;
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

static bool is_stalled_locked(const struct shard_driver *driver) {
    return driver->backlog.size > 0;
}

/* The transaction coordinator has admitted the batch, so this takes a fault in one of the two. */
static void fail_transaction_locked(struct shard_driver *driver, enum kafka_error error) {
    logger_error("%s-%d refuses a transaction's offsets: %s", TOPIC_CONSUMER_OFFSETS, driver->index,
                 kafka_error_name(error));
    LIST_EACH(link, &driver->parked) {
        struct group_call *call = CONTAINER_OF(link, struct group_call, link);
        if (call->kind == GROUP_CALL_TXN_OFFSET_COMMIT) call->error = error;
    }
}

static void flush_locked(struct shard_driver *driver) {
    while (driver->backlog_pos < driver->backlog.size) {
        struct bytes rest = bytes_from(writer_result(&driver->backlog), driver->backlog_pos);
        struct batch_header header;
        struct error err;
        CHECK(batch_header_parse(rest, &header, &err));
        enum kafka_error error =
            append_locked(driver, bytes_slice(rest, 0, header.size), header.record_count);
        if (error != KAFKA_NONE) {
            if (error == KAFKA_STORAGE_ERROR || !(header.attributes & BATCH_TRANSACTIONAL)) return;
            fail_transaction_locked(driver, error);
        }
        driver->backlog_pos += header.size;
    }
    if (TAKE(driver->has_member_backlog)) driver->members_end_offset = driver->end_offset;
    writer_deinit(&driver->backlog);
    driver->backlog = (struct writer){0};
    driver->backlog_pos = 0;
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
static bool release_locked(struct shard_driver *driver, const struct group_call *own) {
    bool is_own_done = false;
    struct list tasks = {0};
    LIST_EACH(link, &driver->parked) {
        struct group_call *call = CONTAINER_OF(link, struct group_call, link);
        if (is_stalled_locked(driver) && call->wait != GROUP_WAIT_NOTHING) continue;
        list_remove(&driver->parked, link);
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

static void ask_for_timer_locked(struct shard_driver *driver, int64_t now_ms) {
    int64_t due_ms =
        is_stalled_locked(driver) ? now_ms + APPEND_RETRY_MS : shard_due_ms(driver->shard);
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
    for (struct link *link; (link = list_pop(&actions.answered)) != NULL;) {
        list_append(&driver->parked, link);
    }
    driver->has_member_backlog |= actions.has_member_records;
    if (is_stalled_locked(driver)) {
        writer_bytes(&driver->backlog, writer_result(&actions.batches));
    } else if (actions.batches.size > 0) {
        driver->backlog = TAKE(actions.batches);
        flush_locked(driver);
        if (is_stalled_locked(driver)) {
            logger_warn("the groups in %s-%d wait for disk space", TOPIC_CONSUMER_OFFSETS,
                        driver->index);
        }
    }
    writer_deinit(&actions.batches);
    ask_for_timer_locked(driver, event.now_ms);
    return release_locked(driver, event.kind == GROUP_EVENT_CALL ? event.call : NULL);
}

void shard_driver_tend(struct shard_driver *driver) {
    struct driver_context *context = driver->context;
    if (!driver->is_loaded) {
        job_request_at(&context->job, driver->load_due_ms * 1000);
        return;
    }
    LOCK_SCOPE(&driver->mutex);
    uint64_t deletion_count = atomic_load(&context->deletion_count);
    driver->asked_ms = GROUP_NEVER;
    if (driver->shard == NULL) {
        driver->shard = TAKE(driver->replayed);
        driver->deletion_count = deletion_count;
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_LOADED});
    }
    if (is_stalled_locked(driver)) {
        flush_locked(driver);
        release_locked(driver, NULL);
    }
    if (!is_stalled_locked(driver) && driver->deletion_count != deletion_count) {
        driver->deletion_count = deletion_count;
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_TOPIC_DELETED});
    }
    int64_t now_ms = clock_now_ms(context->host.clock);
    if (!is_stalled_locked(driver) && shard_due_ms(driver->shard) <= now_ms) {
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_TIMER});
    }
    ask_for_timer_locked(driver, now_ms);
}

bool shard_driver_submit(struct shard_driver *driver, struct group_call *call) {
    struct group_event event = {.kind = GROUP_EVENT_CALL, .call = call};
    if (call->kind == GROUP_CALL_JOIN ||
        (call->kind == GROUP_CALL_CONSUMER_HEARTBEAT && call->version == 0)) {
        event.random = random_uuid(driver->context->host.random);
    }
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard == NULL ||
        (is_stalled_locked(driver) && call->kind != GROUP_CALL_HEARTBEAT)) {
        call->error = KAFKA_COORDINATOR_NOT_AVAILABLE;
        call->message = driver->shard == NULL ? "The broker cannot read the group's log."
                                              : "The broker's disk is full.";
        return true;
    }
    return step_locked(driver, event);
}

void shard_driver_abandon(struct shard_driver *driver, struct group_call *call) {
    LOCK_SCOPE(&driver->mutex);
    if (call->held_at != NULL) {
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_ABANDON, .call = call});
    }
    if (!call->link.is_listed) return;
    list_remove(&driver->parked, &call->link);
    call->error = KAFKA_REQUEST_TIMED_OUT;
    executor_post(driver->context->host.executor, call->done);
}

bool shard_driver_write_marker(struct shard_driver *driver, const struct marker *marker) {
    AUTO(writer) batch = {0};
    batch_marker_write(marker, &batch);
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard == NULL || is_stalled_locked(driver)) return false;
    enum kafka_error error = append_locked(driver, writer_result(&batch), 1);
    if (error == KAFKA_NONE) {
        step_locked(driver, (struct group_event){.kind = GROUP_EVENT_MARKER, .marker = marker});
    }
    /* A marker that is fenced has been overtaken by a later one, so it has nothing left to do. */
    return error != KAFKA_STORAGE_ERROR;
}

bool shard_driver_add_stats(struct shard_driver *driver, struct shard_stats *total) {
    LOCK_SCOPE(&driver->mutex);
    if (driver->shard == NULL) return false;
    struct shard_stats stats = shard_stats(driver->shard);
    total->group_count += stats.group_count;
    total->member_count += stats.member_count;
    total->offset_count += stats.offset_count;
    total->pending_offset_count += stats.pending_offset_count;
    total->rebalance_total += stats.rebalance_total;
    total->commit_total += stats.commit_total;
    total->expired_member_total += stats.expired_member_total;
    total->removed_offset_total += stats.removed_offset_total;
    return !is_stalled_locked(driver);
}
