/* Produce. Each batch is validated, admitted to its transaction if it has one, given memory and
 * appended, in the order of the request. `advance` goes as far as it can, and is run again by
 * whatever it had to wait for. */
#include "api/records.h"

#include "api/access.h"
#include "api/early_batches.h"
#include "api/refusals.h"
#include "auth/quotas.h"
#include "partition/partition.h"
#include "txn/service.h"
#include "wire/batch_validate.h"
#include "wire/messages.h"

enum {
    VERSION_ABORTABLE = 11,
    VERSION_TXN_V2 = 12,
    VERSION_TOPIC_IDS = 13,
    /* A hop to a worker costs more than inflating a little. These bound a loop's work. */
    LOOP_COMPRESSED_BYTES_MAX = 32 * 1024,
    LOOP_INFLATION_MAX = 64,
    /* A batch may take a few times its inflated size to check, so larger ones take turns. */
    SHARED_INFLATED_BYTES_MAX = 16 * 1024 * 1024,
    /* Recompressed batches wait to be appended until they take this much. */
    SCRATCH_BYTES_MAX = 4 * 1024 * 1024,
    CORKED_BYTES_MAX = 256 * 1024,
};

struct item {
    const struct topic *topic;
    struct partition *partition;
    struct bytes batch; /* As sent and, once it is valid, as it will be stored. */
    struct batch_header header;
    struct produce_response_partition *answer;
};

enum stage { STAGE_NEW, STAGE_ADMITTED, STAGE_FUNDED };

struct produce {
    const struct services *services;
    struct request *request;
    const struct produce_request *body;
    struct produce_response response;
    struct item *items; /* The batches for partitions that exist. */
    size_t count, validated_count, done_count;
    enum stage stage;   /* Of the first item that is not done. */
    size_t added_count; /* Items that have been put to the transaction coordinator. */
    size_t loop_compressed_bytes;
    size_t listed_count; /* Of bad records, in all batches. */
    bool has_turn;       /* Or waits for it. */
    bool has_appended;
    struct arena scratch; /* Batches that validation rewrote. */
    struct task task;
    struct budget_claim claim;
    struct txn_call admission;
    struct txn_guard guard; /* Taken before the admission. */
};

static void advance(struct task *task);

static struct batch_rules rules_for(const struct produce *produce, const struct topic *topic) {
    const struct topic_config *config = &topic->config;
    bool has_codec = config->compression_type != TOPIC_COMPRESSION_PRODUCER;
    return (struct batch_rules){
        .produce_version = produce->request->version,
        .wall_ms = clock_wall_ms(produce->services->host.clock),
        .batch_bytes_max = (size_t)config->max_message_bytes,
        .segment_bytes = (size_t)config->segment_bytes,
        .limits = {(size_t)produce->services->settings->inflated_batch_bytes_max,
                   (size_t)config->max_decompressed_message_bytes},
        .timestamp_before_ms_max = config->timestamp_before_max_ms,
        .timestamp_after_ms_max = config->timestamp_after_max_ms,
        .is_log_append_time = config->timestamp_type == TOPIC_LOG_APPEND_TIME,
        .is_compacted = (config->cleanup_policy & CLEANUP_COMPACT) != 0,
        .has_codec = has_codec,
        .codec = has_codec ? (enum codec)config->compression_type : CODEC_NONE,
    };
}

static void record_verdict(struct produce *produce, struct item *item, enum kafka_error error,
                           const struct batch_verdict *verdict) {
    struct produce_response_partition *answer = item->answer;
    answer->error_code = (int16_t)error;
    if (error == KAFKA_NONE) {
        item->batch = verdict->batch;
        item->header = verdict->header;
        return;
    }
    struct arena *arena = &produce->request->arena;
    size_t count = MIN(verdict->bad_records.count, BATCH_BAD_RECORDS_MAX - produce->listed_count);
    produce->listed_count += count;
    answer->error_message = arena_copy(arena, bytes_of(verdict->message));
    answer->record_errors.items = produce_response_record_error_array(arena, count);
    answer->record_errors.count = count;
    for (size_t i = 0; i < count; i++) {
        const struct bad_record *bad = &verdict->bad_records.items[i];
        answer->record_errors.items[i] = (struct produce_response_record_error){
            bad->index, arena_copy(arena, bytes_of(bad->message))};
    }
    struct error ignored;
    if (!batch_header_parse(item->batch, &item->header, &ignored)) item->header.producer_id = -1;
}

static bool needs_other_codec(struct bytes batch, const struct batch_rules *rules) {
    struct batch_header header;
    struct error ignored;
    return rules->has_codec && batch_header_parse(batch, &header, &ignored) &&
           (enum codec)(header.attributes & BATCH_CODEC_MASK) != rules->codec;
}

/* False if the batch is a worker's job. */
static bool validate_on_loop(struct produce *produce, struct item *item) {
    struct batch_rules rules = rules_for(produce, item->topic);
    bool is_trial = batch_validate_is_slow(item->batch, &rules);
    if (is_trial) {
        produce->loop_compressed_bytes += item->batch.size;
        if (produce->loop_compressed_bytes > LOOP_COMPRESSED_BYTES_MAX) return false;
        if (needs_other_codec(item->batch, &rules)) return false;
        rules.limits.batch_bytes_max =
            MIN(rules.limits.batch_bytes_max, item->batch.size * LOOP_INFLATION_MAX);
    }
    struct batch_verdict verdict;
    enum kafka_error error = batch_validate(item->batch, &rules, &produce->scratch, &verdict);
    if (is_trial && error != KAFKA_NONE) return false;
    record_verdict(produce, item, error, &verdict);
    return true;
}

static bool has_more_to_validate(const struct produce *produce) {
    return produce->validated_count < produce->count &&
           produce->scratch.held_bytes < SCRATCH_BYTES_MAX;
}

/* False if the batch must be tried again with the turn to inflate. Gives that turn back. */
static bool validate_in_full(struct produce *produce, struct item *item) {
    struct batch_rules rules = rules_for(produce, item->topic);
    bool is_trial = !produce->has_turn && rules.limits.batch_bytes_max > SHARED_INFLATED_BYTES_MAX;
    if (is_trial) rules.limits.batch_bytes_max = SHARED_INFLATED_BYTES_MAX;
    struct batch_verdict verdict;
    enum kafka_error error = batch_validate(item->batch, &rules, &produce->scratch, &verdict);
    if (TAKE(produce->has_turn)) budget_release(produce->services->inflation_turn, 1);
    if (is_trial && error == KAFKA_MESSAGE_TOO_LARGE) return false;
    record_verdict(produce, item, error, &verdict);
    return true;
}

static void validate_on_worker(struct task *task) {
    struct produce *produce = CONTAINER_OF(task, struct produce, task);
    do {
        while (!validate_in_full(produce, &produce->items[produce->validated_count])) {
            produce->has_turn = true;
            produce->claim = (struct budget_claim){.bytes = 1, .granted = task};
            if (!budget_acquire(produce->services->inflation_turn, &produce->claim)) return;
        }
        produce->validated_count++;
    } while (has_more_to_validate(produce));
    produce->task = task_on(produce->request->loop, advance);
    executor_post(produce->services->host.executor, &produce->task);
}

/* This and the next two steps return false when they have arranged for `advance` to run later. */
static bool validate_some(struct produce *produce) {
    arena_deinit(&produce->scratch);
    while (has_more_to_validate(produce)) {
        if (!validate_on_loop(produce, &produce->items[produce->validated_count])) {
            produce->task = task_on(TASK_ON_WORKER, validate_on_worker);
            executor_post(produce->services->host.executor, &produce->task);
            return false;
        }
        produce->validated_count++;
    }
    return true;
}

static bool needs_admission(const struct item *item) {
    return item->answer->error_code == KAFKA_NONE &&
           (item->header.attributes & BATCH_TRANSACTIONAL) != 0;
}

/* Such a batch is refused first, so that it adds nothing to a transaction. */
static bool is_stale(const struct item *item) {
    const struct batch_header *header = &item->header;
    return partition_guard_txn(item->partition, header->producer_id, header->producer_epoch)
        .is_stale;
}

/* Under v2 the first batch adds the partitions of those behind it too, in one stored record. */
static struct txn_partitions partitions_to_admit(struct produce *produce, bool is_v2) {
    size_t start = produce->done_count;
    size_t end = is_v2 && start >= produce->added_count ? produce->validated_count : start + 1;
    produce->added_count = MAX(produce->added_count, end);
    struct txn_partition *items =
        ARENA_ARRAY(&produce->request->arena, struct txn_partition, end - start);
    size_t count = 0;
    for (const struct item *item = produce->items + start; item < produce->items + end; item++) {
        if (!needs_admission(item) || (item > produce->items + start && is_stale(item))) continue;
        items[count++] = (struct txn_partition){bytes_of(item->topic->name), item->answer->index};
    }
    return (struct txn_partitions){items, count};
}

static bool admit(struct produce *produce, struct item *item) {
    if (!needs_admission(item)) return true;
    if (bytes_is_null(produce->body->transactional_id)) {
        item->answer->error_code = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
        return true;
    }
    const struct batch_header *header = &item->header;
    produce->guard =
        partition_guard_txn(item->partition, header->producer_id, header->producer_epoch);
    if (produce->guard.is_away || produce->guard.is_stale) {
        item->answer->error_code =
            produce->guard.is_away ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_INVALID_PRODUCER_EPOCH;
        return true;
    }
    bool is_v2 = produce->request->version >= VERSION_TXN_V2;
    produce->admission = (struct txn_call){
        .id = produce->body->transactional_id,
        .event = {.kind = is_v2 ? TXN_EVENT_ADD : TXN_EVENT_VERIFY,
                  .producer = {item->header.producer_id, item->header.producer_epoch},
                  .is_v2 = is_v2,
                  .partitions = partitions_to_admit(produce, is_v2)},
        .done = &produce->task,
    };
    if (produce->services->cluster != NULL && produce->guard.is_open) return true;
    return txn_service_admit(produce->services->txn_service, &produce->admission);
}

static enum kafka_error admission_error(enum kafka_error error, int version) {
    switch (error) {
    case KAFKA_PRODUCER_FENCED: return KAFKA_INVALID_PRODUCER_EPOCH;
    case KAFKA_TRANSACTION_ABORTABLE:
        return version >= VERSION_ABORTABLE ? error : KAFKA_INVALID_TXN_STATE;
    case KAFKA_CONCURRENT_TRANSACTIONS:
        return version >= VERSION_TXN_V2 ? error : KAFKA_NOT_ENOUGH_REPLICAS;
    case KAFKA_NOT_COORDINATOR:
    case KAFKA_COORDINATOR_NOT_AVAILABLE: return KAFKA_NOT_ENOUGH_REPLICAS; /* All retry this. */
    default: return error;
    }
}

static bool fund(struct produce *produce, struct item *item) {
    enum kafka_error refusal = TAKE(produce->admission.error);
    if (refusal != KAFKA_NONE) {
        item->answer->error_code = (int16_t)admission_error(refusal, produce->request->version);
    }
    if (item->answer->error_code != KAFKA_NONE) return true;
    produce->claim = (struct budget_claim){.bytes = chunk_cost_bytes(item->batch.size),
                                           .granted = &produce->task};
    return budget_acquire(store_tails(produce->services->store), &produce->claim);
}

static void finish(struct task *task) {
    struct produce *produce = CONTAINER_OF(task, struct produce, task);
    struct request *request = produce->request;
    enum kafka_error failure = KAFKA_NONE;
    ARRAY_EACH(topic, &produce->response.responses) {
        ARRAY_EACH(answer, &topic->partition_responses) {
            if (answer->error_code == KAFKA_NONE) continue;
            failure = request_count_error(request, answer->error_code);
        }
    }
    if (produce->body->acks != 0) {
        request_reply(request, &produce->response);
    } else if (failure == KAFKA_NONE) {
        request_skip_reply(request);
    } else {
        request_disconnect(request, "a produce with acks=0 failed with %s",
                           kafka_error_name(failure));
    }
}

/* False if a marker has come since its admission, which must then be asked for again. */
static bool append(struct produce *produce, struct item *item) {
    const struct topic_config *config = &item->topic->config;
    const struct batch_header *header = &item->header;
    AUTO(chunk) *batch =
        chunk_take(store_tails(produce->services->store), produce->request->frame, item->batch);
    struct append change = {
        .batch = batch,
        .source = APPEND_CLIENT,
        .sequence_rule = SEQUENCE_FROM_ANY,
        .segment_bytes = config->segment_bytes,
        .segment_ms = topic_roll_ms(config),
        .producer_count_max = produce->services->settings->producer_count_max,
    };
    if (header->attributes & BATCH_TRANSACTIONAL) {
        /* On a single broker the admission keeps markers away, so the guard may be this late. */
        change.txn_guard =
            produce->services->cluster != NULL
                ? produce->guard.guard
                : partition_guard_txn(item->partition, header->producer_id, header->producer_epoch)
                      .guard;
        if (produce->admission.event.is_v2) change.sequence_rule = SEQUENCE_FROM_ZERO;
    }
    struct appended appended;
    enum kafka_error error = partition_append(item->partition, &change, NULL, &appended);
    if (error == KAFKA_INVALID_TXN_STATE && (header->attributes & BATCH_TRANSACTIONAL)) {
        return false;
    }
    item->answer->error_code = (int16_t)error;
    if (error == KAFKA_POLICY_VIOLATION) {
        item->answer->error_message = BYTES_LITERAL("the broker remembers max.producers producers");
    }
    if (error != KAFKA_NONE) {
        item->answer->log_start_offset = partition_bounds(item->partition).start;
        return true;
    }
    produce->has_appended = true;
    item->answer->base_offset = appended.base_offset;
    item->answer->log_start_offset = appended.log_start_offset;
    if (config->timestamp_type == TOPIC_LOG_APPEND_TIME) {
        item->answer->log_append_time_ms = appended.max_timestamp;
    }
    produce->services->traffic->produced_records += (uint64_t)header->record_count;
    produce->services->traffic->produced_bytes += item->batch.size;
    return true;
}

static bool append_all(struct produce *produce) {
    while (produce->done_count < produce->count) {
        struct item *item = &produce->items[produce->done_count];
        if (produce->done_count == produce->validated_count && !validate_some(produce)) {
            return false;
        }
        if (produce->stage == STAGE_NEW) {
            produce->stage = STAGE_ADMITTED;
            if (!admit(produce, item)) return false;
        }
        if (produce->stage == STAGE_ADMITTED) {
            produce->stage = STAGE_FUNDED;
            if (!fund(produce, item)) return false;
        }
        if (item->answer->error_code == KAFKA_NONE) {
            produce->done_count += append(produce, item);
        } else {
            produce->done_count++;
            if (item->header.producer_id >= 0) {
                partition_note_refusal(item->partition, &item->header);
            }
            item->answer->log_start_offset = partition_bounds(item->partition).start;
        }
        txns_release(produce->services->txns, &produce->admission);
        produce->stage = STAGE_NEW;
    }
    arena_deinit(&produce->scratch);
    return true;
}

static void advance(struct task *task) {
    struct produce *produce = CONTAINER_OF(task, struct produce, task);
    struct store *store = produce->services->store;
    /* Several small writes should share a sync. Large ones would keep others' syncs waiting. */
    bool is_corked = (produce->count > 1 || !bytes_is_null(produce->body->transactional_id)) &&
                     produce->request->frame->size <= CORKED_BYTES_MAX;
    if (is_corked) store_cork(store);
    bool is_done = append_all(produce);
    if (is_corked) store_uncork(store);
    if (!is_done) return;
    if (!produce->has_appended || produce->body->acks == 0) {
        finish(task);
        return;
    }
    produce->task = task_on(produce->request->loop, finish);
    store_await(store, &produce->task);
    request_mark_appended(produce->request);
}

static enum kafka_error check_target(const struct produce *produce, struct found_topic found,
                                     int32_t index) {
    enum kafka_error error = found_partition_error(found, index);
    if (error != KAFKA_NONE) return error;
    if (produce->body->acks < -1 || produce->body->acks > 1) return KAFKA_INVALID_REQUIRED_ACKS;
    return found.topic->is_internal ? KAFKA_INVALID_TOPIC_EXCEPTION : KAFKA_NONE;
}

static void mind_early_batches(const struct produce *produce, const struct addressed_batch *sent,
                               struct found_topic found, enum kafka_error error) {
    struct early_batches *early = produce->services->early_batches;
    if (early == NULL) return;
    if (error == KAFKA_NONE) {
        early_batches_pass_on(early, sent, found.topic);
    } else if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION || error == KAFKA_UNKNOWN_TOPIC_ID) {
        early_batches_note(early, sent);
    }
}

static void add_topic(struct produce *produce, const struct produce_request_topic *sent,
                      enum kafka_error refusal, struct produce_response_topic *out) {
    struct request *request = produce->request;
    struct found_topic found = {.error = refusal};
    if (refusal == KAFKA_NONE) {
        found = request->version >= VERSION_TOPIC_IDS
                    ? access_topic_id(produce->services, request, sent->topic_id)
                    : access_topic(produce->services, request, sent->name);
    }
    size_t count = sent->partition_data.count;
    out->name = sent->name;
    out->topic_id = sent->topic_id;
    out->partition_responses.items = produce_response_partition_array(&request->arena, count);
    out->partition_responses.count = count;
    for (size_t i = 0; i < count; i++) {
        struct produce_response_partition *answer = &out->partition_responses.items[i];
        answer->index = sent->partition_data.items[i].index;
        answer->base_offset = -1;
        answer->error_code = (int16_t)check_target(produce, found, answer->index);
        struct addressed_batch batch = {sent->name, sent->topic_id, answer->index,
                                        sent->partition_data.items[i].records};
        mind_early_batches(produce, &batch, found, answer->error_code);
        if (answer->error_code != KAFKA_NONE) continue;
        produce->items[produce->count++] = (struct item){
            .topic = found.topic,
            .partition = topic_partition(found.topic, answer->index),
            .batch = batch.batch,
            .answer = answer,
        };
    }
}

static void begin(const struct services *services, struct request *request,
                  enum kafka_error refusal) {
    const struct produce_request *body = request->body;
    size_t count = 0;
    ARRAY_EACH(topic, &body->topic_data) count += topic->partition_data.count;
    if (!records_check_count(services, request, count)) return;

    struct produce *produce = ARENA_NEW(&request->arena, struct produce);
    produce->services = services;
    produce->request = request;
    produce->body = body;
    produce->task = task_on(request->loop, advance);
    produce->items = arena_alloc_raw(&request->arena, count * sizeof(struct item));
    produce_response_init(&produce->response);
    produce->response.throttle_time_ms =
        quotas_charge(services->quotas, QUOTA_PRODUCE, request->peer->principal, request->client_id,
                      request->frame->size)
            .throttle_ms;
    request_throttle(request, produce->response.throttle_time_ms);
    size_t topic_count = body->topic_data.count;
    produce->response.responses.items = produce_response_topic_array(&request->arena, topic_count);
    produce->response.responses.count = topic_count;
    for (size_t i = 0; i < topic_count; i++) {
        add_topic(produce, &body->topic_data.items[i], refusal,
                  &produce->response.responses.items[i]);
    }
    advance(&produce->task);
}

void handle_produce(const struct services *services, struct request *request) {
    begin(services, request, KAFKA_NONE);
}

void refuse_produce(const struct services *services, struct request *request,
                    enum kafka_error error) {
    begin(services, request, error);
}
