/* Random operations of history agree with plain arrays, while transactions, retention, compaction
 * and tiering go on, and the power is cut in the middle of them. SIM_TRACE=1 logs each. */
#include "sim/history_model.h"

#include <stdio.h>

enum { TOPIC_COUNT = 3, PRODUCER_COUNT = 3, SNAPSHOT_COUNT_MAX = 4 };

static const char *const topic_names[TOPIC_COUNT] = {"a", "b", "c"};

struct model_snapshot {
    char name[SNAPSHOT_NAME_BYTES_MAX + 1];
    struct model_topic topics[TOPIC_COUNT];
    uint32_t crcs[TOPIC_COUNT][MODEL_PARTITION_COUNT]; /* 0 until it is first read. */
};

struct counts {
    int done[HISTORY_UNDELETE + 1], rewinds[POINT_OFFSET + 1], purges, held_purges, crashes;
};

struct run {
    uint64_t seed;
    struct tier_rig *rig;
    struct prng prng;
    struct model_topic topics[TOPIC_COUNT], deleted[TOPIC_COUNT];
    ARRAY(struct model_snapshot) snapshots;
    uint64_t next_number;
    int family_count;
    int64_t first_s;
    bool has_crashed; /* In the latest call. */
    struct counts *counts;
};

static int64_t between(struct run *run, int64_t least, int64_t most) {
    return prng_between(&run->prng, least, most);
}

static int64_t now_s(const struct run *run) {
    return clock_wall_ms(run->rig->sim->host.clock) / 1000;
}

static struct partition *partition_of(struct run *run, size_t slot, int64_t index) {
    AUTO(topic) *topic = topics_find(history_rig_topics(run->rig), bytes_of(topic_names[slot]));
    return topic_partition(topic, (int32_t)index);
}

static void append(struct run *run, size_t slot) {
    int64_t index = between(run, 0, MODEL_PARTITION_COUNT - 1);
    struct numbered_batch batch = {run->next_number, (int)between(run, 1, 5)};
    if (prng_chance(&run->prng, 40)) batch.producer_id = between(run, 1, PRODUCER_COUNT);
    if (prng_chance(&run->prng, 15)) batch.codec = (enum codec)between(run, 0, CODEC_ZSTD);
    int64_t wall_s = now_s(run);
    int64_t offset = history_rig_append(run->rig, partition_of(run, slot, index), batch);
    for (int i = 0; i < batch.count; i++) {
        *ARRAY_PUSH(&run->topics[slot].logs[index]) =
            (struct model_record){offset + i, run->next_number++, batch.producer_id,
                                  batch.producer_id != 0 ? FATE_OPEN : FATE_VISIBLE, wall_s};
    }
}

static void end_txn(struct run *run, size_t slot, int64_t producer_id) {
    bool commits = prng_chance(&run->prng, 60);
    for (int i = 0; i < MODEL_PARTITION_COUNT; i++) {
        struct model_log *log = &run->topics[slot].logs[i];
        bool is_open = false;
        ARRAY_EACH(each, log)
            is_open |= each->fate == FATE_OPEN && each->producer_id == producer_id;
        if (!is_open) continue;
        model_log_end_txn(log, producer_id, commits ? FATE_VISIBLE : FATE_ABORTED, now_s(run));
        history_rig_mark(run->rig, partition_of(run, slot, i), producer_id,
                         commits ? MARKER_COMMIT : MARKER_ABORT);
    }
}

static void end_txns(struct run *run, size_t slot) {
    for (int64_t id = 1; id <= PRODUCER_COUNT; id++) end_txn(run, slot, id);
}

static void write_some(struct run *run, size_t slot) {
    for (int64_t left = between(run, 1, 12); left > 0; left--) {
        if (prng_chance(&run->prng, 25)) {
            end_txn(run, slot, between(run, 1, PRODUCER_COUNT));
        } else {
            append(run, slot);
        }
        if (prng_chance(&run->prng, 20)) sim_host_run_for(run->rig->sim, between(run, 1, 400));
    }
}

static void restart(struct run *run) {
    tier_rig_crash(run->rig);
    run->rig->sim->disk.faults.crashing_call = 0;
    assert_ok(tier_rig_start(run->rig, &err));
}

enum company { ALONE, WITH_TRAFFIC };

/* After a crash the outcome is that of a broker that went on: the call has done that, or nothing.
 */
static void run_call(struct run *run, struct history_call *call, size_t slot,
                     enum company company) {
    struct sim_host *sim = run->rig->sim;
    bool may_crash = prng_chance(&run->prng, 20);
    if (may_crash && company == WITH_TRAFFIC) end_txns(run, slot);
    if (may_crash) {
        sim->disk.faults.crashing_call = sim->disk.call_count + (uint64_t)between(run, 1, 40);
    }
    struct sim_signal done;
    history_rig_begin(run->rig, call, &done);
    for (int i = 0; company == WITH_TRAFFIC && !may_crash && !done.has_run && i < 4; i++) {
        (void)SIM_RUN_WITHIN(sim, between(run, 0, 30), done.has_run);
        if (i < 3) write_some(run, slot);
        if (i == 3 || prng_chance(&run->prng, 50)) end_txns(run, slot);
    }
    SIM_RUN_UNTIL(sim, done.has_run);
    sim->disk.faults.crashing_call = 0;
    logger_debug("verb %d on %s, point %d at %" PRId64 ", purges %d, crashed %d: %s", call->verb,
                 topic_names[slot], call->point.kind, call->point.wall_ms, call->purges,
                 sim->has_crashed, call->outcome.text);
    run->counts->done[call->verb] += call->outcome.code == ERR_NONE;
    run->has_crashed = sim->has_crashed;
    run->counts->crashes += run->has_crashed;
    topic_unref(TAKE(call->topic));
    snapshot_unref(TAKE(call->snapshot));
    call->done = NULL;
    if (run->has_crashed) restart(run);
}

/* False if it was refused with `excused`, or for the bucket, which ignores a crashed broker. */
static bool has_worked(struct run *run, const struct history_call *call, enum error_code excused) {
    if (run->has_crashed && call->outcome.code == ERR_UNAVAILABLE) return call->is_changed;
    if (call->outcome.code != ERR_NONE && call->outcome.code != excused) {
        test_fail("seed %" PRIu64 ": verb %d failed: %s", run->seed, call->verb,
                  call->outcome.text);
    }
    return call->outcome.code == ERR_NONE;
}

static const char *check_log(struct run *run, size_t slot, int index, const struct model_log *log) {
    AUTO(log_content) content = history_rig_read(run->rig, partition_of(run, slot, index));
    return model_log_check(log, run->topics[slot].policy, &content);
}

static void check_topic(struct run *run, size_t slot) {
    require((partition_of(run, slot, 0) != NULL) == (run->topics[slot].family != 0));
    for (int i = 0; run->topics[slot].family != 0 && i < MODEL_PARTITION_COUNT; i++) {
        const char *fault = check_log(run, slot, i, &run->topics[slot].logs[i]);
        if (fault == NULL) continue;
        AUTO(log_content) content = history_rig_read(run->rig, partition_of(run, slot, i));
        model_log_print(&run->topics[slot].logs[i], &content);
        test_fail("seed %" PRIu64 ": %s/%d: %s", run->seed, topic_names[slot], i, fault);
    }
}

static void check_snapshot(struct run *run, struct model_snapshot *model) {
    AUTO(snapshot) *snapshot =
        topics_find_snapshot(history_rig_topics(run->rig), bytes_of(model->name));
    require(snapshot != NULL);
    for (size_t slot = 0; slot < TOPIC_COUNT; slot++) {
        const struct model_topic *topic = &model->topics[slot];
        const struct snapshot_topic *saved =
            snapshot_find_topic(snapshot, bytes_of(topic_names[slot]));
        require((saved != NULL) == (topic->family != 0));
        for (int i = 0; saved != NULL && i < MODEL_PARTITION_COUNT; i++) {
            AUTO(log_content) content = history_rig_read(run->rig, saved->topic->partitions[i]);
            const char *fault = model_log_check(&topic->logs[i], topic->policy, &content);
            uint32_t *crc = &model->crcs[slot][i];
            if (*crc != 0 && *crc != content.crc) fault = "it has changed";
            if (fault != NULL) test_fail("seed %" PRIu64 ": %s: %s", run->seed, model->name, fault);
            *crc = content.crc;
        }
    }
}

static void forget_snapshot(struct run *run, size_t index) {
    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        model_topic_cleanup(&run->snapshots.items[index].topics[i]);
    }
    ARRAY_REMOVE(&run->snapshots, index, 1);
}

static void drop_all_snapshots(struct run *run) {
    history_rig_drop_snapshots(run->rig);
    while (run->snapshots.count > 0) forget_snapshot(run, 0);
    for (size_t i = 0; i < TOPIC_COUNT; i++) model_topic_cleanup(&run->deleted[i]);
}

static bool has_snapshot(struct run *run, const char *name) {
    AUTO(snapshot) *snapshot = topics_find_snapshot(history_rig_topics(run->rig), bytes_of(name));
    return snapshot != NULL;
}

static void take_snapshot(struct run *run) {
    if (run->snapshots.count == SNAPSHOT_COUNT_MAX) {
        size_t index = prng_index(&run->prng, SNAPSHOT_COUNT_MAX);
        const char *name = run->snapshots.items[index].name;
        AUTO(history_call) drop = {HISTORY_DROP_SNAPSHOT, .name = bytes_of(name)};
        run_call(run, &drop, 0, ALONE);
        require(has_worked(run, &drop, ERR_NONE) && (run->has_crashed || !has_snapshot(run, name)));
        if (!has_snapshot(run, name)) forget_snapshot(run, index);
        return;
    }
    struct model_snapshot model = {0};
    (void)snprintf(model.name, sizeof model.name, "s%" PRIu64, run->next_number++);
    AUTO(history_call) call = {HISTORY_SNAPSHOT, .name = bytes_of(model.name)};
    run_call(run, &call, 0, ALONE);
    require(has_worked(run, &call, ERR_NONE));
    if (run->has_crashed && !has_snapshot(run, model.name)) return;
    for (size_t i = 0; i < TOPIC_COUNT; i++) model_topic_assign(&model.topics[i], &run->topics[i]);
    *ARRAY_PUSH(&run->snapshots) = model;
    check_snapshot(run, &run->snapshots.items[run->snapshots.count - 1]);
}

/* One that holds the topic, or NULL. */
static const struct model_snapshot *pick_snapshot(struct run *run, size_t slot) {
    if (run->snapshots.count == 0) return NULL;
    const struct model_snapshot *model =
        &run->snapshots.items[prng_index(&run->prng, run->snapshots.count)];
    return model->topics[slot].family != 0 ? model : NULL;
}

static struct history_point pick_time(struct run *run) {
    int64_t wall_s = MAX(run->first_s, now_s(run) - between(run, 0, 4));
    return (struct history_point){POINT_TIME, .wall_ms = wall_s * 1000 + between(run, 0, 999)};
}

static void fork_into(struct run *run, size_t slot) {
    size_t from = prng_index(&run->prng, TOPIC_COUNT);
    const struct model_snapshot *snapshot = pick_snapshot(run, from);
    AUTO(history_call) call = {HISTORY_FORK, .topic_name = bytes_of(topic_names[from]),
                               .name = bytes_of(topic_names[slot])};
    const struct model_topic *source = &run->topics[from];
    if (snapshot != NULL && prng_chance(&run->prng, 50)) {
        call.point = (struct history_point){POINT_SNAPSHOT, bytes_of(snapshot->name)};
        source = &snapshot->topics[from];
    } else if (prng_chance(&run->prng, 50)) {
        call.point = pick_time(run);
    }
    if (source->family == 0) return;
    run_call(run, &call, slot, ALONE);
    bool is_timed = call.point.kind == POINT_TIME;
    if (!has_worked(run, &call, is_timed ? ERR_INVALID : ERR_NONE)) return;
    if (run->has_crashed && partition_of(run, slot, 0) == NULL) return;
    struct model_topic *fork = &run->topics[slot];
    model_topic_assign(fork, source);
    fork->family = ++run->family_count;
    for (size_t i = 0; is_timed && i < MODEL_PARTITION_COUNT; i++) {
        struct model_log *log = &fork->logs[i];
        model_log_go_back(log, call.point.wall_ms / 1000, INT64_MAX);
        while (log->count > 0 && log->items[log->count - 1].wall_s >= call.point.wall_ms / 1000) {
            log->count--; /* Their offsets are free. */
        }
    }
    model_topic_abort_open(fork);
}

static void undelete(struct run *run, size_t slot) {
    AUTO(history_call) call = {HISTORY_UNDELETE, .topic_name = bytes_of(topic_names[slot])};
    run_call(run, &call, slot, ALONE);
    if (!has_worked(run, &call, ERR_NONE)) return;
    if (run->has_crashed && partition_of(run, slot, 0) == NULL) return;
    run->topics[slot] = TAKE(run->deleted[slot]);
    model_topic_abort_open(&run->topics[slot]);
}

static void create(struct run *run, size_t slot) {
    static const char *const settings[][2] = {
        {NULL, NULL}, {"retention.bytes", "12000"}, {"cleanup.policy", "compact"}};
    enum model_policy policy = (enum model_policy)prng_index(&run->prng, COUNT_OF(settings));
    history_rig_create(run->rig, topic_names[slot], MODEL_PARTITION_COUNT, settings[policy][0],
                       settings[policy][1]);
    run->topics[slot] = (struct model_topic){++run->family_count, policy};
}

static void require_erased(struct run *run, const struct model_log *log,
                           struct offset_range offsets) {
    if (run->has_crashed) { /* The start has yet to find the purge. */
        sim_host_run_for(run->rig->sim, 100);
        SIM_RUN_UNTIL(run->rig->sim, tier_rig_metric(run->rig, "varve_purges_unfinished") == 0);
    }
    for (int i = 0; i < 6 && log->count > 0; i++) {
        int64_t offset =
            between(run, offsets.start,
                    MIN(offsets.end - 1, log->items[log->count - 1].offset + offsets.start));
        ARRAY_EACH(record, log) {
            if (record->offset != offset) continue;
            const char *place = history_rig_find_record(run->rig, record->number);
            if (place != NULL)
                test_fail("seed %" PRIu64 ": %s has a purged record", run->seed, place);
        }
    }
    run->counts->purges++;
}

static bool choose_purge(struct run *run) {
    if (!prng_chance(&run->prng, 35)) return false;
    if (prng_chance(&run->prng, 60)) drop_all_snapshots(run);
    return true;
}

static bool has_removed(struct run *run, const struct history_call *call) {
    run->counts->held_purges += call->holders.count > 0;
    return has_worked(run, call, call->holders.count > 0 ? ERR_CONFLICT : ERR_NONE);
}

static void delete_topic(struct run *run, size_t slot) {
    AUTO(history_call) call = {HISTORY_DELETE, .topic_name = bytes_of(topic_names[slot]),
                               .purges = choose_purge(run)};
    run_call(run, &call, slot, ALONE);
    if (!has_removed(run, &call) || (run->has_crashed && partition_of(run, slot, 0) != NULL))
        return;
    AUTO(model_topic) gone = TAKE(run->topics[slot]);
    if (call.purges) {
        require_erased(run, &gone.logs[0], (struct offset_range){0, INT64_MAX});
    } else {
        model_topic_assign(&run->deleted[slot], &gone);
    }
}

/* After a crash each partition is as it was before the call, or after it. */
static void adopt(struct run *run, size_t slot, struct model_topic *after) {
    for (int i = 0; i < MODEL_PARTITION_COUNT; i++) {
        if (run->has_crashed && check_log(run, slot, i, &after->logs[i]) != NULL) continue;
        struct model_log before = run->topics[slot].logs[i];
        run->topics[slot].logs[i] = after->logs[i];
        after->logs[i] = before;
    }
}

static void cut(struct run *run, size_t slot) {
    int32_t index = (int32_t)between(run, 0, MODEL_PARTITION_COUNT - 1);
    bool purges = choose_purge(run);
    struct log_bounds bounds = partition_bounds(partition_of(run, slot, index));
    if (bounds.start == bounds.end) return;
    AUTO(history_call) call = {HISTORY_CUT, .topic_name = bytes_of(topic_names[slot]),
                               .partition = index, .purges = purges};
    call.offsets.end =
        prng_chance(&run->prng, 30) ? bounds.end : between(run, bounds.start + 1, bounds.end);
    int64_t length = between(run, 1, 25);
    call.offsets.start = MAX(bounds.start, call.offsets.end - length);
    run_call(run, &call, slot, WITH_TRAFFIC);
    bool is_overtaken =
        run->topics[slot].policy == POLICY_RETAIN && call.outcome.code == ERR_INVALID;
    if (is_overtaken || !has_removed(run, &call)) return;
    AUTO(model_topic) after = {0};
    model_topic_assign(&after, &run->topics[slot]);
    model_log_remove(&after.logs[index], call.offsets);
    bool is_done =
        !run->has_crashed || check_log(run, slot, index, &run->topics[slot].logs[index]) != NULL;
    if (!is_done &&
        run->topics[slot].policy != POLICY_KEEP) { /* It cannot be told, so do it again. */
        struct history_call again = {HISTORY_CUT, .topic_name = call.topic_name, .partition = index,
                                     .offsets = call.offsets};
        history_rig_call(run->rig, &again);
        history_call_deinit(&again);
    }
    adopt(run, slot, &after);
    if (purges && is_done) require_erased(run, &run->topics[slot].logs[index], call.offsets);
}

/* The range that a rewind says it has removed from a partition, which may be empty. */
static struct offset_range range_of(const struct history_call *call, int index) {
    ARRAY_EACH(range, &call->removed) {
        if (range->partition == index) return range->offsets;
    }
    return (struct offset_range){0};
}

static void model_rewind(const struct history_call *call, const struct model_topic *saved,
                         struct model_topic *topic) {
    for (int i = 0; i < MODEL_PARTITION_COUNT; i++) {
        struct offset_range removed = range_of(call, i);
        if (saved != NULL) {
            model_log_restore(&topic->logs[i], &saved->logs[i], removed.end);
        } else if (call->point.kind == POINT_TIME) {
            model_log_go_back(&topic->logs[i], call->point.wall_ms / 1000, removed.end);
        } else if (i == call->point.partition) {
            require(removed.start == call->point.offset);
            model_log_remove(&topic->logs[i], removed);
        }
    }
}

static void rewind_topic(struct run *run, size_t slot) {
    const struct model_snapshot *snapshot = pick_snapshot(run, slot);
    const struct model_topic *saved = NULL;
    AUTO(history_call) call = {HISTORY_REWIND, .topic_name = bytes_of(topic_names[slot])};
    bool may_be_refused = true;
    if (snapshot != NULL && snapshot->topics[slot].family == run->topics[slot].family) {
        call.point = (struct history_point){POINT_SNAPSHOT, bytes_of(snapshot->name)};
        saved = &snapshot->topics[slot];
        may_be_refused = false;
    } else if (prng_chance(&run->prng, 60)) {
        call.point = pick_time(run);
    } else {
        call.point = (struct history_point){POINT_OFFSET, .partition = 1};
        struct log_bounds bounds = partition_bounds(partition_of(run, slot, 1));
        int64_t length = between(run, 1, 30);
        call.point.offset = MAX(bounds.start, bounds.end - length);
        may_be_refused = run->topics[slot].policy != POLICY_KEEP || bounds.start == bounds.end;
    }
    int64_t ends[MODEL_PARTITION_COUNT];
    for (int i = 0; i < MODEL_PARTITION_COUNT; i++) {
        ends[i] = partition_bounds(partition_of(run, slot, i)).end;
    }
    run_call(run, &call, slot, WITH_TRAFFIC);
    if (!has_worked(run, &call, may_be_refused ? ERR_INVALID : ERR_NONE)) return;
    if (run->has_crashed) { /* It is safe to ask again. */
        struct history_call again = {HISTORY_REWIND, .topic_name = call.topic_name,
                                     .point = call.point};
        history_rig_call(run->rig, &again);
        run->has_crashed = again.outcome.code != ERR_NONE;
        history_call_deinit(&again);
    }
    ARRAY_EACH(range, &call.removed) require(range->offsets.end >= ends[range->partition]);
    run->counts->rewinds[call.point.kind]++;
    AUTO(model_topic) after = {0};
    model_topic_assign(&after, &run->topics[slot]);
    model_rewind(&call, saved, &after);
    adopt(run, slot, &after);
}

static void step(struct run *run) {
    size_t slot = prng_index(&run->prng, TOPIC_COUNT);
    int64_t choice = between(run, 0, 99);
    if (run->topics[slot].family == 0) {
        if (choice < 35 && run->deleted[slot].family != 0) {
            undelete(run, slot);
        } else if (choice < 80) {
            fork_into(run, slot);
        } else {
            create(run, slot);
        }
    } else if (choice < 35) {
        write_some(run, slot);
    } else if (choice < 50) {
        take_snapshot(run);
    } else if (choice < 70) {
        rewind_topic(run, slot);
    } else if (choice < 84) {
        cut(run, slot);
    } else if (choice < 96) {
        delete_topic(run, slot);
    } else {
        restart(run);
    }
    check_topic(run, slot);
    check_topic(run, prng_index(&run->prng, TOPIC_COUNT));
    if (run->snapshots.count > 0) {
        check_snapshot(run, &run->snapshots.items[prng_index(&run->prng, run->snapshots.count)]);
    }
}

static void finish(struct run *run) {
    restart(run);
    ARRAY_EACH(snapshot, &run->snapshots) check_snapshot(run, snapshot);
    for (size_t slot = 0; slot < TOPIC_COUNT; slot++) {
        check_topic(run, slot);
        if (run->topics[slot].family != 0) tier_rig_delete(run->rig, topic_names[slot]);
        model_topic_cleanup(&run->topics[slot]);
    }
    drop_all_snapshots(run);
    ARRAY_DEINIT(&run->snapshots);
    struct sim_host *sim = run->rig->sim;
    for (int i = 0; sim_disk_file_count(&sim->disk, "/blobs/") > 0 ||
                    sim_bucket_count(run->rig->bucket, "blobs/") > 0;
         i++) {
        if (i == 100) test_fail("seed %" PRIu64 ": blobs outlive their last reference", run->seed);
        sim_host_run_for(sim, 300);
    }
}

static void run_seed(uint64_t seed, struct counts *counts) {
    AUTO(tier_rig) *rig = tier_rig_new(seed);
    struct run run = {seed, rig, {seed}, .next_number = 1, .counts = counts};
    rig->settings.snapshot_undo_ms = 24 * 60 * 60 * 1000;
    rig->settings.journal_bytes = 256 * KIB;
    rig->settings.bucket_restore_point_interval_ms = 1000 << between(&run, 0, 3);
    rig->settings.checkpoint_interval_ms = 100 << between(&run, 0, 8);
    rig->settings.topic_defaults.max_compaction_lag_ms = 500;
    if (prng_chance(&run.prng, 50)) {
        rig->settings.bucket_url = NULL;
        rig->settings.topic_defaults.is_remote_storage_enabled = false;
    }
    assert_ok(tier_rig_start(rig, &err));
    run.first_s = now_s(&run);
    for (int i = 0; i < 70; i++) step(&run);
    finish(&run);
}

static bool has_done_everything(const struct counts *counts) {
    for (size_t i = 0; i < COUNT_OF(counts->done); i++) {
        if (counts->done[i] == 0) return false;
    }
    return counts->rewinds[POINT_SNAPSHOT] > 0 && counts->rewinds[POINT_TIME] > 0 &&
           counts->rewinds[POINT_OFFSET] > 0 && counts->purges > 0 && counts->held_purges > 0 &&
           counts->crashes > 0;
}

static void any_mix_of_operations_agrees_with_the_model(void **state) {
    struct counts counts = {0};
    int run_count = test_size(10, 400);
    for (int i = 0; i < run_count || !has_done_everything(&counts); i++) {
        if (i == run_count + 50) test_fail("some operation never happened");
        run_seed(test_seed() + (uint64_t)i, &counts);
    }
    print_message("%d forks, %d rewinds, %d cuts, %d undeletes, %d purges, %d crashes\n",
                  counts.done[HISTORY_FORK], counts.done[HISTORY_REWIND], counts.done[HISTORY_CUT],
                  counts.done[HISTORY_UNDELETE], counts.purges, counts.crashes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_operations_agrees_with_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
