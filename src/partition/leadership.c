#include "partition/internal.h"

struct partition *partition_find(struct store *store, uint64_t log_id) {
    struct stored_log *log = stored_log_find(store, log_id);
    if (log == NULL) return NULL;
    mutex_lock(&log->mutex);
    struct partition *found = log->partition;
    if (found != NULL && !refcount_try_add(&found->refs)) found = NULL;
    mutex_unlock(&log->mutex);
    stored_log_unref(log);
    return found;
}

static enum presence presence_locked(const struct partition *partition) {
    if (partition->is_dropped) return PRESENCE_DROPPED;
    if (!partition->log->is_away) return PRESENCE_LED;
    return partition->log->is_leaving ? PRESENCE_LEAVING : PRESENCE_AWAY;
}

enum presence partition_presence(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    return presence_locked(partition);
}

bool partition_is_settled(const struct partition *partition) {
    return store_has_checkpointed(partition->log->store, partition->settling_ticket);
}

/* A producer that the log knows has had its retry accepted elsewhere. */
static void forget_overcome_refusals_locked(struct partition *partition) {
    for (size_t i = partition->refusals.count; i-- > 0;) {
        int64_t id = partition->refusals.items[i].producer_id;
        if (producers_find(&partition->log->state.producers, id) != NULL) {
            ARRAY_REMOVE(&partition->refusals, i, 1);
        }
    }
}

void partition_adopt(struct partition *partition, struct log_state *state, int32_t epoch) {
    AUTO(log_state) unused = TAKE(*state);
    AUTO(view) retired = {0};
    struct stored_log *log = partition->log;
    LOCK_SCOPE(&log->mutex);
    if (presence_locked(partition) != PRESENCE_AWAY) return;
    CHECK(unused.id == log->id && unused.active.blob == NULL);
    log_state_deinit(&log->state);
    log->state = TAKE(unused);
    log->state.applied_seq = 0; /* Its number was of another journal. */
    log_state_raise_epoch(&log->state, epoch);
    log->is_away = false;
    forget_overcome_refusals_locked(partition);
    partition_begin_gap_grace_locked(partition);
    retired = partition_close_locked(partition);
    view_deinit(&partition->published);
    partition->published = log_state_view(&log->state);
}

bool partition_leave(struct partition *partition) {
    AUTO(view) retired = {0};
    LOCK_SCOPE(&partition->log->mutex);
    if (!partition_is_led_locked(partition)) return false;
    partition_roll_locked(partition);
    partition->log->is_away = partition->log->is_leaving = true;
    retired = partition_close_locked(partition);
    return true;
}

/* This and the next go by the log, which may have been handed over to another partition since. */
void partition_forget(struct partition *partition) {
    AUTO(log_state) retired = {0};
    struct stored_log *log = partition->log;
    LOCK_SCOPE(&log->mutex);
    if (!TAKE(log->is_leaving) || log->is_dropped) return;
    retired = log->state;
    log_state_init(&log->state, log->id, log_state_epoch(&retired));
}

struct version *partition_seal(struct partition *partition, struct writer *out) {
    struct stored_log *log = partition->log;
    LOCK_SCOPE(&log->mutex);
    if (log->is_dropped || (log->is_away && !log->is_leaving)) return NULL;
    if (log->partition != NULL) partition_roll_locked(log->partition);
    CHECK(log->state.active.blob == NULL);
    log_state_encode(&log->state, out);
    return version_ref(log->state.version);
}

void partition_mirror(struct partition *partition, struct view *view) {
    AUTO(view) retired = TAKE(*view);
    LOCK_SCOPE(&partition->log->mutex);
    if (presence_locked(partition) != PRESENCE_AWAY) return;
    struct view shown = retired;
    retired = partition->published;
    partition->published = shown;
    partition->published.bounds.is_away = true;
}

void partition_summarize(struct partition *partition, struct log_bounds bounds,
                         struct footprint footprint) {
    LOCK_SCOPE(&partition->log->mutex);
    if (presence_locked(partition) != PRESENCE_AWAY) return;
    partition->summary = footprint;
    partition->summary_bounds = bounds;
    partition->summary_bounds.is_away = true;
}

void partition_drop_mirror(struct partition *partition) {
    AUTO(view) retired = {0};
    LOCK_SCOPE(&partition->log->mutex);
    if (presence_locked(partition) == PRESENCE_AWAY) retired = partition_close_locked(partition);
}

struct footprint partition_footprint(struct partition *partition) {
    AUTO(view) view = partition_view(partition);
    struct footprint sum = {0};
    if (!view.bounds.is_away) {
        footprint_add_view(&sum, &view);
        return sum;
    }
    LOCK_SCOPE(&partition->log->mutex);
    return partition->summary;
}
