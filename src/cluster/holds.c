#include "cluster/holds.h"

#include "history/reach.h"
#include "os/wait.h"
#include "txn/coordinator.h"

enum { HOLD_MS_MAX = 15000, PATIENCE_MS = 8000, RETRY_US = 50000 };

struct granted {
    uint32_t sender;
    int64_t token;
    int64_t end_ms;
};

struct hold {
    uint64_t number;
    ARRAY(uint32_t) sessions;
    ARRAY(int64_t) epochs; /* Of each shard. */
};

static int32_t count_shards(struct holds *holds) {
    AUTO(topic) *topic = topics_find(holds->topics, BYTES_LITERAL(TOPIC_TRANSACTION_STATE));
    return topic == NULL ? 0 : topic->partition_count;
}

static void tell_epochs(struct holds *holds, struct peer_visit *visit) {
    struct peer_numbers *reply = visit->reply;
    int32_t count = count_shards(holds);
    reply->values.items = ARENA_ARRAY(&visit->arena, int64_t, (size_t)count);
    for (int32_t i = 0; i < count; i++) {
        reply->values.items[reply->values.count++] = txns_shard_epoch(holds->txns, i);
    }
}

static void serve_hold(struct peer_visit *visit) {
    struct holds *holds = visit->context;
    struct clock *clock = holds->session->host.clock;
    struct local_reach local = local_reach_of(clock, NULL, holds->txns);
    const struct peer_numbers *request = visit->request;
    tell_epochs(holds, visit); /* First, so that all of these are known to be settled. */
    struct error err;
    bool is_held = local.reach.functions->hold_txns(&local.reach, &(uint64_t){0}, &err);
    if (is_held) {
        int64_t end_ms = clock_now_ms(clock) + HOLD_MS_MAX;
        LOCK_SCOPE(&holds->mutex);
        *ARRAY_PUSH(&holds->granted) = (struct granted){visit->sender, request->kind, end_ms};
        job_request_at(&holds->job, end_ms * 1000);
    }
    peer_visit_conclude(visit, is_held, &err);
}

static bool take_granted(struct holds *holds, uint32_t sender, int64_t token) {
    LOCK_SCOPE(&holds->mutex);
    for (size_t i = 0; i < holds->granted.count; i++) {
        if (holds->granted.items[i].sender != sender || holds->granted.items[i].token != token) {
            continue;
        }
        ARRAY_REMOVE(&holds->granted, i, 1);
        return true;
    }
    return false;
}

static void serve_resume(struct peer_visit *visit) {
    struct holds *holds = visit->context;
    struct error err;
    bool has_lasted =
        take_granted(holds, visit->sender, ((const struct peer_numbers *)visit->request)->kind) ||
        error_set(&err, ERR_UNAVAILABLE, "it could not hold its transactions for so long");
    tell_epochs(holds, visit);
    if (has_lasted) txns_resume(holds->txns);
    peer_visit_conclude(visit, has_lasted, &err);
}

/* Ends those that have run out, and those of a controller that has gone. */
static void end_granted(struct holds *holds, int64_t until_ms) {
    AUTO(arena) arena = {0};
    size_t ended_count = 0;
    mutex_lock(&holds->mutex);
    for (size_t i = holds->granted.count; i-- > 0;) {
        struct granted *each = &holds->granted.items[i];
        if (each->end_ms > until_ms &&
            layout_find_node(&holds->session->layout, each->sender, &arena, &(struct node){0})) {
            job_request_at(&holds->job, each->end_ms * 1000);
        } else {
            ARRAY_REMOVE(&holds->granted, i, 1);
            ended_count++;
        }
    }
    mutex_unlock(&holds->mutex);
    for (; ended_count > 0; ended_count--) txns_resume(holds->txns);
}

static void run(void *context) {
    struct holds *holds = context;
    end_granted(holds, clock_now_ms(holds->session->host.clock));
}

/* Asks each of the hold's brokers, and gives the epoch under which each shard is served, or -1. */
static bool ask_all(struct holds *holds, const struct hold *hold, enum peer_kind kind,
                    int64_t *epochs, struct error *err) {
    AUTO(arena) arena = {0};
    size_t count = hold->sessions.count;
    struct peer_call *calls = ARENA_ARRAY(&arena, struct peer_call, count);
    struct peer_numbers *replies = ARENA_ARRAY(&arena, struct peer_numbers, count);
    struct peer_numbers request = {(int32_t)(hold->number & INT32_MAX)};
    for (size_t i = 0; i < count; i++) {
        calls[i] = (struct peer_call){kind, hold->sessions.items[i], &request, &replies[i]};
    }
    if (!peers_call_all(holds->peers, calls, count, &arena, err)) return false;
    for (size_t shard = 0; shard < hold->epochs.count; shard++) {
        epochs[shard] = -1;
        for (size_t i = 0; i < count; i++) {
            if (shard < replies[i].values.count) {
                epochs[shard] = MAX(epochs[shard], replies[i].values.items[shard]);
            }
        }
    }
    return true;
}

static void free_hold(struct hold *hold) {
    ARRAY_DEINIT(&hold->sessions);
    ARRAY_DEINIT(&hold->epochs);
    mem_free(hold);
}

/* Frees it. */
static bool end_hold(struct holds *holds, struct hold *hold, struct error *err) {
    AUTO_FREE int64_t *epochs = mem_alloc_array(hold->epochs.count, sizeof *epochs);
    bool has_lasted = ask_all(holds, hold, PEER_RESUME, epochs, err);
    bool is_same = has_lasted && hold->epochs.count == (size_t)count_shards(holds);
    for (size_t i = 0; is_same && i < hold->epochs.count; i++) {
        is_same = epochs[i] == hold->epochs.items[i];
    }
    free_hold(hold);
    if (has_lasted && !is_same) {
        error_fill(err, ERR_UNAVAILABLE, "a transaction coordinator has moved meanwhile");
    }
    return is_same;
}

static bool try_take(struct holds *holds, uint64_t *number, struct error *err) {
    struct hold *hold = MEM_NEW(struct hold);
    mutex_lock(&holds->mutex);
    hold->number = ++holds->taken_count;
    mutex_unlock(&holds->mutex);
    for (int32_t left = count_shards(holds); left > 0; left--) ARRAY_PUSH(&hold->epochs);
    AUTO(arena) arena = {0};
    struct nodes nodes = layout_nodes(&holds->session->layout, &arena);
    ARRAY_EACH(node, &nodes) {
        bool may_serve = node->standing != STANDING_SEALED && node->standing != STANDING_STARTING;
        if (may_serve && hold->epochs.count > 0) *ARRAY_PUSH(&hold->sessions) = node->session;
    }
    bool is_held = ask_all(holds, hold, PEER_HOLD, hold->epochs.items, err);
    ARRAY_EACH(epoch, &hold->epochs) {
        if (is_held && *epoch < 0) {
            is_held = error_set(err, ERR_UNAVAILABLE, "a transaction coordinator is moving");
        }
    }
    if (!is_held) {
        (void)end_hold(holds, hold, &(struct error){0});
        return false;
    }
    *number = hold->number;
    LOCK_SCOPE(&holds->mutex);
    *ARRAY_PUSH(&holds->taken) = hold;
    return true;
}

bool holds_take(struct holds *holds, uint64_t *number, struct error *err) {
    struct clock *clock = holds->session->host.clock;
    int64_t end_ms = clock_now_ms(clock) + PATIENCE_MS;
    while (!try_take(holds, number, err)) {
        if (peers_are_interrupted(holds->peers) || clock_now_ms(clock) >= end_ms) return false;
        clock_sleep_us(clock, RETRY_US);
    }
    return true;
}

bool holds_release(struct holds *holds, uint64_t number, struct error *err) {
    mutex_lock(&holds->mutex);
    size_t index = 0;
    while (holds->taken.items[index]->number != number) index++;
    struct hold *hold = holds->taken.items[index];
    ARRAY_REMOVE(&holds->taken, index, 1);
    mutex_unlock(&holds->mutex);
    return end_hold(holds, hold, err);
}

void holds_init(struct holds *holds, struct peers *peers) {
    *holds = (struct holds){peers->session, peers};
    mutex_init(&holds->mutex, RANK_BLOB);
    job_init_on_worker(&holds->job, peers->session->host, run, holds);
}

void holds_open(struct holds *holds, struct topics *topics, struct txns *txns) {
    holds->topics = topics;
    holds->txns = txns;
    peers_serve(holds->peers, PEER_HOLD, serve_hold, holds);
    peers_serve(holds->peers, PEER_RESUME, serve_resume, holds);
}

void holds_stop(struct holds *holds) {
    wait_for_stop(&holds->job);
    end_granted(holds, INT64_MAX);
}

void holds_deinit(struct holds *holds) {
    CHECK(holds->taken.count == 0);
    ARRAY_DEINIT(&holds->granted);
    ARRAY_DEINIT(&holds->taken);
    job_deinit(&holds->job);
    mutex_deinit(&holds->mutex);
}
