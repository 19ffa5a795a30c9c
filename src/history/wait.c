#include "history/wait.h"

#include "catalog/catalog.h"
#include "store/stored_log.h"
#include "txn/coordinator.h"

enum { POLL_US_MIN = 50, POLL_US_MAX = 2000, TXNS_PATIENCE_MS = 5000 };

static void note_run(struct task *task) {
    CONTAINER_OF(task, struct wait, task)->has_run = true;
}

struct task *wait_task(struct wait *wait) {
    wait->task = task_on(0, note_run);
    wait->has_run = false;
    return &wait->task;
}

void wait_for(struct wait *wait, struct clock *clock) {
    for (int64_t us = POLL_US_MIN; !wait->has_run; us = MIN(us + us / 2, POLL_US_MAX)) {
        clock_sleep_us(clock, us);
    }
}

void wait_for_sync(struct store *store) {
    struct wait wait;
    store_sync(store, wait_task(&wait));
    wait_for(&wait, store_host(store).clock);
}

void wait_for_turn(struct topics *topics, struct clock *clock) {
    struct wait wait;
    struct budget_claim claim;
    catalog_take_turn(topics_catalog(topics), &claim, wait_task(&wait));
    wait_for(&wait, clock);
}

static enum error_code code_of(const struct topic_change *change) {
    switch (change->error) {
    case KAFKA_TOPIC_ALREADY_EXISTS:
    case KAFKA_DUPLICATE_RESOURCE: return ERR_EXISTS;
    case KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
    case KAFKA_UNKNOWN_TOPIC_ID:
    case KAFKA_RESOURCE_NOT_FOUND: return ERR_NOT_FOUND;
    case KAFKA_POLICY_VIOLATION: return ERR_LIMIT;
    case KAFKA_NOT_CONTROLLER: return ERR_STOPPING;
    case KAFKA_STORAGE_ERROR: return change->storage_failure;
    default: return ERR_INVALID;
    }
}

bool wait_for_changes(struct topics *topics, struct clock *clock, struct topic_changes *changes,
                      struct error *err) {
    struct wait wait;
    changes->done = wait_task(&wait);
    topics_change(topics, changes);
    wait_for(&wait, clock);
    changes->done = NULL;
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) {
            return error_set(err, code_of(change), "%s", change->message);
        }
    }
    return true;
}

bool wait_for_txns(struct txns *txns, struct clock *clock, struct error *err) {
    int64_t end_ms = clock_now_ms(clock) + TXNS_PATIENCE_MS;
    txns_hold(txns);
    while (!txns_check_settled(txns, err)) {
        if (err->code != ERR_BUSY || clock_now_ms(clock) >= end_ms) {
            txns_resume(txns);
            err->code = ERR_UNAVAILABLE;
            return false;
        }
        clock_sleep_us(clock, POLL_US_MAX);
    }
    return true;
}
