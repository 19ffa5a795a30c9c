#include "partition/internal.h"
#include "partition/watch.h"

enum {
    REFUSAL_COUNT_MAX = 1024,
    GAP_GRACE_MS = 10000,
    /* Past the limit on producers too, so that one topic's flood does not stop the others. */
    ASSURED_PRODUCER_COUNT = 32,
};

/* A change that is accepted and not yet durable. */
struct pending {
    struct log_entry entry;
    struct partition *partition; /* Owned reference, as is the entry's body. */
    struct view view;            /* It also keeps the entry's blob. */
    struct task *durable;
};

static void count_producers_locked(struct partition *partition) {
    const struct stored_log *log = partition->log;
    int64_t count =
        partition_is_led_locked(partition) ? (int64_t)producers_count(&log->state.producers) : 0;
    if (count == partition->producer_count) return;
    store_count_producers(log->store, count - partition->producer_count);
    partition->producer_count = count;
}

static struct partition *partition_new(struct stored_log *log, uint64_t settling_ticket) {
    struct partition *partition = MEM_NEW(struct partition);
    refcount_init(&partition->refs);
    partition->log = log;
    partition->settling_ticket = settling_ticket;
    LOCK_SCOPE(&log->mutex);
    log->partition = partition;
    int32_t epoch = log_state_epoch(&log->state);
    partition->published =
        log->is_away ? (struct view){{.leader_epoch = epoch, .is_away = true}, version_new(epoch)}
                     : log_state_view(&log->state);
    partition->summary_bounds = partition->published.bounds;
    count_producers_locked(partition);
    return partition;
}

struct partition *partition_create(struct store *store) {
    return partition_new(stored_log_create(store), 0);
}

struct partition *partition_install(struct store *store, struct log_state *state) {
    return partition_new(stored_log_install(store, state), 0);
}

bool partition_open(struct store *store, uint64_t log_id, struct partition **out,
                    struct error *err) {
    struct stored_log *log = stored_log_claim(store, log_id);
    if (log == NULL) {
        return error_set(err, ERR_DAMAGED, "log %" PRIu64 " is in neither checkpoint nor journal",
                         log_id);
    }
    *out = partition_new(log, 0);
    return true;
}

struct partition *partition_ref(struct partition *partition) {
    refcount_add(&partition->refs);
    return partition;
}

void partition_unref(struct partition *partition) {
    if (partition == NULL || !refcount_drop(&partition->refs)) return;
    mutex_lock(&partition->log->mutex);
    if (partition->log->partition == partition) partition->log->partition = NULL;
    mutex_unlock(&partition->log->mutex);
    view_deinit(&partition->published);
    ARRAY_DEINIT(&partition->refusals);
    stored_log_unref(partition->log);
    mem_free(partition);
}

/* The bounds stay, so that a reader that has not seen a drop yet finds nothing amiss. */
struct view partition_close_locked(struct partition *partition) {
    struct view retired = partition->published;
    count_producers_locked(partition);
    partition->published = (struct view){retired.bounds, version_new(retired.bounds.leader_epoch)};
    partition->published.bounds.is_away = partition->log->is_away;
    if (!retired.bounds.is_away) partition->summary_bounds = partition->published.bounds;
    struct list wake = {0};
    watches_fire_locked(&partition->watches, &wake);
    executor_post_all(store_host(partition->log->store).executor, &wake);
    return retired;
}

void partition_drop(struct partition *partition) {
    AUTO(view) retired = {0};
    LOCK_SCOPE(&partition->log->mutex);
    if (partition->is_dropped) return;
    stored_log_drop_locked(partition->log);
    partition->is_dropped = true;
    retired = partition_close_locked(partition);
}

uint64_t partition_log_id(const struct partition *partition) {
    return partition->log->id;
}

struct store *partition_store(const struct partition *partition) {
    return partition->log->store;
}

bool partition_is_dropped(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    return partition->is_dropped;
}

struct view partition_view(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    return view_copy(&partition->published);
}

struct log_bounds partition_bounds(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    return partition->published.bounds.is_away ? partition->summary_bounds
                                               : partition->published.bounds;
}

void watch_start(struct watch *watch, struct watch_set *set, struct partition *partition) {
    CHECK(watch->partition == NULL);
    watch->set = set;
    watch->partition = partition_ref(partition);
    LOCK_SCOPE(&partition->log->mutex);
    list_append(&partition->watches, &watch->partition_link);
}

void watch_stop(struct watch *watch) {
    AUTO(partition) *partition = TAKE(watch->partition);
    if (partition == NULL) return;
    LOCK_SCOPE(&partition->log->mutex);
    list_remove(&partition->watches, &watch->partition_link);
    watch_forget_change(watch);
}

static void publish(struct journal_entry *entry, struct list *wake) {
    struct pending *pending = CONTAINER_OF(entry, struct pending, entry.journal);
    struct partition *partition = pending->partition;
    mutex_lock(&partition->log->mutex);
    if (partition_is_led_locked(partition)) {
        struct view retired = partition->published;
        partition->published = pending->view;
        pending->view = retired;
        watches_fire_locked(&partition->watches, wake);
    }
    mutex_unlock(&partition->log->mutex);

    if (pending->durable != NULL) list_append(wake, &pending->durable->link);
    view_deinit(&pending->view);
    chunk_unref(entry->body);
    partition_unref(partition);
    mem_free(pending);
}

static void accept_locked(struct partition *partition, struct change *change, struct chunk *body,
                          struct task *durable) {
    struct pending *pending = MEM_NEW(struct pending);
    pending->entry.journal.complete = publish;
    pending->partition = partition_ref(partition);
    pending->durable = durable;
    change->log_id = partition->log->id;
    stored_log_change_locked(partition->log, change, body == NULL ? NULL : chunk_ref(body),
                             &pending->entry);
    count_producers_locked(partition);
    pending->view = log_state_view(&partition->log->state);
}

/* For a call that changes nothing, but whose answer rests on what was accepted before it. */
static void await_accepted_locked(struct partition *partition, struct task *durable) {
    if (durable != NULL) store_await(partition->log->store, durable);
}

static struct refusal *find_refusal_locked(struct partition *partition, int64_t producer_id) {
    ARRAY_EACH(refusal, &partition->refusals) {
        if (refusal->producer_id == producer_id) return refusal;
    }
    return NULL;
}

static bool follows_refusal(const struct refusal *refusal, const struct batch_header *header) {
    return refusal != NULL && refusal->producer_epoch == header->producer_epoch &&
           refusal->base_sequence < header->base_sequence;
}

static int64_t now_ms(const struct partition *partition) {
    return clock_now_ms(store_host(partition->log->store).clock);
}

void partition_begin_gap_grace_locked(struct partition *partition) {
    partition->gap_grace_end_ms = now_ms(partition) + GAP_GRACE_MS;
}

/* Its first batch may have gone to the former leader, and could never be stored after this one. */
static bool may_overtake_locked(const struct partition *partition,
                                const struct batch_header *header) {
    return partition->gap_grace_end_ms != 0 && header->producer_id >= 0 &&
           header->base_sequence > 0 && now_ms(partition) < partition->gap_grace_end_ms &&
           producers_find(&partition->log->state.producers, header->producer_id) == NULL;
}

/* Also while the log is away, since it may come before the producer's next batch does. */
static void note_refusal_locked(struct partition *partition, const struct batch_header *header) {
    if (header->producer_id < 0 || header->base_sequence < 0 || partition->is_dropped) return;
    if (store_is_shared(partition->log->store)) partition_begin_gap_grace_locked(partition);
    if (producers_find(&partition->log->state.producers, header->producer_id) != NULL) return;
    struct refusal *refusal = find_refusal_locked(partition, header->producer_id);
    if (follows_refusal(refusal, header)) return;
    if (refusal == NULL) {
        if (partition->refusals.count == REFUSAL_COUNT_MAX) {
            ARRAY_REMOVE(&partition->refusals, 0, 1);
        }
        refusal = ARRAY_PUSH(&partition->refusals);
    }
    *refusal = (struct refusal){header->producer_id, header->producer_epoch, header->base_sequence};
}

void partition_note_refusal(struct partition *partition, const struct batch_header *header) {
    LOCK_SCOPE(&partition->log->mutex);
    note_refusal_locked(partition, header);
}

static void forget_refusal_locked(struct partition *partition, int64_t producer_id) {
    struct refusal *refusal = find_refusal_locked(partition, producer_id);
    if (refusal == NULL) return;
    ARRAY_REMOVE(&partition->refusals, (size_t)(refusal - partition->refusals.items), 1);
    if (partition->refusals.count == 0) ARRAY_DEINIT(&partition->refusals);
}

static bool has_room_for_locked(const struct partition *partition, int64_t producer_id,
                                int64_t count_max) {
    return producer_id < 0 || count_max == 0 ||
           partition->producer_count < ASSURED_PRODUCER_COUNT ||
           store_producer_count(partition->log->store) < count_max ||
           producers_find(&partition->log->state.producers, producer_id) != NULL;
}

static enum kafka_error check_append_locked(struct partition *partition,
                                            const struct append *append,
                                            const struct change *change) {
    const struct producers *producers = &partition->log->state.producers;
    const struct batch_header *header = &change->header;
    enum kafka_error refused =
        producers_check(producers, header, &change->marker, append->sequence_rule);
    if (refused != KAFKA_NONE || append->source == APPEND_BROKER) return refused;

    if (header->attributes & BATCH_TRANSACTIONAL) {
        const struct producer_state *producer = producers_find(producers, header->producer_id);
        if (producer != NULL && producer->marker_offset >= append->txn_guard) {
            return KAFKA_INVALID_TXN_STATE;
        }
    }
    if (follows_refusal(find_refusal_locked(partition, header->producer_id), header) ||
        may_overtake_locked(partition, header)) {
        return KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
    }
    bool has_room = has_room_for_locked(partition, header->producer_id, append->producer_count_max);
    if (has_room && store_admit(partition->log->store, header->size)) return KAFKA_NONE;
    note_refusal_locked(partition, header);
    return has_room ? KAFKA_STORAGE_ERROR : KAFKA_POLICY_VIOLATION;
}

static void place_and_accept_locked(struct partition *partition, const struct append *append,
                                    struct change *change, struct task *durable) {
    const struct log_state *state = &partition->log->state;
    change->header.base_offset = state->offsets.end;
    change->header.leader_epoch = log_state_epoch(state);
    batch_stamp(append->batch->data, change->header.base_offset, change->header.leader_epoch);

    AUTO(blob_handle) *fresh = NULL;
    if (log_state_must_roll(state, &change->header, change->wall_ms, append->segment_bytes,
                            append->segment_ms)) {
        change->blob = fresh = store_new_blob(partition->log->store);
    } else {
        change->blob = state->active.blob;
        change->index_choice = extent_choose_index(&state->active, &state->tip, change->wall_ms);
        /* A read begins at an index entry, and a start does not check what the file still holds. */
        if (!partition->has_appended && state->active.end_pos > BLOB_HEADER_BYTES) {
            change->index_choice = INDEX_ADD;
        }
    }
    partition->has_appended = true;
    accept_locked(partition, change, append->batch, durable);
}

enum kafka_error partition_append(struct partition *partition, const struct append *append,
                                  struct task *durable, struct appended *out) {
    struct change change = {
        .kind = CHANGE_APPEND,
        .wall_ms = clock_wall_ms(store_host(partition->log->store).clock),
    };
    struct error err;
    CHECK(change_set_batch(&change, chunk_bytes(append->batch), &err));

    LOCK_SCOPE(&partition->log->mutex);
    if (!partition_is_led_locked(partition)) {
        note_refusal_locked(partition, &change.header);
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    }
    const struct log_state *state = &partition->log->state;
    int64_t start = partition->published.bounds.start;
    const struct producer_batch *original =
        append->sequence_rule == SEQUENCE_NONE
            ? NULL
            : producers_find_duplicate(&state->producers, &change.header);
    if (original != NULL) {
        *out = (struct appended){original->base_offset, original->max_timestamp, start};
        await_accepted_locked(partition, durable);
        return KAFKA_NONE;
    }
    enum kafka_error refused = check_append_locked(partition, append, &change);
    /* Told of a gap, librdkafka raises its epoch for all partitions, and so doubles the batches
     * whose replies it has lost. That is likely just when partitions move. */
    if (refused == KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER &&
        now_ms(partition) < partition->gap_grace_end_ms) {
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    }
    if (refused != KAFKA_NONE) return refused;
    forget_refusal_locked(partition, change.header.producer_id);
    *out = (struct appended){state->offsets.end, change.header.max_timestamp, start};
    place_and_accept_locked(partition, append, &change, durable);
    return KAFKA_NONE;
}

struct txn_guard partition_guard_txn(struct partition *partition, int64_t producer_id,
                                     int16_t producer_epoch) {
    LOCK_SCOPE(&partition->log->mutex);
    const struct log_state *state = &partition->log->state;
    const struct producer_state *producer = producers_find(&state->producers, producer_id);
    return (struct txn_guard){
        .is_open = producer != NULL && producer->epoch == producer_epoch &&
                   producer->txn_first_offset >= 0,
        .is_stale = producer != NULL && producer->epoch > producer_epoch,
        .is_away = partition->log->is_away,
        .guard = state->offsets.end,
        .marker_offset = producer != NULL ? producer->marker_offset : -1,
        .coordinator_epoch = producer != NULL ? MAX(producer->coordinator_epoch, 0) : 0,
    };
}

void partition_list_producers(struct partition *partition, struct producer_states *out) {
    LOCK_SCOPE(&partition->log->mutex);
    if (partition_is_led_locked(partition)) producers_list(&partition->log->state.producers, out);
}

void partition_expire_producers(struct partition *partition, int64_t wall_ms) {
    LOCK_SCOPE(&partition->log->mutex);
    if (!partition_is_led_locked(partition)) return;
    if (!producers_any_idle(&partition->log->state.producers, wall_ms)) return;
    struct change change = {.kind = CHANGE_EXPIRE_PRODUCERS, .wall_ms = wall_ms};
    accept_locked(partition, &change, NULL, NULL);
}

enum kafka_error partition_trim(struct partition *partition, int64_t offset, struct task *durable) {
    LOCK_SCOPE(&partition->log->mutex);
    if (!partition_is_led_locked(partition)) return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (offset > partition->published.bounds.end) return KAFKA_OFFSET_OUT_OF_RANGE;
    if (offset <= partition->log->state.offsets.start) {
        await_accepted_locked(partition, durable);
    } else {
        accept_locked(partition, &(struct change){.kind = CHANGE_TRIM, .offset = offset}, NULL,
                      durable);
    }
    return KAFKA_NONE;
}

static bool check_live_locked(const struct partition *partition, struct error *err) {
    if (partition->is_dropped) return error_set(err, ERR_NOT_FOUND, "the partition is deleted");
    return !partition->log->is_away ||
           error_set(err, ERR_UNAVAILABLE, "the partition has moved to another broker");
}

void partition_roll_locked(struct partition *partition) {
    if (!partition_is_led_locked(partition) || partition->log->state.active.blob == NULL) return;
    accept_locked(partition, &(struct change){.kind = CHANGE_ROLL}, NULL, NULL);
}

void partition_roll(struct partition *partition, int64_t wall_ms) {
    LOCK_SCOPE(&partition->log->mutex);
    if (partition->log->state.origin.wall_ms < wall_ms) partition_roll_locked(partition);
}

bool partition_edit(struct partition *partition, const struct edit *edit, struct task *durable,
                    struct error *err) {
    AUTO(writer) encoded = {0};
    edit_encode(edit, &encoded);
    AUTO(chunk) *body = chunk_copy(store_tails(partition->log->store), writer_result(&encoded));
    struct change change = {.kind = CHANGE_EDIT, .edit = *edit};

    LOCK_SCOPE(&partition->log->mutex);
    if (!check_live_locked(partition, err)) return false;
    if (edit->is_compaction && partition->compaction_hold_count > 0) {
        return error_set(err, ERR_CONFLICT, "records are being removed from the log");
    }
    if (!log_state_check(&partition->log->state, &change, err)) return false;
    accept_locked(partition, &change, body, durable);
    return true;
}

struct partition *partition_hand_over(struct partition *partition) {
    partition_expire_producers(partition, INT64_MAX);
    AUTO(view) retired = {0};
    uint64_t settling_ticket = 0;
    {
        LOCK_SCOPE(&partition->log->mutex);
        CHECK(!partition->is_dropped);
        partition_roll_locked(partition);
        settling_ticket = stored_log_secure_edits_locked(partition->log);
        partition->is_dropped = true;
        retired = partition_close_locked(partition);
    }
    refcount_add(&partition->log->refs);
    return partition_new(partition->log, settling_ticket);
}

bool partition_copy(struct partition *partition, enum copy_mode mode, struct log_state *out,
                    struct error *err) {
    LOCK_SCOPE(&partition->log->mutex);
    if (!check_live_locked(partition, err)) return false;
    if (mode == COPY_AND_FREEZE) partition_roll_locked(partition);
    *out = log_state_copy(&partition->log->state);
    return true;
}

void partition_hold_compaction(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    partition->compaction_hold_count++;
}

void partition_release_compaction(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    CHECK(partition->compaction_hold_count > 0);
    partition->compaction_hold_count--;
}

bool partition_compaction_is_held(struct partition *partition) {
    LOCK_SCOPE(&partition->log->mutex);
    return partition->compaction_hold_count > 0;
}

bool partition_replace(struct partition *partition, const struct log_state *head,
                       enum replaced_start start, struct error *err) {
    AUTO(writer) encoded = {0};
    version_encode(head->version, &encoded);
    AUTO(chunk) *body = chunk_copy(store_tails(partition->log->store), writer_result(&encoded));
    struct change change = {
        .kind = CHANGE_REPLACE,
        .offset = start == START_REPLACED ? head->offsets.start : -1,
        .head = head->version,
        .head_end = head->offsets.end,
    };
    LOCK_SCOPE(&partition->log->mutex);
    if (!check_live_locked(partition, err)) return false;
    if (!log_state_check(&partition->log->state, &change, err)) return false;
    accept_locked(partition, &change, body, NULL);
    return true;
}

void partition_abort_open(struct partition *partition) {
    struct store *store = partition->log->store;
    struct producer_states producers = {0};
    partition_list_producers(partition, &producers);
    ARRAY_EACH(producer, &producers) {
        if (producer->txn_first_offset < 0) continue;
        AUTO(writer) batch = {0};
        batch_marker_write(&(struct marker){MARKER_ABORT, producer->id, producer->epoch,
                                            MAX(producer->coordinator_epoch, 0),
                                            clock_wall_ms(store_host(store).clock)},
                           &batch);
        AUTO(chunk) *chunk = chunk_copy(store_tails(store), writer_result(&batch));
        struct append append = {chunk, APPEND_BROKER, SEQUENCE_NONE, INT64_MAX, INT64_MAX};
        partition_append(partition, &append, NULL, &(struct appended){0});
    }
    ARRAY_DEINIT(&producers);
}
