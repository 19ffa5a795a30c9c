/* A checkpoint: cut the journal, sync the blobs, store the logs that changed, and then free the
 * journal's files and the blobs that nothing needs. It never waits for the journal, which may be
 * waiting for it. */
#include "store/internal.h"

struct cut {
    struct journal_position position;
    ARRAY(struct stored_log *) logs; /* Owned references. */
    struct log_rows rows;            /* Own their states. */
};

static void cut_cleanup(struct cut *cut) {
    ARRAY_EACH(log, &cut->logs) stored_log_unref(*log);
    ARRAY_EACH(row, &cut->rows) bytes_free(&row->state);
    ARRAY_DEINIT(&cut->logs);
    ARRAY_DEINIT(&cut->rows);
}

static void take_cut(struct store *store, struct cut *cut) {
    mutex_lock(&store->mutex);
    cut->position = journal_position(store->journal);
    for (struct link *link; (link = list_pop(&store->changed)) != NULL;) {
        struct stored_log *log = CONTAINER_OF(link, struct stored_log, changed_link);
        log->owes_capture = true;
        *ARRAY_PUSH(&cut->logs) = log;
    }
    mutex_unlock(&store->mutex);

    ARRAY_EACH(log, &cut->logs) {
        AUTO(writer) capture = stored_log_take_capture(*log);
        struct log_row *row = ARRAY_PUSH(&cut->rows);
        row->id = (*log)->id;
        if (capture.size > 0) row->state = bytes_copy(writer_result(&capture));
    }
}

static bool is_stored(const struct store_facts *stored, const struct store_facts *next) {
    return stored->may_lose_acks == next->may_lose_acks &&
           stored->position.frame_count == next->position.frame_count &&
           (stored->position.use == next->position.use || next->position.frame_count == 0);
}

void store_request_checkpoint(struct store *store) {
    job_request(&store->checkpoint_job);
}

struct bytes store_claims(struct store *store) {
    LOCK_SCOPE(&store->mutex);
    return store->claims;
}

void store_set_claims(struct store *store, struct bytes claims, struct job *job) {
    LOCK_SCOPE(&store->mutex);
    bytes_free(&store->claims);
    store->claims = bytes_copy(claims);
    store->claims_number++;
    store->claims_job = job;
    if (job != NULL) job_request(&store->checkpoint_job);
}

void store_forget_claims_job(struct store *store) {
    LOCK_SCOPE(&store->mutex);
    store->claims_job = NULL;
}

bool store_has_saved_claims(struct store *store) {
    LOCK_SCOPE(&store->mutex);
    return store->saved_claims_number == store->claims_number;
}

struct claims_copy {
    struct bytes bytes; /* Null if they are saved. */
    uint64_t number;
};

static void claims_copy_cleanup(struct claims_copy *copy) {
    bytes_free(&copy->bytes);
}

static struct claims_copy copy_unsaved_claims(struct store *store) {
    LOCK_SCOPE(&store->mutex);
    struct claims_copy copy = {.number = store->claims_number};
    if (copy.number != store->saved_claims_number) copy.bytes = bytes_copy(store->claims);
    return copy;
}

static void note_saved_claims(struct store *store, uint64_t number) {
    LOCK_SCOPE(&store->mutex);
    store->saved_claims_number = number;
    if (number == store->claims_number && store->claims_job != NULL) {
        job_request(TAKE(store->claims_job));
    }
}

bool store_checkpoint(struct store *store, const struct store_facts *facts, struct error *err) {
    /* In this order, each covers the one before: the objects that were added before the claims were
     * set, and a cut that lacks the doomed and in which the objects' blobs are finished. */
    AUTO(claims_copy) claims = copy_unsaved_claims(store);
    struct blob_changes changes = blob_table_take_changes(store->blobs);
    struct bucket_rows bucket_rows = {changes.rows, claims.bytes};
    AUTO(cut) cut = {0};
    take_cut(store, &cut);
    struct store_facts next = *facts;
    next.position = cut.position;

    bool has_rows = cut.rows.count > 0 || changes.rows.count > 0 || !bytes_is_null(claims.bytes);
    if (!has_rows && is_stored(&store->facts, &next)) {
        blob_table_settle(store->blobs, &changes);
        return true;
    }
    if (!blob_table_sync(store->blobs, err) ||
        !checkpoints_commit(store->checkpoints, &next, &cut.rows, &bucket_rows, err)) {
        ARRAY_EACH(log, &cut.logs) store_mark_changed(store, *log);
        /* A blob is doomed only once its removal is durable in the journal or the catalog. So when
         * the checkpoint needs its space, recovery can do without it too. */
        if (err->code == ERR_NO_SPACE) blob_table_free_space(store->blobs, &changes);
        blob_table_return_changes(store->blobs, &changes);
        return false;
    }
    store->facts.position = next.position;
    store->facts.may_lose_acks = next.may_lose_acks;
    store->checkpoint_count++;
    journal_release(store->journal, next.position);
    blob_table_settle(store->blobs, &changes);
    note_saved_claims(store, claims.number);
    return true;
}
