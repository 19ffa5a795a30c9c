#include "history/restore.h"

#include "history/restore_bucket.h"
#include "history/restore_dir.h"
#include "partition/partition.h"

#include <time.h>

enum {
    /* For each era since the point's. Each start writes a point, so a broker would have to start or
     * raise an epoch this often in a row without its bucket to come that far. */
    INCARNATION_LEAP = 1024,
    EPOCH_LEAP = 16384,

    TRY_COUNT_MAX = 20, /* A broker that still runs may replace the point under us. */
    POLL_US = 250,
};

struct found_point {
    struct restore_listing listing;
    struct writer content; /* The next two borrow from it. */
    struct point_record record;
    struct restore_state state;
};

static void found_point_cleanup(struct found_point *point) {
    restore_state_cleanup(&point->state);
    point_record_cleanup(&point->record);
    writer_deinit(&point->content);
    *point = (struct found_point){0};
}

static bool decode_point(struct found_point *point, struct error *err) {
    if (!point_record_decode(writer_result(&point->content), &point->record, err) ||
        !restore_state_decode(point->record.state, &point->state, err)) {
        return false;
    }
    return point->record.generation == point->listing.point_generation ||
           error_set(err, ERR_DAMAGED, "it has the content of another");
}

/* Keeps the one that it has, if that is still the latest. ERR_NOT_FOUND if it has just gone. */
static bool try_latest(const struct restore_bucket *from, struct found_point *point,
                       struct error *err) {
    struct restore_listing listing;
    if (!restore_bucket_list(from, &listing, err)) return false;
    if (listing.point_generation == 0) {
        return error_set(err, ERR_INVALID, "bucket %s has no restore point: %s", from->bucket->url,
                         listing.has_claims
                             ? "its broker has written none"
                             : "no broker has used it. Check bucket.url, or start without "
                               "--restore to begin empty");
    }
    bool is_known = listing.point_generation == point->record.generation;
    if (!is_known) found_point_cleanup(point);
    point->listing = listing;
    if (is_known) return true;
    struct object_key key = point_key(listing.point_generation);
    return restore_bucket_get(from, key.text, &point->content, err) &&
           (decode_point(point, err) ||
            error_wrap(err, "restore point %s/%s", from->bucket->url, key.text));
}

static bool find_latest(const struct restore_bucket *from, struct found_point *point,
                        struct error *err) {
    for (int count = 1; !try_latest(from, point, err); count++) {
        if (err->code != ERR_NOT_FOUND || count == TRY_COUNT_MAX) return false;
    }
    return true;
}

/* A restore that was interrupted before it served has not used up its era. */
static bool claim_era(const struct restore_bucket *bucket, struct found_point *point,
                      struct claim *out, struct error *err) {
    uint32_t era = point->listing.served_era + 1;
    *out = (struct claim){(uint64_t)era << CLAIM_ERA_SHIFT, random_u64(bucket->host.random)};
    AUTO(writer) content = {0};
    claim_encode(*out, point->record.cluster_id, 0, &content);
    struct object_key key = claim_key(*out);
    if (!restore_bucket_put(bucket, key.text, writer_result(&content), err) ||
        !find_latest(bucket, point, err)) {
        return false;
    }
    return point->listing.served_era < era ||
           error_set(err, ERR_CONFLICT, "another broker has just been restored from bucket %s",
                     bucket->bucket->url);
}

static bool choose_facts(struct random *random, const struct found_point *point,
                         struct store_facts *out, struct error *err) {
    const struct point_record *record = &point->record;
    int64_t era_count = (int64_t)point->listing.served_era + 1 - generation_era(record->generation);
    int64_t incarnation = record->incarnation + era_count * INCARNATION_LEAP;
    int64_t epoch = record->epoch_max + era_count * EPOCH_LEAP;
    if (incarnation > INT32_MAX || epoch > INT32_MAX - EPOCH_LEAP) {
        return error_set(err, ERR_LIMIT, "it has been restored too often");
    }
    *out = (struct store_facts){
        .cluster_id = record->cluster_id,
        .incarnation = (uint32_t)incarnation,
        .epoch_floor = (int32_t)epoch,
    };
    out->secret = (uint32_t)random_u64(random);
    out->key_seed = random_u64(random);
    return true;
}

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
    if (!choose_facts(from->host.random, point, &facts, err) ||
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
    bool has_point = find_latest(&from, &point, err) || (takes_over && err->code == ERR_NOT_FOUND);
    if (!has_point || !restore_dir_begin(restore->host.disk, dir, &lock, err) ||
        (takes_over && !claim_era(&from, &point, &claim, err)) ||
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

struct signal {
    struct task task;
    atomic_bool has_run;
};

static void raise_signal(struct task *task) {
    CONTAINER_OF(task, struct signal, task)->has_run = true;
}

static void log_outcome(const struct restore *restore) {
    time_t seconds = restore->point.wall_ms / 1000;
    struct tm parts = {0};
    char instant[64] = "";
    if (gmtime_r(&seconds, &parts) != NULL)
        (void)strftime(instant, sizeof instant, "%FT%TZ", &parts);
    int64_t age_s = MAX(clock_wall_ms(restore->host.clock) - restore->point.wall_ms, 0) / 1000;
    logger_warn("restored from bucket %s to its restore point of %s, which is %" PRId64
                "h%02" PRId64 "m%02" PRId64 "s old. %s",
                restore->bucket->url, instant, age_s / 3600, age_s / 60 % 60, age_s % 60,
                restore->bucket->is_read_only
                    ? "The bucket is only read: what clients write here stays on this disk"
                    : "Later changes are not in it. The previous broker is locked out");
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
    struct signal synced = {task_on(0, raise_signal)};
    store_sync(store, &synced.task);
    while (!synced.has_run) clock_sleep_us(restore->host.clock, POLL_US);
    if (!restore_dir_end(restore->host.disk, restore->settings->data_dir, err)) return false;
    log_outcome(restore);
    return true;
}
