/* Gives the logs their names. The broker deletes what nothing binds, so where a binding may have
 * been lost, the logs and blobs without one become the partitions of a new topic. */
#include "partition/snapshot.h"
#include "repair/internal.h"

#include <stdlib.h>

int image_compare_logs(const struct image_log *a, const struct image_log *b) {
    return strcmp(a->topic, b->topic) ?: strcmp(a->snapshot ?: "", b->snapshot ?: "")
                                             ?: a->partition - b->partition;
}

static void distrust_catalog(struct image *image, const char *cause) {
    image_add_damage(image, "catalog.db", -1, "%s", cause);
    image->is_catalog_damaged = image->is_catalog_changed = true;
}

static void check_catalog(struct image *image) {
    struct catalog_content *catalog = &image->catalog;
    if (image->is_catalog_damaged) return;
    if (!uuid_equal(catalog->cluster_id, image->facts.cluster_id)) {
        distrust_catalog(image, "it belongs to another cluster than the logs");
        *catalog = (struct catalog_content){0};
        return;
    }
    MAP_EACH(log, image->logs) {
        if (log->id <= catalog->log_id_max || log->state.origin.wall_ms == 0) continue;
        distrust_catalog(image, "it is older than the logs");
        return;
    }
}

static size_t count_missing(const struct image *image, const struct catalog_topic *topic) {
    size_t count = 0;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        const struct image_log *log = image_find_log(image, topic->log_ids[i]);
        count += log == NULL || log->topic != NULL;
    }
    return count;
}

static void explain_missing(struct image *image, const char *what, const char *name) {
    image->may_lack_ends = true;
    if (image->damages.count > 0) return;
    image_add_damage(image, "checkpoint.db", -1, "it lacks logs of %s %s", what, name);
}

static void bind_topic(struct image *image, struct catalog_topic *topic, const char *snapshot) {
    uint64_t *log_ids = ARENA_ARRAY(&image->arena, uint64_t, (size_t)topic->partition_count);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct image_log *log = image_find_log(image, topic->log_ids[i]);
        if (log == NULL || log->topic != NULL) {
            explain_missing(image, "topic", topic->name);
            image->is_catalog_changed |= log != NULL;
            log = image_add_empty_log(image, log == NULL ? topic->log_ids[i] : image_new_id(image));
            log->may_lack_end = true;
        }
        log->topic = topic->name;
        log->snapshot = snapshot;
        log->partition = i;
        log_ids[i] = log->id;
    }
    topic->log_ids = log_ids;
}

/* One that lacks a whole log is dropped, since a rewind to it would empty that partition. */
static bool bind_snapshot(struct image *image, const struct catalog_record *record, bool *is_kept,
                          struct error *err) {
    const char *name = (const char *)record->key.data;
    struct stored_snapshot snapshot;
    if (!snapshot_decode(record->value, &image->arena, &snapshot, err)) {
        return error_wrap(err, "snapshot %s", QUOTED(record->key));
    }
    ARRAY_EACH(each, &snapshot.topics) *is_kept &= count_missing(image, &each->topic) == 0;
    if (*is_kept) {
        ARRAY_EACH(each, &snapshot.topics) bind_topic(image, &each->topic, name);
        return true;
    }
    explain_missing(image, "snapshot", name);
    image_add_note(image, "Snapshot %s is lost, as some of its logs are.", name);
    image->is_catalog_changed = true;
    return true;
}

static bool bind_snapshots(struct image *image, struct error *err) {
    struct catalog_records *records = &image->catalog.records;
    size_t kept_count = 0;
    ARRAY_EACH(record, records) {
        bool is_kept = true;
        if (strcmp(record->kind, SNAPSHOT_RECORD_KIND) == 0 &&
            !bind_snapshot(image, record, &is_kept, err)) {
            return false;
        }
        if (is_kept) records->items[kept_count++] = *record;
    }
    records->count = kept_count;
    return true;
}

static int compare_blobs(const struct image_blob *a, const struct image_blob *b) {
    return (a->handle.id > b->handle.id) - (a->handle.id < b->handle.id);
}

/* uthash's sort is one large macro. */
static void sort_blobs(struct image *image) {
    HASH_SORT(image->blobs, compare_blobs); // NOLINT(clang-analyzer-core.NullDereference)
}

static void sort_logs(struct image *image) {
    HASH_SORT(image->logs, image_compare_logs); // NOLINT(clang-analyzer-core.NullDereference)
}

static bool adopt_blobs(struct image *image, struct error *err) {
    MAP_EACH(blob, image->blobs) {
        bool exists = blob->has_file[SPOOL_DATA] || blob->object.generation != 0;
        if (exists && !blob->was_used && !image_adopt_blob(image, blob, err)) return false;
    }
    return true;
}

static bool is_worth_keeping(const struct image *image, const struct image_log *log) {
    return log->topic == NULL && log->state.offsets.start < log->state.offsets.end &&
           (log->is_stray || image->is_catalog_damaged);
}

static void add_topic(struct image *image, const struct catalog_topic *topic) {
    struct catalog_content *catalog = &image->catalog;
    struct catalog_topic *topics =
        ARENA_ARRAY(&image->arena, struct catalog_topic, catalog->topics.count + 1);
    mem_copy(topics, catalog->topics.items, catalog->topics.count * sizeof *topics);
    topics[catalog->topics.count++] = *topic;
    catalog->topics.items = topics;
    image->is_catalog_changed = true;
}

static const char *choose_name(struct image *image) {
    for (int number = 1;; number++) {
        const char *name = arena_format(&image->arena, "recovered-%d", number);
        bool is_taken = false;
        ARRAY_EACH(topic, &image->catalog.topics) is_taken |= strcmp(topic->name, name) == 0;
        if (!is_taken) return name;
    }
}

static void bind_strays(struct image *image) {
    static struct config_entry keep_all[] = {
        {"cleanup.policy", "delete"}, {"retention.ms", "-1"}, {"retention.bytes", "-1"}};
    uint64_t *log_ids = ARENA_ARRAY(&image->arena, uint64_t, HASH_COUNT(image->logs));
    struct catalog_topic topic = {.entries = {keep_all, COUNT_OF(keep_all)}, .log_ids = log_ids};
    MAP_EACH(log, image->logs) {
        if (!is_worth_keeping(image, log)) continue;
        log_ids[topic.partition_count++] = log->id;
        producers_deinit(&log->state.producers); /* Nothing would ever end their transactions. */
    }
    if (topic.partition_count == 0) return;
    topic.name = choose_name(image);
    topic.id = random_uuid(image->options.host.random);
    bind_topic(image, &topic, NULL);
    add_topic(image, &topic);
    image_add_note(
        image,
        "The records of %" PRId32 " logs or blobs are readable, but nothing says which "
        "topic they belong to. Each becomes a partition of topic %s, at the same offsets.",
        topic.partition_count, topic.name);
}

static void add_uses(struct image_log *log) {
    const struct log_state *state = &log->state;
    size_t count = version_extent_count(state->version);
    for (size_t i = 0; i < count + (state->active.blob != NULL); i++) {
        const struct extent *extent =
            i < count ? version_extent(state->version, i) : &state->active;
        *ARRAY_PUSH(&image_blob_of(extent->blob)->uses) =
            (struct blob_use){log, extent_copy(extent)};
    }
}

static int compare_uses(const void *left, const void *right) {
    const struct blob_use *a = left;
    const struct blob_use *b = right;
    if (a->extent.start_pos != b->extent.start_pos) {
        return a->extent.start_pos < b->extent.start_pos ? -1 : 1;
    }
    if (a->extent.end_pos != b->extent.end_pos) {
        return a->extent.end_pos > b->extent.end_pos ? -1 : 1;
    }
    return image_compare_logs(a->log, b->log);
}

static void report_doubts(struct image *image, const struct image_log *log) {
    if (log->snapshot != NULL) return; /* It takes no appends. */
    if (log->may_lack_end) {
        image->may_lack_ends = true;
        image_add_loss(image, log, (struct offset_range){log->state.offsets.end, INT64_MAX});
    }
    if (log->may_lack_markers || (log->may_lack_end && log->state.producers.open.count > 0)) {
        image_add_note(image,
                       "A transaction was open in %s where records are lost, so its marker may be "
                       "lost too. If it stays open, end it with `varve txn abort`.",
                       image_log_name(image, log));
    }
}

bool image_bind_logs(struct image *image, struct error *err) {
    check_catalog(image);
    ARRAY_EACH(topic, &image->catalog.topics) bind_topic(image, topic, NULL);
    if (!bind_snapshots(image, err)) return false;
    MAP_EACH(log, image->logs) image->may_lack_ends |= log->topic != NULL && log->is_rebuilt;
    sort_blobs(image);
    if (image->may_lack_ends && !adopt_blobs(image, err)) return false;
    bind_strays(image);
    MAP_EACH(log, image->logs) {
        if (log->topic == NULL) image_drop_log(image, log);
    }
    sort_logs(image);
    MAP_EACH(log, image->logs) {
        add_uses(log);
        report_doubts(image, log);
    }
    MAP_EACH(blob, image->blobs) {
        if (blob->uses.count < 2) continue;
        qsort(blob->uses.items, blob->uses.count, sizeof *blob->uses.items, compare_uses);
    }
    return true;
}
