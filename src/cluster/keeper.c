#include "cluster/keeper.h"

#include "base/logger.h"
#include "cluster/manifests.h"
#include "cluster/stream.h"
#include "history/wait.h"

enum {
    CHECKPOINT_LOG_COUNT = 2000, /* Saved together. */
    MOVE_LOG_COUNT = 120,        /* Paused together. */
    PAUSE_BYTES_MAX = 4 * MIB,   /* Of a move. More than this is uploaded before it pauses. */
    EARLY_UPLOAD_COUNT_MAX = 3,
};

/* Logs whose manifests are on their way. */
struct batch {
    struct manifests manifests;
    struct partition_list partitions; /* Owned references, one for each. */
};

static void batch_cleanup(struct batch *batch) {
    ARRAY_EACH(partition, &batch->partitions) partition_unref(*partition);
    ARRAY_DEINIT(&batch->partitions);
    manifests_cleanup(&batch->manifests);
}

static void batch_add(struct batch *batch, struct partition *partition, struct manifest manifest) {
    manifest.log_id = partition_log_id(partition);
    *ARRAY_PUSH(&batch->manifests) = manifest;
    *ARRAY_PUSH(&batch->partitions) = partition_ref(partition);
}

struct sealed_log {
    struct writer state;
    struct version *version; /* NULL if the log has no state here. */
};

struct sealed_logs {
    ARRAY_FIELDS(struct sealed_log);
};

static void sealed_logs_cleanup(struct sealed_logs *logs) {
    ARRAY_EACH(log, logs) {
        writer_deinit(&log->state);
        version_unref(log->version);
    }
    ARRAY_DEINIT(logs);
}

static bool seal_and_upload(struct keeper *keeper, const struct batch *batch, struct bucket *bucket,
                            struct sealed_logs *out, struct error *err) {
    AUTO(blob_list) blobs = {0};
    bool has_any = false;
    ARRAY_EACH(partition, &batch->partitions) {
        struct sealed_log *log = ARRAY_PUSH(out);
        log->version = partition_seal(*partition, &log->state);
        if (log->version != NULL) blob_list_add_unsaved(&blobs, log->version);
        has_any |= log->version != NULL;
    }
    if (has_any) wait_for_sync(keeper->lending->store);
    return lending_secure(keeper->lending, &blobs, bucket, err);
}

static bool save(struct keeper *keeper, struct batch *batch, struct bucket *bucket,
                 struct error *err) {
    struct session *session = keeper->session;
    AUTO(sealed_logs) sealed = {0};
    if (!seal_and_upload(keeper, batch, bucket, &sealed, err)) return false;
    for (size_t i = 0; i < sealed.count; i++) {
        struct sealed_log *log = &sealed.items[i];
        if (log->version == NULL) continue;
        AUTO(writer) image = {0};
        image_encode_version(writer_result(&log->state), log->version, &image);
        batch->manifests.items[i].image =
            arena_copy(&batch->manifests.arena, writer_result(&image));
    }
    return manifests_put(&batch->manifests, session, session->number, session->urgent_bucket,
                         err) &&
           manifests_commit(&batch->manifests, session, err);
}

/* A log that the layout does not give to this broker has gone with its manifest, or gets its first
 * when it is placed. One that it still owns after the topics have closed, at a stop, can no longer
 * be saved: the stream has the only copy of its last records, and must stay for a replay. */
static bool save_changed(struct keeper *keeper, const struct log_ids *ids, struct error *err) {
    struct session *session = keeper->session;
    for (size_t next = 0; next < ids->count;) {
        AUTO(batch) batch = {0};
        for (; next < ids->count && batch.partitions.count < CHECKPOINT_LOG_COUNT; next++) {
            uint64_t id = ids->items[next];
            AUTO(partition) *partition = partition_find(keeper->lending->store, id);
            struct owner owner = layout_leader(&session->layout, id).owner;
            if (owner.session != session->number) continue;
            if (partition == NULL && !store_has_log(keeper->lending->store, id)) continue;
            if (partition == NULL) {
                return error_set(err, ERR_STOPPING, "log %" PRIx64 " has not been passed on", id);
            }
            batch_add(&batch, partition, (struct manifest){.owner = owner, .next = owner});
        }
        if (!save(keeper, &batch, session->bucket, err)) return false;
    }
    return true;
}

static void take_turn(struct keeper *keeper) {
    wait_for_unit(&keeper->turn, keeper->session->host.clock);
}

bool keeper_checkpoint(struct keeper *keeper, struct error *err) {
    struct store *store = keeper->lending->store;
    if (keeper->session->is_lost) return true;
    take_turn(keeper);
    struct log_ids ids = {0};
    struct journal_position cut = store_take_changes(store, &ids);
    if (ids.count > 0) wait_for_sync(store);
    bool is_saved = save_changed(keeper, &ids, err);
    if (!is_saved) store_return_changes(store, &ids);
    ARRAY_DEINIT(&ids);
    is_saved = is_saved && stream_trim(keeper->stream, cut, err);
    budget_release(&keeper->turn, 1);
    return is_saved;
}

struct load {
    uint32_t session;
    size_t log_count;
};

struct loads {
    ARRAY_FIELDS(struct load);
};

/* The serving brokers, least loaded first. */
static struct loads list_loads(struct session *session) {
    AUTO(arena) arena = {0};
    struct nodes nodes = layout_nodes(&session->layout, &arena);
    struct loads loads = {0};
    ARRAY_EACH(node, &nodes) {
        if (node->standing != STANDING_SERVING) continue;
        struct load load = {node->session, layout_count_logs(&session->layout, node->session)};
        size_t index = 0;
        while (index < loads.count && loads.items[index].log_count <= load.log_count) index++;
        *ARRAY_INSERT(&loads, index) = load;
    }
    return loads;
}

bool keeper_place(struct keeper *keeper, struct partition_list partitions, struct error *err) {
    struct session *session = keeper->session;
    struct loads loads = list_loads(session);
    AUTO(batch) batch = {0};
    size_t empty_count = 0;
    ARRAY_EACH(partition, &partitions) {
        struct log_bounds bounds = partition_bounds(*partition);
        struct owner owner = {session->number, bounds.leader_epoch};
        empty_count += bounds.is_away;
        if (bounds.is_away && loads.count > 0) {
            owner.session = loads.items[(empty_count - 1) % loads.count].session;
        }
        batch_add(&batch, *partition, (struct manifest){.is_new = true, .next = owner});
    }
    ARRAY_DEINIT(&loads);
    if (empty_count == partitions.count) return manifests_commit(&batch.manifests, session, err);
    take_turn(keeper);
    bool is_placed = save(keeper, &batch, session->bucket, err);
    budget_release(&keeper->turn, 1);
    return is_placed;
}

static uint64_t count_unsaved_bytes(const struct batch *batch) {
    uint64_t size_bytes = 0;
    ARRAY_EACH(partition, &batch->partitions) {
        struct footprint sum = partition_footprint(*partition);
        size_bytes += sum.size_bytes - sum.bucket_bytes;
    }
    return size_bytes;
}

static bool upload_early(struct keeper *keeper, const struct batch *batch, struct error *err) {
    for (int i = 0; i < EARLY_UPLOAD_COUNT_MAX && count_unsaved_bytes(batch) > PAUSE_BYTES_MAX;
         i++) {
        AUTO(sealed_logs) sealed = {0};
        if (!seal_and_upload(keeper, batch, keeper->session->urgent_bucket, &sealed, err)) {
            return false;
        }
    }
    return true;
}

/* A log that was handed over to a snapshot meanwhile is left for the next round. */
static void pause_logs(struct keeper *keeper, struct batch *batch) {
    ARRAY_EACH(partition, &batch->partitions) keeper->resign(keeper->context, *partition);
    for (size_t i = batch->partitions.count; i-- > 0;) {
        if (partition_leave(batch->partitions.items[i])) continue;
        partition_unref(batch->partitions.items[i]);
        ARRAY_REMOVE(&batch->partitions, i, 1);
        ARRAY_REMOVE(&batch->manifests, i, 1);
    }
}

static bool give_batch(struct keeper *keeper, struct batch *batch, struct error *err) {
    struct session *session = keeper->session;
    if (stream_is_stalled(keeper->stream)) {
        return error_set(err, ERR_UNAVAILABLE, "writes are stalled");
    }
    if (!upload_early(keeper, batch, err)) return false;
    pause_logs(keeper, batch);
    for (bool is_first = true; !save(keeper, batch, session->urgent_bucket, err);
         is_first = false) {
        if (session->is_lost) return false;
        if (is_first) {
            logger_warn("%zu partitions wait to move: %s", batch->partitions.count, err->text);
        }
        clock_sleep_us(session->host.clock, SESSION_RETRY_MS * 1000);
        arena_deinit(&batch->manifests.arena);
        ARRAY_EACH(manifest, &batch->manifests) {
            *manifest = (struct manifest){manifest->log_id, .owner = manifest->owner,
                                          .next = manifest->next};
        }
    }
    ARRAY_EACH(partition, &batch->partitions) partition_forget(*partition);
    keeper->given_count += batch->partitions.count;
    return true;
}

bool keeper_give(struct keeper *keeper, const struct peer_moves *moves, struct error *err) {
    struct session *session = keeper->session;
    bool has_worked = true;
    for (size_t next = 0; has_worked && next < moves->moves.count;) {
        take_turn(keeper);
        AUTO(batch) batch = {0};
        for (; next < moves->moves.count && batch.partitions.count < MOVE_LOG_COUNT; next++) {
            const struct peer_moves_move *move = &moves->moves.items[next];
            AUTO(partition) *partition =
                partition_find(keeper->lending->store, (uint64_t)move->log_id);
            struct owner owner = layout_leader(&session->layout, (uint64_t)move->log_id).owner;
            if (partition == NULL || partition_presence(partition) != PRESENCE_LED ||
                owner.session != session->number || owner.epoch != move->epoch) {
                continue;
            }
            batch_add(&batch, partition,
                      (struct manifest){.owner = owner,
                                        .next = {(uint32_t)move->session, owner.epoch + 1}});
        }
        has_worked = batch.partitions.count == 0 || give_batch(keeper, &batch, err);
        budget_release(&keeper->turn, 1);
    }
    return has_worked;
}

static struct keeper *self(struct store_keeper *base) {
    return CONTAINER_OF(base, struct keeper, base);
}

static bool checkpoint(struct store_keeper *base, struct error *err) {
    return keeper_checkpoint(self(base), err);
}

static bool is_stalled(struct store_keeper *base) {
    return stream_is_stalled(self(base)->stream);
}

void keeper_init(struct keeper *keeper) {
    keeper->base = (struct store_keeper){checkpoint, is_stalled};
    budget_init(&keeper->turn, keeper->session->host.executor, 1);
}

void keeper_deinit(struct keeper *keeper) {
    budget_deinit(&keeper->turn);
}
