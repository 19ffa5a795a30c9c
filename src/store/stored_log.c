/* A checkpoint must show all logs as they were at one point in the journal, its cut, without
 * stopping them. So the cut only marks each changed log as owing a capture. Whoever takes that
 * log's lock next, the checkpoint or a writer, encodes its state before anything changes it. */
#include "store/bypass.h"
#include "store/internal.h"

_Static_assert((int)CHANGE_HEAD_BYTES_MAX <= (int)JOURNAL_HEAD_BYTES_MAX, "a head must fit");

static struct stored_log *add(struct store *store, struct log_state *state,
                              struct stored_log *log) {
    refcount_init(&log->refs);
    log->store = store;
    log->id = state->id;
    log->state = TAKE(*state);
    mutex_init(&log->mutex, RANK_PARTITION);
    LOCK_SCOPE(&store->mutex);
    MAP_ADD(store->logs, id, log);
    return log;
}

struct stored_log *store_add_log(struct store *store, struct log_state *state) {
    return add(store, state, MEM_NEW(struct stored_log));
}

/* Gives a new reference. */
static struct stored_log *add_stand_in(struct store *store, uint64_t id) {
    struct log_state state;
    log_state_init(&state, id, store->facts.epoch_floor);
    struct stored_log *log = MEM_NEW(struct stored_log);
    log->is_away = log->is_claimed = true;
    refcount_add(&add(store, &state, log)->refs);
    return log;
}

static struct stored_log *find_locked(struct store *store, uint64_t id) {
    struct stored_log *log = NULL;
    MAP_FIND(store->logs, &id, log);
    return log;
}

struct stored_log *store_find_log(struct store *store, uint64_t id) {
    LOCK_SCOPE(&store->mutex);
    return find_locked(store, id);
}

struct stored_log *stored_log_find(struct store *store, uint64_t id) {
    LOCK_SCOPE(&store->mutex);
    struct stored_log *log = find_locked(store, id);
    if (log != NULL) refcount_add(&log->refs);
    return log;
}

void stored_log_unref(struct stored_log *log) {
    if (log == NULL || !refcount_drop(&log->refs)) return;
    log_state_deinit(&log->state);
    writer_deinit(&log->capture);
    mutex_deinit(&log->mutex);
    mem_free(log);
}

static void mark_changed_locked(struct store *store, struct stored_log *log) {
    if (log->changed_link.is_listed) return;
    refcount_add(&log->refs);
    list_append(&store->changed, &log->changed_link);
}

void store_mark_changed(struct store *store, struct stored_log *log) {
    LOCK_SCOPE(&store->mutex);
    mark_changed_locked(store, log);
}

static void capture_locked(struct stored_log *log) {
    if (!log->is_dropped) log_state_encode(&log->state, &log->capture);
}

struct writer stored_log_take_capture(struct stored_log *log) {
    LOCK_SCOPE(&log->mutex);
    mutex_lock(&log->store->mutex);
    bool owes_capture = TAKE(log->owes_capture);
    mutex_unlock(&log->store->mutex);
    if (owes_capture) capture_locked(log);
    return TAKE(log->capture);
}

bool stored_log_apply(struct stored_log *log, const struct change *change, struct chunk *batch,
                      uint64_t seq) {
    struct placement placement = log_state_apply(&log->state, change, seq);
    return placement.blob != NULL && blob_table_append(log->store->blobs, &placement, batch);
}

void stored_log_change_locked(struct stored_log *log, const struct change *change,
                              struct chunk *body, struct log_entry *log_entry) {
    struct store *store = log->store;
    struct journal_entry *entry = &log_entry->journal;
    CHECK(!log->is_dropped);
    struct writer head = writer_over(entry->head, sizeof entry->head);
    change_encode_head(change, &head);
    entry->head_bytes = head.size;
    entry->epoch = log_state_epoch(&log->state);
    entry->body = body;
    entry->body_bytes = body == NULL ? 0 : body->size;
    bool is_bulky = entry->is_bulky = bypass_is_candidate(store, change);
    log_entry->log = log;
    log_entry->blob = change->blob;
    bool may_be_lost = change->kind == CHANGE_APPEND && store->options.durability == STORE_OS;
    entry->need = may_be_lost ? JOURNAL_WRITTEN : JOURNAL_SYNCED;

    mutex_lock(&store->mutex);
    bool owes_capture = TAKE(log->owes_capture);
    mark_changed_locked(store, log);
    uint64_t seq = journal_submit(store->journal, entry);
    mutex_unlock(&store->mutex);

    if (change->kind == CHANGE_EDIT || change->kind == CHANGE_REPLACE) {
        log->edit_ticket = ++store->checkpoint_ticket;
    }
    if (owes_capture) capture_locked(log);
    if (!stored_log_apply(log, change, body, seq)) return;
    if (is_bulky && !blob_table_is_crowded(store->blobs)) {
        log_entry->is_flush_due = true; /* A flush beside the commit's own would write it again. */
    } else {
        job_request(&store->flush_job);
    }
}

uint64_t stored_log_secure_edits_locked(struct stored_log *log) {
    struct store *store = log->store;
    if (store->options.sharing == NULL || store_has_checkpointed(store, log->edit_ticket)) return 0;
    store_request_checkpoint(store);
    return log->edit_ticket;
}

/* It needs no record: a log that comes back is dropped again, since nothing binds it. */
void stored_log_drop_locked(struct stored_log *log) {
    struct store *store = log->store;
    if (log->is_dropped) return;
    mutex_lock(&store->mutex);
    bool owes_capture = TAKE(log->owes_capture);
    mark_changed_locked(store, log);
    HASH_DEL(store->logs, log);
    CHECK(!refcount_drop(&log->refs)); /* The table's. */
    mutex_unlock(&store->mutex);

    if (owes_capture) capture_locked(log);
    log->is_dropped = true;
    log_state_deinit(&log->state);
}

static void free_entry(struct journal_entry *entry, struct list *wake) {
    chunk_unref(entry->body);
    mem_free(CONTAINER_OF(entry, struct log_entry, journal));
}

/* Takes `state` and `body`. */
static struct stored_log *begin_log(struct store *store, struct log_state *state,
                                    const struct change *change, struct chunk *body) {
    struct stored_log *log = store_add_log(store, state);
    refcount_add(&log->refs);
    struct log_entry *entry = MEM_NEW(struct log_entry);
    entry->journal.complete = free_entry;
    LOCK_SCOPE(&log->mutex);
    stored_log_change_locked(log, change, body, entry);
    return log;
}

struct stored_log *stored_log_create(struct store *store) {
    if (store->options.sharing != NULL) return add_stand_in(store, ++store->last_storage_id);
    struct change change = {
        .kind = CHANGE_CREATE,
        .log_id = ++store->last_storage_id,
        .epoch = store->facts.epoch_floor,
    };
    struct log_state state;
    log_state_init(&state, change.log_id, change.epoch);
    return begin_log(store, &state, &change, NULL);
}

struct stored_log *stored_log_install(struct store *store, struct log_state *state) {
    CHECK(state->active.blob == NULL && state->applied_seq == 0);
    lineage_descend(&state->lineage, state->id, state->offsets.end);
    state->id = ++store->last_storage_id;
    log_state_raise_epoch(state, store->facts.epoch_floor);
    AUTO(writer) encoded = {0};
    log_state_encode(state, &encoded);
    struct change change = {.kind = CHANGE_INSTALL, .log_id = state->id};
    return begin_log(store, state, &change,
                     chunk_copy(store->options.tails, writer_result(&encoded)));
}

struct stored_log *stored_log_claim(struct store *store, uint64_t id) {
    struct stored_log *log = store_find_log(store, id);
    if (log == NULL && store->options.sharing != NULL) return add_stand_in(store, id);
    LOCK_SCOPE(&store->mutex);
    if (log == NULL || log->is_claimed) return NULL;
    log->is_claimed = true;
    refcount_add(&log->refs);
    return log;
}

struct blob_handle *store_new_blob(struct store *store) {
    return blob_table_get(store->blobs, ++store->last_storage_id);
}
