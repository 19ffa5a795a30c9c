/* A removal checks its call on a copy of the logs, freezes them, and waits until the transactions
 * in its range have ended. Then it reshapes the frozen drafts, takes the undo snapshot, and puts
 * the drafts in place. What was appended after the freeze stays. */
#include "history/removal.h"

enum { TXN_PATIENCE_MS = 60 * 1000, ERASURE_PATIENCE_MS = 10 * 60 * 1000 };

static struct partition *partition_at(const struct removal *removal, size_t index) {
    return removal->topic->partitions[removal->first + (int32_t)index];
}

bool removal_gather(struct removal *removal, struct partition_list partitions, struct error *err) {
    struct reach *reach = removal->history->reach;
    if (reach->functions->gather == NULL) return true;
    ARRAY_EACH(each, &partitions) *ARRAY_PUSH(&removal->gathered) = partition_ref(*each);
    return reach->functions->gather(reach, partitions, err);
}

bool removal_keep(struct removal *removal, struct error *err) {
    struct reach *reach = removal->history->reach;
    wait_for_sync(removal->history->options.store);
    return reach->functions->keep == NULL || reach->functions->keep(reach, err);
}

static void release_logs(struct removal *removal) {
    struct reach *reach = removal->history->reach;
    if (removal->gathered.count > 0) reach->functions->scatter(reach, removal->gathered);
    ARRAY_EACH(each, &removal->gathered) partition_unref(*each);
    ARRAY_DEINIT(&removal->gathered);
    for (int32_t i = removal->first; removal->holds_compaction && i < removal->end; i++) {
        partition_release_compaction(removal->topic->partitions[i]);
    }
    removal->holds_compaction = false;
    purge_forget_relatives(removal);
    drafts_cleanup(&removal->drafts);
    blob_move_deinit(&removal->move);
}

void history_end_removal(struct history_call *call) {
    struct removal *removal = TAKE(call->removal);
    if (removal == NULL) return;
    release_logs(removal);
    topic_unref(removal->topic);
    snapshot_unref(removal->snapshot);
    erasure_unref(removal->erasure);
    mem_free(removal->parts);
    mem_free(removal);
}

static bool check_call(const struct history *history, const struct history_call *call,
                       struct error *err) {
    if (call->purges && history->options.settings->restore_mode == RESTORE_READ_ONLY) {
        return error_set(err, ERR_INVALID, "a broker that only reads its bucket cannot purge");
    }
    bool is_rewind = call->verb == HISTORY_REWIND;
    if (is_rewind && call->point.kind == POINT_NOW) {
        return error_set(err, ERR_INVALID, "a rewind needs a snapshot, a time or an offset");
    }
    if (call->restores_groups && (!is_rewind || call->point.kind != POINT_SNAPSHOT)) {
        return error_set(err, ERR_INVALID, "only a snapshot has the offsets of groups");
    }
    return !is_rewind || !call->purges || error_set(err, ERR_INVALID, "a rewind cannot purge");
}

static bool choose_partitions(struct removal *removal, struct error *err) {
    const struct history_call *call = removal->call;
    const struct topic *topic = removal->topic;
    bool is_cut = call->verb == HISTORY_CUT;
    if (is_cut || (call->verb == HISTORY_REWIND && call->point.kind == POINT_OFFSET)) {
        int32_t index = is_cut ? call->partition : call->point.partition;
        if (topic_partition(topic, index) == NULL) {
            return error_set(err, ERR_NOT_FOUND,
                             "topic %s has no partition %" PRId32 ", only 0 to %" PRId32,
                             topic->name, index, topic->partition_count - 1);
        }
        removal->first = index;
        removal->end = index + 1;
    } else {
        removal->end = topic->partition_count;
    }
    removal->parts = mem_alloc_array((size_t)(removal->end - removal->first), sizeof(struct part));
    return true;
}

static bool copy_logs(struct removal *removal, enum copy_mode mode, struct error *err) {
    drafts_cleanup(&removal->drafts);
    return history_copy(removal->history, removal->topic, removal->first, removal->end, mode,
                        &removal->drafts, err);
}

static bool restore_groups(struct removal *removal, enum offsets_mode mode, struct error *err) {
    if (!removal->call->restores_groups) return true;
    const struct topic *topic = removal->topic;
    struct topic_facts facts = {bytes_of(topic->name), topic->id, topic->partition_count};
    history_list_groups(removal->call, &removal->saved->offsets);
    return history_restore_offsets(removal->history, removal->call, &removal->saved->offsets, facts,
                                   mode, err);
}

static bool plan(struct removal *removal, struct error *err) {
    return reshape_plan(removal, err) && restore_groups(removal, OFFSETS_CHECK, err) &&
           (!removal->call->purges || purge_plan(removal, err));
}

static bool delete_topic(struct removal *removal, bool is_dry_run, struct error *err) {
    struct history *history = removal->history;
    struct topic_change change = {TOPIC_DELETE, .id = removal->topic->id,
                                  .skips_undo = removal->call->purges};
    struct topic_changes changes = {&change, 1, is_dry_run};
    bool is_deleted = wait_for_changes(history->options.topics, history->clock, &changes, err);
    removal->call->snapshot = TAKE(change.undo);
    topic_changes_deinit(&changes);
    return is_deleted;
}

static bool begin(struct removal *removal, struct error *err) {
    struct history *history = removal->history;
    const struct history_call *call = removal->call;
    if (!check_call(history, call, err) ||
        !history_find_topic(history, call->topic_name, &removal->topic, err) ||
        (call->verb == HISTORY_DELETE && !delete_topic(removal, true, err)) ||
        (call->restores_groups && !history_await_groups(history, err))) {
        return false;
    }
    if (call->verb == HISTORY_REWIND && call->point.kind == POINT_SNAPSHOT &&
        (!history_find_snapshot(history, call->point.snapshot_name, &removal->snapshot, err) ||
         !history_find_saved(removal->snapshot, call->topic_name, &removal->saved, err))) {
        return false;
    }
    removal->deadline_ms = clock_now_ms(history->clock) + TXN_PATIENCE_MS;
    if (!choose_partitions(removal, err)) return false;
    /* A purge measures the files of its blobs, even in a dry run. */
    bool needs_logs = call->purges || (!call->is_dry_run && call->verb != HISTORY_DELETE);
    struct partition_list logs = topic_partitions(removal->topic, removal->first, removal->end);
    return (!needs_logs || removal_gather(removal, logs, err)) &&
           copy_logs(removal, COPY_ONLY, err) && plan(removal, err);
}

/* With a hold, a transaction is over in all the drafts or in none. It can do without. */
static bool freeze(struct removal *removal, struct error *err) {
    struct history *history = removal->history;
    for (int32_t i = removal->first; !removal->holds_compaction && i < removal->end; i++) {
        partition_hold_compaction(removal->topic->partitions[i]);
    }
    removal->holds_compaction = true;
    uint64_t hold = 0;
    if (removal->end - removal->first > 1) (void)!history_hold_txns(history, &hold, err);
    bool is_frozen =
        history_resume_txns(history, hold, copy_logs(removal, COPY_AND_FREEZE, err), err);
    if (is_frozen) wait_for_sync(history->options.store);
    return is_frozen;
}

static bool check_stable(const struct removal *removal, struct error *err) {
    for (size_t i = 0; i < removal->drafts.count; i++) {
        const struct history_call *call = removal->call;
        int64_t end = removal->drafts.items[i].offsets.end;
        struct log_bounds bounds = partition_bounds(partition_at(removal, i));
        int64_t needed = call->verb == HISTORY_CUT ? call->offsets.end : end;
        if (!bounds.is_away && bounds.stable >= needed) continue;
        if (bounds.is_away) {
            return error_set(err, ERR_UNAVAILABLE, "the partition has moved to another broker");
        }
        if (partition_is_dropped(partition_at(removal, i))) {
            return history_fail_deleted(removal->topic, err);
        }
        return error_set(err, ERR_BUSY,
                         "a transaction has stayed open from offset %" PRId64 " of partition "
                         "%" PRId32 "; abort it, or try again when it has ended",
                         bounds.stable, removal->first + (int32_t)i);
    }
    return true;
}

/* A rewind puts markers in its range for the transactions that were open before it. So those must
 * have ended within the range, which a second freeze sees to. Another removal may also have come
 * between. */
static bool must_freeze_again(struct removal *removal) {
    bool is_first = removal->call->verb == HISTORY_REWIND && !removal->has_waited;
    removal->has_waited = true;
    for (size_t i = 0; i < removal->drafts.count; i++) {
        const struct log_state *draft = &removal->drafts.items[i];
        AUTO(view) view = partition_view(partition_at(removal, i));
        if ((is_first && draft->producers.open.count > 0) ||
            version_compaction(view.version).cut_count !=
                version_compaction(draft->version).cut_count) {
            return !partition_is_dropped(partition_at(removal, i));
        }
    }
    return false;
}

static bool is_changing(const struct removal *removal) {
    for (size_t i = 0; i < removal->drafts.count; i++) {
        if (removal->parts[i].is_changed) return true;
    }
    return removal->call->groups.count > 0;
}

/* In one turn of the catalog, so that no deletion and no restore point sees only a part of it. */
static bool put_in_place(struct removal *removal, struct error *err) {
    const struct history_options *options = &removal->history->options;
    wait_for_turn(options->topics, removal->history->clock);
    store_cork(options->store);
    bool is_placed = true;
    for (size_t i = 0; is_placed && i < removal->drafts.count; i++) {
        const struct part *part = &removal->parts[i];
        is_placed =
            !part->is_changed || partition_replace(partition_at(removal, i),
                                                   &removal->drafts.items[i], part->start, err);
    }
    if (!is_placed && err->code == ERR_NOT_FOUND) history_fail_deleted(removal->topic, err);
    is_placed = is_placed && restore_groups(removal, OFFSETS_REPLACE, err);
    store_uncork(options->store);
    catalog_end_turn(topics_catalog(options->topics));
    struct error unused;
    return removal_keep(removal, is_placed ? err : &unused) && is_placed;
}

static bool remove_with_undo(struct removal *removal, struct error *err) {
    struct history_call *call = removal->call;
    if (call->verb == HISTORY_DELETE) return delete_topic(removal, false, err);
    /* What has left the range empty, such as a compaction, may not be durable yet. */
    if (!is_changing(removal)) return removal_keep(removal, err);
    /* It may have grown since. */
    AUTO(topic) *topic = topics_find_id(removal->history->options.topics, removal->topic->id);
    enum snapshot_kind kind =
        call->verb == HISTORY_CUT ? SNAPSHOT_BEFORE_CUT : SNAPSHOT_BEFORE_REWIND;
    return history_take_undo(removal->history, topic ?: removal->topic, kind, &call->snapshot,
                             err) &&
           put_in_place(removal, err);
}

static bool remove_for_good(struct removal *removal, struct error *err) {
    struct history *history = removal->history;
    struct history_call *call = removal->call;
    if (!erasure_open(history, &removal->erasure, err)) return false;
    call->is_changed = purge_move_off(removal, err) &&
                       (call->verb == HISTORY_DELETE ? delete_topic(removal, false, err)
                                                     : put_in_place(removal, err));
    wait_for_sync(history->options.store);
    erasure_start(removal->erasure, call->is_changed ? &removal->move.ids : &(struct blob_ids){0});
    release_logs(removal);
    removal->step = REMOVAL_AWAIT_ERASURE;
    removal->deadline_ms = clock_now_ms(history->clock) + ERASURE_PATIENCE_MS;
    return call->is_changed;
}

static bool check_running(const struct removal *removal, struct error *err) {
    return !removal->history->is_stopping || error_set(err, ERR_STOPPING, "the broker is stopping");
}

/* Past the deadline, `err` keeps the reason for the wait. */
static bool may_go_on(const struct removal *removal, struct error *err) {
    return check_running(removal, err) &&
           clock_now_ms(removal->history->clock) < removal->deadline_ms;
}

static enum call_status await_erasure(struct removal *removal, struct error *err) {
    enum call_status status = erasure_status(removal->erasure, err);
    if (status == CALL_DONE) return status;
    if (may_go_on(removal, err) && status == CALL_WAITS) return status;
    error_prefix(err, "the records are removed, and their bytes will be erased, but are not yet");
    return CALL_FAILED;
}

static enum call_status act(struct removal *removal, struct error *err) {
    if (!reshape_run(removal, err)) return CALL_FAILED;
    if (removal->call->is_dry_run) return CALL_DONE;
    if (!removal->call->purges) return remove_with_undo(removal, err) ? CALL_DONE : CALL_FAILED;
    return remove_for_good(removal, err) ? CALL_WAITS : CALL_FAILED;
}

static enum call_status await_txns(struct removal *removal, struct error *err) {
    do {
        if (!check_running(removal, err)) return CALL_FAILED;
        if (removal->step == REMOVAL_FREEZE && !freeze(removal, err)) return CALL_FAILED;
        removal->step = REMOVAL_AWAIT_TXNS;
        if (!check_stable(removal, err)) {
            bool may_wait = err->code == ERR_BUSY && may_go_on(removal, err);
            return may_wait ? CALL_WAITS : CALL_FAILED;
        }
        removal->step = REMOVAL_FREEZE;
    } while (must_freeze_again(removal));
    return plan(removal, err) ? act(removal, err) : CALL_FAILED;
}

enum call_status history_run_removal(struct history *history, struct history_call *call,
                                     struct error *err) {
    if (call->removal == NULL) {
        call->removal = MEM_NEW(struct removal);
        *call->removal = (struct removal){history, call};
        if (!begin(call->removal, err)) return CALL_FAILED;
        if (call->is_dry_run || call->verb == HISTORY_DELETE) return act(call->removal, err);
    }
    return call->removal->step == REMOVAL_AWAIT_ERASURE ? await_erasure(call->removal, err)
                                                        : await_txns(call->removal, err);
}
