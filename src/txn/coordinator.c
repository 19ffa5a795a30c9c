#include "txn/coordinator.h"

#include "base/crc32c.h"
#include "base/logger.h"
#include "base/map.h"
#include "base/metrics.h"
#include "os/job.h"

enum {
    RETRY_MS = 250,
    EXPIRIES_A_RUN_MAX = 1000,
    EXPIRY_PAUSE_MS = 10,
};

struct txn_entry {
    struct txns *owner;
    struct bytes id;
    struct txn txn;
    uint64_t seq;         /* The highest of its writes. */
    uint64_t ordered_seq; /* The highest that later writes are known to follow. */
    size_t marked_count;  /* Partitions that have the marker of the present decision. */
    int64_t deadline_ms;  /* Of an open transaction. */
    int64_t fresh_producer_id;
    size_t admitted_count;
    bool is_dropped; /* With its shard. It lasts only while something waits with it. */
    bool is_timed_out;
    bool is_stuck;   /* A write that no client asked for has failed. The job tries again. */
    bool is_waiting; /* The backend has `resume`, and may write `fresh_producer_id`. */
    struct task resume;
    struct list held; /* Of calls. */
    struct link link; /* In `unfinished` or `idle`, by the state. */
    UT_hash_handle hh;
};

enum phase { PHASE_LOADING, PHASE_SERVING, PHASE_FAILED };

struct shard_state {
    bool is_served;
    int32_t epoch; /* Under which it is served, or was last dropped. */
};

struct txns {
    struct txns_options options;
    struct job job; /* Timeouts, retries and expiry. */
    struct task job_stopped;
    struct mutex mutex; /* RANK_TXN. Guards the fields below, and the entries. */
    enum phase phase;
    bool is_divided;
    ARRAY(struct shard_state) shards; /* Empty until one is taken or dropped. */
    struct list early_calls;
    struct list start_waiters;
    struct txn_entry *entries;
    size_t weight; /* Of the entries, against id_count_max. */
    struct list unfinished;
    struct list idle; /* Least recently changed first. */
    int64_t job_due_ms;
    size_t hold_count;
    size_t pending_count; /* Entries that wait, and the job until it has stopped. */
    struct task *stopped;
    struct txn_call *caller; /* A call whose caller is still here to take the outcome. */
    uint64_t commit_count, abort_count, timeout_count;
};

static void advance_locked(struct txn_entry *entry);

static void wake_job_locked(struct txns *txns, int64_t due_ms) {
    if (due_ms >= txns->job_due_ms) return;
    txns->job_due_ms = due_ms;
    job_request_at(&txns->job, due_ms * 1000);
}

static struct list *list_for(struct txn_entry *entry) {
    return txn_is_unfinished(&entry->txn) ? &entry->owner->unfinished : &entry->owner->idle;
}

static struct txn_entry *find_locked(struct txns *txns, struct bytes id) {
    struct txn_entry *entry = NULL;
    if (id.size > 0) HASH_FIND(hh, txns->entries, id.data, id.size, entry);
    return entry;
}

/* A long id counts as several, so that the limit also bounds memory. */
static size_t weight_of(struct bytes id) {
    return 1 + id.size / 256;
}

static struct txn_entry *add_locked(struct txns *txns, struct bytes id) {
    struct txn_entry *entry = MEM_NEW(struct txn_entry);
    entry->owner = txns;
    entry->id = bytes_copy(id);
    entry->txn = txn_unused();
    entry->fresh_producer_id = -1;
    HASH_ADD_KEYPTR(hh, txns->entries, entry->id.data, entry->id.size, entry);
    txns->weight += weight_of(id);
    return entry;
}

static void free_entry(struct txn_entry *entry) {
    txn_deinit(&entry->txn);
    bytes_free(&entry->id);
    mem_free(entry);
}

static void free_if_unused(struct txn_entry *entry) {
    if (!entry->is_waiting && entry->admitted_count == 0) free_entry(entry);
}

static void unlist_locked(struct txn_entry *entry) {
    struct txns *txns = entry->owner;
    CHECK(txns->entries != NULL);
    if (entry->link.is_listed) list_remove(list_for(entry), &entry->link);
    HASH_DEL(txns->entries, entry);
    txns->weight -= weight_of(entry->id);
}

static void remove_locked(struct txn_entry *entry) {
    unlist_locked(entry);
    free_entry(entry);
}

int32_t txn_shard_of(struct bytes id, int32_t shard_count) {
    return (int32_t)(crc32c(id) % (uint32_t)shard_count);
}

/* The epoch of its markers, or -1 if another broker has it. */
static int32_t epoch_for_locked(const struct txns *txns, struct bytes id) {
    if (!txns->is_divided) return 0;
    if (txns->shards.count == 0) return -1;
    struct shard_state shard = txns->shards.items[txn_shard_of(id, (int32_t)txns->shards.count)];
    return shard.is_served ? shard.epoch : -1;
}

/* Lists the entry by its state, and makes sure that the job comes back to it. */
static void enlist_locked(struct txn_entry *entry) {
    struct txns *txns = entry->owner;
    list_append(list_for(entry), &entry->link);
    int64_t now_ms = clock_now_ms(txns->options.clock);
    bool is_open = entry->txn.state == TXN_ONGOING;
    wake_job_locked(txns, is_open ? entry->deadline_ms : now_ms + txns->options.id_expiration_ms);
}

static bool store_locked(struct txn_entry *entry, const struct txn *next, struct error *err) {
    struct txns *txns = entry->owner;
    struct txn_backend *backend = txns->options.backend;
    uint64_t seq = 0;
    if (!backend->functions->write_state(backend, entry->id, next, &seq, err)) {
        txn_discard(&entry->txn, next);
        return false;
    }
    entry->seq = MAX(entry->seq, seq);
    if (next->state == TXN_ONGOING && entry->txn.state != TXN_ONGOING) {
        entry->deadline_ms = clock_now_ms(txns->options.clock) + next->timeout_ms;
    }
    if (next->state != TXN_ONGOING) entry->is_timed_out = false;
    if (next->producer.id == entry->fresh_producer_id ||
        next->next_producer_id == entry->fresh_producer_id) {
        entry->fresh_producer_id = -1;
    }
    txns->commit_count += next->state == TXN_PREPARE_COMMIT;
    txns->abort_count += next->state == TXN_PREPARE_ABORT;
    entry->marked_count = 0;
    if (entry->link.is_listed) list_remove(list_for(entry), &entry->link);
    txn_adopt(&entry->txn, next);
    enlist_locked(entry);
    return true;
}

/* Hands the outcome over. The call may be gone as soon as this returns. */
static void answer_locked(struct txns *txns, struct txn_call *call, uint64_t seq) {
    if (!call->is_admission && seq > 0) {
        txns->options.backend->functions->await(txns->options.backend, seq, call->done);
    } else if (call == txns->caller) {
        txns->caller = NULL;
    } else {
        executor_post(txns->options.executor, call->done);
    }
}

static void refuse_locked(struct txns *txns, struct txn_call *call, enum kafka_error error) {
    call->error = error;
    call->producer = TXN_NO_PRODUCER;
    answer_locked(txns, call, 0);
}

static void refuse_held_locked(struct txn_entry *entry, enum kafka_error error) {
    for (struct link *link; (link = list_pop(&entry->held)) != NULL;) {
        refuse_locked(entry->owner, CONTAINER_OF(link, struct txn_call, link), error);
    }
}

static void get_stuck_locked(struct txn_entry *entry, const struct error *cause) {
    if (!entry->is_stuck) {
        logger_warn("cannot finish transaction %s yet: %s", QUOTED(entry->id), cause->text);
    }
    entry->is_stuck = true;
    refuse_held_locked(entry, KAFKA_CONCURRENT_TRANSACTIONS);
    wake_job_locked(entry->owner, clock_now_ms(entry->owner->options.clock) + RETRY_MS);
}

/* Returns the task to post, once the lock is released, if the coordinator has now stopped. */
static struct task *end_pending_locked(struct txns *txns) {
    return --txns->pending_count == 0 ? txns->stopped : NULL;
}

static void resume(struct txn_entry *entry, bool wanted_id) {
    struct txns *txns = entry->owner;
    struct executor *executor = txns->options.executor;
    mutex_lock(&txns->mutex);
    entry->is_waiting = false;
    if (entry->is_dropped) {
        free_if_unused(entry);
    } else if (wanted_id && entry->fresh_producer_id < 0) {
        refuse_held_locked(entry, KAFKA_COORDINATOR_NOT_AVAILABLE);
        wake_job_locked(txns, clock_now_ms(txns->options.clock) + RETRY_MS);
        if (entry->txn.producer.id < 0) remove_locked(entry);
    } else if (txns->stopped == NULL) {
        advance_locked(entry);
    }
    struct task *stopped = end_pending_locked(txns);
    mutex_unlock(&txns->mutex);
    if (stopped != NULL) executor_post(executor, stopped);
}

static void resume_in_order(struct task *task) {
    resume(CONTAINER_OF(task, struct txn_entry, resume), false);
}

static void resume_with_id(struct task *task) {
    resume(CONTAINER_OF(task, struct txn_entry, resume), true);
}

/* False if the entry must wait before anything that rests on its writes so far. */
static bool order_locked(struct txn_entry *entry) {
    if (entry->ordered_seq == entry->seq) return true;
    struct txn_backend *backend = entry->owner->options.backend;
    entry->ordered_seq = entry->seq;
    entry->resume = task_on(0, resume_in_order);
    if (backend->functions->order(backend, entry->seq, &entry->resume)) return true;
    entry->is_waiting = true;
    entry->owner->pending_count++;
    return false;
}

static void ask_for_id_locked(struct txn_entry *entry) {
    struct txn_backend *backend = entry->owner->options.backend;
    entry->is_waiting = true;
    entry->owner->pending_count++;
    entry->resume = task_on(0, resume_with_id);
    backend->functions->issue_producer_id(backend, &entry->fresh_producer_id, &entry->resume);
}

static struct txn_step step_locked(const struct txn_entry *entry, struct txn_event event) {
    event.fresh_producer_id = entry->fresh_producer_id;
    event.wall_ms = clock_wall_ms(entry->owner->options.clock);
    return txn_step(&entry->txn, &event);
}

static bool may_decide_locked(const struct txn_entry *entry) {
    bool is_held = entry->owner->hold_count > 0 && entry->txn.state == TXN_ONGOING;
    return entry->admitted_count == 0 && !is_held;
}

/* This and the next two return false when the entry can go no further for now. */
static bool finish_decision_locked(struct txn_entry *entry) {
    struct txn_backend *backend = entry->owner->options.backend;
    const struct txn *txn = &entry->txn;
    if (entry->marked_count == 0 && !order_locked(entry)) return false;
    struct marker marker = {
        .kind = txn->state == TXN_PREPARE_COMMIT ? MARKER_COMMIT : MARKER_ABORT,
        .producer_id = txn->producer.id,
        .producer_epoch = txn->producer.epoch,
        .coordinator_epoch = epoch_for_locked(entry->owner, entry->id),
        .timestamp = clock_wall_ms(entry->owner->options.clock),
    };
    struct error err;
    for (; entry->marked_count < txn->partitions.count; entry->marked_count++) {
        struct txn_partition partition = txn->partitions.items[entry->marked_count];
        uint64_t seq = 0;
        if (!backend->functions->write_marker(backend, partition, &marker, &seq, &err)) {
            get_stuck_locked(entry, &err);
            return false;
        }
        entry->seq = MAX(entry->seq, seq);
    }
    if (!order_locked(entry)) return false;
    struct txn_step step = step_locked(entry, (struct txn_event){.kind = TXN_EVENT_MARKED});
    if (!store_locked(entry, &step.next, &err)) {
        get_stuck_locked(entry, &err);
        return false;
    }
    entry->is_stuck = false;
    return true;
}

static bool time_out_locked(struct txn_entry *entry) {
    if (!may_decide_locked(entry)) return false;
    struct txn_step step = step_locked(entry, (struct txn_event){.kind = TXN_EVENT_TIMEOUT});
    if (step.verdict == TXN_NEED_PRODUCER_ID) {
        ask_for_id_locked(entry);
        return false;
    }
    struct error err;
    if (!store_locked(entry, &step.next, &err)) {
        get_stuck_locked(entry, &err);
        return false;
    }
    entry->owner->timeout_count++;
    logger_info("aborted transaction %s, which was open for more than its timeout of %d ms",
                QUOTED(entry->id), entry->txn.timeout_ms);
    return true;
}

static bool serve_first_locked(struct txn_entry *entry) {
    struct txn_call *call = CONTAINER_OF(entry->held.first, struct txn_call, link);
    struct txn_step step = step_locked(entry, call->event);
    if (step.verdict == TXN_NEED_PRODUCER_ID) {
        ask_for_id_locked(entry);
        return false;
    }
    if (step.is_changed && txn_is_decided(&step.next) && !may_decide_locked(entry)) {
        txn_discard(&entry->txn, &step.next);
        return false;
    }
    struct error err;
    if (step.is_changed && !store_locked(entry, &step.next, &err)) {
        logger_debug("cannot store transaction %s: %s", QUOTED(entry->id), err.text);
        list_remove(&entry->held, &call->link);
        refuse_locked(entry->owner, call, KAFKA_COORDINATOR_NOT_AVAILABLE);
        return true;
    }
    if (step.verdict == TXN_HOLD) return true;
    bool is_admitted = call->is_admission && step.error == KAFKA_NONE;
    if (is_admitted && !order_locked(entry)) return false; /* Its step will change nothing more. */

    list_remove(&entry->held, &call->link);
    call->error = step.error;
    call->producer = step.producer;
    if (is_admitted) {
        entry->admitted_count++;
        call->admitted_to = entry;
    }
    /* Markers that need no wait share the decision's sync, so the client can read what it ended. */
    bool can_go_on = !txn_is_decided(&entry->txn) || finish_decision_locked(entry);
    answer_locked(entry->owner, call, entry->seq);
    return can_go_on;
}

/* May free the entry. */
static void advance_locked(struct txn_entry *entry) {
    for (bool can_go_on = !entry->is_waiting; can_go_on;) {
        if (txn_is_decided(&entry->txn)) {
            can_go_on = finish_decision_locked(entry);
        } else if (entry->is_timed_out) {
            can_go_on = time_out_locked(entry);
        } else {
            can_go_on = entry->held.count > 0 && serve_first_locked(entry);
        }
    }
    if (!entry->is_waiting && entry->txn.producer.id < 0) remove_locked(entry);
}

/* Other calls make an entry only for as long as it takes to refuse them. */
static bool is_past_limit_locked(struct txns *txns, const struct txn_call *call) {
    size_t count_max = txns->options.id_count_max;
    return call->event.kind == TXN_EVENT_INIT && count_max != 0 &&
           txns->weight + weight_of(call->id) > count_max && find_locked(txns, call->id) == NULL;
}

static void route_locked(struct txns *txns, struct txn_call *call) {
    if (txns->phase == PHASE_LOADING) {
        list_append(&txns->early_calls, &call->link);
    } else if (txns->phase == PHASE_FAILED) {
        refuse_locked(txns, call, KAFKA_COORDINATOR_NOT_AVAILABLE);
    } else if (call->id.size == 0) {
        refuse_locked(txns, call, KAFKA_INVALID_REQUEST);
    } else if (epoch_for_locked(txns, call->id) < 0) {
        refuse_locked(txns, call, KAFKA_NOT_COORDINATOR);
    } else if (is_past_limit_locked(txns, call)) {
        refuse_locked(txns, call, KAFKA_POLICY_VIOLATION);
    } else {
        struct txn_entry *entry = find_locked(txns, call->id);
        if (entry == NULL) entry = add_locked(txns, call->id);
        list_append(&entry->held, &call->link);
        advance_locked(entry);
    }
}

void txns_submit(struct txns *txns, struct txn_call *call) {
    LOCK_SCOPE(&txns->mutex);
    route_locked(txns, call);
}

bool txns_admit(struct txns *txns, struct txn_call *call) {
    CHECK(call->event.kind == TXN_EVENT_ADD || call->event.kind == TXN_EVENT_VERIFY);
    call->is_admission = true;
    LOCK_SCOPE(&txns->mutex);
    txns->caller = call;
    route_locked(txns, call);
    return TAKE(txns->caller) == NULL;
}

void txns_release(struct txns *txns, struct txn_call *call) {
    struct txn_entry *entry = TAKE(call->admitted_to);
    if (entry == NULL) return;
    LOCK_SCOPE(&txns->mutex);
    entry->admitted_count--;
    if (entry->is_dropped) {
        free_if_unused(entry);
    } else if (entry->admitted_count == 0) {
        advance_locked(entry);
    }
}

void txns_hold(struct txns *txns) {
    LOCK_SCOPE(&txns->mutex);
    txns->hold_count++;
}

void txns_resume(struct txns *txns) {
    LOCK_SCOPE(&txns->mutex);
    CHECK(txns->hold_count > 0);
    if (--txns->hold_count > 0 || txns->stopped != NULL) return;
    size_t left_count = txns->unfinished.count;
    LIST_EACH(link, &txns->unfinished) {
        if (left_count-- == 0) break;
        advance_locked(CONTAINER_OF(link, struct txn_entry, link));
    }
}

bool txns_check_settled(struct txns *txns, struct error *err) {
    LOCK_SCOPE(&txns->mutex);
    if (txns->phase != PHASE_SERVING) {
        return error_set(err, txns->phase == PHASE_LOADING ? ERR_BUSY : ERR_UNAVAILABLE,
                         "the state of transactions has not been read");
    }
    LIST_EACH(link, &txns->unfinished) {
        if (txn_is_decided(&CONTAINER_OF(link, struct txn_entry, link)->txn)) {
            return error_set(err, ERR_BUSY, "a decided transaction still lacks its markers");
        }
    }
    return true;
}

/* Returns how long to wait before the next expiry. */
static int64_t expire_locked(struct txns *txns) {
    struct txn_backend *backend = txns->options.backend;
    int64_t expiration_ms = txns->options.id_expiration_ms;
    int64_t wall_ms = clock_wall_ms(txns->options.clock);
    int count = 0;
    LIST_EACH(link, &txns->idle) {
        struct txn_entry *entry = CONTAINER_OF(link, struct txn_entry, link);
        int64_t left_ms = entry->txn.update_wall_ms + expiration_ms - wall_ms;
        if (left_ms > 0) return MAX(MIN(left_ms, expiration_ms), RETRY_MS);
        if (count++ == EXPIRIES_A_RUN_MAX) return EXPIRY_PAUSE_MS;
        uint64_t seq = 0;
        struct error err;
        if (entry->is_waiting) return RETRY_MS;
        if (!backend->functions->write_state(backend, entry->id, NULL, &seq, &err)) return RETRY_MS;
        remove_locked(entry);
    }
    return expiration_ms;
}

static void run_job(void *context) {
    struct txns *txns = context;
    LOCK_SCOPE(&txns->mutex);
    int64_t now_ms = clock_now_ms(txns->options.clock);
    txns->job_due_ms = INT64_MAX;
    /* Advancing moves an entry to the end of a list, where it may come up again. */
    size_t left_count = txns->unfinished.count;
    LIST_EACH(link, &txns->unfinished) {
        if (left_count-- == 0) break;
        struct txn_entry *entry = CONTAINER_OF(link, struct txn_entry, link);
        if (entry->txn.state == TXN_ONGOING && entry->deadline_ms > now_ms) {
            wake_job_locked(txns, entry->deadline_ms);
            continue;
        }
        entry->is_timed_out = entry->txn.state == TXN_ONGOING;
        advance_locked(entry);
    }
    wake_job_locked(txns, now_ms + expire_locked(txns));
}

struct txns *txns_new(const struct txns_options *options) {
    struct txns *txns = MEM_NEW(struct txns);
    txns->options = *options;
    txns->job_due_ms = INT64_MAX;
    txns->pending_count = 1;
    mutex_init(&txns->mutex, RANK_TXN);
    job_init(&txns->job, &(struct job_options){.executor = options->executor,
                                               .clock = options->clock,
                                               .run = run_job,
                                               .context = txns});
    return txns;
}

void txns_restore(struct txns *txns, struct bytes id, struct txn *txn) {
    LOCK_SCOPE(&txns->mutex);
    CHECK(txns->phase != PHASE_SERVING);
    struct txn_entry *entry = find_locked(txns, id);
    if (txn != NULL) {
        txn_adopt(&(entry != NULL ? entry : add_locked(txns, id))->txn, txn);
    } else if (entry != NULL) {
        remove_locked(entry);
    }
}

static void end_loading_locked(struct txns *txns, enum phase phase) {
    CHECK(txns->phase != PHASE_SERVING);
    txns->phase = phase;
    for (struct link *link; (link = list_pop(&txns->early_calls)) != NULL;) {
        route_locked(txns, CONTAINER_OF(link, struct txn_call, link));
    }
    executor_post_all(txns->options.executor, &txns->start_waiters);
}

static int compare_ages(const struct txn_entry *a, const struct txn_entry *b) {
    int64_t left = a->txn.update_wall_ms;
    int64_t right = b->txn.update_wall_ms;
    return (left > right) - (left < right);
}

static void wake_entry_locked(struct txn_entry *entry) {
    struct clock *clock = entry->owner->options.clock;
    int64_t open_ms = MAX(clock_wall_ms(clock) - entry->txn.start_wall_ms, 0);
    entry->deadline_ms = clock_now_ms(clock) + MAX(entry->txn.timeout_ms - open_ms, 0);
    enlist_locked(entry);
}

void txns_start(struct txns *txns) {
    LOCK_SCOPE(&txns->mutex);
    HASH_SORT(txns->entries, compare_ages);
    MAP_EACH(entry, txns->entries) wake_entry_locked(entry);
    if (txns->entries != NULL) job_request(&txns->job);
    end_loading_locked(txns, PHASE_SERVING);
}

void txns_start_divided(struct txns *txns) {
    LOCK_SCOPE(&txns->mutex);
    txns->is_divided = true;
    end_loading_locked(txns, PHASE_SERVING);
}

static struct shard_state *shard_state_locked(struct txns *txns, struct txn_shard shard) {
    while (txns->shards.count < (size_t)shard.count) ARRAY_PUSH(&txns->shards)->epoch = -1;
    return &txns->shards.items[shard.index];
}

void txns_take_shard(struct txns *txns, struct txn_shard shard, struct txns *loaded) {
    HASH_SORT(loaded->entries, compare_ages);
    LOCK_SCOPE(&txns->mutex);
    struct shard_state *state = shard_state_locked(txns, shard);
    if (shard.epoch <= state->epoch) return;
    CHECK(!state->is_served);
    *state = (struct shard_state){true, shard.epoch};
    MAP_EACH(source, loaded->entries) {
        struct txn_entry *entry = add_locked(txns, source->id);
        entry->txn = source->txn;
        source->txn = txn_unused();
        wake_entry_locked(entry);
    }
    job_request(&txns->job);
}

void txns_drop_shard(struct txns *txns, struct txn_shard shard) {
    LOCK_SCOPE(&txns->mutex);
    struct shard_state *state = shard_state_locked(txns, shard);
    bool was_served = state->is_served;
    *state = (struct shard_state){false, MAX(shard.epoch, state->epoch)};
    if (!was_served) return;
    MAP_EACH(entry, txns->entries) {
        if (txn_shard_of(entry->id, shard.count) != shard.index) continue;
        refuse_held_locked(entry, KAFKA_NOT_COORDINATOR);
        unlist_locked(entry);
        entry->is_dropped = true;
        free_if_unused(entry);
    }
}

int32_t txns_shard_epoch(struct txns *txns, int32_t index) {
    LOCK_SCOPE(&txns->mutex);
    bool is_served = (size_t)index < txns->shards.count && txns->shards.items[index].is_served;
    return is_served ? txns->shards.items[index].epoch : -1;
}

void txns_fail(struct txns *txns) {
    LOCK_SCOPE(&txns->mutex);
    end_loading_locked(txns, PHASE_FAILED);
}

bool txns_await_start(struct txns *txns, struct task *ready) {
    LOCK_SCOPE(&txns->mutex);
    if (txns->phase == PHASE_LOADING) list_append(&txns->start_waiters, &ready->link);
    return txns->phase != PHASE_LOADING;
}

static void on_job_stopped(struct task *task) {
    struct txns *txns = CONTAINER_OF(task, struct txns, job_stopped);
    struct executor *executor = txns->options.executor;
    mutex_lock(&txns->mutex);
    struct task *stopped = end_pending_locked(txns);
    mutex_unlock(&txns->mutex);
    if (stopped != NULL) executor_post(executor, stopped);
}

void txns_stop(struct txns *txns, struct task *stopped) {
    mutex_lock(&txns->mutex);
    txns->stopped = stopped;
    mutex_unlock(&txns->mutex);
    txns->job_stopped = task_on(0, on_job_stopped);
    job_stop(&txns->job, &txns->job_stopped);
}

void txns_free(struct txns *txns) {
    if (txns == NULL) return;
    while (txns->entries != NULL) remove_locked(txns->entries);
    ARRAY_DEINIT(&txns->shards);
    job_deinit(&txns->job);
    mutex_deinit(&txns->mutex);
    mem_free(txns);
}

enum kafka_error txns_describe(struct txns *txns, struct bytes id, struct arena *arena,
                               struct txn *out) {
    LOCK_SCOPE(&txns->mutex);
    if (txns->phase != PHASE_SERVING) return KAFKA_COORDINATOR_NOT_AVAILABLE;
    if (id.size == 0) return KAFKA_INVALID_REQUEST;
    if (epoch_for_locked(txns, id) < 0) return KAFKA_NOT_COORDINATOR;
    const struct txn_entry *entry = find_locked(txns, id);
    if (entry == NULL || entry->txn.producer.id < 0) return KAFKA_TRANSACTIONAL_ID_NOT_FOUND;
    *out = txn_copy(&entry->txn, arena);
    return KAFKA_NONE;
}

enum kafka_error txns_list(struct txns *txns, struct arena *arena, struct txn_descriptions *out) {
    LOCK_SCOPE(&txns->mutex);
    *out = (struct txn_descriptions){0};
    if (txns->phase != PHASE_SERVING) return KAFKA_COORDINATOR_NOT_AVAILABLE;
    out->items = ARENA_ARRAY(arena, struct txn_description, HASH_COUNT(txns->entries));
    MAP_EACH(entry, txns->entries) {
        if (entry->txn.producer.id < 0) continue;
        struct txn_description *item = &out->items[out->count++];
        *item = (struct txn_description){arena_copy(arena, entry->id), entry->txn};
        item->txn.partitions = (struct txn_partitions){0};
    }
    return KAFKA_NONE;
}

void txns_write_metrics(struct txns *txns, struct writer *page) {
    LOCK_SCOPE(&txns->mutex);
    metrics_gauge(page, "varve_transactional_ids", "Transactional ids that have not expired.",
                  HASH_COUNT(txns->entries));
    metrics_gauge(page, "varve_transactions_open", "Transactions that have begun and not ended.",
                  (double)txns->unfinished.count);
    metrics_counter(page, "varve_transactions_committed_total", "Transactions committed.",
                    (double)txns->commit_count);
    metrics_counter(page, "varve_transactions_aborted_total",
                    "Transactions aborted, for any reason.", (double)txns->abort_count);
    metrics_counter(page, "varve_transactions_timed_out_total",
                    "Transactions aborted because they outlasted their timeout.",
                    (double)txns->timeout_count);
}
