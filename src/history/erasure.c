#include "history/erasure.h"

#include "base/envelope.h"
#include "base/logger.h"
#include "blob/blob_table.h"
#include "store/stored_log.h"
#include "tier/requests.h"

#define RECORD_KIND "erasure"

static const struct envelope ERASURE_ENVELOPE = {"VRVE", 1};

enum { POLL_MS_MIN = 5, POLL_MS_MAX = 1000, RETRY_MS = 5000 };

enum stage { STAGE_OPEN, STAGE_IN_USE, STAGE_FILES, STAGE_BUCKET, STAGE_RECORD, STAGE_DONE };

struct erasure {
    struct refcount refs;
    struct link link;
    struct bytes key;
    enum stage stage;
    struct blob_ids ids;
    size_t released_count; /* Of the first of `ids`. */
    uint64_t checkpoint_ticket, wipe_ticket;
    int64_t start_ms, retry_ms;
    struct error failure; /* The bucket's latest. */

    struct tier_request request; /* While it is open, it has a reference. */
    struct task answered;
    bool has_asked;
    atomic_bool is_answered;
};

void erasure_unref(struct erasure *erasure) {
    if (erasure == NULL || !refcount_drop(&erasure->refs)) return;
    bytes_free(&erasure->key);
    ARRAY_DEINIT(&erasure->ids);
    mem_free(erasure);
}

static struct erasure *add(struct history *history, struct bytes key, enum stage stage) {
    struct erasure *erasure = MEM_NEW(struct erasure);
    refcount_init(&erasure->refs);
    erasure->key = bytes_copy(key);
    erasure->stage = stage;
    erasure->start_ms = clock_now_ms(history->clock);
    list_append(&history->erasures, &erasure->link);
    history->erasure_count = history->erasures.count;
    return erasure;
}

static void forget(struct history *history, struct erasure *erasure) {
    list_remove(&history->erasures, &erasure->link);
    history->erasure_count = history->erasures.count;
    erasure_unref(erasure);
}

static bool commit(struct history *history, struct catalog_write write, struct error *err) {
    struct catalog *catalog = topics_catalog(history->options.topics);
    wait_for_turn(history->options.topics, history->clock);
    bool is_committed = catalog_commit(catalog, &write, 1, err);
    if (!is_committed && err->code == ERR_NO_SPACE) {
        store_give_up_reserve(history->options.store);
        is_committed = catalog_commit(catalog, &write, 1, err);
    }
    catalog_end_turn(catalog);
    return is_committed;
}

static bool load(struct history *history, struct error *err) {
    if (history->has_loaded_erasures) return true;
    struct catalog *catalog = topics_catalog(history->options.topics);
    AUTO(arena) arena = {0};
    struct catalog_records records = {0};
    wait_for_turn(history->options.topics, history->clock);
    history->has_loaded_erasures =
        catalog_load_records(catalog, RECORD_KIND, &arena, &records, err);
    catalog_end_turn(catalog);
    if (!history->has_loaded_erasures) return false;
    ARRAY_EACH(record, &records) {
        logger_info("finishing a purge that the last run began");
        add(history, record->key, STAGE_IN_USE);
    }
    return true;
}

bool erasure_open(struct history *history, struct erasure **out, struct error *err) {
    struct uuid id = random_uuid(history->options.host->random);
    struct bytes key = bytes_at(id.bytes, sizeof id.bytes);
    AUTO(writer) value = {0};
    envelope_end(envelope_begin(&ERASURE_ENVELOPE, &value), &value);
    struct catalog_record record = {RECORD_KIND, key, writer_result(&value)};
    if (!load(history, err) ||
        !commit(history, (struct catalog_write){CATALOG_PUT_RECORD, .record = record}, err)) {
        return false;
    }
    *out = add(history, key, STAGE_OPEN);
    refcount_add(&(*out)->refs);
    return true;
}

void erasure_start(struct erasure *erasure, const struct blob_ids *ids) {
    ARRAY_EACH(id, ids) *ARRAY_PUSH(&erasure->ids) = *id;
    erasure->stage = STAGE_IN_USE;
}

enum call_status erasure_status(const struct erasure *erasure, struct error *err) {
    if (erasure->stage >= STAGE_RECORD) return CALL_DONE;
    if (erasure->failure.code != ERR_NONE) {
        error_fill(err, ERR_UNAVAILABLE, "%s", erasure->failure.text);
        return CALL_FAILED;
    }
    error_fill(err, ERR_UNAVAILABLE, "%s",
               erasure->stage == STAGE_BUCKET  ? "the bucket has not answered"
               : erasure->stage == STAGE_FILES ? "the disk has not let go of them"
                                               : "a reader or a new snapshot still holds them");
    return CALL_WAITS;
}

/* Each of these is true once its stage is over. */

static bool await_release(struct erasure *erasure, struct store *store) {
    for (; erasure->released_count < erasure->ids.count; erasure->released_count++) {
        uint64_t id = erasure->ids.items[erasure->released_count];
        if (blob_table_is_in_use(store_blobs(store), id)) return false;
    }
    erasure->wipe_ticket = store_begin_wipe(store);
    erasure->checkpoint_ticket = store_begin_checkpoint(store);
    return true;
}

static bool await_files(struct erasure *erasure, struct store *store) {
    if (!store_has_checkpointed(store, erasure->checkpoint_ticket)) return false;
    return !blob_table_has_undeletable(store_blobs(store)) &&
           store_has_wiped(store, erasure->wipe_ticket);
}

static void note_answer(struct task *task) {
    struct erasure *erasure = CONTAINER_OF(task, struct erasure, answered);
    erasure->is_answered = true;
    erasure_unref(erasure);
}

static bool await_bucket(struct erasure *erasure, struct history *history, int64_t now_ms) {
    const struct history_options *options = &history->options;
    struct reach *reach = history->reach;
    if (options->tier == NULL) return true;
    if (!erasure->has_asked) {
        erasure->has_asked = true;
        erasure->is_answered = false;
        erasure->answered = task_on(0, note_answer);
        erasure->request = (struct tier_request){.done = &erasure->answered};
        refcount_add(&erasure->refs);
        if (reach->functions->erase != NULL) {
            reach->functions->erase(reach, &erasure->request);
        } else {
            options->erase_in_bucket(options->tier, &erasure->request);
        }
    }
    if (!erasure->is_answered) return false;
    erasure->has_asked = false;
    erasure->failure = erasure->request.outcome;
    if (erasure->failure.code != ERR_NONE) erasure->retry_ms = now_ms + RETRY_MS;
    return erasure->failure.code == ERR_NONE;
}

static bool drop_record(struct erasure *erasure, struct history *history, int64_t now_ms) {
    struct catalog_write write = {CATALOG_DROP_RECORD, .record = {RECORD_KIND, erasure->key}};
    struct error err;
    if (commit(history, write, &err)) return true;
    erasure->retry_ms = now_ms + RETRY_MS;
    return false;
}

static bool advance(struct erasure *erasure, struct history *history, int64_t now_ms) {
    switch (erasure->stage) {
    case STAGE_IN_USE: return await_release(erasure, history->options.store);
    case STAGE_FILES: return await_files(erasure, history->options.store);
    case STAGE_BUCKET: return await_bucket(erasure, history, now_ms);
    case STAGE_RECORD: return drop_record(erasure, history, now_ms);
    case STAGE_OPEN:
    case STAGE_DONE: break;
    }
    return false;
}

int64_t erasures_advance(struct history *history) {
    int64_t now_ms = clock_now_ms(history->clock);
    struct error err;
    if (!load(history, &err)) {
        logger_warn("cannot look for unfinished purges: %s", err.text);
        return now_ms + RETRY_MS;
    }
    int64_t due_ms = INT64_MAX;
    LIST_EACH(link, &history->erasures) {
        struct erasure *erasure = CONTAINER_OF(link, struct erasure, link);
        while (now_ms >= erasure->retry_ms && advance(erasure, history, now_ms)) erasure->stage++;
        if (erasure->stage == STAGE_DONE) {
            forget(history, erasure);
            continue;
        }
        int64_t poll_ms = MIN(POLL_MS_MIN + (now_ms - erasure->start_ms) / 8, POLL_MS_MAX);
        due_ms = MIN(due_ms, MAX(now_ms + poll_ms, erasure->retry_ms));
    }
    return due_ms;
}

void erasures_abandon(struct history *history) {
    LIST_EACH(link, &history->erasures) forget(history, CONTAINER_OF(link, struct erasure, link));
}
