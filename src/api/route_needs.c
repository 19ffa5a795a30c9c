#include "api/route_needs.h"

#include "auth/authorizer.h"
#include "base/array.h"
#include "wire/api_keys.h"
#include "wire/batch.h"
#include "wire/messages.h"

#define BODY(type) ((const struct type##_request *)request->body)

struct bytes the_cluster(const struct request *request) {
    return ACL_CLUSTER_NAME;
}

struct bytes cluster_if_no_txn(const struct request *request) {
    return bytes_is_null(txn_in_body(request)) ? ACL_CLUSTER_NAME : bytes_of(NULL);
}

static bool has_transactional_batch(const struct produce_request *body) {
    ARRAY_EACH(topic, &body->topic_data) {
        ARRAY_EACH(partition, &topic->partition_data) {
            struct batch_header header;
            struct error ignored;
            if (batch_header_parse(partition->records, &header, &ignored) &&
                (header.attributes & BATCH_TRANSACTIONAL) != 0) {
                return true;
            }
        }
    }
    return false;
}

/* Null would waive the check, so it does not rest on the decoder alone. */
static struct bytes required(struct bytes name) {
    return bytes_is_null(name) ? BYTES_LITERAL("") : name;
}

struct bytes txn_in_body(const struct request *request) {
    switch (request->key) {
    case API_PRODUCE: {
        struct bytes id = BODY(produce)->transactional_id;
        return !bytes_is_null(id) && has_transactional_batch(BODY(produce)) ? id : bytes_of(NULL);
    }
    case API_INIT_PRODUCER_ID: return BODY(init_producer_id)->transactional_id;
    case API_ADD_PARTITIONS_TO_TXN:
        return required(BODY(add_partitions_to_txn)->v3_and_below_transactional_id);
    case API_ADD_OFFSETS_TO_TXN: return required(BODY(add_offsets_to_txn)->transactional_id);
    case API_TXN_OFFSET_COMMIT: return required(BODY(txn_offset_commit)->transactional_id);
    default: CHECK(request->key == API_END_TXN); return required(BODY(end_txn)->transactional_id);
    }
}

struct bytes group_in_body(const struct request *request) {
    if (request->key == API_ADD_OFFSETS_TO_TXN) return required(BODY(add_offsets_to_txn)->group_id);
    CHECK(request->key == API_TXN_OFFSET_COMMIT);
    return required(BODY(txn_offset_commit)->group_id);
}

static enum override or_on_cluster(const struct request *request, enum acl_operation operation) {
    bool is_allowed = rights_allow(request->rights, operation, ACL_CLUSTER, ACL_CLUSTER_NAME);
    return is_allowed ? OVERRIDE_ALLOW : OVERRIDE_NONE;
}

enum override or_cluster_create(const struct request *request) {
    return or_on_cluster(request, ACL_CREATE);
}

enum override or_cluster_delete(const struct request *request) {
    return or_on_cluster(request, ACL_DELETE);
}

enum override or_cluster_describe(const struct request *request) {
    return or_on_cluster(request, ACL_DESCRIBE);
}

enum override or_cluster_action(const struct request *request) {
    return or_on_cluster(request, ACL_CLUSTER_ACTION);
}

enum override or_write_on_some_topic(const struct request *request) {
    bool is_allowed = rights_allow_some(request->rights, ACL_WRITE, ACL_TOPIC);
    return is_allowed ? OVERRIDE_ALLOW : OVERRIDE_NONE;
}

enum override replica_needs_cluster_action(const struct request *request) {
    const struct fetch_request *body = request->body;
    if (body->replica_id < 0 && body->replica_state.replica_id < 0) return OVERRIDE_NONE;
    bool is_allowed =
        rights_require(request->rights, ACL_CLUSTER_ACTION, ACL_CLUSTER, ACL_CLUSTER_NAME);
    return is_allowed ? OVERRIDE_ALLOW : OVERRIDE_DENY;
}

enum override cluster_need_suffices(const struct request *request) {
    CHECK(request->route->permission.cluster.name_in == the_cluster);
    return OVERRIDE_ALLOW;
}
