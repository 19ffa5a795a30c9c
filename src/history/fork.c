/* Makes a topic of the logs of another, or of a snapshot: a fork, or an undelete. */
#include "history/internal.h"

struct birth {
    struct history *history;
    struct history_call *call;
    const struct topic *source;
    struct drafts drafts;
    struct topic_change change;
    struct arena arena;
};

static void birth_cleanup(struct birth *birth) {
    const struct topic_change *change = &birth->change;
    for (int32_t i = 0; change->partitions != NULL && i < change->partition_count; i++) {
        if (birth->call->topic == NULL) partition_drop(change->partitions[i]);
        partition_unref(change->partitions[i]);
    }
    drafts_cleanup(&birth->drafts);
    arena_deinit(&birth->arena);
}

static struct birth birth_of(struct history *history, struct history_call *call,
                             const struct topic *source, struct bytes name) {
    struct birth birth = {history, call, source};
    birth.change = (struct topic_change){TOPIC_CREATE, name, .replication_factor = -1,
                                         .partition_count = source->partition_count};
    struct config_edits *edits = &birth.change.edits;
    edits->items = ARENA_ARRAY(&birth.arena, struct config_edit, source->entries.count);
    ARRAY_EACH(entry, &source->entries) {
        edits->items[edits->count++] =
            (struct config_edit){CONFIG_SET, bytes_of(entry->name), bytes_of(entry->value)};
    }
    return birth;
}

/* Until the partitions are made, it only checks. */
static bool create(struct birth *birth, struct error *err) {
    struct topic_change change = birth->change;
    struct topic_changes changes = {&change, 1, .is_dry_run = change.partitions == NULL};
    bool is_made =
        wait_for_changes(birth->history->options.topics, birth->history->clock, &changes, err);
    if (is_made && changes.is_dry_run == birth->call->is_dry_run) {
        birth->call->topic = TAKE(change.topic);
    }
    topic_changes_deinit(&changes);
    return is_made;
}

static bool copy_source(struct birth *birth, enum copy_mode mode, struct error *err) {
    drafts_cleanup(&birth->drafts);
    return history_copy(birth->history, birth->source, 0, birth->source->partition_count, mode,
                        &birth->drafts, err);
}

static bool freeze_source(struct birth *birth, struct error *err) {
    uint64_t hold = 0;
    return history_hold_txns(birth->history, &hold, err) &&
           history_resume_txns(birth->history, hold, copy_source(birth, COPY_AND_FREEZE, err), err);
}

/* `end` is where the new log ends, apart from the markers of the transactions that it aborts. */
static bool shape(struct birth *birth, struct log_state *draft, int64_t end, struct error *err) {
    const struct history_options *options = &birth->history->options;
    int32_t epoch = log_state_epoch(draft) + 1;
    AUTO(crossings) open = {0};
    bool is_shortened = end < draft->offsets.end;
    if (is_shortened) {
        AUTO(view) view = log_state_view(draft);
        if ((!birth->call->is_dry_run &&
             !crossings_find(&view, end, options->settings->transaction_max_timeout_ms, &open,
                             err)) ||
            !draft_truncate(draft, end, err)) {
            return false;
        }
    } else {
        open = crossings_at_end(draft);
    }
    birth->call->size_bytes += version_size_bytes(draft->version);
    if (birth->call->is_dry_run) return true;
    if (!draft_abort(draft, options->store, &open, err) ||
        (is_shortened && !draft_reach(draft, options->store, draft->offsets.end,
                                      birth->call->point.wall_ms - 1000, err))) {
        return false;
    }
    log_state_raise_epoch(draft, epoch);
    return true;
}

static bool find_ends(struct birth *birth, int64_t *ends, struct error *err) {
    if (birth->call->verb == HISTORY_FORK && birth->call->point.kind == POINT_TIME) {
        return history_find_time(birth->history, birth->call, &birth->drafts, ends, err);
    }
    for (size_t i = 0; i < birth->drafts.count; i++) ends[i] = birth->drafts.items[i].offsets.end;
    return true;
}

/* Checks the call, and unless it is a dry run makes the partitions. */
static bool prepare(struct birth *birth, struct error *err) {
    const struct history_options *options = &birth->history->options;
    const struct history_call *call = birth->call;
    size_t count = (size_t)birth->source->partition_count;
    int64_t *ends = ARENA_ARRAY(&birth->arena, int64_t, count);
    if (!create(birth, err) || !copy_source(birth, COPY_ONLY, err) ||
        !find_ends(birth, ends, err)) {
        return false;
    }
    bool is_live = call->verb == HISTORY_FORK && call->point.kind != POINT_SNAPSHOT;
    if (is_live && !call->is_dry_run &&
        (!freeze_source(birth, err) || !find_ends(birth, ends, err))) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!shape(birth, &birth->drafts.items[i], ends[i], err)) return false;
    }
    if (call->is_dry_run) return true;
    birth->change.id = random_uuid(options->host->random);
    birth->change.partitions = ARENA_ARRAY(&birth->arena, struct partition *, count);
    for (size_t i = 0; i < count; i++) {
        birth->change.partitions[i] = partition_install(options->store, &birth->drafts.items[i]);
    }
    return true;
}

bool history_run_fork(struct history *history, struct history_call *call, struct error *err) {
    AUTO(topic) *topic = NULL;
    AUTO(snapshot) *snapshot = NULL;
    const struct snapshot_topic *saved = NULL;
    if (call->point.kind == POINT_OFFSET) {
        return error_set(err, ERR_INVALID, "a fork is of now, of a snapshot or of a time");
    }
    if (call->point.kind != POINT_SNAPSHOT) {
        if (!history_find_topic(history, call->topic_name, &topic, err)) return false;
    } else if (!history_find_snapshot(history, call->point.snapshot_name, &snapshot, err) ||
               !history_find_saved(snapshot, call->topic_name, &saved, err)) {
        return false;
    }
    const struct topic *source = saved != NULL ? saved->topic : topic;
    CHECK(source != NULL);
    AUTO(birth) birth = birth_of(history, call, source, call->name);
    if (!prepare(&birth, err)) return false;
    if (call->is_dry_run) return true;
    wait_for_sync(history->options.store);
    return create(&birth, err);
}

static bool find_deleted(struct history *history, struct bytes name, struct snapshot **out,
                         struct error *err) {
    AUTO(snapshot_list) all = topics_list_snapshots(history->options.topics);
    for (size_t i = all.count; i-- > 0;) {
        struct snapshot *snapshot = all.items[i];
        if (snapshot->kind != SNAPSHOT_BEFORE_DELETE || !snapshot_find_topic(snapshot, name)) {
            continue;
        }
        *out = snapshot_ref(snapshot);
        return true;
    }
    return error_set(err, ERR_NOT_FOUND,
                     "no deleted topic named %s is kept: it was never deleted, was purged, or its "
                     "snapshot has gone",
                     QUOTED(name));
}

/* The offsets are written before the topic appears, so that no consumer finds it without them; and
 * again after, since until then they looked like those of a deleted topic, and may have gone. */
bool history_run_undelete(struct history *history, struct history_call *call, struct error *err) {
    if (!find_deleted(history, call->topic_name, &call->snapshot, err)) return false;
    const struct snapshot_topic *saved = &call->snapshot->topics.items[0];
    struct bytes name = bytes_is_null(call->name) ? call->topic_name : call->name;
    AUTO(birth) birth = birth_of(history, call, saved->topic, name);
    if (saved->offsets.count > 0 && !history_await_groups(history, err)) return false;
    if (!prepare(&birth, err)) {
        if (err->code != ERR_EXISTS) return false;
        return error_set(err, ERR_EXISTS,
                         "topic %s exists; bring the deleted one back under another name",
                         QUOTED(name));
    }
    history_list_groups(call, &saved->offsets);
    if (call->is_dry_run) return true;

    struct topic_facts facts = {name, birth.change.id, saved->topic->partition_count};
    if (!history_restore_offsets(history, call, &saved->offsets, facts, OFFSETS_MISSING, err)) {
        return false;
    }
    wait_for_sync(history->options.store);
    if (!create(&birth, err)) return false;
    bool has_offsets =
        history_restore_offsets(history, call, &saved->offsets, facts, OFFSETS_MISSING, err);
    wait_for_sync(history->options.store);
    if (!has_offsets ||
        !history_drop_snapshots(history, (struct snapshot_list){&call->snapshot, 1}, err)) {
        history_warn(call, "Snapshot %s stays until it expires: %s.", call->snapshot->name,
                     err->text);
    }
    return true;
}
