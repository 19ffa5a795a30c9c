#include "cluster/adopter.h"

#include "base/logger.h"
#include "cluster/manifests.h"
#include "group/coordinator.h"
#include "partition/leadership.h"
#include "store/stored_log.h"

enum { BATCH_LOG_COUNT = 2000, RETRY_MS = 500 };

static bool adopt_one(struct adopter *adopter, const struct manifest *manifest, struct error *err) {
    AUTO(partition) *partition = partition_find(adopter->store, manifest->log_id);
    if (partition == NULL) return true;
    struct log_state state;
    if (!manifest_decode(manifest, store_blobs(adopter->store), &state, err)) return false;
    partition_adopt(partition, &state, manifest->owner.epoch);
    adopter->adopted_count++;
    return true;
}

/* Each was away before its owner is read. Only this job ends that, so the owner cannot be stale. */
static bool adopt(struct adopter *adopter, struct manifests *manifests, struct error *err) {
    if (!manifests_locate(manifests, adopter->session, err)) return false;
    size_t count = 0;
    ARRAY_EACH(each, manifests) {
        if (each->owner.session == adopter->session->number) manifests->items[count++] = *each;
    }
    manifests->count = count;
    bool has_worked = manifests_get(manifests, adopter->session, err);
    ARRAY_EACH(each, manifests) {
        if (each->pack.session == 0 || !bytes_is_null(each->image)) {
            has_worked &= adopt_one(adopter, each, err);
        }
    }
    return has_worked;
}

/* False if it must be tried again. */
static bool abort_restored_in(struct adopter *adopter, const struct topic *topic, int32_t index) {
    struct session *session = adopter->session;
    struct log_bounds bounds = partition_bounds(topic->partitions[index]);
    if (bounds.is_away || bounds.stable == bounds.end) return true;
    int64_t first_id = (int64_t)store_first_id((uint32_t)session->facts.first_session);
    struct producer_states producers = {0};
    partition_list_producers(topic->partitions[index], &producers);
    bool is_done = true;
    ARRAY_EACH(producer, &producers) {
        if (producer->txn_first_offset < 0 || producer->id >= first_id) continue;
        struct marker marker = {MARKER_ABORT, producer->id, producer->epoch,
                                MAX(producer->coordinator_epoch, 0),
                                clock_wall_ms(session->host.clock)};
        struct txn_partition target = {bytes_of(topic->name), index};
        is_done &= txn_service_mark(adopter->txns, target, &marker) == KAFKA_NONE;
    }
    ARRAY_DEINIT(&producers);
    return is_done;
}

/* The transactions that were open in a restore point have no coordinator. */
static bool abort_restored(struct adopter *adopter) {
    if (adopter->session->facts.restored_wall_ms == 0) return true;
    AUTO(topic_list) topics = topics_list(adopter->topics);
    bool is_done = true;
    ARRAY_EACH(topic, &topics) {
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            is_done &= abort_restored_in(adopter, *topic, i);
        }
    }
    return is_done;
}

static bool is_away(struct adopter *adopter, uint64_t log_id, bool *must_retry) {
    AUTO(partition) *partition = partition_find(adopter->store, log_id);
    enum presence presence = partition == NULL ? PRESENCE_DROPPED : partition_presence(partition);
    /* Another run sees that it has worked, or that the log has gone. */
    *must_retry |= presence != PRESENCE_LED;
    return presence == PRESENCE_AWAY;
}

static void run(void *context) {
    struct adopter *adopter = context;
    struct session *session = adopter->session;
    AUTO(owned_logs) logs = layout_logs(&session->layout, session->number);
    bool must_retry = false;
    struct error failure = {0};
    for (size_t next = 0; next < logs.count && !session->is_lost;) {
        AUTO(manifests) manifests = {0};
        for (; next < logs.count && manifests.count < BATCH_LOG_COUNT; next++) {
            uint64_t id = logs.items[next].log_id;
            if (is_away(adopter, id, &must_retry)) ARRAY_PUSH(&manifests)->log_id = id;
        }
        struct error err;
        if (!adopt(adopter, &manifests, &err)) failure = err;
    }
    bool is_failing = failure.code != ERR_NONE;
    if (!atomic_exchange(&adopter->is_failing, is_failing) && is_failing) {
        logger_error("cannot take over some partitions yet: %s", failure.text);
    }
    groups_prepare(adopter->groups);
    txn_service_prepare(adopter->txns);
    must_retry |= !abort_restored(adopter);
    if (must_retry && !session->is_lost) {
        job_request_at(&adopter->job, clock_now_us(session->host.clock) + RETRY_MS * 1000);
    }
}

void adopter_init(struct adopter *adopter, struct session *session) {
    *adopter = (struct adopter){session};
    job_init_on_worker(&adopter->job, session->host, run, adopter);
}

void adopter_deinit(struct adopter *adopter) {
    job_deinit(&adopter->job);
}
