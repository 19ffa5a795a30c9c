/* Transactional producers of both protocols. They write records and offsets, and then commit,
 * abort, start again or walk away. Readers check that each transaction has one outcome. */
#include "sim/workload/commits.h"
#include "sim/workload/writing.h"

enum { PRODUCE_V2_VERSION_MIN = 12, OFFSETS_V2_VERSION_MIN = 5, END_V2_VERSION_MIN = 5 };

struct transactor {
    struct actor *actor;
    struct sender sender;
    bool uses_v2;
    int32_t timeout_ms;
    bool must_init;
    int loss_count;
    int64_t begun_ms;
    struct commit_history *history; /* Where it has last sent offsets, or NULL. */
};

static struct bytes id_of(const struct transactor *client) {
    return bytes_of(client->sender.transactional_id);
}

static bool may_retry(struct transactor *client) {
    if (client->must_init) return false;
    client->must_init = !actor_retry(client->actor);
    client->must_init |= client->loss_count != client->actor->world->loss_count;
    return !client->must_init;
}

/* Nobody else has this id, so only a timeout can fence it. */
static bool accepts(struct transactor *client, const struct known_topic *topic, const char *what,
                    int error) {
    struct actor *actor = client->actor;
    struct world *world = actor->world;
    bool may_have_timed_out =
        world->has_clock_jumped || world_now_ms(world) - client->begun_ms >= client->timeout_ms - 1;
    bool is_fenced = error == KAFKA_PRODUCER_FENCED || error == KAFKA_INVALID_PRODUCER_EPOCH ||
                     error == KAFKA_INVALID_TXN_STATE || error == KAFKA_TRANSACTION_ABORTABLE;
    if (is_fenced && may_have_timed_out) {
        client->must_init = true;
        return false;
    }
    if (error == KAFKA_NOT_ENOUGH_REPLICAS || error == KAFKA_OPERATION_NOT_ATTEMPTED) return false;
    if (topic == NULL) return actor_accepts(actor, what, error);
    client->must_init |= topic->life != TOPIC_IS_LIVE;
    return topic_accepts(actor, topic, what, error);
}

static void initialize(struct transactor *client) {
    struct actor *actor = client->actor;
    struct init_producer_id_request request = {id_of(client), client->timeout_ms, -1, -1};
    int version = actor_version(actor, API_INIT_PRODUCER_ID, 0, INT16_MAX);
    struct init_producer_id_response *reply =
        actor_call(actor, API_INIT_PRODUCER_ID, version, &request);
    if (reply == NULL || !actor_accepts(actor, "InitProducerId", reply->error_code)) return;
    struct sender *sender = &client->sender;
    bool is_same_history = client->loss_count == actor->world->loss_count;
    EXPECT(actor->world,
           sender->producer_id == -1 || !is_same_history ||
               (reply->producer_id == sender->producer_id && reply->producer_epoch > sender->epoch),
           "the epoch of %s has not risen", actor->name);
    ledger_note_producer_id(actor->world->ledger, reply->producer_id, actor->name);
    sender_reset(sender, reply->producer_id, reply->producer_epoch);
    client->loss_count = actor->world->loss_count;
    client->must_init = false;
}

static bool add_partitions(struct transactor *client, const struct shipment *shipment) {
    struct actor *actor = client->actor;
    const struct known_topic *known = shipment_topic(shipment);
    int32_t indexes[KNOWN_PARTITION_COUNT_MAX];
    for (size_t i = 0; i < shipment->batch_count; i++) {
        indexes[i] = shipment->batches[i].partition->index;
    }
    struct add_partitions_to_txn_request_topic topic = {known->name,
                                                        {indexes, shipment->batch_count}};
    struct add_partitions_to_txn_request request = {
        {0}, id_of(client), client->sender.producer_id, client->sender.epoch, {&topic, 1}};
    int version = actor_version(actor, API_ADD_PARTITIONS_TO_TXN, 0, 3);
    struct add_partitions_to_txn_response *reply =
        actor_call(actor, API_ADD_PARTITIONS_TO_TXN, version, &request);
    if (reply == NULL) return false;
    bool are_added = true;
    ARRAY_EACH(answer, &reply->results_by_topic_v3_and_below.items->results_by_partition) {
        are_added &= accepts(client, known, "AddPartitionsToTxn", answer->partition_error_code);
    }
    return are_added;
}

static void write_records(struct transactor *client) {
    struct actor *actor = client->actor;
    struct shipment *shipment = shipment_new(actor, &client->sender);
    client->must_init |= shipment == NULL;
    if (shipment == NULL) return;
    const struct known_topic *topic = shipment_topic(shipment);
    bool is_added = client->uses_v2;
    do {
        client->must_init |= topic->life != TOPIC_IS_LIVE;
        if (!is_added && !client->must_init) is_added = add_partitions(client, shipment);
        if (!is_added || topic->life != TOPIC_IS_LIVE) continue;
        if ((actor->world->plan.faults & FAULT_NETWORK) != 0 && actor_chance(actor, 15)) {
            shipment_send(actor, &client->sender, shipment, DELIVER_LATE);
            client->must_init |= actor_chance(actor, 30);
            if (client->must_init) return;
        }
        shipment_send(actor, &client->sender, shipment, DELIVER_NOW);
        shipment_receive(actor, shipment);
        for (size_t i = 0; i < shipment->batch_count; i++) {
            accepts(client, topic, "Produce", shipment->batches[i].error);
        }
    } while (!shipment_is_acknowledged(shipment) && may_retry(client));
}

static bool add_offsets(struct transactor *client) {
    struct add_offsets_to_txn_request request = {id_of(client), client->sender.producer_id,
                                                 client->sender.epoch, client->history->group};
    int version = actor_version(client->actor, API_ADD_OFFSETS_TO_TXN, 0, INT16_MAX);
    struct add_offsets_to_txn_response *reply =
        actor_call(client->actor, API_ADD_OFFSETS_TO_TXN, version, &request);
    return reply != NULL && accepts(client, NULL, "AddOffsetsToTxn", reply->error_code);
}

static void write_offset(struct transactor *client, struct known_topic *known) {
    struct actor *actor = client->actor;
    struct world *world = actor->world;
    int32_t index = (int32_t)actor_between(actor, 0, known->partition_count - 1);
    client->history = commits_find(world, id_of(client), &known->partitions[index]);
    struct known_commit *commit = commits_add(world, client->history);
    commit->txn = client->sender.txn;
    struct txn_offset_commit_request_partition wanted = {index, commit->value, -1};
    struct txn_offset_commit_request_topic topic = {known->name, known->id, {&wanted, 1}};
    struct txn_offset_commit_request request = {id_of(client),
                                                client->history->group,
                                                client->sender.producer_id,
                                                client->sender.epoch,
                                                -1,
                                                .topics = {&topic, 1}};
    int version =
        client->uses_v2
            ? actor_version(actor, API_TXN_OFFSET_COMMIT, OFFSETS_V2_VERSION_MIN, INT16_MAX)
            : actor_version(actor, API_TXN_OFFSET_COMMIT, 0, OFFSETS_V2_VERSION_MIN - 1);
    do {
        if (!client->uses_v2 && !add_offsets(client)) continue;
        struct txn_offset_commit_response *reply =
            actor_call(actor, API_TXN_OFFSET_COMMIT, version, &request);
        if (reply == NULL) continue;
        int error = reply->topics.items->partitions.items->error_code;
        if (accepts(client, NULL, "TxnOffsetCommit", error)) commit->stored_at = world_tick(world);
    } while (commit->stored_at == 0 && may_retry(client));
}

static void end(struct transactor *client, enum txn_outcome outcome) {
    struct actor *actor = client->actor;
    struct sender *sender = &client->sender;
    struct end_txn_request request = {id_of(client), sender->producer_id, sender->epoch,
                                      outcome == TXN_IS_COMMITTED};
    int version = client->uses_v2 ? END_V2_VERSION_MIN
                                  : actor_version(actor, API_END_TXN, 0, END_V2_VERSION_MIN - 1);
    sender->txn->was_commit_sent = request.committed;
    struct end_txn_response *reply = NULL;
    while ((reply = actor_call(actor, API_END_TXN, version, &request)) == NULL ||
           !accepts(client, NULL, "EndTxn", reply->error_code)) {
        client->must_init |= actor_chance(actor, 20);
        if (!may_retry(client)) return;
    }
    world_trace(actor->world, "transaction %" PRIu64 " has outcome %d", sender->txn->number,
                outcome);
    ledger_note_outcome(actor->world->ledger, sender->txn, outcome);
    if (client->uses_v2) sender_reset(sender, reply->producer_id, reply->producer_epoch);
    actor->world->outcome.tallies.committed_transactions += request.committed;
    actor->progress_count += request.committed;
}

static void run_transaction(struct transactor *client, struct known_topic *lasting) {
    struct actor *actor = client->actor;
    struct world *world = actor->world;
    client->sender.txn = ARENA_NEW(&world->arena, struct known_txn);
    client->sender.txn->number = world_tick(world);
    client->begun_ms = world_now_ms(world);
    world_trace(world, "%s begins transaction %" PRIu64, actor->name, client->sender.txn->number);
    for (int64_t left = actor_between(actor, 1, 3); left > 0 && !client->must_init; left--) {
        write_records(client);
    }
    if (!client->must_init && actor_chance(actor, 60)) write_offset(client, lasting);
    if (actor_chance(actor, 3)) {
        actor_sleep(actor, client->timeout_ms + actor_between(actor, -20, 20));
    }
    client->must_init |= actor_chance(actor, 8);
    if (may_retry(client)) end(client, actor_chance(actor, 75) ? TXN_IS_COMMITTED : TXN_IS_ABORTED);
}

static void transact(struct actor *actor) {
    struct transactor client = {actor, {-1, .transactional_id = actor->name}, .must_init = true};
    client.uses_v2 = actor_chance(actor, 50);
    client.timeout_ms = (actor->world->plan.is_cluster ? 400 : 150) << actor_between(actor, 0, 3);
    client.sender.version_min = client.uses_v2 ? PRODUCE_V2_VERSION_MIN : 3;
    client.sender.version_max = client.uses_v2 ? INT16_MAX : PRODUCE_V2_VERSION_MIN - 1;
    while (actor_next_round(actor)) {
        struct known_topic *lasting = ledger_lasting_topic(actor->world->ledger);
        if (client.must_init || client.loss_count != actor->world->loss_count) initialize(&client);
        if (client.must_init || client.loss_count != actor->world->loss_count) continue;
        /* As a consumer would, it resumes from its offsets once they are stable. */
        if (client.history != NULL && actor_chance(actor, 50)) commits_check(actor, client.history);
        if (lasting != NULL) run_transaction(&client, lasting);
    }
}

static void start(struct world *world) {
    for (int64_t left = prng_between(&world->prng, 0, 3); left > 0; left--) {
        actor_start(world, "transactor", transact, NULL);
    }
}

const struct feature transactions_feature = {start};
