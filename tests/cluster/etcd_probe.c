/* Sends the same seeded requests to a real etcd and to the simulator's model, and fails at the
 * first answer that differs. The real one must be new, with no other client, since revisions are
 * compared.
 *
 *     etcd_probe URL SEED COUNT */
#include "etcd/gateway.h"
#include "sim/etcd_store.h"
#include "support/live_host.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STALL_MS = 30000, LONG_LEASE_S = 3600, LEASE_COUNT = 3, EXPIRY_WAIT_COUNT = 600 };
enum side { REAL, MODEL, SIDE_COUNT };

struct probe {
    struct etcd *real;
    struct etcd_store model;
    struct prng prng;
    struct arena arena;
    int number; /* Of the request. */
    int64_t lease_ids[SIDE_COUNT][LEASE_COUNT];
    int64_t watched_revision;
    int outcome_counts[UINT8_MAX];
    int refused_count, event_count;
};

#define AGREE(probe, condition) ((condition) ? (void)0 : disagree(probe, #condition))

static _Noreturn void disagree(const struct probe *probe, const char *what) {
    (void)fprintf(stderr, "request %d: not %s\n", probe->number, what);
    _exit(EXIT_FAILURE);
}

static void ask_real(struct probe *probe, struct etcd_request *request) {
    struct latch latch;
    request->arena = &probe->arena;
    request->done = latch_init(&latch);
    etcd_submit(probe->real, request);
    latch_wait(&latch);
    request->done = NULL;
}

/* True if both have worked. */
static bool ask_both(struct probe *probe, struct etcd_request both[SIDE_COUNT]) {
    ask_real(probe, &both[REAL]);
    both[MODEL].arena = &probe->arena;
    etcd_store_serve(&probe->model, &both[MODEL]);
    if (both[REAL].error.code != both[MODEL].error.code) {
        (void)fprintf(stderr, "verb %d at revision %" PRId64 "\nreal: %s\nmodel: %s\n",
                      both[MODEL].verb, both[MODEL].revision, both[REAL].error.text,
                      both[MODEL].error.text);
    }
    AGREE(probe, both[REAL].error.code == both[MODEL].error.code);
    probe->outcome_counts[both[REAL].error.code]++;
    return both[REAL].error.code == ERR_NONE;
}

static void compare_pairs(const struct probe *probe, const struct etcd_pair *real,
                          const struct etcd_pair *model) {
    AGREE(probe, strcmp(real->key, model->key) == 0);
    AGREE(probe, real->revision == model->revision);
    AGREE(probe, bytes_is_null(real->value) == bytes_is_null(model->value));
    AGREE(probe, bytes_equal(real->value, model->value));
}

/* Few, so that requests meet. */
static const char *choose_key(struct prng *prng) {
    static const char *const keys[] = {"a",   "a/1", "a/2", "a/3", "b",
                                       "b/1", "b/2", "c/1", "c/2", "d"};
    return keys[prng_index(prng, COUNT_OF(keys))];
}

static struct bytes choose_value(struct prng *prng) {
    static const char *const values[] = {"", "0", "09", "1", "10", "\xff"};
    return bytes_of(values[prng_index(prng, COUNT_OF(values))]);
}

static int64_t choose_revision(const struct probe *probe, struct prng *prng) {
    int64_t age = prng_between(prng, 0, 20);
    return MAX(1, probe->model.revision - age);
}

static struct etcd_operation choose_operation(const struct probe *probe, struct prng *prng,
                                              enum side side) {
    struct etcd_operation operation = {(enum etcd_action)prng_between(prng, ETCD_GET, ETCD_DELETE),
                                       choose_key(prng)};
    if (operation.action == ETCD_DELETE && prng_chance(prng, 50)) operation.action = ETCD_PUT;
    if (operation.action == ETCD_PUT) {
        operation.value = choose_value(prng);
        if (prng_chance(prng, 20))
            operation.lease_id = probe->lease_ids[side][prng_index(prng, LEASE_COUNT)];
        return operation;
    }
    const char *end = choose_key(prng);
    if (strcmp(end, operation.key) > 0) operation.end = end;
    if (operation.action == ETCD_DELETE) return operation;
    if (prng_chance(prng, 40)) operation.limit = prng_between(prng, 1, 3);
    if (prng_chance(prng, 30)) operation.revision = choose_revision(probe, prng);
    return operation;
}

static struct etcd_operations choose_operations(struct probe *probe, struct prng *prng,
                                                enum side side, int64_t count_min) {
    size_t count = (size_t)prng_between(prng, count_min, 3);
    struct etcd_operations chosen = {ARENA_ARRAY(&probe->arena, struct etcd_operation, count),
                                     count};
    ARRAY_EACH(each, &chosen) *each = choose_operation(probe, prng, side);
    return chosen;
}

static struct etcd_txn choose_txn(struct probe *probe, struct prng prng, enum side side) {
    size_t count = (size_t)prng_between(&prng, 0, 2);
    struct etcd_condition *conditions = ARENA_ARRAY(&probe->arena, struct etcd_condition, count);
    for (size_t i = 0; i < count; i++) {
        conditions[i].test = (enum etcd_test)prng_between(&prng, ETCD_EXISTS, ETCD_WAS_PUT_AT);
        conditions[i].key = choose_key(&prng);
        conditions[i].value = choose_value(&prng);
        conditions[i].revision = choose_revision(probe, &prng);
    }
    struct etcd_txn txn = {{conditions, count}, choose_operations(probe, &prng, side, 1)};
    txn.otherwise = choose_operations(probe, &prng, side, 0);
    return txn;
}

static void compare_txns(struct probe *probe, struct etcd_txn txns[SIDE_COUNT]) {
    struct etcd_request both[] = {{ETCD_TXN, .txn = &txns[REAL]}, {ETCD_TXN, .txn = &txns[MODEL]}};
    if (!ask_both(probe, both)) return;
    AGREE(probe, both[REAL].revision == both[MODEL].revision);
    AGREE(probe, txns[REAL].has_succeeded == txns[MODEL].has_succeeded);
    bool has_succeeded = txns[REAL].has_succeeded;
    probe->refused_count += !has_succeeded;
    const struct etcd_operation *model =
        has_succeeded ? txns[MODEL].then.items : txns[MODEL].otherwise.items;
    ARRAY_EACH(real, has_succeeded ? &txns[REAL].then : &txns[REAL].otherwise) {
        AGREE(probe, real->pairs.count == model->pairs.count && real->has_more == model->has_more);
        for (size_t i = 0; i < real->pairs.count; i++)
            compare_pairs(probe, &real->pairs.items[i], &model->pairs.items[i]);
        model++;
    }
}

static void transact(struct probe *probe) {
    struct prng prng = {prng_next(&probe->prng)};
    compare_txns(
        probe, (struct etcd_txn[]){choose_txn(probe, prng, REAL), choose_txn(probe, prng, MODEL)});
}

static void put_many(struct probe *probe, size_t count, size_t value_bytes) {
    struct etcd_operations puts = {ARENA_ARRAY(&probe->arena, struct etcd_operation, count), count};
    struct bytes value = bytes_at(arena_alloc(&probe->arena, 1, value_bytes), value_bytes);
    for (size_t i = 0; i < count; i++)
        puts.items[i] =
            (struct etcd_operation){ETCD_PUT, arena_format(&probe->arena, "z/%zu", i), value};
    compare_txns(probe, (struct etcd_txn[]){{.then = puts}, {.then = puts}});
}

static void compact(struct probe *probe) {
    struct etcd_request request = {ETCD_COMPACT, .revision = choose_revision(probe, &probe->prng)};
    ask_both(probe, (struct etcd_request[]){request, request});
}

/* The real one may give the events in several parts, and waits if there are none. */
static void watch(struct probe *probe, int64_t revision) {
    /* Releases differ in whether they keep a deletion at the compacted revision. */
    if (revision + 1 == probe->model.compacted_revision) return;
    struct etcd_request model = {ETCD_WATCH, .arena = &probe->arena, .revision = revision,
                                 .key = "a/", .end = "c/2"};
    struct etcd_request real = model;
    etcd_store_serve(&probe->model, &model);
    /* The gateway goes on with a watch that is open, and that one has seen the events. */
    if (model.error.code != ERR_NONE && revision != probe->watched_revision) {
        ask_both(probe, (struct etcd_request[]){real, real});
        probe->watched_revision = 0;
    }
    for (size_t seen_count = 0; model.error.code == ERR_NONE && seen_count < model.events.count;) {
        real.events = (struct etcd_pairs){0};
        ask_real(probe, &real);
        AGREE(probe,
              real.error.code == ERR_NONE && seen_count + real.events.count <= model.events.count);
        ARRAY_EACH(event, &real.events) {
            compare_pairs(probe, event, &model.events.items[seen_count++]);
            probe->watched_revision = real.revision = event->revision;
            probe->event_count++;
        }
    }
}

static void grant(struct probe *probe, size_t index, int64_t lease_s) {
    struct etcd_request both[] = {{ETCD_GRANT, .lease_s = lease_s},
                                  {ETCD_GRANT, .lease_s = lease_s}};
    AGREE(probe, ask_both(probe, both) && both[REAL].lease_s == both[MODEL].lease_s);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        probe->lease_ids[side][index] = both[side].lease_id;
}

static void keep_alive(struct probe *probe, size_t index) {
    ask_both(probe, (struct etcd_request[]){
                        {ETCD_KEEP_ALIVE, .lease_id = probe->lease_ids[REAL][index]},
                        {ETCD_KEEP_ALIVE, .lease_id = probe->lease_ids[MODEL][index]}});
}

/* Leaves the first lease expired, with the two keys that it had. */
static void outlive_a_lease(struct probe *probe) {
    grant(probe, 0, 0);
    struct etcd_operation puts[SIDE_COUNT][2];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        puts[side][0] =
            (struct etcd_operation){ETCD_PUT, "b/2", bytes_of("x"), probe->lease_ids[side][0]};
        puts[side][1] =
            (struct etcd_operation){ETCD_PUT, "a/1", bytes_of("x"), probe->lease_ids[side][0]};
    }
    compare_txns(probe, (struct etcd_txn[]){{.then = {puts[REAL], 2}}, {.then = {puts[MODEL], 2}}});
    int64_t revision = probe->model.revision;
    struct etcd_operation get = {ETCD_GET, "a/1", .pairs.count = 1};
    for (int left = EXPIRY_WAIT_COUNT; get.pairs.count > 0; left--) {
        AGREE(probe, left > 0);
        usleep(50000);
        ask_real(probe,
                 &(struct etcd_request){ETCD_TXN, .txn = &(struct etcd_txn){.then = {&get, 1}}});
    }
    etcd_store_advance(&probe->model, probe->model.now_ms + probe->model.lease_s_min * 1000);
    watch(probe, revision);
    keep_alive(probe, 0);
}

static void send_any(struct probe *probe) {
    int64_t kind = prng_between(&probe->prng, 0, 19);
    if (kind == 0) {
        compact(probe);
    } else if (kind == 1) {
        keep_alive(probe, prng_index(&probe->prng, LEASE_COUNT));
    } else if (kind == 2) {
        bool goes_on = probe->watched_revision > 0 && prng_chance(&probe->prng, 50);
        watch(probe, goes_on ? probe->watched_revision : choose_revision(probe, &probe->prng));
    } else {
        transact(probe);
    }
}

int main(int argument_count, char **arguments) {
    CHECK(argument_count == 4);
    struct live_host live;
    live_host_init(&live);
    struct probe probe = {.prng = {strtoull(arguments[2], NULL, 10)}};
    struct etcd_options options = {arguments[1], "/probe/"};
    struct error err;
    CHECK(etcd_gateway_open(live.host, &options, STALL_MS, &probe.real, &err));
    etcd_store_init(&probe.model);
    probe.model.lease_s_min = 1; /* It follows from the election timeout that tools/etcd.py sets. */

    outlive_a_lease(&probe);
    for (size_t i = 1; i < LEASE_COUNT; i++) grant(&probe, i, LONG_LEASE_S);
    put_many(&probe, ETCD_OPERATION_COUNT_MAX, ETCD_TXN_BYTES_MAX / ETCD_OPERATION_COUNT_MAX);
    put_many(&probe, ETCD_OPERATION_COUNT_MAX + 1, 1);
    put_many(&probe, 1, 1600 * KIB);
    for (long left = strtol(arguments[3], NULL, 10); left > 0; left--, probe.number++) {
        send_any(&probe);
        arena_deinit(&probe.arena);
    }
    const int *counts = probe.outcome_counts;
    printf("{\"worked\": %d, \"refused\": %d, \"invalid\": %d, \"compacted\": %d, \"expired\": %d, "
           "\"events\": %d}\n",
           counts[ERR_NONE], probe.refused_count, counts[ERR_INVALID], counts[ERR_CONFLICT],
           counts[ERR_NOT_FOUND], probe.event_count);

    etcd_cancel_all(probe.real);
    etcd_close(probe.real);
    etcd_store_deinit(&probe.model);
    live_host_deinit(&live);
    return EXIT_SUCCESS;
}
