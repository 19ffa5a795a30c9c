#include "cluster/replay.h"

#include "cluster/frame.h"
#include "cluster/lending.h"
#include "cluster/manifests.h"
#include "store/shared.h"

enum { FRAMES_AT_ONCE = 64, FRAME_BYTES_AT_ONCE = 64 * MIB, OPEN_FILE_COUNT = 8 };

struct replayed_log {
    uint64_t id;
    struct manifest *manifest;
    struct log_state state; /* Zeroed until a record needs it. */
    bool is_changed;
    UT_hash_handle hh;
};

struct replay {
    struct session *session;
    uint32_t sealed;
    struct budget *tails;
    struct blob_table *blobs;
    struct manifests manifests;
    struct replayed_log *all, *by_id;
    uint64_t head, tail;
    uint64_t next_seq; /* 0 before the first record. */
};

static void replay_cleanup(struct replay *replay) {
    HASH_CLEAR(hh, replay->by_id);
    for (size_t i = 0; replay->all != NULL && i < replay->manifests.count; i++) {
        log_state_deinit(&replay->all[i].state);
    }
    mem_free(replay->all);
    manifests_cleanup(&replay->manifests);
    if (replay->blobs == NULL) return;
    struct blob_changes changes = blob_table_take_changes(replay->blobs);
    blob_table_settle(replay->blobs, &changes);
    blob_table_free(replay->blobs);
}

static bool read_bounds(struct replay *replay, struct error *err) {
    AUTO(etcd_plan) plan = {0};
    plan_get(&plan, SESSION_KEY(KEY_HEAD, replay->sealed));
    plan_get(&plan, SESSION_KEY(KEY_TAIL, replay->sealed));
    return session_read(replay->session, &plan, err) &&
           operation_number(&plan.then.items[0], &replay->head, err) &&
           operation_number(&plan.then.items[1], &replay->tail, err);
}

static bool load_logs(struct replay *replay, struct error *err) {
    AUTO(owned_logs) logs = layout_logs(&replay->session->layout, replay->sealed);
    struct manifests *manifests = &replay->manifests;
    ARRAY_EACH(log, &logs) ARRAY_PUSH(manifests)->log_id = log->log_id;
    if (!manifests_locate(manifests, replay->session, err) ||
        !manifests_get(manifests, replay->session, err)) {
        return false;
    }
    replay->all = mem_alloc_array(manifests->count, sizeof *replay->all);
    for (size_t i = 0; i < manifests->count; i++) {
        struct replayed_log *log = &replay->all[i];
        *log = (struct replayed_log){manifests->items[i].log_id, &manifests->items[i]};
        if (log->manifest->owner.session == replay->sealed) MAP_ADD(replay->by_id, id, log);
    }
    return true;
}

static bool open_state(struct replay *replay, struct replayed_log *log, struct error *err) {
    if (log->state.version != NULL) return true;
    if (!manifest_decode(log->manifest, replay->blobs, &log->state, err)) return false;
    int32_t epoch = log->manifest->owner.epoch;
    if (log_state_epoch(&log->state) < epoch) {
        log->state.applied_seq = 0; /* It is of another stream. */
    }
    log_state_raise_epoch(&log->state, epoch);
    return true;
}

static bool replay_record(struct replay *replay, const struct stream_record *record,
                          struct error *err) {
    if (replay->next_seq != 0 && record->seq != replay->next_seq) {
        return error_set(err, ERR_DAMAGED, "record %" PRIu64 " is missing", replay->next_seq);
    }
    replay->next_seq = record->seq + 1;
    uint64_t log_id = change_peek_log_id(record->bytes);
    struct replayed_log *log = NULL;
    MAP_FIND(replay->by_id, &log_id, log);
    if (log == NULL || record->epoch != log->manifest->owner.epoch) return true;
    if (!open_state(replay, log, err)) return false; /* First, for Y3. */
    if (record->seq <= log->state.applied_seq) return true;
    AUTO(change) change = {0};
    if (!change_decode(record->bytes, blob_table_resolver(replay->blobs), &change, err)) {
        return false;
    }
    if (change.kind == CHANGE_EDIT || change.kind == CHANGE_REPLACE) return true;
    if (change.kind == CHANGE_APPEND && bytes_is_null(change.batch)) {
        return error_set(err, ERR_DAMAGED, "an append lacks its batch");
    }
    if (!log_state_check(&log->state, &change, err)) return false;
    log->is_changed = true;
    struct placement placement = log_state_apply(&log->state, &change, record->seq);
    if (placement.blob == NULL) return true;
    AUTO(chunk) *batch = chunk_copy(replay->tails, change.batch);
    return !blob_table_append(replay->blobs, &placement, batch) ||
           blob_table_flush(replay->blobs, err);
}

static bool replay_frame(struct replay *replay, struct object_name name, struct bytes content,
                         struct error *err) {
    struct stream_frame frame;
    if (!stream_frame_open(content, name, &frame, err)) return false;
    for (struct stream_record record; stream_frame_next(&frame, &record);) {
        if (!replay_record(replay, &record, err)) return false;
    }
    return stream_frame_close(&frame, err);
}

/* It takes as many at once as their sizes so far allow. */
static bool replay_frames(struct replay *replay, struct error *err) {
    struct session *session = replay->session;
    size_t largest_bytes = FRAME_BYTES_AT_ONCE / 8;
    for (struct object_name name = {replay->sealed, replay->head}; name.number < replay->tail;) {
        AUTO(downloads) downloads = {0};
        uint64_t count = MIN(FRAMES_AT_ONCE, FRAME_BYTES_AT_ONCE / largest_bytes + 1);
        for (struct object_name next = name; next.number < MIN(name.number + count, replay->tail);
             next.number++) {
            downloads_add(&downloads, OBJECT_NAME(FRAME_FOLDER, next));
        }
        if (!transfers_get((struct transfers){session->host, session->urgent_bucket}, &downloads,
                           err)) {
            return false;
        }
        largest_bytes = 1;
        ARRAY_EACH(download, &downloads) {
            largest_bytes = MAX(largest_bytes, download->content.size);
            if (!replay_frame(replay, name, writer_result(&download->content), err)) {
                return error_wrap(err, "%s/%s", session->bucket->url, download->key);
            }
            name.number++;
        }
    }
    return true;
}

static bool save_logs(struct replay *replay, struct error *err) {
    struct session *session = replay->session;
    AUTO(blob_list) blobs = {0};
    for (struct replayed_log *log = replay->by_id; log != NULL; log = log->hh.next) {
        if (!log->is_changed) continue;
        /* With this number, a second replay finds that the manifest has all records. */
        log_state_apply(&log->state, &(struct change){CHANGE_ROLL, log->id}, replay->next_seq);
        blob_list_add_unsaved(&blobs, log->state.version);
    }
    blob_list_sort(&blobs);
    if (!transfers_upload((struct transfers){session->host, session->urgent_bucket}, replay->blobs,
                          session->facts.cluster_id, (uint64_t)session->facts.claim_generation,
                          blobs, err)) {
        return false;
    }
    AUTO(manifests) saved = {0};
    for (struct replayed_log *log = replay->by_id; log != NULL; log = log->hh.next) {
        if (!log->is_changed) continue;
        AUTO(writer) state = {0};
        AUTO(writer) image = {0};
        log_state_encode(&log->state, &state);
        image_encode_version(writer_result(&state), log->state.version, &image);
        struct owner owner = log->manifest->owner;
        *ARRAY_PUSH(&saved) = (struct manifest){
            log->id, arena_copy(&saved.arena, writer_result(&image)), owner, .next = owner};
    }
    return manifests_put(&saved, session, session->number, session->urgent_bucket, err) &&
           manifests_commit(&saved, session, err);
}

static bool replay_stream(struct replay *replay, struct error *err) {
    struct session *session = replay->session;
    if (!read_bounds(replay, err)) return false;
    if (replay->head >= replay->tail) return true;
    AUTO_FREE char *dir = mem_format("%s/" REPLAY_FOLDER, session->settings->data_dir);
    if (!store_clear_folder(session->host.disk, dir, err)) return false;
    replay->blobs = blob_table_new(
        &(struct blob_table_options){session->host, dir, replay->tails, OPEN_FILE_COUNT});
    return load_logs(replay, err) && replay_frames(replay, err) && save_logs(replay, err);
}

bool replay_session(struct session *session, uint32_t sealed, struct budget *tails,
                    struct error *err) {
    AUTO(replay) replay = {session, sealed, tails};
    AUTO(etcd_plan) plan = {0};
    plan_remove_session(&plan, sealed);
    if (!replay_stream(&replay, err) || !session_commit(session, &plan, err)) return false;
    session_catch_up(session, &plan);
    return true;
}
