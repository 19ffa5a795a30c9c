#include "history/restore_source.h"

#include "base/logger.h"

#include <time.h>

enum {
    /* For each era since the point's. Each start writes a point, so a broker would have to start or
     * raise an epoch this often in a row without its bucket to come that far. */
    INCARNATION_LEAP = 1024,
    EPOCH_LEAP = 16384,

    TRY_COUNT_MAX = 20, /* A broker that still runs may replace the point under us. */
};

void found_point_cleanup(struct found_point *point) {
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

bool found_point_read(struct found_point *point, const struct restore_bucket *from,
                      struct error *err) {
    for (int count = 1; !try_latest(from, point, err); count++) {
        if (err->code != ERR_NOT_FOUND || count == TRY_COUNT_MAX) return false;
    }
    return true;
}

/* A restore that was interrupted before it served has not used up its era. */
bool found_point_claim(struct found_point *point, const struct restore_bucket *bucket,
                       struct claim *out, struct error *err) {
    uint32_t era = point->listing.served_era + 1;
    *out = (struct claim){(uint64_t)era << CLAIM_ERA_SHIFT, random_u64(bucket->host.random)};
    AUTO(writer) content = {0};
    claim_encode(*out, point->record.cluster_id, 0, &content);
    struct object_key key = claim_key(*out);
    if (!restore_bucket_put(bucket, key.text, writer_result(&content), err) ||
        !found_point_read(point, bucket, err)) {
        return false;
    }
    return point->listing.served_era < era ||
           error_set(err, ERR_CONFLICT, "another broker has just been restored from bucket %s",
                     bucket->bucket->url);
}

bool found_point_choose_facts(const struct found_point *point, struct random *random,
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

void restore_log_outcome(const struct restore_bucket *from, int64_t point_wall_ms) {
    time_t seconds = point_wall_ms / 1000;
    struct tm parts = {0};
    char instant[64] = "";
    if (gmtime_r(&seconds, &parts) != NULL) {
        (void)strftime(instant, sizeof instant, "%FT%TZ", &parts);
    }
    int64_t age_s = MAX(clock_wall_ms(from->host.clock) - point_wall_ms, 0) / 1000;
    logger_warn("restored from bucket %s to its restore point of %s, which is %" PRId64
                "h%02" PRId64 "m%02" PRId64 "s old. %s",
                from->bucket->url, instant, age_s / 3600, age_s / 60 % 60, age_s % 60,
                from->bucket->is_read_only
                    ? "The bucket is only read: what clients write here stays on this disk"
                    : "Later changes are not in it. The previous broker is locked out");
}
