/* Runs the coordinator over logs that, as in a cluster, become durable in no common order. Rival
 * producers share ids, stall and send late batches. Writes fail, and the coordinator crashes. */
#include "base/logger.h"
#include "sim/host.h"
#include "support/test.h"
#include "txn/coordinator.h"
#include "txn/txn_record.h"

enum { PARTITION_COUNT = 3, STATE_LOG = PARTITION_COUNT, CLIENT_COUNT = 4, TIMEOUT_MS = 400 };
enum { EXPIRATION_MS = 5000 };
static const char *const ids[] = {"a", "b"};

enum item_kind { ITEM_STATE, ITEM_BATCH, ITEM_COMMIT, ITEM_ABORT };

struct item {
    enum item_kind kind;
    int log;
    bool is_durable;
    struct txn_producer producer;
    size_t txn_number;      /* Of a batch. */
    struct bytes id, value; /* Of a state. Both owned. */
};

struct waiter {
    uint64_t seq;
    struct task *task;
};

struct client {
    struct world *world;
    bool is_v2, is_busy;
    struct txn_producer producer;
    size_t txn_number;
    uint64_t batch_seq;
    struct txn_partition partition;
    struct txn_call call;
    struct task task;
};

enum fate { FATE_UNKNOWN, FATE_COMMITTED, FATE_ABORTED };

struct outcome {
    bool was_commit_asked;
    enum fate fate;
    size_t batch_count;
};

struct world {
    struct txn_backend backend;
    struct sim_host *sim;
    struct prng prng;
    struct txns *txns;
    bool has_crashed; /* Nothing that the coordinator does now counts. */
    int failure_percent;
    int slow_log;
    int64_t producer_id_count;
    ARRAY(struct item) items; /* An item's seq is its index plus one. */
    size_t durable_count;     /* Of the first items. */
    ARRAY(struct waiter) waiters;
    ARRAY(struct outcome) outcomes;
    struct client clients[CLIENT_COUNT];
};

static struct world *world_of(struct txn_backend *backend) {
    return CONTAINER_OF(backend, struct world, backend);
}

static bool write_item(struct world *world, struct item item, uint64_t *seq, struct error *err) {
    if (prng_chance(&world->prng, world->failure_percent)) {
        bytes_free(&item.id);
        bytes_free(&item.value);
        return error_set(err, ERR_NO_SPACE, "full");
    }
    *ARRAY_PUSH(&world->items) = item;
    *seq = world->items.count;
    return true;
}

static bool write_state(struct txn_backend *backend, struct bytes id, const struct txn *txn,
                        uint64_t *seq, struct error *err) {
    AUTO(writer) value = {0};
    struct item item = {ITEM_STATE, STATE_LOG, .id = bytes_copy(id)};
    if (txn != NULL) {
        txn_record_write_value(txn, &value);
        item.value = bytes_copy(writer_result(&value));
    }
    return write_item(world_of(backend), item, seq, err);
}

static bool write_marker(struct txn_backend *backend, struct txn_partition partition,
                         const struct marker *marker, uint64_t *seq, struct error *err) {
    struct item item = {marker->kind == MARKER_COMMIT ? ITEM_COMMIT : ITEM_ABORT, partition.index,
                        .producer = {marker->producer_id, marker->producer_epoch}};
    return write_item(world_of(backend), item, seq, err);
}

static void await(struct txn_backend *backend, uint64_t seq, struct task *durable) {
    *ARRAY_PUSH(&world_of(backend)->waiters) = (struct waiter){seq, durable};
}

static bool order(struct txn_backend *backend, uint64_t seq, struct task *ordered) {
    if (seq <= world_of(backend)->durable_count) return true;
    await(backend, seq, ordered);
    return false;
}

static void issue_producer_id(struct txn_backend *backend, int64_t *id, struct task *done) {
    struct world *world = world_of(backend);
    *id = prng_chance(&world->prng, world->failure_percent) ? -1 : ++world->producer_id_count;
    executor_post(world->sim->host.executor, done);
}

static const struct txn_backend_functions functions = {write_state, write_marker, order, await,
                                                       issue_producer_id};

static void wake_waiters(struct world *world) {
    while (world->durable_count < world->items.count &&
           world->items.items[world->durable_count].is_durable) {
        world->durable_count++;
    }
    for (size_t i = world->waiters.count; i-- > 0;) {
        if (!world->has_crashed && world->waiters.items[i].seq > world->durable_count) continue;
        executor_post(world->sim->host.executor, world->waiters.items[i].task);
        ARRAY_REMOVE(&world->waiters, i, 1);
    }
}

static void sync_next_item(struct world *world, int log) {
    for (size_t i = world->durable_count; i < world->items.count; i++) {
        struct item *item = &world->items.items[i];
        if (item->log != log || item->is_durable) continue;
        item->is_durable = true;
        break;
    }
    wake_waiters(world);
}

static void begin_txn(struct client *client) {
    client->txn_number = client->world->outcomes.count;
    ARRAY_PUSH(&client->world->outcomes);
}

static void take_answer(struct task *task) {
    struct client *client = CONTAINER_OF(task, struct client, task);
    struct world *world = client->world;
    enum txn_event_kind kind = client->call.event.kind;
    struct outcome *outcome = &world->outcomes.items[client->txn_number];
    client->is_busy = false;
    if (world->has_crashed || client->call.error != KAFKA_NONE) {
        client->producer = TXN_NO_PRODUCER;
    } else if (client->call.is_admission) {
        *ARRAY_PUSH(&world->items) = (struct item){ITEM_BATCH, client->partition.index, false,
                                                   client->producer, client->txn_number};
        client->batch_seq = world->items.count;
        outcome->batch_count++;
    } else if (kind != TXN_EVENT_ADD) {
        if (kind == TXN_EVENT_COMMIT) outcome->fate = FATE_COMMITTED;
        client->producer = client->call.producer;
        begin_txn(client);
    }
    txns_release(world->txns, &client->call);
}

static enum txn_event_kind choose_request(struct client *client) {
    struct prng *prng = &client->world->prng;
    bool has_added = client->call.event.kind == TXN_EVENT_ADD;
    if (client->producer.id < 0) return TXN_EVENT_INIT;
    if (has_added && !client->is_v2) return TXN_EVENT_VERIFY;
    client->partition.index = (int32_t)prng_index(prng, PARTITION_COUNT);
    if (prng_chance(prng, 2) && !client->is_v2) return TXN_EVENT_VERIFY; /* Maybe never added. */
    bool has_batch = client->world->outcomes.items[client->txn_number].batch_count > 0;
    if (!has_batch || prng_chance(prng, 60)) return TXN_EVENT_ADD;
    return prng_chance(prng, 70) ? TXN_EVENT_COMMIT : TXN_EVENT_ABORT;
}

static void send_request(struct client *client, size_t number) {
    struct world *world = client->world;
    if (client->is_busy || client->batch_seq > world->durable_count) return;
    if (client->producer.id < 0 && !prng_chance(&world->prng, 10)) return;
    enum txn_event_kind kind = choose_request(client);
    world->outcomes.items[client->txn_number].was_commit_asked |= kind == TXN_EVENT_COMMIT;
    client->is_busy = true;
    client->call = (struct txn_call){
        .id = bytes_of(ids[number / 2]),
        .event = {kind, client->producer, client->is_v2, TIMEOUT_MS, {&client->partition, 1}},
        .done = &client->task,
    };
    if (kind != TXN_EVENT_VERIFY && (kind != TXN_EVENT_ADD || !client->is_v2)) {
        txns_submit(world->txns, &client->call);
    } else if (txns_admit(world->txns, &client->call)) {
        /* The batch is appended some time after its admission. */
        executor_post(world->sim->host.executor, &client->task);
    }
}

static void start(struct world *world) {
    struct host *host = &world->sim->host;
    world->txns = txns_new(
        &(struct txns_options){host->executor, host->clock, &world->backend, EXPIRATION_MS});
    ARRAY_EACH(item, &world->items) {
        if (item->kind != ITEM_STATE) continue;
        struct txn txn;
        if (!bytes_is_null(item->value)) assert_ok(txn_record_read_value(item->value, &txn, &err));
        txns_restore(world->txns, item->id, bytes_is_null(item->value) ? NULL : &txn);
    }
    txns_start(world->txns);
}

static bool is_quiet(struct world *world) {
    wake_waiters(world);
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        if (world->clients[i].is_busy) return false;
    }
    return true;
}

/* Stops the coordinator, and loses every write that was not durable at the call. */
static void crash(struct world *world) {
    world->has_crashed = true;
    SIM_RUN_UNTIL(world->sim, is_quiet(world));
    struct sim_signal stopped = {0};
    txns_stop(world->txns, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(world->sim, is_quiet(world) && stopped.has_run);
    txns_free(world->txns);
    size_t count = 0;
    ARRAY_EACH(item, &world->items) {
        if (item->is_durable) {
            world->items.items[count++] = *item;
        } else {
            bytes_free(&item->id);
            bytes_free(&item->value);
        }
    }
    world->durable_count = world->items.count = count;
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct client *client = &world->clients[i];
        if (client->batch_seq > 0) client->producer = TXN_NO_PRODUCER;
        client->batch_seq = 0;
    }
    world->has_crashed = false;
}

static enum fate fate_of(const struct world *world, const struct item *batch) {
    for (const struct item *item = batch; item < world->items.items + world->items.count; item++) {
        if (item->kind < ITEM_COMMIT || item->log != batch->log) continue;
        if (item->producer.id != batch->producer.id) continue;
        require(item->producer.epoch >= batch->producer.epoch);
        return item->kind == ITEM_COMMIT ? FATE_COMMITTED : FATE_ABORTED;
    }
    test_fail("a batch of transaction %zu has no marker", batch->txn_number);
}

/* Returns how many batches were committed. */
static size_t check_outcomes(struct world *world) {
    size_t committed_count = 0;
    ARRAY_EACH(item, &world->items) {
        if (item->kind != ITEM_BATCH) continue;
        struct outcome *outcome = &world->outcomes.items[item->txn_number];
        enum fate fate = fate_of(world, item);
        require(outcome->fate == FATE_UNKNOWN || outcome->fate == fate);
        require(fate == FATE_ABORTED || outcome->was_commit_asked);
        outcome->fate = fate;
        outcome->batch_count--;
        committed_count += fate == FATE_COMMITTED;
    }
    ARRAY_EACH(outcome, &world->outcomes) {
        require(outcome->fate != FATE_COMMITTED || outcome->batch_count == 0);
    }
    return committed_count;
}

static void take_random_step(struct world *world) {
    struct prng *prng = &world->prng;
    struct sim_executor *executor = &world->sim->executor;
    size_t choice = prng_index(prng, 1000);
    /* Crashes favour the moments when a transaction is marked in only some partitions. */
    bool is_marking = false;
    for (size_t i = world->durable_count; i < world->items.count; i++) {
        is_marking |= world->items.items[i].kind == ITEM_COMMIT;
    }
    if (choice < (is_marking ? 20 : 2)) {
        crash(world);
        start(world);
    } else if (choice > 997) {
        sim_host_run_for(world->sim, TIMEOUT_MS);
    } else if (choice < 300) {
        size_t number = prng_index(prng, CLIENT_COUNT);
        send_request(&world->clients[number], number);
    } else if (choice < 700) {
        int log = (int)prng_index(prng, PARTITION_COUNT + 1);
        if (log != world->slow_log || prng_chance(prng, 20)) sync_next_item(world, log);
    } else {
        sim_executor_step(executor, executor->now_us + 100);
    }
}

static void settle(struct world *world) {
    world->failure_percent = 0;
    for (int round = 0; round < 100; round++) {
        ARRAY_EACH(item, &world->items) item->is_durable = true;
        wake_waiters(world);
        sim_host_run_for(world->sim, EXPIRATION_MS / 25);
    }
}

static size_t run_world(uint64_t seed) {
    AUTO(sim_host) *sim = sim_host_new(seed, 2);
    struct world world = {{&functions}, sim, {seed}, .failure_percent = (int)(seed % 3)};
    world.slow_log = (int)prng_index(&world.prng, PARTITION_COUNT + 1);
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        world.clients[i] = (struct client){.world = &world,
                                           .is_v2 = prng_chance(&world.prng, 50),
                                           .producer = TXN_NO_PRODUCER,
                                           .partition.topic = BYTES_LITERAL("events"),
                                           .task = task_on((int)i % 2, take_answer)};
        begin_txn(&world.clients[i]);
    }
    start(&world);
    for (int step = 0; step < 5000; step++) take_random_step(&world);
    settle(&world);
    require(is_quiet(&world));
    crash(&world);
    size_t committed_count = check_outcomes(&world);

    start(&world);
    AUTO(arena) arena = {0};
    struct txn_descriptions unexpired;
    require(txns_list(world.txns, &arena, &unexpired) == KAFKA_NONE && unexpired.count == 0);
    ARRAY_EACH(item, &world.items) item->is_durable = false;
    crash(&world);
    ARRAY_DEINIT(&world.items);
    ARRAY_DEINIT(&world.waiters);
    ARRAY_DEINIT(&world.outcomes);
    return committed_count;
}

static void no_transaction_hangs_or_tears_and_idle_ids_expire(void **state) {
    struct prng seeds = {test_seed()};
    size_t committed_count = 0;
    int round_count = test_size(200, 5000);
    for (int round = 0; round < round_count; round++)
        committed_count += run_world(prng_next(&seeds));
    require(committed_count > (size_t)round_count);
}

int main(void) {
    logger_set_level(LOGGER_OFF);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_transaction_hangs_or_tears_and_idle_ids_expire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
