/* Listing, describing and aborting transactions. */
#include "admin/handlers.h"
#include "admin/paging.h"
#include "admin/relay.h"
#include "cluster/cluster.h"
#include "os/latch.h"
#include "txn/coordinator.h"

static json_t *topics_json(const struct admin_call *call, struct txn_partitions partitions) {
    json_t *topics = json_array();
    json_t *indexes = NULL;
    struct bytes topic = {0};
    ARRAY_EACH(each, &partitions) {
        if (!admin_may(call, ACL_DESCRIBE, ACL_TOPIC, each->topic)) continue;
        if (indexes == NULL || !bytes_equal(each->topic, topic)) {
            topic = each->topic;
            indexes = json_array();
            reply_append(topics,
                         REPLY_OBJECT({"topic", reply_text(topic)}, {"partitions", indexes}));
        }
        reply_append(indexes, json_integer(each->index));
    }
    return topics;
}

static json_t *transaction_json(const struct admin_call *call, struct bytes id,
                                const struct txn *txn) {
    return REPLY_OBJECT(
        {"name", reply_text(id)}, {"ref", reply_ref(id)},
        {"state", reply_string(txn_state_name(txn->state))},
        {"producer_id", json_integer(txn->producer.id)},
        {"producer_epoch", json_integer(txn->producer.epoch)},
        {"timeout_ms", json_integer(txn->timeout_ms)},
        {"started_ms", reply_if_known(txn_is_unfinished(txn) ? txn->start_wall_ms : -1)},
        {"topics", topics_json(call, txn->partitions)});
}

/* A single broker's list leaves out the partitions. */
static json_t *describe_row(struct admin_call *call, const struct paging_row *row) {
    struct txn txn;
    bool is_known =
        call->services->cluster == NULL &&
        txns_describe(call->services->txns, row->name, &call->arena, &txn) == KAFKA_NONE;
    return transaction_json(call, row->name, is_known ? &txn : row->item);
}

static void await_coordinator(const struct admin_call *call) {
    struct latch latch;
    struct task *ready = latch_init(&latch);
    if (txns_await_start(call->services->txns, ready)) ready->run(ready);
    latch_wait(&latch);
}

/* In a cluster: what has this id, or all if that is null. */
static bool list_in_cluster(struct admin_call *call, struct bytes id,
                            struct txn_descriptions *out) {
    struct error err;
    return coordinators_list_txns(&call->services->cluster->coordinators, id, &call->arena, out,
                                  &err) ||
           admin_fail_with(call, NULL, &err);
}

static bool list_all(struct admin_call *call, struct txn_descriptions *out) {
    if (call->services->cluster != NULL) return list_in_cluster(call, (struct bytes){0}, out);
    enum kafka_error error = txns_list(call->services->txns, &call->arena, out);
    return relay_check(call, NULL, error, (struct bytes){0});
}

static bool list_visible(struct admin_call *call, struct txn_descriptions *out) {
    if (!list_all(call, out)) return false;
    size_t kept_count = 0;
    ARRAY_EACH(each, out) {
        if (!admin_may(call, ACL_DESCRIBE, ACL_TRANSACTIONAL_ID, each->id)) continue;
        out->items[kept_count++] = *each;
    }
    out->count = kept_count;
    return true;
}

bool admin_list_transactions(struct admin_call *call) {
    const char *states[TXN_STATE_COUNT + 1] = {0};
    for (int state = 0; state < TXN_STATE_COUNT; state++) states[state] = txn_state_name(state);
    AUTO(paging) paging = paging_read_filtered(call);
    int state = input_choice(&call->query, "state", states, -1);
    if (!admin_check_input(call)) return false;
    await_coordinator(call);
    struct txn_descriptions all;
    if (!list_visible(call, &all)) return false;
    ARRAY_EACH(each, &all) {
        if (state < 0 || (int)each->txn.state == state) {
            paging_add(&paging, 0, each->id, &each->txn);
        }
    }
    return paging_reply(&paging, describe_row);
}

static bool find_transaction(struct admin_call *call, struct txn *out) {
    if (!admin_check_input(call)) return false;
    await_coordinator(call);
    struct txn_descriptions all = {0};
    if (call->services->cluster == NULL) {
        if (txns_describe(call->services->txns, call->name, &call->arena, out) == KAFKA_NONE) {
            return true;
        }
    } else if (!list_in_cluster(call, call->name, &all)) {
        return false;
    }
    if (all.count > 0) {
        *out = all.items[0].txn;
        return true;
    }
    if (!list_visible(call, &all)) return false;
    admin_note_failure(call, FAULT_NOT_FOUND, NULL, "transactional id %s does not exist",
                       QUOTED(call->name));
    struct nearest_name nearest = {call->name};
    ARRAY_EACH(each, &all) admin_offer(call, &nearest, each->id);
    admin_suggest(call, &nearest);
    return false;
}

bool admin_get_transaction(struct admin_call *call) {
    struct txn txn;
    return find_transaction(call, &txn) &&
           admin_reply(call, transaction_json(call, call->name, &txn));
}

/* It takes the id as a new producer would, which is also how Kafka's tools end a transaction. */
static bool fence(struct admin_call *call, const struct txn *txn) {
    struct init_producer_id_request request;
    init_producer_id_request_init(&request);
    request.transactional_id = call->name;
    request.transaction_timeout_ms =
        MIN(txn->timeout_ms, call->services->settings->transaction_max_timeout_ms);
    struct init_producer_id_response response;
    if (!relay_to_coordinator(call, RELAY_TRANSACTION, API_INIT_PRODUCER_ID, 4, &request,
                              &response) ||
        !relay_check(call, NULL, response.error_code, (struct bytes){0})) {
        return false;
    }
    admin_audit(call, ACL_TRANSACTIONAL_ID, call->name, NULL);
    return true;
}

bool admin_abort_transaction(struct admin_call *call) {
    struct txn txn;
    if (!find_transaction(call, &txn)) return false;
    if (txn.state != TXN_ONGOING) {
        return admin_fail(call, FAULT_CONFLICT, NULL, "%s has no open transaction: its state is %s",
                          QUOTED(call->name), txn_state_name(txn.state));
    }
    if (!call->is_dry_run && !fence(call, &txn)) return false;
    return admin_reply(call,
                       REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                    {"transaction", transaction_json(call, call->name, &txn)}));
}
