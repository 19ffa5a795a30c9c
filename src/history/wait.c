#include "history/wait.h"

#include "catalog/catalog.h"
#include "store/stored_log.h"

void wait_for_sync(struct store *store) {
    struct wait wait;
    store_sync(store, wait_task(&wait));
    wait_for(&wait, store_host(store).clock);
}

void wait_for_turn(struct topics *topics, struct clock *clock) {
    wait_for_unit(&topics_catalog(topics)->turns, clock);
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
