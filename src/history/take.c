/* Takes snapshots. While no transaction can be decided, it notes the offsets of groups and then
 * freezes the logs. Then it installs a copy of each log, and has the catalog bind them. */
#include "base/logger.h"
#include "history/internal.h"

#include <stdlib.h>

static struct snapshot *new_snapshot(struct history *history, enum snapshot_kind kind,
                                     int64_t lifetime_ms) {
    int64_t wall_ms = clock_wall_ms(history->clock);
    struct snapshot *snapshot = snapshot_new(kind, wall_ms);
    if (lifetime_ms > 0 && lifetime_ms < INT64_MAX - wall_ms) {
        snapshot->expires_wall_ms = wall_ms + lifetime_ms;
    }
    return snapshot;
}

/* For now with the live partitions. */
static void add_topic(struct snapshot *snapshot, const struct topic *source) {
    struct topic *topic = topic_new_like(source);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        topic->partitions[i] = partition_ref(source->partitions[i]);
    }
    ARRAY_PUSH(&snapshot->topics)->topic = topic;
}

static int compare_names(const void *left, const void *right) {
    return bytes_compare(*(const struct bytes *)left, *(const struct bytes *)right);
}

static bool add_named(struct history *history, struct snapshot *snapshot,
                      const struct history_call *call, struct error *err) {
    size_t count = call->topic_names.count;
    AUTO_FREE struct bytes *names = mem_alloc_array(count, sizeof *names);
    mem_copy(names, call->topic_names.items, count * sizeof *names);
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && bytes_equal(names[i], names[i - 1])) continue;
        AUTO(topic) *topic = NULL;
        if (!history_find_topic(history, names[i], &topic, err)) return false;
        add_topic(snapshot, topic);
    }
    return true;
}

/* Undo snapshots do not count here, as they give way. */
static bool check_room(struct history *history, const struct snapshot *snapshot,
                       struct error *err) {
    AUTO(snapshot_list) all = topics_list_snapshots(history->options.topics);
    int64_t count = 0;
    ARRAY_EACH(each, &all) {
        if (!snapshot_kind_is_undo((*each)->kind)) count += snapshot_partition_count(*each);
    }
    int32_t count_max = history->options.settings->snapshot_partition_count_max;
    return count + snapshot_partition_count(snapshot) <= count_max ||
           error_set(err, ERR_LIMIT,
                     "snapshots hold %" PRId64 " partitions, and %" PRId64 " more would exceed "
                     "max.snapshot.partitions of %" PRId32 "; delete some",
                     count, snapshot_partition_count(snapshot), count_max);
}

/* `call` is NULL for all topics. */
static bool choose_topics(struct history *history, struct snapshot *snapshot,
                          const struct history_call *call, struct error *err) {
    if (call != NULL && call->topic_names.count > 0) {
        if (!add_named(history, snapshot, call, err)) return false;
    } else {
        AUTO(topic_list) topics = topics_list(history->options.topics);
        ARRAY_EACH(topic, &topics) {
            if (!(*topic)->is_internal) add_topic(snapshot, *topic);
        }
    }
    if (snapshot->topics.count == 0) return error_set(err, ERR_NOT_FOUND, "there are no topics");
    return check_room(history, snapshot, err);
}

static bool save_offsets(struct history *history, struct snapshot *snapshot, struct error *err) {
    return history->reach->functions->save_offsets(history->reach, snapshot, err);
}

static bool freeze(struct history *history, const struct snapshot *snapshot, struct drafts *drafts,
                   struct error *err) {
    struct partition_list all = {0};
    ARRAY_EACH(saved, &snapshot->topics) {
        struct partition_list own =
            topic_partitions(saved->topic, 0, saved->topic->partition_count);
        ARRAY_EACH(partition, &own) *ARRAY_PUSH(&all) = *partition;
    }
    bool is_frozen =
        history->reach->functions->copy(history->reach, all, COPY_AND_FREEZE, drafts, err);
    ARRAY_DEINIT(&all);
    if (is_frozen || err->code != ERR_NOT_FOUND) return is_frozen;
    return history_fail_deleted(snapshot->topics.items[0].topic, err);
}

static void install(struct history *history, struct snapshot *snapshot, struct drafts *drafts) {
    struct log_state *draft = drafts->items;
    store_cork(history->options.store);
    ARRAY_EACH(saved, &snapshot->topics) {
        for (int32_t i = 0; i < saved->topic->partition_count; i++) {
            partition_unref(saved->topic->partitions[i]);
            saved->topic->partitions[i] = partition_install(history->options.store, draft++);
        }
    }
    store_uncork(history->options.store);
}

static bool bind(struct history *history, struct snapshot *snapshot, struct drafts *drafts,
                 struct error *err) {
    install(history, snapshot, drafts);
    wait_for_sync(history->options.store);
    struct topic_change change = {TOPIC_ADD_SNAPSHOT, .snapshot = snapshot};
    struct topic_changes changes = {&change, 1};
    bool is_bound = wait_for_changes(history->options.topics, history->clock, &changes, err);
    topic_changes_deinit(&changes);
    if (!is_bound) snapshot_drop_logs(snapshot);
    history->upkeep_due_ms = 0;
    return is_bound;
}

/* The topics are chosen under the hold, since a transaction may reach one that is new. The
 * catalog's turn keeps them from being deleted. */
static bool take(struct history *history, struct snapshot *snapshot,
                 const struct history_call *call, struct error *err) {
    const struct history_options *options = &history->options;
    uint64_t hold = 0;
    if (!history_await_groups(history, err) || !history_hold_txns(history, &hold, err)) {
        return false;
    }
    AUTO(drafts) drafts = {0};
    wait_for_turn(options->topics, history->clock);
    bool is_frozen = choose_topics(history, snapshot, call, err) &&
                     save_offsets(history, snapshot, err) &&
                     freeze(history, snapshot, &drafts, err);
    catalog_end_turn(topics_catalog(options->topics));
    return history_resume_txns(history, hold, is_frozen, err) &&
           bind(history, snapshot, &drafts, err);
}

static bool check_name(struct history *history, struct bytes name, struct error *err) {
    if (!topic_name_check(name, err)) {
        return error_set(err, ERR_INVALID,
                         "a snapshot cannot be named %s: use 1 to %d ASCII letters, digits, '.', "
                         "'_' and '-'",
                         QUOTED(name), SNAPSHOT_NAME_BYTES_MAX);
    }
    struct bytes prefix = BYTES_LITERAL(SNAPSHOT_AUTO_PREFIX);
    if (bytes_equal(bytes_slice(name, 0, MIN(name.size, prefix.size)), prefix)) {
        return error_set(err, ERR_INVALID,
                         "names that begin with \"" SNAPSHOT_AUTO_PREFIX
                         "\" are kept for the snapshots that the broker takes");
    }
    AUTO(snapshot) *other = topics_find_snapshot(history->options.topics, name);
    return other == NULL || error_set(err, ERR_EXISTS, "snapshot %s exists already", other->name);
}

bool history_run_snapshot(struct history *history, struct history_call *call, struct error *err) {
    if (!check_name(history, call->name, err)) return false;
    if (call->lifetime_ms < 0) return error_set(err, ERR_INVALID, "it would have expired already");
    AUTO(snapshot) *snapshot = new_snapshot(history, SNAPSHOT_MANUAL, call->lifetime_ms);
    snapshot->name = (const char *)arena_copy(&snapshot->arena, call->name).data;
    if (call->is_dry_run ? !choose_topics(history, snapshot, call, err)
                         : !take(history, snapshot, call, err)) {
        return false;
    }
    call->snapshot = TAKE(snapshot);
    return true;
}

bool history_take_scheduled(struct history *history, struct error *err) {
    struct store *store = history->options.store;
    if (store_disk_space(store).free_bytes < store_kept_bytes(store)) {
        return error_set(err, ERR_NO_SPACE, "the disk is full, and its reserve is for deletions");
    }
    int64_t retention_ms = history->options.settings->snapshot_retention_ms;
    AUTO(snapshot) *snapshot =
        new_snapshot(history, SNAPSHOT_SCHEDULED, retention_ms == 0 ? 1 : retention_ms);
    return take(history, snapshot, NULL, err);
}

/* A broken coordinator must not stand in the way of a repair, so an undo snapshot does without it.
 * Takes a hold on transactions, unless `*hold` is one. */
static void prepare_undo(struct history *history, struct snapshot *snapshot, uint64_t *hold) {
    struct error err;
    bool has_groups = history_await_groups(history, &err);
    bool has_hold = *hold != 0 || history_hold_txns(history, hold, &err);
    if (!has_groups || !save_offsets(history, snapshot, &err) || !has_hold) {
        logger_warn("the undo snapshot of topic %s may be incomplete: %s",
                    snapshot->topics.items[0].topic->name, err.text);
    }
}

static struct snapshot *new_undo(struct history *history, const struct topic *topic,
                                 enum snapshot_kind kind) {
    int64_t lifetime_ms = history->options.settings->snapshot_undo_ms;
    if (lifetime_ms == 0) return NULL;
    struct snapshot *snapshot = new_snapshot(history, kind, lifetime_ms);
    add_topic(snapshot, topic);
    return snapshot;
}

bool history_take_undo(struct history *history, const struct topic *topic, enum snapshot_kind kind,
                       struct snapshot **out, struct error *err) {
    AUTO(snapshot) *snapshot = new_undo(history, topic, kind);
    if (snapshot == NULL) return true;
    AUTO(drafts) drafts = {0};
    uint64_t hold = 0;
    prepare_undo(history, snapshot, &hold);
    bool is_frozen = freeze(history, snapshot, &drafts, err);
    if (!history_resume_txns(history, hold, is_frozen, err) ||
        !bind(history, snapshot, &drafts, err)) {
        return false;
    }
    *out = TAKE(snapshot);
    return true;
}

static bool has_records(const struct topic *topic) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct log_bounds bounds = partition_bounds(topic->partitions[i]);
        if (bounds.end > bounds.start || bounds.is_away) return true;
    }
    return false;
}

/* The hold lasts until the round is over, since a deletion hands its logs over only then. */
struct snapshot *history_keep(struct topics_keeper *keeper, const struct topic *topic,
                              enum topic_change_kind kind) {
    struct history *history = CONTAINER_OF(keeper, struct history, keeper);
    bool is_deletion = kind == TOPIC_DELETE;
    if (!is_deletion && !has_records(topic)) return NULL;
    struct snapshot *snapshot =
        new_undo(history, topic, is_deletion ? SNAPSHOT_BEFORE_DELETE : SNAPSHOT_BEFORE_ALTER);
    if (snapshot == NULL) return NULL;
    prepare_undo(history, snapshot, &history->keeper_hold);
    if (is_deletion) return snapshot;
    AUTO(drafts) drafts = {0};
    struct error err;
    if (!freeze(history, snapshot, &drafts, &err)) { /* Only if a partition has no leader. */
        logger_warn("topic %s gets no undo snapshot: %s", topic->name, err.text);
        snapshot_unref(snapshot);
        return NULL;
    }
    install(history, snapshot, &drafts);
    return snapshot;
}

bool history_drop_snapshots(struct history *history, struct snapshot_list snapshots,
                            struct error *err) {
    if (snapshots.count == 0) return true;
    AUTO_FREE struct topic_change *items = mem_alloc_array(snapshots.count, sizeof *items);
    for (size_t i = 0; i < snapshots.count; i++) {
        items[i] = (struct topic_change){TOPIC_DROP_SNAPSHOT, .snapshot = snapshots.items[i]};
    }
    struct topic_changes changes = {items, snapshots.count};
    bool are_dropped = wait_for_changes(history->options.topics, history->clock, &changes, err);
    topic_changes_deinit(&changes);
    return are_dropped;
}

bool history_run_drop(struct history *history, struct history_call *call, struct error *err) {
    return history_find_snapshot(history, call->name, &call->snapshot, err) &&
           (call->is_dry_run ||
            history_drop_snapshots(history, (struct snapshot_list){&call->snapshot, 1}, err));
}
