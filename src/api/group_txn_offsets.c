/* TxnOffsetCommit. The transaction coordinator admits the write, so that no marker can overtake it,
 * and the group coordinator then takes it as a commit that stays pending. */
#include "api/access.h"
#include "api/group_handlers.h"
#include "api/group_relay.h"
#include "api/refusals.h"
#include "group/coordinator.h"
#include "partition/partition.h"
#include "txn/service.h"
#include "wire/messages.h"

enum { ABORTABLE_VERSION = 4, SELF_ADDING_VERSION = 5, TOPIC_IDS_VERSION = 6 };

struct txn_commit {
    struct group_relay *relay;
    struct task step;
    struct txn_partition partition;
    struct txn_call admission;
    struct txn_guard guard; /* Taken before the admission. Only a cluster needs it. */
    /* An error for each partition that is missing or denied. */
    struct offset_commit_response unknown;
};

/* False if no partition exists, so that there is nothing to add to the transaction. */
static bool find_partitions(struct txn_commit *commit) {
    const struct services *services = commit->relay->services;
    struct request *request = commit->relay->request;
    const struct txn_offset_commit_request *body = request->body;
    bool has_ids = request->version >= TOPIC_IDS_VERSION;
    bool has_any = false;
    commit->unknown.topics.items =
        offset_commit_response_topic_array(&request->arena, body->topics.count);
    ARRAY_EACH(asked, &body->topics) {
        struct found_topic found = has_ids ? access_topic_id(services, request, asked->topic_id)
                                           : access_topic(services, request, asked->name);
        struct offset_commit_response_partition *answer =
            offset_commit_response_partition_array(&request->arena, asked->partitions.count);
        commit->unknown.topics.items[commit->unknown.topics.count++].partitions.items = answer;
        ARRAY_EACH(each, &asked->partitions) {
            enum kafka_error error = found_partition_error(found, each->partition_index);
            (answer++)->error_code = (int16_t)error;
            has_any |= error == KAFKA_NONE;
        }
    }
    return has_any;
}

static struct offset_commit_request *as_commit(const struct txn_offset_commit_request *body,
                                               struct arena *arena) {
    struct offset_commit_request *commit = ARENA_NEW(arena, struct offset_commit_request);
    offset_commit_request_init(commit);
    commit->generation_id_or_member_epoch = body->generation_id_or_member_epoch;
    commit->member_id = body->member_id;
    commit->group_instance_id = body->group_instance_id;
    commit->topics.items = offset_commit_request_topic_array(arena, body->topics.count);
    ARRAY_EACH(asked, &body->topics) {
        struct offset_commit_request_topic topic = {
            asked->name,
            asked->topic_id,
            {offset_commit_request_partition_array(arena, asked->partitions.count)}};
        ARRAY_EACH(each, &asked->partitions) {
            topic.partitions.items[topic.partitions.count++] =
                (struct offset_commit_request_partition){
                    .partition_index = each->partition_index,
                    .committed_offset = each->committed_offset,
                    .committed_leader_epoch = each->committed_leader_epoch,
                    .committed_metadata = each->committed_metadata};
        }
        commit->topics.items[commit->topics.count++] = topic;
    }
    return commit;
}

static enum kafka_error error_for_version(enum kafka_error error, int16_t version) {
    if (error == KAFKA_PRODUCER_FENCED) return KAFKA_INVALID_PRODUCER_EPOCH;
    if (error == KAFKA_TRANSACTION_ABORTABLE && version < ABORTABLE_VERSION) {
        return KAFKA_INVALID_TXN_STATE;
    }
    /* Old clients retry this request only on errors about the coordinator. */
    if (error == KAFKA_CONCURRENT_TRANSACTIONS && version < SELF_ADDING_VERSION) {
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    }
    return error;
}

/* A partition gets its own error from `outcome`, if that has one for it, and otherwise `error`. */
static void fill_response(struct group_relay *relay, const struct offset_commit_response *outcome,
                          enum kafka_error error) {
    const struct txn_offset_commit_request *body = relay->request->body;
    struct txn_offset_commit_response *response = relay->response;
    struct arena *arena = &relay->request->arena;
    response->topics.items = txn_offset_commit_response_topic_array(arena, body->topics.count);
    for (size_t i = 0; i < body->topics.count; i++) {
        const struct txn_offset_commit_request_topic *asked = &body->topics.items[i];
        struct txn_offset_commit_response_topic topic = {
            asked->name,
            asked->topic_id,
            {txn_offset_commit_response_partition_array(arena, asked->partitions.count)}};
        for (size_t j = 0; j < asked->partitions.count; j++) {
            enum kafka_error own = i < outcome->topics.count
                                       ? outcome->topics.items[i].partitions.items[j].error_code
                                       : KAFKA_NONE;
            own = error_for_version(own != KAFKA_NONE ? own : error, relay->request->version);
            topic.partitions.items[topic.partitions.count++] =
                (struct txn_offset_commit_response_partition){
                    asked->partitions.items[j].partition_index, group_relay_error(relay, own)};
        }
        response->topics.items[response->topics.count++] = topic;
    }
}

static void refuse(struct group_relay *relay, enum kafka_error error) {
    fill_response(relay, &((struct txn_commit *)relay->context)->unknown, error);
    request_reply(relay->request, relay->response);
}

static void prepare(struct group_relay *relay, size_t index, struct group_call *call) {
    const struct txn_offset_commit_request *body = relay->request->body;
    call->group_id = body->group_id;
    call->producer = (struct group_producer){body->producer_id, body->producer_epoch};
    if (relay->services->cluster != NULL) {
        call->txn_guard_end = ((struct txn_commit *)relay->context)->guard.guard + 1;
    }
    call->request = as_commit(body, call->arena);
    call->response = ARENA_NEW(call->arena, struct offset_commit_response);
}

static void release_admission(struct group_relay *relay) {
    txns_release(relay->services->txns, &((struct txn_commit *)relay->context)->admission);
}

static void collect(struct group_relay *relay, size_t index, const struct group_call *call) {
    fill_response(relay, call->response, call->error);
}

static struct txn_guard take_guard(const struct txn_commit *commit) {
    const struct txn_offset_commit_request *body = commit->relay->request->body;
    return partition_guard_txn(groups_log(commit->relay->services->groups, commit->partition.index),
                               body->producer_id, body->producer_epoch);
}

static void ask_for_admission(struct task *task);

static void commit_if_admitted(struct task *task) {
    struct txn_commit *commit = CONTAINER_OF(task, struct txn_commit, step);
    const struct services *services = commit->relay->services;
    enum kafka_error error = commit->admission.error;
    if (error != KAFKA_NONE) {
        refuse(commit->relay,
               error == KAFKA_NOT_COORDINATOR ? KAFKA_COORDINATOR_LOAD_IN_PROGRESS : error);
    } else if (services->cluster != NULL &&
               take_guard(commit).marker_offset >= commit->guard.guard) {
        /* A marker has come since the guard, most likely that of the transaction before. */
        release_admission(commit->relay);
        commit->step = task_on(commit->relay->request->loop, ask_for_admission);
        executor_post(services->host.executor, &commit->step);
    } else {
        group_relay_start(commit->relay);
    }
}

static void ask_for_admission(struct task *task) {
    struct txn_commit *commit = CONTAINER_OF(task, struct txn_commit, step);
    const struct services *services = commit->relay->services;
    struct request *request = commit->relay->request;
    const struct txn_offset_commit_request *body = request->body;
    if (!groups_is_ready(services->groups)) {
        refuse(commit->relay, KAFKA_COORDINATOR_NOT_AVAILABLE);
        return;
    }
    bool is_v2 = request->version >= SELF_ADDING_VERSION;
    commit->partition = (struct txn_partition){
        bytes_of(TOPIC_CONSUMER_OFFSETS), groups_partition_of(services->groups, body->group_id)};
    commit->guard = take_guard(commit);
    if (commit->guard.is_away) {
        refuse(commit->relay, KAFKA_NOT_COORDINATOR);
        return;
    }
    commit->step = task_on(request->loop, commit_if_admitted);
    commit->admission = (struct txn_call){
        .id = body->transactional_id,
        .event = {.kind = is_v2 ? TXN_EVENT_ADD : TXN_EVENT_VERIFY,
                  .producer = {body->producer_id, body->producer_epoch},
                  .is_v2 = is_v2,
                  .partitions = {&commit->partition, 1}},
        .done = &commit->step,
    };
    if (txn_service_admit(services->txn_service, &commit->admission)) {
        commit_if_admitted(&commit->step);
    }
}

static struct txn_commit *commit_new(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_TXN_OFFSET_COMMIT,
                                           &txn_offset_commit_response_type, prepare, collect,
                                           release_admission};
    struct txn_commit *commit = ARENA_NEW(&request->arena, struct txn_commit);
    commit->relay = group_relay_new(services, request, &plan, 1);
    commit->relay->context = commit;
    commit->step = task_on(request->loop, ask_for_admission);
    return commit;
}

void refuse_txn_offset_commit(const struct services *services, struct request *request,
                              enum kafka_error error) {
    refuse(commit_new(services, request)->relay, error);
}

void handle_txn_offset_commit(const struct services *services, struct request *request) {
    struct txn_commit *commit = commit_new(services, request);
    if (!find_partitions(commit)) {
        refuse(commit->relay, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    } else if (groups_is_ready(services->groups)) {
        ask_for_admission(&commit->step);
    } else {
        groups_await(services->groups, &commit->step);
    }
}
