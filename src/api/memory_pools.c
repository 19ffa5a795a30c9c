#include "api/memory_pools.h"

#include "base/metrics.h"
#include "wire/api_keys.h"

/* Fetches stay parked, so only those of a size that cannot fill the reserve may use it. */
enum { CONTROL_FETCH_BYTES_MAX = 4 * 1024 };

enum {
    LOGIN_POOL_BYTES = 16 * MIB,
    /* It counts twice, as a produce's records are copied once. */
    FRAME_EXCESS_BYTES_MAX = 24 * MIB,
};

void memory_pools_init(struct memory_pools *pools, struct executor *executor, size_t total_bytes) {
    size_t tenth = total_bytes / 10;
    budget_init(&pools->requests, executor, 3 * tenth);
    budget_init(&pools->tails, executor, 3 * tenth);
    budget_init(&pools->replies, executor, 3 * tenth);
    budget_init(&pools->control, executor, total_bytes - 9 * tenth);
    budget_init(&pools->logins, executor, LOGIN_POOL_BYTES);
}

void memory_pools_deinit(struct memory_pools *pools) {
    budget_deinit(&pools->requests);
    budget_deinit(&pools->tails);
    budget_deinit(&pools->replies);
    budget_deinit(&pools->control);
    budget_deinit(&pools->logins);
}

size_t memory_pools_frame_bytes_max(const struct memory_pools *pools) {
    return pools->requests.limit_bytes + FRAME_EXCESS_BYTES_MAX;
}

struct budget *memory_pools_for_frame(struct memory_pools *pools, int key, size_t size) {
    size_t small_bytes = key == API_FETCH ? CONTROL_FETCH_BYTES_MAX : MEMORY_CONTROL_ITEM_BYTES_MAX;
    return key == API_PRODUCE || size > small_bytes ? &pools->requests : &pools->control;
}

bool memory_pool_is_short(struct budget *pool) {
    return budget_has_waiters(pool) || budget_used_bytes(pool) > pool->limit_bytes / 8 * 7;
}

void memory_pools_write_metrics(struct memory_pools *pools, struct writer *page) {
    static const char *const names[] = {"requests", "tails", "replies", "control", "logins"};
    struct budget *all[] = {&pools->requests, &pools->tails, &pools->replies, &pools->control,
                            &pools->logins};
    metrics_describe(page, "varve_memory_used_bytes", METRIC_GAUGE, "Memory in use, by pool.");
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        metrics_sample(page, "varve_memory_used_bytes", METRIC_LABEL("pool", names[i]),
                       (double)budget_used_bytes(all[i]));
    }
    metrics_describe(page, "varve_memory_limit_bytes", METRIC_GAUGE, "The size of each pool.");
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        metrics_sample(page, "varve_memory_limit_bytes", METRIC_LABEL("pool", names[i]),
                       (double)all[i]->limit_bytes);
    }
}
