#include "txn/service.h"

#include "base/crc32c.h"
#include "base/logger.h"
#include "blob/log_read.h"
#include "os/job.h"
#include "partition/partition.h"
#include "txn/txn_record.h"
#include "wire/batch_builder.h"

/* The journal orders all writes, so one number can stand for each of them. */
enum { ANY_SEQ = 1 };

enum { LOAD_RETRY_US = 1000 * 1000 };

struct txn_service {
    struct txn_backend backend;
    struct txn_service_options options;
    struct txns *txns;
    struct job load_job;
    bool has_failed_load; /* The job's. */
    struct task load_stopped;
    struct task *stopped;
};

static struct txn_service *service_of(struct txn_backend *backend) {
    return CONTAINER_OF(backend, struct txn_service, backend);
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

    int32_t index = (int32_t)(crc32c(id) % (uint32_t)topic->partition_count);
    enum kafka_error error = append(service, topic, index, &batch);
    if (error != KAFKA_NONE) {
        return error_set(err, ERR_NO_SPACE, "%s refused a record with %s", topic->name,
                         kafka_error_name(error));
    }
    *seq = ANY_SEQ;
    return true;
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

static bool write_marker(struct txn_backend *backend, struct txn_partition partition,
                         const struct marker *marker, uint64_t *seq, struct error *err) {
    struct marker stamped = *marker;
    stamped.coordinator_epoch = TXN_COORDINATOR_EPOCH;
    enum kafka_error error = txn_service_mark(service_of(backend), partition, &stamped);
    *seq = ANY_SEQ;
    /* A log that knows a higher epoch has nothing open at this one. */
    bool is_needless = error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION ||
                       error == KAFKA_NOT_LEADER_OR_FOLLOWER ||
                       error == KAFKA_INVALID_PRODUCER_EPOCH;
    if (error == KAFKA_NONE || is_needless) return true;
    return error_set(err, ERR_BUSY, "partition %d of topic %s refused its marker with %s",
                     partition.index, QUOTED(partition.topic), kafka_error_name(error));
}

static bool order(struct txn_backend *backend, uint64_t seq, struct task *ordered) {
    return true;
}

static void await(struct txn_backend *backend, uint64_t seq, struct task *durable) {
    store_await(service_of(backend)->options.store, durable);
}

struct topic_wait {
    struct txn_service *service;
    int64_t *id;
    struct task *done;
    struct topic_change change;
    struct topic_changes changes;
    struct task created;
};

static void on_topic_created(struct task *task) {
    AUTO_FREE struct topic_wait *wait = CONTAINER_OF(task, struct topic_wait, created);
    const struct txn_service_options *options = &wait->service->options;
    bool exists = wait->change.error == KAFKA_NONE;
    if (!exists) logger_warn("cannot create %s: %s", TOPIC_TRANSACTION_STATE, wait->change.message);
    *wait->id = exists ? store_new_producer_id(options->store) : -1;
    topic_changes_deinit(&wait->changes);
    executor_post(options->host->executor, wait->done);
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
        .changes = {.items = &wait->change, .count = 1, .done = &wait->created},
        .created = task_on(0, on_topic_created),
    };
    topics_change(service->options.topics, &wait->changes);
}

static const struct txn_backend_functions functions = {
    .write_state = write_state,
    .write_marker = write_marker,
    .order = order,
    .await = await,
    .issue_producer_id = issue_producer_id,
};

static bool load_batch(struct txn_service *service, const struct log_scan *scan,
                       struct error *err) {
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
        txns_restore(service->txns, id, is_removal ? NULL : &txn);
    }
    return record_cursor_check(&cursor, err);
}

static bool load_partition(struct txn_service *service, struct partition *partition,
                           struct error *err) {
    AUTO(view) view = partition_view(partition);
    AUTO(log_scan) scan =
        log_scan_of(&view, (struct offset_range){view.bounds.start, view.bounds.end});
    while (log_scan_next(&scan, err)) {
        if (job_is_stopping(&service->load_job)) return error_set(err, ERR_STOPPING, "stopping");
        if (!load_batch(service, &scan, err)) return false;
    }
    return !scan.has_failed;
}

static void load(void *context) {
    struct txn_service *service = context;
    AUTO(topic) *topic = find_state_topic(service);
    for (int32_t index = 0; index < topic->partition_count; index++) {
        struct error err;
        if (load_partition(service, topic->partitions[index], &err)) continue;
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

struct txn_service *txn_service_open(const struct txn_service_options *options) {
    struct txn_service *service = MEM_NEW(struct txn_service);
    const struct host *host = options->host;
    service->backend.functions = &functions;
    service->options = *options;
    service->txns = txns_new(&(struct txns_options){
        .executor = host->executor,
        .clock = host->clock,
        .backend = &service->backend,
        .id_expiration_ms = options->settings->transactional_id_expiration_ms,
        .id_count_max = (size_t)options->settings->transactional_id_count_max,
    });
    job_init(&service->load_job, &(struct job_options){.executor = host->executor,
                                                       .clock = host->clock,
                                                       .place = TASK_ON_WORKER,
                                                       .run = load,
                                                       .context = service});
    AUTO(topic) *topic = find_state_topic(service);
    if (topic != NULL) {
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
