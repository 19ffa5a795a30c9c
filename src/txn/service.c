#include "txn/service.h"

#include "base/logger.h"
#include "blob/log_read.h"
#include "os/job.h"
#include "partition/partition.h"
#include "txn/courier.h"
#include "txn/txn_record.h"
#include "wire/batch_builder.h"

enum { LOAD_RETRY_US = 1000 * 1000 };

struct txn_service {
    struct txn_backend backend;
    struct txn_service_options options;
    struct txns *txns;
    struct job load_job;
    bool has_failed_load; /* The job's. */
    uint64_t write_count; /* Under the coordinator's lock. */
    struct task load_stopped;
    struct task *stopped;
};

static struct txn_service *service_of(struct txn_backend *backend) {
    return CONTAINER_OF(backend, struct txn_service, backend);
}

/* The seq of a marker that the courier carries is odd. Those of writes to the store are even. */
static uint64_t next_seq(struct txn_service *service) {
    return ++service->write_count * 2;
}

static struct topic *find_state_topic(const struct txn_service *service) {
    return topics_find(service->options.topics, BYTES_LITERAL(TOPIC_TRANSACTION_STATE));
}

static enum kafka_error append(const struct txn_service *service, const struct topic *topic,
                               int32_t index, struct writer *batch) {
    AUTO(chunk) *chunk = chunk_copy(store_tails(service->options.store), writer_result(batch));
    struct append change = {
        .batch = chunk,
        .source = APPEND_BROKER,
        .sequence_rule = SEQUENCE_NONE,
        .segment_bytes = topic->config.segment_bytes,
        .segment_ms = topic->config.segment_ms,
    };
    struct appended appended;
    return partition_append(topic_partition(topic, index), &change, NULL, &appended);
}

static bool write_state(struct txn_backend *backend, struct bytes id, const struct txn *txn,
                        uint64_t *seq, struct error *err) {
    struct txn_service *service = service_of(backend);
    AUTO(topic) *topic = find_state_topic(service);
    CHECK(topic != NULL); /* An id was issued or restored, and the topic cannot be deleted. */
    AUTO(writer) fields = {0};
    txn_record_write_key(id, &fields);
    size_t key_bytes = fields.size;
    if (txn != NULL) txn_record_write_value(txn, &fields);
    struct bytes both = writer_result(&fields);

    AUTO(writer) batch = {0};
    AUTO(batch_builder) builder = {0};
    struct batch_header header = batch_header_plain(CODEC_NONE);
    batch_builder_init(&builder, &header, &batch);
    batch_builder_append(&builder, clock_wall_ms(service->options.host->clock),
                         bytes_slice(both, 0, key_bytes),
                         txn != NULL ? bytes_from(both, key_bytes) : (struct bytes){0});
    batch_builder_finish(&builder);

    enum kafka_error error =
        append(service, topic, txn_shard_of(id, topic->partition_count), &batch);
    if (error != KAFKA_NONE) {
        return error_set(err, ERR_NO_SPACE, "%s refused a record with %s", topic->name,
                         kafka_error_name(error));
    }
    *seq = next_seq(service);
    return true;
}

void txn_service_create_topic(struct txn_service *service, struct arena *arena,
                              struct topic_changes *changes) {
    struct topic_change *change = ARENA_NEW(arena, struct topic_change);
    *change = (struct topic_change){TOPIC_ENSURE, BYTES_LITERAL(TOPIC_TRANSACTION_STATE)};
    *changes = (struct topic_changes){change, 1, .done = changes->done};
    topics_change(service->options.topics, changes);
}

enum kafka_error txn_service_mark(struct txn_service *service, struct txn_partition target,
                                  const struct marker *marker) {
    AUTO(topic) *topic = topics_find(service->options.topics, target.topic);
    if (topic_partition(topic, target.index) == NULL) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (bytes_equal(target.topic, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS))) {
        bool is_marked =
            service->options.mark_offsets(service->options.context, target.index, marker);
        return is_marked ? KAFKA_NONE : KAFKA_COORDINATOR_NOT_AVAILABLE;
    }
    AUTO(writer) batch = {0};
    batch_marker_write(marker, &batch);
    return append(service, topic, target.index, &batch);
}

enum kafka_error txn_service_mark_by_hand(struct txn_service *service, struct txn_partition target,
                                          const struct marker *marker) {
    AUTO(topic) *topic = topics_find(service->options.topics, target.topic);
    struct partition *partition = topic_partition(topic, target.index);
    if (partition == NULL) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    struct txn_guard guard =
        partition_guard_txn(partition, marker->producer_id, marker->producer_epoch);
    if (guard.is_away) return KAFKA_NOT_LEADER_OR_FOLLOWER;
    /* A higher epoch would shut out the coordinator's own markers, and hang transactions. */
    struct marker modest = *marker;
    modest.coordinator_epoch = MIN(marker->coordinator_epoch, guard.coordinator_epoch);
    return txn_service_mark(service, target, &modest);
}

static bool write_marker(struct txn_backend *backend, struct txn_partition partition,
                         const struct marker *marker, uint64_t *seq, struct error *err) {
    struct txn_service *service = service_of(backend);
    struct txn_courier *courier = service->options.courier;
    *seq = next_seq(service) + (courier != NULL);
    if (courier != NULL) {
        courier->functions->send_marker(courier, partition, marker, *seq);
        return true;
    }
    enum kafka_error error = txn_service_mark(service, partition, marker);
    /* A log that knows a higher epoch has nothing open at this one. */
    bool is_needless = error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION ||
                       error == KAFKA_NOT_LEADER_OR_FOLLOWER ||
                       error == KAFKA_INVALID_PRODUCER_EPOCH;
    if (error == KAFKA_NONE || is_needless) return true;
    return error_set(err, ERR_BUSY, "partition %d of topic %s refused its marker with %s",
                     partition.index, QUOTED(partition.topic), kafka_error_name(error));
}

static void await(struct txn_backend *backend, uint64_t seq, struct task *durable) {
    const struct txn_service_options *options = &service_of(backend)->options;
    if (seq % 2 == 1) {
        options->courier->functions->await_markers(options->courier, seq, durable);
    } else {
        store_await(options->store, durable);
    }
}

static bool order(struct txn_backend *backend, uint64_t seq, struct task *ordered) {
    if (service_of(backend)->options.courier == NULL) return true;
    await(backend, seq, ordered);
    return false;
}

struct topic_wait {
    struct txn_service *service;
    int64_t *id;
    struct task *done;
    struct topic_change change;
    struct topic_changes changes;
    struct task step;
};

static void on_topic_created(struct task *task) {
    AUTO_FREE struct topic_wait *wait = CONTAINER_OF(task, struct topic_wait, step);
    const struct txn_service_options *options = &wait->service->options;
    bool exists = wait->change.error == KAFKA_NONE;
    if (!exists) logger_warn("cannot create %s: %s", TOPIC_TRANSACTION_STATE, wait->change.message);
    *wait->id = exists ? store_new_producer_id(options->store) : -1;
    topic_changes_deinit(&wait->changes);
    executor_post(options->host->executor, wait->done);
}

static void create_topic(struct task *task) {
    struct topic_wait *wait = CONTAINER_OF(task, struct topic_wait, step);
    wait->step = task_on(0, on_topic_created);
    topics_change(wait->service->options.topics, &wait->changes);
}

static void issue_producer_id(struct txn_backend *backend, int64_t *id, struct task *done) {
    struct txn_service *service = service_of(backend);
    AUTO(topic) *topic = find_state_topic(service);
    if (topic != NULL) {
        *id = store_new_producer_id(service->options.store);
        executor_post(service->options.host->executor, done);
        return;
    }
    struct topic_wait *wait = MEM_NEW(struct topic_wait);
    *wait = (struct topic_wait){
        .service = service,
        .id = id,
        .done = done,
        .change = {TOPIC_ENSURE, BYTES_LITERAL(TOPIC_TRANSACTION_STATE)},
        .changes = {.items = &wait->change, .count = 1, .done = &wait->step},
        .step = task_on(0, create_topic),
    };
    executor_post(service->options.host->executor, &wait->step); /* The caller may hold a lock. */
}

static const struct txn_backend_functions functions = {
    .write_state = write_state,
    .write_marker = write_marker,
    .order = order,
    .await = await,
    .issue_producer_id = issue_producer_id,
};

static bool load_batch(struct txns *txns, const struct log_scan *scan, struct error *err) {
    if (scan->header.attributes & BATCH_CONTROL) return true;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, &scan->header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        struct bytes id;
        struct txn txn;
        bool is_removal = bytes_is_null(record.value);
        if (!txn_record_read_key(record.key, &id, err) ||
            (!is_removal && !txn_record_read_value(record.value, &txn, err))) {
            return error_wrap(err, "offset %" PRId64, record.offset);
        }
        txns_restore(txns, id, is_removal ? NULL : &txn);
    }
    return record_cursor_check(&cursor, err);
}

static bool load_partition(struct txn_service *service, const struct view *view, struct txns *txns,
                           struct error *err) {
    AUTO(log_scan) scan =
        log_scan_of(view, (struct offset_range){view->bounds.start, view->bounds.end});
    while (log_scan_next(&scan, err)) {
        if (job_is_stopping(&service->load_job)) return error_set(err, ERR_STOPPING, "stopping");
        if (!load_batch(txns, &scan, err)) return false;
    }
    return !scan.has_failed;
}

static void load(void *context) {
    struct txn_service *service = context;
    AUTO(topic) *topic = find_state_topic(service);
    for (int32_t index = 0; index < topic->partition_count; index++) {
        struct error err;
        AUTO(view) view = partition_view(topic->partitions[index]);
        if (load_partition(service, &view, service->txns, &err)) continue;
        if (err.code != ERR_STOPPING && !service->has_failed_load) {
            logger_error("transactions are unavailable: read partition %d of %s: %s", index,
                         topic->name, err.text);
        }
        service->has_failed_load = true;
        txns_fail(service->txns);
        if (err.code == ERR_IO) {
            int64_t now_us = clock_now_us(service->options.host->clock);
            job_request_at(&service->load_job, now_us + LOAD_RETRY_US);
        }
        return;
    }
    if (service->has_failed_load) logger_info("transactions are available again");
    txns_start(service->txns);
}

static struct txns *new_coordinator(struct txn_service *service) {
    const struct txn_service_options *options = &service->options;
    return txns_new(&(struct txns_options){
        .executor = options->host->executor,
        .clock = options->host->clock,
        .backend = &service->backend,
        .id_expiration_ms = options->settings->transactional_id_expiration_ms,
        .id_count_max = (size_t)options->settings->transactional_id_count_max,
    });
}

static void load_shards(void *context) {
    struct txn_service *service = context;
    AUTO(topic) *topic = find_state_topic(service);
    for (int32_t index = 0; topic != NULL && index < topic->partition_count; index++) {
        AUTO(view) view = partition_view(topic->partitions[index]);
        struct txn_shard shard = {index, topic->partition_count, view.bounds.leader_epoch};
        if (view.bounds.is_away || txns_shard_epoch(service->txns, index) >= 0) continue;
        struct txns *loaded = new_coordinator(service);
        struct error err;
        if (load_partition(service, &view, loaded, &err)) {
            txns_take_shard(service->txns, shard, loaded);
        } else if (err.code != ERR_STOPPING) {
            logger_error("the transactions in %s-%d are unavailable until it can be read: %s",
                         topic->name, index, err.text);
            int64_t now_us = clock_now_us(service->options.host->clock);
            job_request_at(&service->load_job, now_us + LOAD_RETRY_US);
        }
        txns_free(loaded);
    }
}

void txn_service_prepare(struct txn_service *service) {
    job_request(&service->load_job);
}

void txn_service_resign(struct txn_service *service, int32_t index) {
    AUTO(topic) *topic = find_state_topic(service);
    struct log_bounds bounds = partition_bounds(topic->partitions[index]);
    if (bounds.is_away) return;
    txns_drop_shard(service->txns,
                    (struct txn_shard){index, topic->partition_count, bounds.leader_epoch});
}

bool txn_service_admit(struct txn_service *service, struct txn_call *call) {
    struct txn_courier *courier = service->options.courier;
    AUTO(topic) *topic = courier == NULL ? NULL : find_state_topic(service);
    if (topic == NULL) return txns_admit(service->txns, call);
    int32_t index = txn_shard_of(call->id, topic->partition_count);
    if (txns_shard_epoch(service->txns, index) >= 0) return txns_admit(service->txns, call);
    courier->functions->ask(courier, topic->partitions[index], call);
    return false;
}

struct txn_service *txn_service_open(const struct txn_service_options *options) {
    struct txn_service *service = MEM_NEW(struct txn_service);
    const struct host *host = options->host;
    service->backend.functions = &functions;
    service->options = *options;
    service->txns = new_coordinator(service);
    job_init(&service->load_job, &(struct job_options){.executor = host->executor,
                                                       .clock = host->clock,
                                                       .place = TASK_ON_WORKER,
                                                       .run = options->courier ? load_shards : load,
                                                       .context = service});
    AUTO(topic) *topic = find_state_topic(service);
    if (options->courier != NULL) {
        txns_start_divided(service->txns);
    } else if (topic != NULL) {
        job_request(&service->load_job);
    } else {
        txns_start(service->txns);
    }
    return service;
}

static void stop_coordinator(struct task *task) {
    struct txn_service *service = CONTAINER_OF(task, struct txn_service, load_stopped);
    txns_stop(service->txns, service->stopped);
}

void txn_service_stop(struct txn_service *service, struct task *stopped) {
    service->stopped = stopped;
    service->load_stopped = task_on(0, stop_coordinator);
    job_stop(&service->load_job, &service->load_stopped);
}

void txn_service_free(struct txn_service *service) {
    if (service == NULL) return;
    txns_free(service->txns);
    job_deinit(&service->load_job);
    mem_free(service);
}

struct txns *txn_service_coordinator(struct txn_service *service) {
    return service->txns;
}
