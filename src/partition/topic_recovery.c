#include "partition/topic_recovery.h"

#include "catalog/local_catalog.h"
#include "partition/partition.h"

/* The store drops each log that the catalog does not bind, so a wrong catalog would lose data. */
static bool check_match(const struct catalog *catalog, const struct catalog_content *content,
                        struct store *store, struct error *err) {
    if (!uuid_equal(content->cluster_id, store_cluster_id(store))) {
        return error_set(err, ERR_DAMAGED, "%s belongs to cluster %s, but the logs to cluster %s",
                         catalog->location, UUID_TEXT(content->cluster_id),
                         UUID_TEXT(store_cluster_id(store)));
    }
    if (store_newest_written_log(store) > content->log_id_max) {
        return error_set(err, ERR_DAMAGED,
                         "%s is older than the logs: it has never known log %" PRIu64,
                         catalog->location, store_newest_written_log(store));
    }
    return true;
}

bool topic_recovery_open(const struct topics_options *options, const struct catalog_topic *stored,
                         const struct topic *base, struct topic **out, struct error *err) {
    const struct broker_settings *settings = options->settings;
    struct bytes name = bytes_of(stored->name);
    if (!topic_name_check(name, err)) return false;
    AUTO(topic) *topic = topic_new(name, stored->id);
    if (!config_entries_edit(stored->entries, (struct config_edits){0}, settings, &topic->arena,
                             &topic->entries, err) ||
        !topic_config_resolve(&settings->topic_defaults, topic->entries, &topic->config, err)) {
        err->code = ERR_UNSUPPORTED;
        return error_wrap(err, "its config needs the newer release that wrote it");
    }
    int32_t shared_count = base == NULL ? 0 : base->partition_count;
    if (stored->partition_count < shared_count) {
        return error_set(err, ERR_DAMAGED, "it has lost partitions");
    }
    topic_init_partitions(topic, base, stored->partition_count);
    for (int32_t i = shared_count; i < stored->partition_count; i++) {
        if (!partition_open(options->store, stored->log_ids[i], &topic->partitions[i], err)) {
            return error_wrap(err, "partition %" PRId32, i);
        }
    }
    *out = TAKE(topic);
    return true;
}

static bool open_topic(const struct topics_options *options, const struct catalog_topic *stored,
                       struct topic_table *table, struct error *err) {
    if (topic_table_find_colliding(table, bytes_of(stored->name)) ||
        topic_table_find_id(table, stored->id)) {
        return error_set(err, ERR_DAMAGED, "its name or id is another's too");
    }
    AUTO(topic) *topic = NULL;
    if (!topic_recovery_open(options, stored, NULL, &topic, err)) return false;
    topic_table_replace(table, NULL, topic);
    return true;
}

static bool open_content(const struct topics_options *options, struct catalog *catalog,
                         struct topic_table *table, struct snapshot_table *snapshots,
                         struct error *err) {
    AUTO(arena) arena = {0};
    struct catalog_content content = {0};
    if (!catalog_load(catalog, &arena, &content, err) ||
        !check_match(catalog, &content, options->store, err)) {
        return false;
    }
    ARRAY_EACH(stored, &content.topics) {
        if (!open_topic(options, stored, table, err)) {
            return error_wrap(err, "%s: topic %s", catalog->location,
                              QUOTED(bytes_of(stored->name)));
        }
    }
    ARRAY_EACH(record, &content.records) {
        if (strcmp(record->kind, SNAPSHOT_RECORD_KIND) != 0) continue;
        AUTO(snapshot) *snapshot = NULL;
        if (!snapshot_open(options, record->key, record->value, NULL, &snapshot, err)) {
            return error_wrap(err, "%s: snapshot %s", catalog->location, QUOTED(record->key));
        }
        snapshot_table_add(snapshots, snapshot);
    }
    return true;
}

static bool recover(const struct topics_options *options, struct topic_table *table,
                    struct snapshot_table *snapshots, struct catalog **out, struct error *err) {
    struct local_catalog_options catalog_options = {options->host, options->settings->data_dir};
    if (store_log_count(options->store) == 0) {
        catalog_options.new_cluster_id = store_cluster_id(options->store);
    }
    AUTO(catalog) *catalog = NULL;
    if (!local_catalog_open(&catalog_options, &catalog, err) ||
        !open_content(options, catalog, table, snapshots, err)) {
        return false;
    }
    *out = TAKE(catalog);
    return true;
}

bool topic_recovery_run(const struct topics_options *options, struct topic_table *table,
                        struct snapshot_table *snapshots, struct catalog **out, struct error *err) {
    if (options->cluster != NULL) {
        *out = options->cluster->catalog;
        return open_content(options, *out, table, snapshots, err);
    }
    if (recover(options, table, snapshots, out, err)) return true;
    if (err->code != ERR_DAMAGED && err->code != ERR_NOT_FOUND) return false;
    struct error cause = *err;
    return error_set(
        err, ERR_DAMAGED,
        "%s. No records were deleted. Put back the catalog.db that was written with "
        "these logs, restore the whole directory from one backup, or run `varve data repair`",
        cause.text);
}
