/* The requests that Kafka's transaction tool sends. */
#include "api/transactions.h"

#include "api/access.h"
#include "api/records.h"
#include "api/refusals.h"
#include "api/repeats.h"
#include "group/pattern.h"
#include "partition/partition.h"
#include "txn/service.h"
#include "txn/txn_record.h"
#include "wire/messages.h"

#include <stdlib.h>

/* Of a reply, however many producers and transactions there are. */
enum { ANSWER_BYTES_MAX = 64 * 1024 * 1024 };

/* A request that goes on in another task. */
struct errand {
    const struct services *services;
    struct request *request;
    const void *response;
    struct task task;
};

static struct errand *errand_new(const struct services *services, struct request *request,
                                 struct task task) {
    struct errand *errand = ARENA_NEW(&request->arena, struct errand);
    *errand = (struct errand){.services = services, .request = request, .task = task};
    return errand;
}

static void reply(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    request_reply(errand->request, errand->response);
}

/* These answers come from accepted state, which no client may see before it is durable. */
static void reply_when_durable(struct errand *errand, const void *response) {
    errand->response = response;
    errand->task = task_on(errand->request->loop, reply);
    store_await(errand->services->store, &errand->task);
}

/* A listing can be long, so it is made on a worker, once the coordinator has read its state. */
static void run_when_started(const struct services *services, struct request *request,
                             void (*run)(struct task *task)) {
    struct errand *errand = errand_new(services, request, task_on(TASK_ON_WORKER, run));
    if (txns_await_start(services->txns, &errand->task)) {
        executor_post(services->host.executor, &errand->task);
    }
}

static enum kafka_error write_marker(const struct services *services, struct request *request,
                                     struct txn_partition target, const struct marker *marker) {
    if (marker->producer_id < 0 || marker->producer_epoch < 0) return KAFKA_INVALID_REQUEST;
    enum kafka_error error = txn_service_mark_by_hand(services->txn_service, target, marker);
    if (error != KAFKA_NONE) return error;
    AUTO_FREE char *detail = mem_format(
        "%s the transaction of producer %" PRId64 " in partition %" PRId32,
        marker->kind == MARKER_COMMIT ? "committed" : "aborted", marker->producer_id, target.index);
    access_audit(services, request,
                 (struct audit_event){ACL_TOPIC, target.topic, .detail = detail});
    return KAFKA_NONE;
}

static void write_markers(const struct services *services, struct request *request,
                          enum kafka_error refusal,
                          const struct write_txn_markers_request_marker *sent,
                          struct write_txn_markers_response_marker *out) {
    struct marker marker = {
        .kind = sent->transaction_result ? MARKER_COMMIT : MARKER_ABORT,
        .producer_id = sent->producer_id,
        .producer_epoch = sent->producer_epoch,
        .coordinator_epoch = sent->coordinator_epoch,
        .timestamp = clock_wall_ms(services->host.clock),
    };
    out->producer_id = sent->producer_id;
    out->topics.items = write_txn_markers_response_topic_array(&request->arena, sent->topics.count);
    ARRAY_EACH(topic, &sent->topics) {
        struct write_txn_markers_response_topic *answers = &out->topics.items[out->topics.count++];
        answers->name = topic->name;
        answers->partitions.items = write_txn_markers_response_partition_array(
            &request->arena, topic->partition_indexes.count);
        ARRAY_EACH(index, &topic->partition_indexes) {
            struct txn_partition target = {topic->name, *index};
            enum kafka_error error = refusal ?: write_marker(services, request, target, &marker);
            answers->partitions.items[answers->partitions.count++] =
                (struct write_txn_markers_response_partition){
                    *index, (int16_t)request_count_error(request, error)};
        }
    }
}

static void answer_markers(const struct services *services, struct request *request,
                           enum kafka_error refusal) {
    const struct write_txn_markers_request *body = request->body;
    size_t count = 0;
    ARRAY_EACH(sent, &body->markers) {
        ARRAY_EACH(topic, &sent->topics) count += topic->partition_indexes.count;
    }
    if (!records_check_count(services, request, count)) return;

    struct write_txn_markers_response *response =
        ARENA_NEW(&request->arena, struct write_txn_markers_response);
    response->markers.items =
        write_txn_markers_response_marker_array(&request->arena, body->markers.count);
    ARRAY_EACH(sent, &body->markers) {
        write_markers(services, request, refusal, sent,
                      &response->markers.items[response->markers.count++]);
    }
    reply_when_durable(errand_new(services, request, (struct task){0}), response);
}

void handle_write_txn_markers(const struct services *services, struct request *request) {
    answer_markers(services, request, KAFKA_NONE);
}

void refuse_write_txn_markers(const struct services *services, struct request *request,
                              enum kafka_error error) {
    answer_markers(services, request, error);
}

static void list_producers(struct partition *partition, struct arena *arena,
                           struct describe_producers_response_partition *out) {
    struct producer_states states = {0};
    partition_list_producers(partition, &states);
    out->active_producers.items =
        describe_producers_response_active_producer_array(arena, states.count);
    ARRAY_EACH(state, &states) {
        out->active_producers.items[out->active_producers.count++] =
            (struct describe_producers_response_active_producer){
                .producer_id = state->id,
                .producer_epoch = state->epoch,
                .last_sequence = producer_last_sequence(state),
                .last_timestamp = state->last_timestamp,
                .coordinator_epoch = state->coordinator_epoch,
                .current_txn_start_offset = state->txn_first_offset,
            };
    }
    ARRAY_DEINIT(&states);
}

static void describe_topic_producers(const struct errand *errand, enum repeat topic_repeat,
                                     const struct describe_producers_request_topic *sent,
                                     struct describe_producers_response_topic *out) {
    struct arena *arena = &errand->request->arena;
    struct error cause;
    struct found_topic found = {.error = KAFKA_INVALID_TOPIC_EXCEPTION};
    if (topic_name_check(sent->name, &cause)) {
        found = access_topic(errand->services, errand->request, sent->name);
    }
    const enum repeat *repeat = REPEATS_IN(arena, sent->partition_indexes, repeats_compare_int32);
    out->name = sent->name;
    out->partitions.items =
        describe_producers_response_partition_array(arena, sent->partition_indexes.count);
    ARRAY_EACH(index, &sent->partition_indexes) {
        struct describe_producers_response_partition *answer =
            &out->partitions.items[out->partitions.count++];
        enum kafka_error error = found_partition_error(found, *index);
        if (error == KAFKA_NONE) {
            error =
                records_check_leader(-1, partition_bounds(topic_partition(found.topic, *index)));
        }
        bool has_room = repeat_is_affordable(*repeat++, arena) &&
                        repeat_is_affordable(topic_repeat, arena) &&
                        arena->held_bytes <= ANSWER_BYTES_MAX;
        if (error == KAFKA_NONE && !has_room) {
            error = KAFKA_INVALID_REQUEST;
            answer->error_message =
                BYTES_LITERAL("the reply is too large; ask for fewer partitions");
        } else if (error == KAFKA_NONE) {
            list_producers(topic_partition(found.topic, *index), arena, answer);
        }
        answer->partition_index = *index;
        answer->error_code = (int16_t)request_count_error(errand->request, error);
    }
}

static void describe_producers(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    const struct describe_producers_request *body = errand->request->body;
    struct arena *arena = &errand->request->arena;
    struct describe_producers_response *response =
        ARENA_NEW(arena, struct describe_producers_response);
    response->topics.items = describe_producers_response_topic_array(arena, body->topics.count);
    const enum repeat *repeat = REPEATS_IN(arena, body->topics, repeats_compare_names);
    ARRAY_EACH(sent, &body->topics) {
        describe_topic_producers(errand, *repeat++, sent,
                                 &response->topics.items[response->topics.count++]);
    }
    reply_when_durable(errand, response);
}

void handle_describe_producers(const struct services *services, struct request *request) {
    const struct describe_producers_request *body = request->body;
    size_t count = 0;
    ARRAY_EACH(sent, &body->topics) count += sent->partition_indexes.count;
    if (!records_check_count(services, request, count)) return;
    struct task task = task_on(TASK_ON_WORKER, describe_producers);
    executor_post(services->host.executor, &errand_new(services, request, task)->task);
}

static void describe_transaction(struct request *request, const struct txn *txn,
                                 struct describe_transactions_response_transaction_state *out) {
    struct arena *arena = &request->arena;
    out->transaction_state = bytes_of(txn_state_name(txn->state));
    out->transaction_timeout_ms = txn->timeout_ms;
    out->transaction_start_time_ms = txn->start_wall_ms;
    out->producer_id = txn->producer.id;
    out->producer_epoch = txn->producer.epoch;
    out->topics.items = describe_transactions_response_topic_array(arena, txn->partitions.count);
    for (size_t next = 0; next < txn->partitions.count;) {
        struct describe_transactions_response_topic *topic =
            &out->topics.items[out->topics.count++];
        topic->topic = txn->partitions.items[next].topic;
        topic->partitions.count = txn_partitions_run(txn->partitions, next);
        topic->partitions.items = ARENA_ARRAY(arena, int32_t, topic->partitions.count);
        ARRAY_EACH(index, &topic->partitions) *index = txn->partitions.items[next++].index;
        if (!access_shows(request, ACL_TOPIC, topic->topic)) out->topics.count--;
    }
}

static void describe_transactions(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    const struct describe_transactions_request *body = errand->request->body;
    struct arena *arena = &errand->request->arena;
    struct describe_transactions_response *response =
        ARENA_NEW(arena, struct describe_transactions_response);
    response->transaction_states.items = describe_transactions_response_transaction_state_array(
        arena, body->transactional_ids.count);
    const enum repeat *repeat = REPEATS_IN(arena, body->transactional_ids, repeats_compare_names);
    ARRAY_EACH(id, &body->transactional_ids) {
        struct describe_transactions_response_transaction_state *out =
            &response->transaction_states.items[response->transaction_states.count++];
        struct txn txn;
        bool has_room =
            repeat_is_affordable(*repeat++, arena) && arena->held_bytes <= ANSWER_BYTES_MAX;
        enum kafka_error error = access_check(errand->request, ACL_TRANSACTIONAL_ID, *id);
        if (error == KAFKA_NONE) {
            error = has_room ? txns_describe(errand->services->txns, *id, arena, &txn)
                             : KAFKA_INVALID_REQUEST;
        }
        out->transactional_id = *id;
        out->error_code = (int16_t)request_count_error(errand->request, error);
        if (error == KAFKA_NONE) describe_transaction(errand->request, &txn, out);
    }
    reply_when_durable(errand, response);
}

void handle_describe_transactions(const struct services *services, struct request *request) {
    const struct describe_transactions_request *body = request->body;
    if (!records_check_count(services, request, body->transactional_ids.count)) return;
    run_when_started(services, request, describe_transactions);
}

/* A bit for each state that the request asks for. Lists the names that are no state. */
static unsigned read_state_filters(const struct list_transactions_request *body,
                                   struct arena *arena, struct list_transactions_response *out) {
    unsigned states = body->state_filters.count == 0 ? ~0U : 0;
    out->unknown_state_filters.items = ARENA_ARRAY(arena, struct bytes, body->state_filters.count);
    ARRAY_EACH(name, &body->state_filters) {
        /* Kafka's two other states never last long enough to be listed. */
        bool is_known = bytes_equal(*name, BYTES_LITERAL("Dead")) ||
                        bytes_equal(*name, BYTES_LITERAL("PrepareEpochFence"));
        for (enum txn_state state = 0; (int)state < TXN_STATE_COUNT; state++) {
            if (!bytes_equal(*name, bytes_of(txn_state_name(state)))) continue;
            states |= 1U << state;
            is_known = true;
        }
        if (!is_known) out->unknown_state_filters.items[out->unknown_state_filters.count++] = *name;
    }
    return states;
}

static int compare_ids(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static enum kafka_error list_matches(const struct errand *errand,
                                     struct list_transactions_response *out) {
    struct list_transactions_request *body = errand->request->body;
    struct arena *arena = &errand->request->arena;
    AUTO(pattern) *pattern = NULL;
    struct error err;
    if (body->transactional_id_pattern.size > 0 &&
        !pattern_new(body->transactional_id_pattern, &pattern, &err)) {
        return KAFKA_INVALID_REGULAR_EXPRESSION;
    }
    unsigned states = read_state_filters(body, arena, out);
    int64_t *ids = body->producer_id_filters.items;
    size_t id_count = body->producer_id_filters.count;
    if (id_count > 0) qsort(ids, id_count, sizeof *ids, compare_ids);

    struct txn_descriptions all;
    enum kafka_error error = txns_list(errand->services->txns, arena, &all);
    int64_t wall_ms = clock_wall_ms(errand->services->host.clock);
    out->transaction_states.items =
        list_transactions_response_transaction_state_array(arena, all.count);
    ARRAY_EACH(each, &all) {
        const struct txn *txn = &each->txn;
        if ((states & (1U << txn->state)) == 0) continue;
        if (!access_shows(errand->request, ACL_TRANSACTIONAL_ID, each->id)) continue;
        if (id_count > 0 && !bsearch(&txn->producer.id, ids, id_count, sizeof *ids, compare_ids)) {
            continue;
        }
        if (body->duration_filter >= 0 && wall_ms - txn->start_wall_ms <= body->duration_filter) {
            continue;
        }
        if (pattern != NULL && pattern_match(pattern, each->id) != PATTERN_MATCH) continue;
        out->transaction_states.items[out->transaction_states.count++] =
            (struct list_transactions_response_transaction_state){
                each->id, txn->producer.id, bytes_of(txn_state_name(txn->state))};
    }
    return error;
}

static void list_transactions(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    struct list_transactions_response *response =
        ARENA_NEW(&errand->request->arena, struct list_transactions_response);
    enum kafka_error error = list_matches(errand, response);
    response->error_code = (int16_t)request_count_error(errand->request, error);
    reply_when_durable(errand, response);
}

void handle_list_transactions(const struct services *services, struct request *request) {
    run_when_started(services, request, list_transactions);
}
