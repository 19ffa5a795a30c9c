#include "api/transactions.h"

#include "api/access.h"
#include "api/records.h"
#include "api/refusals.h"
#include "group/coordinator.h"
#include "store/store.h"
#include "txn/coordinator.h"
#include "wire/messages.h"

enum {
    INIT_VERSION_FENCED = 4,
    VERSION_FENCED = 2, /* Of the other three requests. */
    END_VERSION_V2 = 5,
};

/* One request that waits for the coordinator. */
struct pending {
    const struct services *services;
    struct request *request;
    struct txn_call call;
    /* AddPartitionsToTxn: for each that it names, unless it is refused. */
    struct found_topic *topics;
    struct task task;
};

static struct pending *pending_new(const struct services *services, struct request *request,
                                   struct bytes id, struct txn_event event) {
    struct pending *pending = ARENA_NEW(&request->arena, struct pending);
    *pending = (struct pending){
        .services = services,
        .request = request,
        .call = {.id = id, .event = event, .done = &pending->task, .producer = TXN_NO_PRODUCER},
    };
    return pending;
}

static struct pending *pending_of(struct task *task) {
    return CONTAINER_OF(task, struct pending, task);
}

static void submit(struct pending *pending, void (*reply)(struct task *task)) {
    pending->task = task_on(pending->request->loop, reply);
    struct store *store = pending->services->store;
    store_cork(store);
    txns_submit(pending->services->txns, &pending->call);
    store_uncork(store);
}

static int16_t error_of(const struct pending *pending, int first_fenced_version) {
    enum kafka_error error = pending->call.error;
    if (error == KAFKA_PRODUCER_FENCED && pending->request->version < first_fenced_version) {
        error = KAFKA_INVALID_PRODUCER_EPOCH;
    }
    return (int16_t)request_count_error(pending->request, error);
}

static void reply_to_init(struct task *task) {
    struct pending *pending = pending_of(task);
    struct init_producer_id_response response = {
        .error_code = error_of(pending, INIT_VERSION_FENCED),
        .producer_id = pending->call.producer.id,
        .producer_epoch = pending->call.producer.epoch,
    };
    request_reply(pending->request, &response);
}

void handle_init_producer_id(const struct services *services, struct request *request) {
    const struct init_producer_id_request *body = request->body;
    int32_t timeout_ms = body->transaction_timeout_ms;
    struct txn_event event = {.kind = TXN_EVENT_INIT,
                              .producer = {body->producer_id, body->producer_epoch},
                              .timeout_ms = timeout_ms};
    struct pending *pending = pending_new(services, request, body->transactional_id, event);
    bool is_half_named = (body->producer_id == -1) != (body->producer_epoch == -1);
    bool has_id = !bytes_is_null(body->transactional_id);
    if (is_half_named || (has_id && body->transactional_id.size == 0)) {
        pending->call.error = KAFKA_INVALID_REQUEST;
    } else if (!has_id) {
        pending->call.producer = (struct txn_producer){store_new_producer_id(services->store), 0};
    } else if (timeout_ms <= 0 || timeout_ms > services->settings->transaction_max_timeout_ms) {
        pending->call.error = KAFKA_INVALID_TRANSACTION_TIMEOUT;
    } else {
        submit(pending, reply_to_init);
        return;
    }
    reply_to_init(&pending->task);
}

static enum kafka_error check_partition(struct found_topic found, int32_t index) {
    enum kafka_error error = found_partition_error(found, index);
    if (error != KAFKA_NONE) return error;
    return found.topic->is_internal ? KAFKA_TOPIC_AUTHORIZATION_FAILED : KAFKA_NONE;
}

static void reply_to_add_partitions(struct task *task) {
    struct pending *pending = pending_of(task);
    struct request *request = pending->request;
    const struct add_partitions_to_txn_request *body = request->body;
    int16_t common_error = error_of(pending, VERSION_FENCED);
    struct add_partitions_to_txn_response response;
    add_partitions_to_txn_response_init(&response);
    struct add_partitions_to_txn_response_topic *out = add_partitions_to_txn_response_topic_array(
        &request->arena, body->v3_and_below_topics.count);
    response.results_by_topic_v3_and_below.items = out;
    response.results_by_topic_v3_and_below.count = body->v3_and_below_topics.count;
    ARRAY_EACH(sent, &body->v3_and_below_topics) {
        bool was_refused = pending->topics != NULL && common_error == KAFKA_OPERATION_NOT_ATTEMPTED;
        ptrdiff_t place = sent - body->v3_and_below_topics.items;
        out->name = sent->name;
        out->results_by_partition.items =
            add_partitions_to_txn_response_partition_array(&request->arena, sent->partitions.count);
        ARRAY_EACH(index, &sent->partitions) {
            enum kafka_error own =
                was_refused ? check_partition(pending->topics[place], *index) : KAFKA_NONE;
            out->results_by_partition.items[out->results_by_partition.count++] =
                (struct add_partitions_to_txn_response_partition){
                    *index, (int16_t)(own != KAFKA_NONE ? own : common_error)};
        }
        out++;
    }
    request_reply(request, &response);
}

void handle_add_partitions_to_txn(const struct services *services, struct request *request) {
    const struct add_partitions_to_txn_request *body = request->body;
    size_t count = 0;
    ARRAY_EACH(sent, &body->v3_and_below_topics) count += sent->partitions.count;
    if (!records_check_count(services, request, count)) return;

    struct txn_partition *next = ARENA_ARRAY(&request->arena, struct txn_partition, count);
    struct txn_event event = {
        .kind = TXN_EVENT_ADD,
        .producer = {body->v3_and_below_producer_id, body->v3_and_below_producer_epoch},
        .partitions = {next, count},
    };
    struct pending *pending =
        pending_new(services, request, body->v3_and_below_transactional_id, event);
    pending->topics =
        ARENA_ARRAY(&request->arena, struct found_topic, body->v3_and_below_topics.count);
    ARRAY_EACH(sent, &body->v3_and_below_topics) {
        struct found_topic found = access_topic(services, request, sent->name);
        pending->topics[sent - body->v3_and_below_topics.items] = found;
        ARRAY_EACH(index, &sent->partitions) {
            *next++ = (struct txn_partition){sent->name, *index};
            if (check_partition(found, *index) == KAFKA_NONE) continue;
            pending->call.error = KAFKA_OPERATION_NOT_ATTEMPTED;
        }
    }
    if (pending->call.error == KAFKA_NONE) {
        submit(pending, reply_to_add_partitions);
    } else {
        reply_to_add_partitions(&pending->task);
    }
}

static void reply_to_add_offsets(struct task *task) {
    struct pending *pending = pending_of(task);
    struct add_offsets_to_txn_response response = {.error_code = error_of(pending, VERSION_FENCED)};
    request_reply(pending->request, &response);
}

static void add_offsets_partition(struct task *task) {
    struct pending *pending = pending_of(task);
    const struct add_offsets_to_txn_request *body = pending->request->body;
    struct groups *groups = pending->services->groups;
    if (!groups_is_ready(groups)) {
        pending->call.error = KAFKA_COORDINATOR_NOT_AVAILABLE;
        reply_to_add_offsets(task);
        return;
    }
    struct txn_partition *partition = ARENA_NEW(&pending->request->arena, struct txn_partition);
    *partition = (struct txn_partition){BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS),
                                        groups_partition_of(groups, body->group_id)};
    pending->call.event.partitions = (struct txn_partitions){partition, 1};
    submit(pending, reply_to_add_offsets);
}

void handle_add_offsets_to_txn(const struct services *services, struct request *request) {
    const struct add_offsets_to_txn_request *body = request->body;
    struct txn_event event = {TXN_EVENT_ADD, {body->producer_id, body->producer_epoch}};
    struct pending *pending = pending_new(services, request, body->transactional_id, event);
    pending->task = task_on(request->loop, add_offsets_partition);
    if (groups_is_ready(services->groups)) {
        add_offsets_partition(&pending->task);
    } else {
        groups_await(services->groups, &pending->task);
    }
}

static void reply_to_end(struct task *task) {
    struct pending *pending = pending_of(task);
    struct end_txn_response response = {
        .error_code = error_of(pending, VERSION_FENCED),
        .producer_id = pending->call.producer.id,
        .producer_epoch = pending->call.producer.epoch,
    };
    request_reply(pending->request, &response);
}

void handle_end_txn(const struct services *services, struct request *request) {
    const struct end_txn_request *body = request->body;
    struct txn_event event = {.kind = body->committed ? TXN_EVENT_COMMIT : TXN_EVENT_ABORT,
                              .producer = {body->producer_id, body->producer_epoch},
                              .is_v2 = request->version >= END_VERSION_V2};
    submit(pending_new(services, request, body->transactional_id, event), reply_to_end);
}

static struct task *refused(const struct services *services, struct request *request,
                            enum kafka_error error) {
    struct pending *pending = pending_new(services, request, bytes_of(NULL), (struct txn_event){0});
    pending->call.error = error;
    return &pending->task;
}

void refuse_init_producer_id(const struct services *services, struct request *request,
                             enum kafka_error error) {
    reply_to_init(refused(services, request, error));
}

void refuse_add_partitions_to_txn(const struct services *services, struct request *request,
                                  enum kafka_error error) {
    reply_to_add_partitions(refused(services, request, error));
}

void refuse_add_offsets_to_txn(const struct services *services, struct request *request,
                               enum kafka_error error) {
    reply_to_add_offsets(refused(services, request, error));
}

void refuse_end_txn(const struct services *services, struct request *request,
                    enum kafka_error error) {
    reply_to_end(refused(services, request, error));
}
