/* A purged record may also be in every log that descends from the one that it was appended to.
 * Those that can still read it stop the purge. The others may have its bytes in a gap, and are
 * moved to new blobs. */
#include "blob/log_read.h"
#include "history/removal.h"
#include "wire/record.h"

static bool batch_has_record(const struct log_scan *scan, struct offset_range offsets, bool *out,
                             struct error *err) {
    if (scan->header.attributes & BATCH_CONTROL) return true;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, &scan->header, INFLATE_UNLIMITED);
    for (struct record record; !*out && record_cursor_skim(&cursor, &record);) {
        *out = record.offset >= offsets.start && record.offset < offsets.end;
    }
    return record_cursor_check(&cursor, err);
}

static bool has_record(const struct log_state *state, struct offset_range offsets, bool *out,
                       struct error *err) {
    offsets.start = MAX(offsets.start, state->offsets.start);
    AUTO(view) view = log_state_view(state);
    AUTO(log_scan) scan = log_scan_of(&view, offsets);
    while (!*out && log_scan_next(&scan, err)) {
        if (!batch_has_record(&scan, offsets, out, err)) return false;
    }
    return !scan.has_failed;
}

/* A deletion also erases what has been trimmed. */
static struct offset_range purged_range(const struct removal *removal, size_t index) {
    if (removal->call->verb == HISTORY_DELETE) return (struct offset_range){0, INT64_MAX};
    return removal->parts[index].removed;
}

static bool look_at(struct removal *removal, const struct topic *other, bool *is_holder,
                    struct error *err) {
    int32_t end = MIN(removal->end, other->partition_count);
    AUTO(drafts) drafts = {0};
    if (end <= removal->first) return true;
    if (!history_copy(removal->history, other, removal->first, end, COPY_ONLY, &drafts, err)) {
        return err->code == ERR_CONFLICT; /* It has been deleted. */
    }
    for (int32_t i = removal->first; i < end && !*is_holder; i++) {
        size_t index = (size_t)(i - removal->first);
        AUTO(log_state) state = TAKE(drafts.items[index]);
        struct offset_range offsets = purged_range(removal, index);
        int64_t shared_end = log_state_shared_end(&removal->drafts.items[index], &state);
        if (shared_end == 0) continue;
        struct offset_range shared = {offsets.start, MIN(offsets.end, shared_end)};
        if (!has_record(&state, shared, is_holder, err)) return false;
        *ARRAY_PUSH(&removal->relatives) =
            (struct relative){partition_ref(other->partitions[i]), offsets, shared_end};
    }
    return true;
}

static void add_holder(struct history_call *call, bool is_snapshot, const char *name) {
    *ARRAY_PUSH(&call->holders) =
        (struct history_holder){is_snapshot, arena_format(&call->arena, "%s", name)};
}

/* Topics come first, since a deletion turns one into a snapshot. */
static bool find_relatives(struct removal *removal, struct error *err) {
    struct topics *topics = removal->history->options.topics;
    AUTO(topic_list) live = topics_list(topics);
    ARRAY_EACH(topic, &live) {
        bool is_holder = false;
        if (uuid_equal((*topic)->id, removal->topic->id)) continue;
        if (!look_at(removal, *topic, &is_holder, err)) return false;
        if (is_holder) add_holder(removal->call, false, (*topic)->name);
    }
    AUTO(snapshot_list) snapshots = topics_list_snapshots(topics);
    ARRAY_EACH(snapshot, &snapshots) {
        bool is_holder = false;
        ARRAY_EACH(saved, &(*snapshot)->topics) {
            if (!look_at(removal, saved->topic, &is_holder, err)) return false;
        }
        if (is_holder) add_holder(removal->call, true, (*snapshot)->name);
    }
    return true;
}

void purge_forget_relatives(struct removal *removal) {
    ARRAY_EACH(relative, &removal->relatives) {
        if (relative->holds_compaction) partition_release_compaction(relative->partition);
        partition_unref(relative->partition);
        log_state_deinit(&relative->draft);
    }
    ARRAY_DEINIT(&removal->relatives);
}

bool purge_plan(struct removal *removal, struct error *err) {
    purge_forget_relatives(removal);
    blob_move_deinit(&removal->move);
    if (!find_relatives(removal, err)) return false;
    size_t count = removal->call->holders.count;
    if (count > 0) {
        return error_set(err, ERR_CONFLICT,
                         "nothing was purged, as %zu %s those records too; delete %s first", count,
                         count == 1 ? "snapshot or topic holds" : "snapshots or topics hold",
                         count == 1 ? "it" : "them");
    }
    for (size_t i = 0; i < removal->drafts.count; i++) {
        if (!draft_find_blobs(&removal->drafts.items[i], purged_range(removal, i), INT64_MAX,
                              &removal->move.ids, err)) {
            return false;
        }
    }
    return true;
}

static bool gather_relatives(struct removal *removal, struct error *err) {
    struct partition_list all = {0};
    ARRAY_EACH(relative, &removal->relatives) *ARRAY_PUSH(&all) = relative->partition;
    bool are_gathered = all.count == 0 || removal_gather(removal, all, err);
    ARRAY_DEINIT(&all);
    return are_gathered;
}

static bool fail_deleted(struct error *err) {
    if (err->code != ERR_NOT_FOUND) return false;
    return error_set(err, ERR_CONFLICT, "a topic that shares its files was deleted meanwhile");
}

/* A blob goes only if all of them leave it, so first each says which may hold the records. */
bool purge_move_off(struct removal *removal, struct error *err) {
    struct store *store = removal->history->options.store;
    struct blob_move *move = &removal->move;
    if (!gather_relatives(removal, err)) return false;
    ARRAY_EACH(relative, &removal->relatives) {
        partition_hold_compaction(relative->partition);
        relative->holds_compaction = true;
        if (!partition_copy(relative->partition, COPY_AND_FREEZE, &relative->draft, err)) {
            return fail_deleted(err);
        }
        if (!draft_find_blobs(&relative->draft, relative->offsets, relative->shared_end, &move->ids,
                              err)) {
            return false;
        }
    }
    if (removal->call->verb == HISTORY_CUT &&
        !draft_leave_blobs(removal->drafts.items, store, move, &removal->parts->is_changed, err)) {
        return false;
    }
    ARRAY_EACH(relative, &removal->relatives) {
        bool is_changed = false;
        if (!draft_leave_blobs(&relative->draft, store, move, &is_changed, err)) return false;
        if (is_changed &&
            !partition_replace(relative->partition, &relative->draft, START_KEPT, err)) {
            return fail_deleted(err);
        }
    }
    return removal->relatives.count == 0 || removal_keep(removal, err);
}
