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

bool store_checkpoint(struct store *store, const struct store_facts *facts, struct error *err) {
    struct list doomed = blob_table_take_doomed(store->blobs); /* First, so the cut lacks them. */
    AUTO(cut) cut = {0};
    take_cut(store, &cut);
    struct store_facts next = *facts;
    next.position = cut.position;

    if (cut.rows.count == 0 && is_stored(&store->facts, &next)) {
        blob_table_delete(store->blobs, &doomed);
        return true;
    }
    if (!blob_table_sync(store->blobs, err) ||
        !checkpoints_commit(store->checkpoints, &next, &cut.rows, err)) {
        ARRAY_EACH(log, &cut.logs) store_mark_changed(store, *log);
        /* A blob is doomed only once its removal is durable in the journal or the catalog. So when
         * the checkpoint needs its space, recovery can do without it too. */
        if (err->code == ERR_NO_SPACE) blob_table_delete(store->blobs, &doomed);
        blob_table_return_doomed(store->blobs, &doomed);
        return false;
    }
    store->facts.position = next.position;
    store->facts.may_lose_acks = next.may_lose_acks;
    store->checkpoint_count++;
    journal_release(store->journal, next.position);
    blob_table_delete(store->blobs, &doomed);
    return true;
}
