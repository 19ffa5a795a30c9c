#include "sim/etcd.h"

#include "base/mutex.h"

enum { TIMEOUT_MS_MAX = 150, LATE_MS_MAX = 2000, WATCH_POLL_US = 3000, WATCH_POLL_COUNT = 300 };

/* One that its sender has given up on. */
struct late_txn {
    int64_t due_ms;
    struct etcd_txn txn;
    struct arena arena;
};

struct client {
    struct etcd base;
    struct sim_etcd *etcd;
    const struct sim_link *link;
    bool is_cancelled;
};

struct operation {
    struct task task;
    struct client *client;
    struct etcd_request *request;
    bool is_heard; /* It was sent before any crash. */
};

static int64_t now_ms(const struct sim_etcd *etcd) {
    return clock_now_ms(etcd->sim->host.clock);
}

static const char *copy_text(const char *text, struct arena *arena) {
    return text == NULL ? NULL : arena_format(arena, "%s", text);
}

static struct etcd_operations copy_operations(struct etcd_operations given, struct arena *arena) {
    struct etcd_operations copy = {ARENA_ARRAY(arena, struct etcd_operation, given.count)};
    ARRAY_EACH(each, &given) {
        struct etcd_operation *out = &copy.items[copy.count++];
        *out = *each;
        out->key = copy_text(each->key, arena);
        out->end = copy_text(each->end, arena);
        out->value = arena_copy(arena, each->value);
    }
    return copy;
}

static void deliver_late(struct sim_etcd *etcd, const struct etcd_txn *txn) {
    struct late_txn *late = MEM_NEW(struct late_txn);
    struct arena *arena = &late->arena;
    late->due_ms =
        now_ms(etcd) + prng_between(&etcd->prng, 0, LATE_MS_MAX >> prng_index(&etcd->prng, 4));
    struct etcd_condition *conditions =
        ARENA_ARRAY(arena, struct etcd_condition, txn->conditions.count);
    for (size_t i = 0; i < txn->conditions.count; i++) {
        conditions[i] = txn->conditions.items[i];
        conditions[i].key = copy_text(conditions[i].key, arena);
        conditions[i].value = arena_copy(arena, conditions[i].value);
    }
    late->txn = (struct etcd_txn){{conditions, txn->conditions.count},
                                  copy_operations(txn->then, arena),
                                  copy_operations(txn->otherwise, arena)};
    *ARRAY_PUSH(&etcd->late) = late;
}

static void forget_late(struct sim_etcd *etcd, size_t index) {
    arena_deinit(&etcd->late.items[index]->arena);
    mem_free(etcd->late.items[index]);
    ARRAY_REMOVE(&etcd->late, index, 1);
}

void sim_etcd_tick(struct sim_etcd *etcd) {
    if (etcd->is_away) etcd_store_renew_leases(&etcd->store);
    etcd_store_advance(&etcd->store, now_ms(etcd));
    for (size_t i = etcd->late.count; i-- > 0;) {
        struct late_txn *late = etcd->late.items[i];
        if (late->due_ms > now_ms(etcd)) continue;
        struct etcd_request request = {ETCD_TXN, .arena = &late->arena, .txn = &late->txn};
        etcd_store_serve(&etcd->store, &request);
        etcd->late_txn_count++;
        forget_late(etcd, i);
    }
}

static bool is_phantom(const struct sim_etcd *etcd, const char *key) {
    return strncmp(key, etcd->phantom_prefix, strlen(etcd->phantom_prefix)) == 0;
}

static void serve_with_phantoms(struct sim_etcd *etcd, struct etcd_request *request) {
    static struct etcd_pair phantom = {"", {(const uint8_t *)""}};
    struct etcd_txn *txn = request->txn;
    __typeof__(txn->conditions) given = txn->conditions;
    struct etcd_condition kept[ETCD_OPERATION_COUNT_MAX];
    txn->conditions = (__typeof__(given)){kept};
    ARRAY_EACH(each, &given) {
        if (each->test != ETCD_EXISTS || !is_phantom(etcd, each->key))
            kept[txn->conditions.count++] = *each;
    }
    etcd_store_serve(&etcd->store, request);
    txn->conditions = given;
    ARRAY_EACH(each, txn->has_succeeded ? &txn->then : &txn->otherwise) {
        bool is_one_read = each->action == ETCD_GET && each->end == NULL;
        if (is_one_read && is_phantom(etcd, each->key))
            each->pairs = (struct etcd_pairs){&phantom, 1};
    }
}

static void serve(struct sim_etcd *etcd, struct etcd_request *request) {
    sim_etcd_tick(etcd);
    if (request->verb == ETCD_TXN && etcd->phantom_prefix != NULL) {
        serve_with_phantoms(etcd, request);
    } else {
        etcd_store_serve(&etcd->store, request);
    }
}

static bool is_over(const struct client *client) {
    return client->is_cancelled || client->link->from->has_crashed;
}

static bool carry(const struct client *client) {
    struct sim_etcd *etcd = client->etcd;
    return sim_link_carry(client->link, &etcd->faults, &etcd->prng) && !etcd->is_away;
}

static void await_events(const struct client *client, struct etcd_request *request) {
    for (int left = WATCH_POLL_COUNT; left > 0 && !is_over(client); left--) {
        if (request->error.code != ERR_NONE || request->events.count > 0) break;
        clock_sleep_us(client->link->from->host.clock, WATCH_POLL_US);
        etcd_store_serve(&client->etcd->store, request);
    }
    client->etcd->overtaken_watch_count += request->error.code == ERR_CONFLICT;
}

/* False if no reply has come. */
static bool exchange(const struct client *client, struct etcd_request *request) {
    struct sim_etcd *etcd = client->etcd;
    if (!carry(client)) {
        if (request->verb == ETCD_TXN && prng_chance(&etcd->prng, 30))
            deliver_late(etcd, request->txn);
        return false;
    }
    serve(etcd, request);
    if (request->error.code == ERR_INVALID) test_fail("etcd refuses: %s", request->error.text);
    if (request->verb == ETCD_WATCH) await_events(client, request);
    bool has_reply = carry(client);
    etcd->lost_reply_count += !has_reply;
    return has_reply;
}

static void run(struct task *task) {
    AUTO_FREE struct operation *operation = CONTAINER_OF(task, struct operation, task);
    const struct client *client = operation->client;
    struct etcd_request *request = operation->request;
    struct host host = client->link->from->host;
    if (operation->is_heard && !exchange(client, request)) {
        clock_sleep_us(host.clock, prng_between(&client->etcd->prng, 0, TIMEOUT_MS_MAX) * 1000);
        error_fill(&request->error, ERR_UNAVAILABLE, "etcd: no reply");
    }
    if (is_over(client)) error_fill(&request->error, ERR_STOPPING, "etcd: cancelled");
    executor_post(host.executor, request->done);
}

static void submit(struct etcd *base, struct etcd_request *request) {
    mutex_check_none_held();
    struct client *client = CONTAINER_OF(base, struct client, base);
    struct operation *operation = MEM_NEW(struct operation);
    *operation = (struct operation){
        {run, TASK_ON_WORKER, .is_urgent = true}, client, request, .is_heard = !is_over(client)};
    executor_post(client->link->from->host.executor, &operation->task);
}

static void cancel_all(struct etcd *base) {
    CONTAINER_OF(base, struct client, base)->is_cancelled = true;
}

static void close_client(struct etcd *base) {
    mem_free(CONTAINER_OF(base, struct client, base));
}

struct etcd *sim_etcd_connect(struct sim_etcd *etcd, const struct sim_link *link) {
    static const struct etcd_functions functions = {submit, cancel_all, close_client};
    struct client *client = MEM_NEW(struct client);
    *client = (struct client){{&functions, "sim://etcd"}, etcd, link};
    return &client->base;
}

struct sim_etcd *sim_etcd_new(struct sim_host *sim, uint64_t seed) {
    struct sim_etcd *etcd = MEM_NEW(struct sim_etcd);
    *etcd = (struct sim_etcd){.sim = sim, .prng = {seed}};
    etcd_store_init(&etcd->store);
    return etcd;
}

void sim_etcd_free(struct sim_etcd *etcd) {
    while (etcd->late.count > 0) forget_late(etcd, 0);
    ARRAY_DEINIT(&etcd->late);
    etcd_store_deinit(&etcd->store);
    mem_free(etcd);
}
