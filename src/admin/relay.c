#include "admin/relay.h"

#include "admin/port.h"
#include "api/pipeline.h"
#include "os/latch.h"
#include "wire/apis.h"

enum { PIECE_COUNT = 16 };

/* It is ADMIN_LOOP's from `begin` until the latch opens. */
struct relay {
    struct admin_call *call;
    struct task begin;
    struct pipeline *pipeline;
    struct writer request, reply;
    struct error failure;
    struct latch closed;
};

static void on_change(void *context) {
    struct relay *relay = context;
    struct iovec pieces[PIECE_COUNT];
    for (size_t count; (count = pipeline_gather(relay->pipeline, pieces, PIECE_COUNT)) > 0;) {
        size_t size_before = relay->reply.size;
        for (size_t i = 0; i < count; i++) {
            writer_bytes(&relay->reply, bytes_at(pieces[i].iov_base, pieces[i].iov_len));
        }
        pipeline_consume(relay->pipeline, relay->reply.size - size_before);
    }
    const char *failure = pipeline_failure(relay->pipeline);
    if (failure != NULL) error_fill(&relay->failure, ERR_UNAVAILABLE, "%s", failure);
    if (failure != NULL || pipeline_is_idle(relay->pipeline)) {
        pipeline_close(relay->pipeline, &relay->closed.task);
    }
}

static void begin(struct task *task) {
    struct relay *relay = CONTAINER_OF(task, struct relay, begin);
    const struct admin_call *call = relay->call;
    relay->pipeline = pipeline_new(&(struct pipeline_options){
        .dispatcher = call->sources->dispatcher,
        .loop = ADMIN_LOOP,
        .peer = {.host = call->rights.requester.host,
                 .principal = call->rights.requester.principal,
                 .advertised_host = call->local_host},
        .on_change = on_change,
        .context = relay,
    });
    pipeline_push_copy(relay->pipeline, writer_result(&relay->request));
}

static bool decode(struct admin_call *call, const struct api_type *api, int version,
                   struct bytes frame, void *response, struct error *err) {
    struct reader in = reader_of(arena_copy(&call->arena, bytes_from(frame, sizeof(uint32_t))));
    struct response_header header;
    return message_decode(&response_header_type, api_response_header_version(api, version), &in,
                          &call->arena, &header, err) &&
           message_decode(api->response, version, &in, &call->arena, response, err);
}

bool relay_request(struct admin_call *call, enum api_key key, int version, const void *request,
                   void *response) {
    const struct api_type *api = api_type_find(key);
    struct relay relay = {.call = call, .begin = task_on(ADMIN_LOOP, begin)};
    struct request_header header = {.request_api_key = (int16_t)key,
                                    .request_api_version = (int16_t)version,
                                    .client_id = ADMIN_CLIENT_ID};
    message_encode(&request_header_type, api_request_header_version(api, version), &header,
                   &relay.request);
    message_encode(api->request, version, request, &relay.request);
    latch_init(&relay.closed);
    executor_post(call->services->host.executor, &relay.begin);
    latch_wait(&relay.closed);

    writer_deinit(&relay.request);
    AUTO(writer) reply = relay.reply;
    bool is_answered = relay.failure.code == ERR_NONE &&
                       decode(call, api, version, writer_result(&reply), response, &relay.failure);
    return is_answered || admin_fail_with(call, NULL, &relay.failure);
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
