#include "group/assignor.h"

#include <stdlib.h>

static const char *const names[] = {
    [ASSIGNOR_UNIFORM] = "uniform", [ASSIGNOR_RANGE] = "range", [ASSIGNOR_UNSET] = NULL};

const char *assignor_name(enum group_assignor assignor) {
    return names[assignor];
}

enum group_assignor assignor_find(struct bytes name) {
    for (enum group_assignor each = 0; each < ASSIGNOR_UNSET; each++) {
        if (bytes_equal(name, bytes_of(names[each]))) return each;
    }
    return ASSIGNOR_UNSET;
}

enum group_assignor assignor_vote(const struct group *group) {
    size_t votes[ASSIGNOR_UNSET + 1] = {0};
    MAP_EACH(member, group->members) votes[member->assignor]++;
    return votes[ASSIGNOR_RANGE] > votes[ASSIGNOR_UNIFORM] ? ASSIGNOR_RANGE : ASSIGNOR_UNIFORM;
}

struct seat {
    const struct member *member;
    struct partition_set *share; /* Unsorted until the end. */
    bool is_stuck;               /* None of its partitions can move now. */
};

struct pool {
    struct uuid topic_id;
    int32_t partition_count;
    bool *is_taken;
    ARRAY(struct seat *) seats; /* Those that subscribe. */
    struct seat *lightest;      /* As of `lightest_turn`. */
    uint64_t lightest_turn;
    UT_hash_handle hh;
};

struct plan {
    struct seat *seats;
    size_t seat_count;
    struct pool *pools;
    uint64_t turn; /* Rises whenever a share changes. */
};

static struct pool *find_pool(const struct plan *plan, struct uuid topic_id) {
    struct pool *pool = NULL;
    MAP_FIND(plan->pools, &topic_id, pool);
    return pool;
}

static void add_seat(struct plan *plan, struct seat *seat, struct arena *arena) {
    ARRAY_EACH(topic, &seat->member->topics) {
        struct pool *pool = find_pool(plan, topic->id);
        if (pool == NULL) {
            pool = ARENA_NEW(arena, struct pool);
            pool->topic_id = topic->id;
            MAP_ADD(plan->pools, topic_id, pool);
        }
        pool->partition_count = MAX(pool->partition_count, topic->partition_count);
        *ARRAY_PUSH(&pool->seats) = seat;
    }
}

static struct seat *lightest_seat(const struct plan *plan, struct pool *pool) {
    if (pool->lightest != NULL && pool->lightest_turn == plan->turn) return pool->lightest;
    pool->lightest = pool->seats.items[0];
    pool->lightest_turn = plan->turn;
    ARRAY_EACH(seat, &pool->seats) {
        if ((*seat)->share->count < pool->lightest->share->count) pool->lightest = *seat;
    }
    return pool->lightest;
}

static void give(struct plan *plan, struct seat *seat, struct uuid topic_id, int32_t index) {
    partition_set_push(seat->share, topic_id, &index, 1);
    plan->turn++;
}

static void keep_old_target(struct plan *plan, struct seat *seat) {
    const struct topic_set *topics = &seat->member->topics;
    size_t i = 0; /* Both lists are in the order of topic ids. */
    ARRAY_EACH(key, &seat->member->target) {
        while (i < topics->count &&
               memcmp(&topics->items[i].id, &key->topic_id, sizeof key->topic_id) < 0) {
            i++;
        }
        if (i == topics->count || !uuid_equal(topics->items[i].id, key->topic_id)) continue;
        struct pool *pool = find_pool(plan, key->topic_id);
        CHECK(pool != NULL);
        if (key->index < 0 || key->index >= pool->partition_count) continue;
        if (pool->is_taken[key->index]) continue;
        pool->is_taken[key->index] = true;
        give(plan, seat, key->topic_id, key->index);
    }
}

/* From the end, where the partitions are that the member has only just been given. */
static bool shed_one(struct plan *plan, struct seat *seat) {
    for (size_t i = seat->share->count; i-- > 0;) {
        struct partition_key key = seat->share->items[i];
        struct pool *pool = find_pool(plan, key.topic_id);
        CHECK(pool != NULL);
        struct seat *taker = lightest_seat(plan, pool);
        if (taker->share->count + 2 > seat->share->count) continue;
        ARRAY_REMOVE(seat->share, i, 1);
        give(plan, taker, key.topic_id, key.index);
        return true;
    }
    return false;
}

/* Always takes from the heaviest, so that no member both gains and loses if it need not. */
static void level(struct plan *plan) {
    for (uint64_t first_turn = 0; first_turn != plan->turn;) {
        first_turn = plan->turn;
        for (size_t i = 0; i < plan->seat_count; i++) plan->seats[i].is_stuck = false;
        for (;;) {
            struct seat *heaviest = NULL;
            for (struct seat *seat = plan->seats; seat < plan->seats + plan->seat_count; seat++) {
                if (seat->is_stuck) continue;
                if (heaviest == NULL || seat->share->count > heaviest->share->count) {
                    heaviest = seat;
                }
            }
            if (heaviest == NULL || heaviest->share->count < 2) break;
            heaviest->is_stuck = !shed_one(plan, heaviest);
        }
    }
}

static int compare_pools(const struct pool *a, const struct pool *b) {
    return (a->seats.count > b->seats.count) - (a->seats.count < b->seats.count);
}

static void assign_uniform(struct plan *plan, struct arena *arena) {
    /* Topics that few members can take are placed first. */
    HASH_SORT(plan->pools, compare_pools);
    MAP_EACH(pool, plan->pools) {
        pool->is_taken = ARENA_ARRAY(arena, bool, (size_t)pool->partition_count);
    }
    for (size_t i = 0; i < plan->seat_count; i++) keep_old_target(plan, &plan->seats[i]);
    MAP_EACH(pool, plan->pools) {
        for (int32_t index = 0; index < pool->partition_count; index++) {
            if (!pool->is_taken[index]) {
                give(plan, lightest_seat(plan, pool), pool->topic_id, index);
            }
        }
    }
    level(plan);
}

/* Static members come first, by instance, so that they keep their ranges over a restart. */
static int compare_seats(const void *left, const void *right) {
    const struct member *a = ((const struct seat *)left)->member;
    const struct member *b = ((const struct seat *)right)->member;
    int order = bytes_is_null(a->instance_id) - bytes_is_null(b->instance_id);
    if (order == 0) order = bytes_compare(a->instance_id, b->instance_id);
    return order != 0 ? order : bytes_compare(a->id, b->id);
}

static void assign_ranges(struct plan *plan) {
    MAP_EACH(pool, plan->pools) {
        size_t least = (size_t)pool->partition_count / pool->seats.count;
        size_t spare = (size_t)pool->partition_count % pool->seats.count;
        int32_t index = 0;
        for (size_t i = 0; i < pool->seats.count; i++) {
            for (size_t j = 0; j < least + (i < spare); j++) {
                give(plan, pool->seats.items[i], pool->topic_id, index++);
            }
        }
    }
}

struct partition_set *assignor_run(enum group_assignor assignor, const struct group *group,
                                   struct arena *arena) {
    size_t count = group_member_count(group);
    struct partition_set *shares = ARENA_ARRAY(arena, struct partition_set, count);
    struct plan plan = {.seats = ARENA_ARRAY(arena, struct seat, count)};
    MAP_EACH(member, group->members) {
        plan.seats[plan.seat_count] = (struct seat){member, &shares[plan.seat_count]};
        plan.seat_count++;
    }
    qsort(plan.seats, count, sizeof *plan.seats, compare_seats);
    for (size_t i = 0; i < count; i++) add_seat(&plan, &plan.seats[i], arena);
    if (assignor == ASSIGNOR_RANGE) {
        assign_ranges(&plan);
    } else {
        assign_uniform(&plan, arena);
    }
    for (size_t i = 0; i < count; i++) partition_set_sort(&shares[i]);
    MAP_EACH(pool, plan.pools) ARRAY_DEINIT(&pool->seats);
    HASH_CLEAR(hh, plan.pools);
    return shares;
}
