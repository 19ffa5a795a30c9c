#include "admin/relay.h"

#include "api/inner_call.h"
#include "cluster/cluster.h"
#include "os/latch.h"
#include "wire/apis.h"

enum { MOVE_PATIENCE_MS = 8000, MOVE_POLL_US = 20000 };

static bool decode(struct admin_call *call, const struct api_type *api, int version,
                   struct bytes frame, void *response, struct error *err) {
    struct reader in = reader_of(bytes_from(frame, sizeof(uint32_t)));
    struct response_header header;
    return message_decode(&response_header_type, api_response_header_version(api, version), &in,
                          &call->arena, &header, err) &&
           message_decode(api->response, version, &in, &call->arena, response, err);
}

/* Both give the reply in the call's arena. */
static bool call_here(struct admin_call *call, struct bytes frame, struct bytes *out,
                      struct error *err) {
    const struct requester *requester = &call->rights.requester;
    struct latch latch;
    struct inner_call inner = {
        call->sources->dispatcher,
        {requester->host, .advertised_host = call->local_host, .principal = requester->principal},
        frame,
        latch_init(&latch)};
    inner_call_begin(&inner);
    latch_wait(&latch);
    AUTO(writer) reply = inner.reply;
    *out = arena_copy(&call->arena, writer_result(&reply));
    *err = inner.failure;
    return err->code == ERR_NONE;
}

static bool call_peer(struct admin_call *call, uint32_t session, struct bytes frame,
                      struct bytes *out, struct error *err) {
    const struct requester *requester = &call->rights.requester;
    struct peer_kafka_call request = {bytes_of(requester->principal), bytes_of(requester->host),
                                      frame};
    struct peer_bytes reply = {0};
    struct peer_call sending = {PEER_KAFKA, session, &request, &reply};
    bool is_answered =
        peers_call_all(&call->services->cluster->peers, &sending, 1, &call->arena, err);
    *out = reply.content;
    return is_answered;
}

bool relay_request_to(struct admin_call *call, uint32_t broker, enum api_key key, int version,
                      const void *request, void *response) {
    const struct api_type *api = api_type_find(key);
    struct request_header header = {.request_api_key = (int16_t)key,
                                    .request_api_version = (int16_t)version,
                                    .client_id = ADMIN_CLIENT_ID};
    AUTO(writer) frame = {0};
    message_encode(&request_header_type, api_request_header_version(api, version), &header, &frame);
    message_encode(api->request, version, request, &frame);
    struct bytes reply;
    struct error err;
    bool is_answered = broker == RELAY_HERE
                           ? call_here(call, writer_result(&frame), &reply, &err)
                           : call_peer(call, broker, writer_result(&frame), &reply, &err);
    return (is_answered && decode(call, api, version, reply, response, &err)) ||
           admin_fail_with(call, NULL, &err);
}

uint32_t relay_leader(const struct admin_call *call, struct partition *partition) {
    struct cluster *cluster = call->services->cluster;
    if (cluster == NULL) return RELAY_HERE;
    return layout_leader(&cluster->session.layout, partition_log_id(partition)).owner.session;
}

bool relay_await_leader(struct admin_call *call, int32_t index, uint32_t *out) {
    *out = RELAY_HERE;
    if (call->services->cluster == NULL) return true;
    struct session *session = &call->services->cluster->session;
    struct list_offsets_request_partition partition = {index, -1, .timestamp = -1};
    struct list_offsets_request_topic topic = {call->name, {&partition, 1}};
    struct list_offsets_request request = {.replica_id = -1, .topics = {&topic, 1}};
    struct list_offsets_response response;
    uint64_t log_id = partition_log_id(call->topic->partitions[index]);
    int64_t end_ms = clock_now_ms(session->host.clock) + MOVE_PATIENCE_MS;
    do {
        struct leader leader = layout_leader(&session->layout, log_id);
        *out = leader.owner.session;
        if (leader.node_id >= 0) {
            if (!relay_request_to(call, *out, API_LIST_OFFSETS, 7, &request, &response)) {
                return false;
            }
            int code = response.topics.items[0].partitions.items[0].error_code;
            if (code != KAFKA_NOT_LEADER_OR_FOLLOWER) return true;
        }
        if (!admin_check_running(call)) return false;
        clock_sleep_us(session->host.clock, MOVE_POLL_US);
    } while (clock_now_ms(session->host.clock) < end_ms);
    return relay_check(call, NULL, KAFKA_NOT_LEADER_OR_FOLLOWER, (struct bytes){0});
}

struct relay_brokers relay_list_brokers(struct admin_call *call) {
    struct cluster *cluster = call->services->cluster;
    struct nodes nodes = {0};
    if (cluster != NULL) nodes = layout_nodes(&cluster->session.layout, &call->arena);
    struct relay_brokers brokers = {ARENA_ARRAY(&call->arena, uint32_t, nodes.count + 1)};
    if (cluster == NULL) brokers.items[brokers.count++] = RELAY_HERE;
    ARRAY_EACH(node, &nodes) {
        if (node->standing == STANDING_SEALED || node->standing == STANDING_STARTING) continue;
        brokers.items[brokers.count++] = node->session;
    }
    return brokers;
}

/* The first search for a coordinator creates the coordinators' topic. */
static bool find_coordinator(struct admin_call *call, enum relay_coordinator kind, uint32_t *out) {
    struct session *session = &call->services->cluster->session;
    struct find_coordinator_request request = {.key = call->name, .key_type = (int8_t)kind};
    struct find_coordinator_response response;
    int64_t end_ms = clock_now_ms(session->host.clock) + MOVE_PATIENCE_MS;
    while (relay_request(call, API_FIND_COORDINATOR, 3, &request, &response)) {
        struct nodes nodes = layout_nodes(&session->layout, &call->arena);
        ARRAY_EACH(node, &nodes) {
            *out = node->session;
            if (node->standing != STANDING_SEALED && node->member.node_id == response.node_id) {
                return true;
            }
        }
        int code = response.error_code ?: KAFKA_COORDINATOR_NOT_AVAILABLE;
        if (code != KAFKA_COORDINATOR_NOT_AVAILABLE ||
            clock_now_ms(session->host.clock) >= end_ms) {
            return relay_check(call, NULL, code, (struct bytes){0});
        }
        if (!admin_check_running(call)) return false;
        clock_sleep_us(session->host.clock, MOVE_POLL_US);
    }
    return false;
}

bool relay_to_coordinator(struct admin_call *call, enum relay_coordinator kind, enum api_key key,
                          int version, const void *request, void *response) {
    uint32_t broker = RELAY_HERE;
    return (call->services->cluster == NULL || find_coordinator(call, kind, &broker)) &&
           relay_request_to(call, broker, key, version, request, response);
}

/* The texts are for answers that come without a message. */
static const struct meaning {
    enum kafka_error code;
    enum admin_fault fault;
    const char *text;
} meanings[] = {
    {KAFKA_UNKNOWN_TOPIC_OR_PARTITION, FAULT_NOT_FOUND, "the topic has just been deleted"},
    {KAFKA_UNKNOWN_TOPIC_ID, FAULT_NOT_FOUND, "the topic has just been deleted"},
    {KAFKA_NOT_LEADER_OR_FOLLOWER, FAULT_UNAVAILABLE, "the topic is not being served"},
    {KAFKA_GROUP_ID_NOT_FOUND, FAULT_NOT_FOUND, "the group has just been deleted"},
    {KAFKA_TRANSACTIONAL_ID_NOT_FOUND, FAULT_NOT_FOUND, "the transactional id has just expired"},
    {KAFKA_TOPIC_ALREADY_EXISTS, FAULT_EXISTS, "the topic exists"},
    {KAFKA_TOPIC_AUTHORIZATION_FAILED, FAULT_DENIED, "no ACL allows this on the topic"},
    {KAFKA_GROUP_AUTHORIZATION_FAILED, FAULT_DENIED, "no ACL allows this on the group"},
    {KAFKA_CLUSTER_AUTHORIZATION_FAILED, FAULT_DENIED, "no ACL allows this on the cluster"},
    {KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, FAULT_DENIED, "no ACL allows this on the id"},
    {KAFKA_NON_EMPTY_GROUP, FAULT_CONFLICT, "the group has members: stop its consumers first"},
    {KAFKA_UNKNOWN_MEMBER_ID, FAULT_CONFLICT, "the group has members: stop its consumers first"},
    {KAFKA_CONCURRENT_TRANSACTIONS, FAULT_CONFLICT, "the transaction is ending already"},
    {KAFKA_PRODUCER_FENCED, FAULT_CONFLICT, "the transaction has ended meanwhile"},
    {KAFKA_MESSAGE_TOO_LARGE, FAULT_TOO_LARGE, "the records are larger than max.message.bytes"},
    {KAFKA_RECORD_LIST_TOO_LARGE, FAULT_TOO_LARGE, "the records are larger than segment.bytes"},
    {KAFKA_INVALID_COMMIT_OFFSET_SIZE, FAULT_TOO_LARGE, "too many offsets at once"},
    {KAFKA_POLICY_VIOLATION, FAULT_LIMIT, "a limit of the broker forbids this"},
    {KAFKA_TOPIC_DELETION_DISABLED, FAULT_DISABLED, "delete.topic.enable is false"},
    {KAFKA_STORAGE_ERROR, FAULT_STORAGE, "the disk is full or failing: see the broker's log"},
    {KAFKA_NOT_ENOUGH_REPLICAS, FAULT_CONFLICT, "min.insync.replicas is above 1"},
    {KAFKA_COORDINATOR_NOT_AVAILABLE, FAULT_UNAVAILABLE, "the coordinator is not available"},
    {KAFKA_COORDINATOR_LOAD_IN_PROGRESS, FAULT_UNAVAILABLE, "the coordinator is still loading"},
    {KAFKA_NOT_COORDINATOR, FAULT_UNAVAILABLE, "the coordinator is not available"},
    {KAFKA_INVALID_TOPIC_EXCEPTION, FAULT_INVALID, "only the broker may change an internal topic"},
    {KAFKA_UNKNOWN_SERVER_ERROR, FAULT_INTERNAL, "the request failed: see the broker's log"},
};

bool relay_check(struct admin_call *call, const char *field, int code, struct bytes message) {
    if (code == KAFKA_NONE) return true;
    struct meaning meaning = {code, FAULT_INVALID, kafka_error_name(code)};
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if ((int)meanings[i].code == code) meaning = meanings[i];
    }
    if (message.size == 0) message = bytes_of(meaning.text);
    return admin_fail(call, meaning.fault, field, "%.*s", (int)message.size,
                      (const char *)message.data);
}
