#include "history/restore.h"

#include "history/restore_dir.h"
#include "history/restore_source.h"
#include "history/wait.h"
#include "partition/partition.h"

enum { TRY_COUNT_MAX = 20 };

static bool download_local_blobs(const struct restore_bucket *from, const char *dir,
                                 const struct found_point *point, struct error *err) {
    struct blob_objects wanted = {0};
    ARRAY_EACH(id, &point->state.local_blob_ids) {
        const struct blob_object *object = blob_objects_find(&point->record.objects, *id);
        if (object != NULL) *ARRAY_PUSH(&wanted) = *object; /* Or else the store reports it. */
    }
    blob_objects_sort(&wanted);
    AUTO_FREE char *blob_dir = mem_format("%s/blobs", dir);
    bool has_worked =
        restore_bucket_download(from, point->record.cluster_id, &wanted, blob_dir, err);
    ARRAY_DEINIT(&wanted);
    return has_worked;
}

/* `claim` is zeroed for a read-only restore. */
static bool install(const struct restore_bucket *from, const char *dir,
                    const struct found_point *point, struct claim claim, struct error *err) {
    struct store_facts facts;
    if (!found_point_choose_facts(point, from->host.random, &facts, err) ||
        !download_local_blobs(from, dir, point, err)) {
        return false;
    }
    AUTO_FREE char *url = mem_strdup(from->bucket->url);
    AUTO(writer) claims = {0};
    claim_record_encode(&(struct claim_record){url, claim.generation, claim}, &claims);
    struct bucket_rows rows = {.claims = writer_result(&claims)};
    ARRAY_EACH(object, &point->record.objects) {
        *ARRAY_PUSH(&rows.objects) = (struct object_row){*object};
    }
    bool is_filled = restore_dir_fill(from->host, dir, &facts, &point->state, &rows, err);
    ARRAY_DEINIT(&rows.objects);
    return is_filled;
}

static bool run_restore(struct restore *restore, struct error *err) {
    const struct restore_bucket from = {restore->host, restore->bucket};
    const char *dir = restore->settings->data_dir;
    AUTO(found_point) point = {0};
    AUTO(file) *lock = NULL;
    struct claim claim = {0};
    bool takes_over = !restore->bucket->is_read_only;
    /* Points that are replaced faster than they can be read stop coming after the claim. */
    bool has_point =
        found_point_read(&point, &from, err) || (takes_over && err->code == ERR_NOT_FOUND);
    if (!has_point || !restore_dir_begin(restore->host.disk, dir, &lock, err) ||
        (takes_over && !found_point_claim(&point, &from, &claim, err)) ||
        !install(&from, dir, &point, claim, err)) {
        return error_wrap(err, "restore into %s", dir);
    }
    restore->is_restoring = true;
    restore->point = (struct point_status){
        .wall_ms = point.record.wall_ms,
        .object_count = point.record.objects.count,
        .data_bytes = point_record_data_bytes(&point.record),
        .metadata_bytes = point.content.size,
        .restored_wall_ms = point.record.wall_ms,
    };
    return true;
}

static bool check_unused(const struct restore *restore, struct error *err) {
    struct restore_listing listing;
    if (!restore_bucket_list(&(struct restore_bucket){restore->host, restore->bucket}, &listing,
                             err)) {
        return false;
    }
    if (!listing.has_claims && listing.point_generation == 0) return true;
    return error_set(err, ERR_CONFLICT,
                     "data directory %s is empty, but bucket %s belongs to another broker. To take "
                     "it over from its latest restore point, start with --restore; only to look at "
                     "that, add --read-only. A new broker needs a bucket.url of its own",
                     restore->settings->data_dir, restore->bucket->url);
}

bool restore_begin(struct restore *restore, struct error *err) {
    const char *dir = restore->settings->data_dir;
    enum restore_mode mode = restore->settings->restore_mode;
    enum restore_dir_kind kind = RESTORE_DIR_USED;
    if (!restore_dir_inspect(restore->host.disk, dir, &kind, err)) {
        return error_wrap(err, "data directory %s", dir);
    }
    if (mode == RESTORE_NONE) {
        if (kind == RESTORE_DIR_UNFINISHED) {
            return error_set(err, ERR_CONFLICT,
                             "the restore into data directory %s was interrupted; start with "
                             "--restore again",
                             dir);
        }
        return kind == RESTORE_DIR_USED || restore->bucket == NULL || check_unused(restore, err);
    }
    CHECK(restore->bucket != NULL);
    restore->bucket->is_read_only = mode == RESTORE_READ_ONLY;
    if (kind == RESTORE_DIR_USED) {
        logger_info("--restore restores nothing, since data directory %s is not empty", dir);
        return true;
    }
    for (int count = 1; !run_restore(restore, err); count++) {
        /* Without a claim, the bucket's broker may delete an object before it is downloaded. */
        if (mode != RESTORE_READ_ONLY || err->code != ERR_NOT_FOUND || count == TRY_COUNT_MAX) {
            return false;
        }
    }
    return true;
}

bool restore_finish(struct restore *restore, struct store *store, struct topics *topics,
                    struct error *err) {
    if (!restore->is_restoring) return true;
    AUTO(topic_list) list = topics_list(topics);
    ARRAY_EACH(topic, &list) {
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            partition_abort_open((*topic)->partitions[i]);
        }
    }
    wait_for_sync(store);
    if (!restore_dir_end(restore->host.disk, restore->settings->data_dir, err)) return false;
    restore_log_outcome(&(struct restore_bucket){restore->host, restore->bucket},
                        restore->point.wall_ms);
    return true;
}
