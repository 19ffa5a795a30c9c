#include "os/budget.h"

void budget_init(struct budget *budget, struct executor *executor, size_t limit_bytes) {
    *budget = (struct budget){.executor = executor, .limit_bytes = limit_bytes};
    mutex_init(&budget->mutex, RANK_BUDGET);
}

void budget_deinit(struct budget *budget) {
    CHECK(budget->used_bytes == 0 && budget->claims.count == 0);
    mutex_deinit(&budget->mutex);
}

static size_t free_bytes_locked(const struct budget *budget) {
    return budget->limit_bytes - MIN(budget->used_bytes, budget->limit_bytes);
}

static bool take_locked(struct budget *budget, size_t bytes) {
    if (budget->used_bytes > 0 && bytes > free_bytes_locked(budget)) return false;
    budget->used_bytes += bytes;
    return true;
}

static void grant_claims_locked(struct budget *budget) {
    struct list granted = {0};
    LIST_EACH(link, &budget->claims) {
        struct budget_claim *claim = CONTAINER_OF(link, struct budget_claim, link);
        if (!take_locked(budget, claim->bytes)) break;
        list_remove(&budget->claims, link);
        list_append(&granted, &claim->granted->link);
    }
    executor_post_all(budget->executor, &granted);
}

bool budget_acquire(struct budget *budget, struct budget_claim *claim) {
    LOCK_SCOPE(&budget->mutex);
    if (budget->claims.count == 0 && take_locked(budget, claim->bytes)) return true;
    list_append(&budget->claims, &claim->link);
    return false;
}

bool budget_cancel(struct budget *budget, struct budget_claim *claim) {
    LOCK_SCOPE(&budget->mutex);
    if (!claim->link.is_listed) return false;
    list_remove(&budget->claims, &claim->link);
    grant_claims_locked(budget);
    return true;
}

size_t budget_acquire_share(struct budget *budget, size_t bytes_max, size_t divisor) {
    LOCK_SCOPE(&budget->mutex);
    if (budget->claims.count > 0) return 0;
    size_t bytes = MIN(bytes_max, free_bytes_locked(budget) / divisor);
    budget->used_bytes += bytes;
    return bytes;
}

void budget_charge(struct budget *budget, size_t bytes) {
    LOCK_SCOPE(&budget->mutex);
    budget->used_bytes += bytes;
}

void budget_release(struct budget *budget, size_t bytes) {
    if (bytes == 0) return;
    LOCK_SCOPE(&budget->mutex);
    CHECK(bytes <= budget->used_bytes);
    budget->used_bytes -= bytes;
    grant_claims_locked(budget);
}

size_t budget_used_bytes(struct budget *budget) {
    LOCK_SCOPE(&budget->mutex);
    return budget->used_bytes;
}

bool budget_has_waiters(struct budget *budget) {
    LOCK_SCOPE(&budget->mutex);
    return budget->claims.count > 0;
}

bool budget_is_starved(struct budget *budget, int64_t since_us) {
    LOCK_SCOPE(&budget->mutex);
    if (budget->claims.first == NULL) return false;
    int64_t made_us = CONTAINER_OF(budget->claims.first, struct budget_claim, link)->since_us;
    return made_us != 0 && made_us <= since_us;
}
