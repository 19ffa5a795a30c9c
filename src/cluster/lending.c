/* The side of lending.h that is asked. */
#include "cluster/image.h"
#include "cluster/lending_internal.h"
#include "os/wait.h"
#include "store/stored_log.h"

enum { LOAN_MS = 5 * 60 * 1000 };

static int64_t now_ms(const struct lending *lending) {
    return clock_now_ms(lending->session->host.clock);
}

void blob_list_add_unsaved(struct blob_list *list, const struct version *version) {
    for (size_t i = 0; i < version_extent_count(version); i++) {
        struct blob *blob = blob_of(version_extent(version, i)->blob);
        if (!blob_is_uploaded(blob)) *ARRAY_PUSH(list) = blob;
    }
}

static void lend(struct lending *lending, const struct version *version) {
    AUTO(blob_list) blobs = {0};
    blob_list_add_unsaved(&blobs, version);
    int64_t end_ms = now_ms(lending) + LOAN_MS;
    LOCK_SCOPE(&lending->mutex);
    ARRAY_EACH(blob, &blobs) {
        *ARRAY_PUSH(&lending->loans) = (struct loan){blob_handle_ref(&(*blob)->handle), end_ms};
    }
    if (blobs.count > 0) job_request_at(&lending->job, end_ms * 1000);
}

bool lending_copy_own(struct partition *partition, enum copy_mode mode, struct log_state *out,
                      struct error *err) {
    if (!partition_is_settled(partition)) {
        return error_set(err, ERR_UNAVAILABLE, "the snapshot waits for a checkpoint");
    }
    return partition_copy(partition, mode, out, err);
}

static void show_log(struct lending *lending, struct partition *partition, enum showing showing,
                     struct arena *arena, struct peer_logs_log *out) {
    struct footprint sum = partition_footprint(partition);
    struct log_bounds bounds = partition_bounds(partition);
    *out = (struct peer_logs_log){!bounds.is_away,
                                  bounds.start,
                                  bounds.stable,
                                  bounds.end,
                                  bounds.leader_epoch,
                                  (int64_t)sum.offset_count,
                                  (int64_t)sum.extent_count,
                                  (int64_t)sum.size_bytes,
                                  (int64_t)sum.local_bytes,
                                  (int64_t)sum.bucket_bytes};
    if (showing == SHOW_SUMMARY) return;
    AUTO(log_state) copy = {0};
    struct error err;
    enum copy_mode mode = showing == SHOW_FROZEN ? COPY_AND_FREEZE : COPY_ONLY;
    out->is_led = lending_copy_own(partition, mode, &copy, &err);
    if (!out->is_led) return;
    if (showing == SHOW_FROZEN) lend(lending, copy.version);
    AUTO(writer) state = {0};
    AUTO(writer) image = {0};
    log_state_encode(&copy, &state);
    image_encode_version(writer_result(&state), copy.version, &image);
    out->image = arena_copy(arena, writer_result(&image));
}

static void serve_logs(struct peer_visit *visit) {
    struct lending *lending = visit->context;
    const struct peer_numbers *request = visit->request;
    struct peer_logs *reply = visit->reply;
    reply->logs.items = peer_logs_log_array(&visit->arena, request->values.count);
    ARRAY_EACH(id, &request->values) {
        struct peer_logs_log *out = &reply->logs.items[reply->logs.count++];
        AUTO(partition) *partition = partition_find(lending->store, (uint64_t)*id);
        if (partition != NULL) show_log(lending, partition, request->kind, &visit->arena, out);
    }
    if (request->kind == SHOW_SUMMARY) {
        peer_visit_end(visit, NULL);
    } else {
        peer_visit_end_when_durable(visit, lending->store);
    }
}

static bool find_own_blob(struct lending *lending, int64_t id, struct blob_handle **out,
                          struct error *err) {
    *out = blob_table_find(store_blobs(lending->store), (uint64_t)id);
    bool is_here =
        *out != NULL && (blob_is_uploaded(blob_of(*out)) || !blob_is_evicted(blob_of(*out)));
    return is_here || error_set(err, ERR_UNAVAILABLE, "the partition has changed meanwhile");
}

static void serve_read(struct peer_visit *visit) {
    const struct peer_read *request = visit->request;
    size_t size = MIN((size_t)MAX(request->size, 0), READ_BYTES_MAX);
    uint8_t *out = arena_alloc_raw(&visit->arena, size);
    ((struct peer_bytes *)visit->reply)->content = bytes_at(out, size);
    struct blob_handle *blob = NULL;
    struct error err;
    bool is_read = find_own_blob(visit->context, request->blob_id, &blob, &err) &&
                   blob_read_file(blob_of(blob), request->is_index ? SPOOL_INDEX : SPOOL_DATA,
                                  (uint64_t)request->pos, out, size, &err);
    blob_handle_unref(blob);
    peer_visit_conclude(visit, is_read, &err);
}

bool lending_upload(struct lending *lending, struct blob_list blobs, struct bucket *bucket,
                    struct error *err) {
    struct session *session = lending->session;
    if (blobs.count == 0) return true;
    wait_for_unit(&lending->upload_turn, session->host.clock);
    /* A session that is lost takes for durable what is not. */
    bool are_uploaded =
        (!session->is_lost || error_set(err, ERR_STOPPING, "the broker is stopping")) &&
        transfers_upload((struct transfers){session->host, bucket}, store_blobs(lending->store),
                         session->facts.cluster_id, (uint64_t)session->facts.claim_generation,
                         blobs, err);
    budget_release(&lending->upload_turn, 1);
    return are_uploaded;
}

static void serve_upload(struct peer_visit *visit) {
    struct lending *lending = visit->context;
    const struct peer_numbers *request = visit->request;
    struct peer_numbers *reply = visit->reply;
    AUTO(blob_list) blobs = {0};
    struct error err;
    bool has_worked = true;
    ARRAY_EACH(id, &request->values) {
        struct blob_handle *blob = NULL;
        has_worked &= find_own_blob(lending, *id, &blob, &err);
        if (blob != NULL) *ARRAY_PUSH(&blobs) = blob_of(blob);
    }
    has_worked = has_worked && lending_upload(lending, blobs, lending->session->bucket, &err);
    reply->values.items = ARENA_ARRAY(&visit->arena, int64_t, 2 * blobs.count);
    ARRAY_EACH(blob, &blobs) {
        struct blob_object object = has_worked ? blob_object(*blob) : (struct blob_object){0};
        reply->values.items[reply->values.count++] = (int64_t)object.data_bytes;
        reply->values.items[reply->values.count++] = (int64_t)object.index_bytes;
        blob_handle_unref(&(*blob)->handle);
    }
    peer_visit_conclude(visit, has_worked, &err);
}

static void let_go(struct lending *lending, int64_t until_ms) {
    mutex_lock(&lending->mutex);
    size_t count = 0;
    for (; count < lending->loans.count && lending->loans.items[count].end_ms <= until_ms;
         count++) {
        blob_handle_unref(lending->loans.items[count].blob);
    }
    if (count > 0) ARRAY_REMOVE(&lending->loans, 0, count);
    if (lending->loans.count > 0) {
        job_request_at(&lending->job, lending->loans.items[0].end_ms * 1000);
    }
    struct log_ids ids = {0};
    if (lending->mirrored_ms + MIRROR_MS <= until_ms) ids = TAKE(lending->mirrored_ids);
    if (lending->mirrored_ids.count > 0) {
        job_request_at(&lending->job, (lending->mirrored_ms + MIRROR_MS) * 1000);
    }
    mutex_unlock(&lending->mutex);
    ARRAY_EACH(id, &ids) {
        AUTO(partition) *partition = partition_find(lending->store, *id);
        if (partition != NULL) partition_drop_mirror(partition);
    }
    ARRAY_DEINIT(&ids);
}

static void run(void *lending) {
    let_go(lending, now_ms(lending));
}

void lending_forget(struct lending *lending) {
    let_go(lending, INT64_MAX);
}

void lending_init(struct lending *lending, struct peers *peers) {
    *lending = (struct lending){peers->session, peers, .lender = {lending_read}};
    budget_init(&lending->upload_turn, peers->session->host.executor, 1);
    mutex_init(&lending->mutex, RANK_STORE);
    job_init_on_worker(&lending->job, peers->session->host, run, lending);
}

void lending_open(struct lending *lending, struct store *store) {
    lending->store = store;
    blob_table_set_lender(store_blobs(store), &lending->lender);
    peers_serve(lending->peers, PEER_SHOW_LOGS, serve_logs, lending);
    peers_serve(lending->peers, PEER_READ, serve_read, lending);
    peers_serve(lending->peers, PEER_UPLOAD, serve_upload, lending);
}

void lending_stop(struct lending *lending) {
    wait_for_stop(&lending->job);
    lending_forget(lending);
}

void lending_deinit(struct lending *lending) {
    ARRAY_DEINIT(&lending->loans);
    ARRAY_DEINIT(&lending->mirrored_ids);
    job_deinit(&lending->job);
    mutex_deinit(&lending->mutex);
    budget_deinit(&lending->upload_turn);
}
