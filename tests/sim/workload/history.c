/* Snapshots and forks, while all other clients go on. Each snapshot, also one that the broker has
 * taken unasked, must read the same for its whole life and hold no part of a transaction without
 * the rest, its offsets included. A fork of one must show the same. */
#include "sim/workload/history.h"

#include "cluster/cluster.h"
#include "partition/partition.h"
#include "sim/workload/commits.h"
#include "support/log_content.h"

enum { MANUAL_COUNT_MAX = 3, LOAN_MS = 5 * 60 * 1000, DAY_MS = 24 * 60 * 60 * 1000 };

struct known_snapshot {
    const char *name;
    uint64_t number;
    int64_t created_wall_ms;
    uint32_t crc;
    bool has_crc;
    bool must_exist;
    struct known_snapshot *next;
};

struct historian {
    struct known_snapshot *snapshots;
    uint64_t name_count;
};

struct waking {
    struct task task;
    struct actor *actor;
    bool has_run;
};

static void wake(struct task *task) {
    struct waking *waking = CONTAINER_OF(task, struct waking, task);
    waking->has_run = true;
    actor_wake(waking->actor);
}

static bool has_crashed(const struct actor *actor) {
    return actor->borrowed->sim->has_crashed;
}

static struct task *waking_task(struct waking *waking, struct actor *actor) {
    *waking = (struct waking){task_on(0, wake), actor};
    return &waking->task;
}

static void await_waking(struct waking *waking) {
    while (!waking->has_run) actor_wait(waking->actor);
}

static bool is_explained(const struct actor *actor, enum error_code code) {
    const struct world *world = actor->world;
    bool has_had_faults =
        world->has_had_disk_faults || world->has_had_bucket_faults || world->plan.is_cluster;
    return code == ERR_NONE ||
           (code == ERR_STOPPING &&
            (actor->borrowed->access == ACCESS_NONE || world->plan.is_cluster)) ||
           ((code == ERR_IO || code == ERR_NO_SPACE) && world->has_had_disk_faults) ||
           (code == ERR_UNAVAILABLE && has_had_faults) ||
           (code == ERR_DENIED && world->has_had_bucket_faults);
}

bool history_ask(struct actor *actor, struct history_call *call, enum error_code excused) {
    struct world *world = actor->world;
    struct waking waking;
    call->done = waking_task(&waking, actor);
    /* A purge also waits for blobs that were lent to another broker. */
    bool may_be_slow = world->plan.is_cluster && call->purges;
    if (may_be_slow) actor->excused_until_ms = world_now_ms(world) + LOAN_MS;
    history_submit(actor_services(actor)->history, call);
    await_waking(&waking);
    if (may_be_slow) actor->excused_until_ms = world_now_ms(world);
    call->done = NULL;
    if (has_crashed(actor)) return false;
    enum error_code code = call->outcome.code;
    bool is_overtaken = code == ERR_CONFLICT || code == ERR_NOT_FOUND; /* By a deletion. */
    world_trace(world, "%s: verb %d has ended: %s", actor->name, call->verb, call->outcome.text);
    EXPECT(world, code == excused || is_overtaken || is_explained(actor, code),
           "verb %d failed: %s", call->verb, call->outcome.text);
    return true;
}

/* What some topics of a snapshot, or a fork of one of them, hold. */
struct exhibit {
    struct actor *actor;
    const char *name;
    ARRAY(struct shown {
        struct known_partition *known;
        struct log_content content;
    })
    logs;
    ARRAY(struct known_txn *) committed;
};

static void exhibit_cleanup(struct exhibit *exhibit) {
    ARRAY_EACH(shown, &exhibit->logs) log_content_cleanup(&shown->content);
    ARRAY_DEINIT(&exhibit->logs);
    ARRAY_DEINIT(&exhibit->committed);
}

static struct known_topic *find_known(const struct ledger *ledger, struct uuid id) {
    ARRAY_EACH(topic, &ledger->topics) {
        if (uuid_equal((*topic)->id, id)) return *topic;
    }
    return NULL;
}

struct copying {
    struct task task;
    struct cluster *cluster;
    struct partition *partition;
    struct view view;
    bool has_worked;
    struct task *done;
};

static void copy_from_leader(struct task *task) {
    struct copying *copying = CONTAINER_OF(task, struct copying, task);
    AUTO(drafts) drafts = {0};
    struct error err;
    copying->has_worked =
        lending_copy(&copying->cluster->lending, (struct partition_list){&copying->partition, 1},
                     COPY_ONLY, &drafts, &err);
    if (copying->has_worked) copying->view = log_state_view(drafts.items);
    executor_post(copying->cluster->session.host.executor, copying->done);
}

/* False if its leader is out of reach. */
static bool get_view(struct actor *actor, struct partition *partition, struct view *out) {
    if (!partition_bounds(partition).is_away && partition_is_settled(partition)) {
        *out = partition_view(partition);
        return true;
    }
    struct waking waking;
    struct copying copying = {{copy_from_leader, TASK_ON_WORKER, .is_urgent = true},
                              actor_services(actor)->cluster,
                              partition,
                              .done = waking_task(&waking, actor)};
    executor_post(actor->borrowed->sim->host.executor, &copying.task);
    await_waking(&waking);
    *out = copying.view;
    return copying.has_worked;
}

/* False if it cannot be read now, or is deleted meanwhile. `known` may be NULL. */
static bool add_topic(struct exhibit *exhibit, const struct topic *topic,
                      struct known_topic *known) {
    struct world *world = exhibit->actor->world;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct waking waking;
        struct content_read read = {.executor = exhibit->actor->borrowed->sim->host.executor,
                                    .done = waking_task(&waking, exhibit->actor)};
        if (!get_view(exhibit->actor, topic->partitions[i], &read.view)) return false;
        bool is_dropped = partition_is_dropped(topic->partitions[i]);
        content_read_begin(&read);
        await_waking(&waking);
        *ARRAY_PUSH(&exhibit->logs) =
            (struct shown){known == NULL ? NULL : &known->partitions[i], read.content};
        if (has_crashed(exhibit->actor) || is_dropped) return false;
        EXPECT(world, is_explained(exhibit->actor, read.outcome.code), "cannot read %s: %s",
               exhibit->name, read.outcome.text);
        if (read.outcome.code != ERR_NONE || exhibit->actor->borrowed->access == ACCESS_NONE)
            return false;
    }
    return true;
}

static bool shows_committed(const struct exhibit *exhibit, const struct known_txn *txn) {
    ARRAY_EACH(each, &exhibit->committed) {
        if (*each == txn) return true;
    }
    return false;
}

static void note_committed(struct exhibit *exhibit, struct known_txn *txn) {
    if (txn == NULL || shows_committed(exhibit, txn)) return;
    ledger_note_outcome(exhibit->actor->world->ledger, txn, TXN_IS_COMMITTED);
    *ARRAY_PUSH(&exhibit->committed) = txn;
}

static void note_records(struct exhibit *exhibit) {
    struct world *world = exhibit->actor->world;
    struct ledger *ledger = world->ledger;
    ARRAY_EACH(shown, &exhibit->logs) {
        ARRAY_EACH(found, &shown->content) {
            struct known_record *record =
                found->number < ledger->records.count ? ledger->records.items[found->number] : NULL;
            if (record == NULL || (shown->known != NULL && record->partition != shown->known)) {
                world_fail(world, "%s has a foreign record", exhibit->name);
                return;
            }
            ledger_note_record(ledger, record, found->offset);
            if (found->fate == FATE_VISIBLE) note_committed(exhibit, record->txn);
        }
    }
}

static void check_whole(struct exhibit *exhibit) {
    struct world *world = exhibit->actor->world;
    ARRAY_EACH(each, &world->ledger->records) {
        const struct known_record *record = *each;
        if (record->offset == -1 || !shows_committed(exhibit, record->txn)) continue;
        ARRAY_EACH(shown, &exhibit->logs) {
            if (shown->known != record->partition) continue;
            const struct found *found = log_content_find(&shown->content, record->offset);
            EXPECT(world,
                   record->offset < shown->content.bounds.end &&
                       (found == NULL || found->fate == FATE_VISIBLE),
                   "%s tears transaction %" PRIu64 " at %" PRId64 " of %s", exhibit->name,
                   record->txn->number, record->offset, record->partition->name);
        }
    }
    world->outcome.tallies.snapshot_transactions += exhibit->committed.count;
}

/* -1 if it has none. */
static int64_t saved_value(const struct snapshot_topic *saved,
                           const struct commit_history *history) {
    ARRAY_EACH(offset, &saved->offsets) {
        if (bytes_equal(offset->group_id, history->group) &&
            offset->partition == history->partition->index) {
            return offset->offset;
        }
    }
    return -1;
}

/* An offset that is there shows its transaction as committed; and none that is shown so lacks its.
 */
static void check_offsets(struct exhibit *exhibit, const struct snapshot_topic *saved) {
    struct world *world = exhibit->actor->world;
    for (const struct commit_history *history = commits_first(world); history != NULL;
         history = history->next) {
        if (!uuid_equal(history->partition->topic->id, saved->topic->id)) continue;
        int64_t value = saved_value(saved, history);
        for (struct known_commit *commit = history->last; commit; commit = commit->previous) {
            if (commit->value == value) note_committed(exhibit, commit->txn);
            EXPECT(world,
                   commit->value <= value || commit->stored_at == 0 ||
                       !shows_committed(exhibit, commit->txn),
                   "%s has a transaction without its offset %" PRId64, exhibit->name,
                   commit->value);
        }
    }
}

/* A name comes again if a crash has undone its snapshot, or that has gone. */
static struct known_snapshot *find_record(struct actor *actor, const struct snapshot *snapshot) {
    struct historian *historian = actor->context;
    struct known_snapshot *known = historian->snapshots;
    for (; known != NULL; known = known->next) {
        if (strcmp(known->name, snapshot->name) == 0 && known->number == snapshot->number &&
            known->created_wall_ms == snapshot->created_wall_ms) {
            return known;
        }
    }
    known = ARENA_NEW(&actor->world->arena, struct known_snapshot);
    *known = (struct known_snapshot){arena_format(&actor->world->arena, "%s", snapshot->name),
                                     snapshot->number, snapshot->created_wall_ms,
                                     .next = historian->snapshots};
    return historian->snapshots = known;
}

static void inspect(struct actor *actor, const struct snapshot *snapshot) {
    struct world *world = actor->world;
    struct waking waking; /* A deleted topic's last records may be on their way to the disk. */
    store_sync(actor_services(actor)->store, waking_task(&waking, actor));
    await_waking(&waking);
    AUTO(exhibit) exhibit = {actor, snapshot->name};
    ARRAY_EACH(saved, &snapshot->topics) {
        if (is_fork(bytes_of(saved->topic->name))) continue;
        if (!add_topic(&exhibit, saved->topic, find_known(world->ledger, saved->topic->id))) return;
    }
    if (has_crashed(actor)) return;
    uint32_t crc = 0;
    ARRAY_EACH(shown, &exhibit.logs) crc = crc * 31 + shown->content.crc;
    struct known_snapshot *known = find_record(actor, snapshot);
    EXPECT(world, !known->has_crc || known->crc == crc, "%s has changed", snapshot->name);
    world->outcome.tallies.snapshots_reread += known->has_crc;
    known->crc = crc;
    known->has_crc = true;
    actor->progress_count++;
    if (snapshot_kind_is_undo(snapshot->kind) && world->has_had_disk_faults) return;
    note_records(&exhibit);
    ARRAY_EACH(saved, &snapshot->topics) check_offsets(&exhibit, saved);
    check_whole(&exhibit);
}

static void check_fork(struct actor *actor, const struct snapshot_topic *saved,
                       const struct topic *fork) {
    struct world *world = actor->world;
    struct known_topic *known = find_known(world->ledger, saved->topic->id);
    AUTO(exhibit) source = {actor, saved->topic->name};
    AUTO(exhibit) exhibit = {actor, fork->name};
    if (known == NULL || !add_topic(&exhibit, fork, known) ||
        !add_topic(&source, saved->topic, known)) {
        return;
    }
    bool is_lasting = !known->is_compacted && known->retention_ms < 0 && known->retention_bytes < 0;
    for (size_t i = 0; i < exhibit.logs.count; i++) {
        const struct log_content *content = &exhibit.logs.items[i].content;
        EXPECT(world, content->bounds.stable == content->bounds.end, "%s is open", fork->name);
        ARRAY_EACH(original, &source.logs.items[i].content) {
            const struct found *found = log_content_find(content, original->offset);
            enum record_fate fate = original->fate == FATE_OPEN ? FATE_ABORTED : original->fate;
            EXPECT(world,
                   found == NULL ? !is_lasting
                                 : found->number == original->number && found->fate == fate,
                   "%s differs from its source at %" PRId64, fork->name, original->offset);
        }
    }
    world->outcome.tallies.forks++;
}

static void fork_and_check(struct actor *actor, const struct snapshot *snapshot) {
    struct historian *historian = actor->context;
    const struct snapshot_topic *saved =
        &snapshot->topics.items[prng_index(&actor->prng, snapshot->topics.count)];
    const char *name = arena_format(&actor->arena, FORK_PREFIX "%" PRIu64, historian->name_count++);
    struct history_call call = {HISTORY_FORK, .topic_name = bytes_of(saved->topic->name),
                                .name = bytes_of(name),
                                .point = {POINT_SNAPSHOT, bytes_of(snapshot->name)}};
    /* Once it has expired, another may have its name. */
    if (history_ask(actor, &call, ERR_NONE) && call.topic != NULL &&
        !partition_is_dropped(saved->topic->partitions[0])) {
        check_fork(actor, saved, call.topic);
    }
    history_call_deinit(&call);
}

/* True if there were none. */
static bool delete_forks(struct actor *actor) {
    AUTO(topic_list) topics = topics_list(actor_services(actor)->topics);
    ARRAY_EACH(topic, &topics) {
        if (!is_fork(bytes_of((*topic)->name))) continue;
        struct history_call call = {HISTORY_DELETE, .topic_name = bytes_of((*topic)->name)};
        history_ask(actor, &call, ERR_NONE);
        history_call_deinit(&call);
        return false;
    }
    return true;
}

static void take(struct actor *actor) {
    struct historian *historian = actor->context;
    const char *name = arena_format(&actor->arena, "s%" PRIu64, historian->name_count++);
    struct history_call call = {HISTORY_SNAPSHOT, .name = bytes_of(name)};
    if (history_ask(actor, &call, ERR_NONE) && call.snapshot != NULL) {
        find_record(actor, call.snapshot)->must_exist = true;
        inspect(actor, call.snapshot);
    }
    history_call_deinit(&call);
}

static void drop(struct actor *actor, const struct snapshot *snapshot) {
    find_record(actor, snapshot)->must_exist = false;
    struct history_call call = {HISTORY_DROP_SNAPSHOT, .name = bytes_of(snapshot->name)};
    history_ask(actor, &call, ERR_NONE);
    history_call_deinit(&call);
}

static void do_something(struct actor *actor) {
    struct world *world = actor->world;
    const struct historian *historian = actor->context;
    struct topics *topics = actor_services(actor)->topics;
    int manual_count = 0;
    for (struct known_snapshot *known = historian->snapshots; known != NULL; known = known->next) {
        AUTO(snapshot) *snapshot = topics_find_snapshot(topics, bytes_of(known->name));
        EXPECT(world, snapshot != NULL || !known->must_exist, "%s is lost", known->name);
        manual_count += known->must_exist;
    }
    AUTO(snapshot_list) all = topics_list_snapshots(topics);
    if (all.count == 0 || (manual_count < MANUAL_COUNT_MAX && actor_chance(actor, 40))) {
        take(actor);
        return;
    }
    const struct snapshot *picked = all.items[prng_index(&actor->prng, all.count)];
    if (actor_chance(actor, 45)) {
        inspect(actor, picked);
    } else if (actor_chance(actor, 60)) {
        drop(actor, picked);
    } else if (delete_forks(actor)) {
        fork_and_check(actor, picked);
    }
}

static void keep_history(struct actor *actor) {
    while (actor_next_round(actor)) {
        if (!actor_borrow_broker(actor)) continue;
        do_something(actor);
        actor_return_broker(actor);
        actor_sleep(actor, actor_between(actor, 0, 40));
    }
}

static void start(struct world *world) {
    struct broker_settings *settings = &world->settings;
    struct prng *prng = &world->prng;
    static const int64_t undo_choices_ms[] = {0, 300, DAY_MS};
    settings->snapshot_undo_ms = undo_choices_ms[prng_index(prng, COUNT_OF(undo_choices_ms))];
    if (prng_chance(prng, 25)) {
        settings->snapshot_interval_ms = prng_between(prng, 100, 400);
        settings->snapshot_retention_ms = prng_between(prng, 100, 1000);
    }
    if (prng_chance(prng, 70)) {
        actor_start(world, "historian", keep_history, ARENA_NEW(&world->arena, struct historian));
    }
}

/* True if there were none. */
static bool drop_snapshots(struct actor *actor) {
    AUTO(snapshot_list) all = topics_list_snapshots(actor_services(actor)->topics);
    if (all.count > 0) drop(actor, all.items[0]);
    return all.count == 0;
}

/* Before the topics are deleted, which must then leave nothing. */
static void conclude(struct actor *actor) {
    struct world *world = actor->world;
    actor->context = ARENA_NEW(&world->arena, struct historian);
    world->settings.snapshot_undo_ms = world->settings.snapshot_interval_ms = 0;
    actor_sleep(actor, 1000); /* A scheduled one may be under way. */
    for (bool is_done = false; !is_done && actor_retry(actor);) {
        if (!actor_borrow_broker(actor)) continue;
        is_done = delete_forks(actor) && drop_snapshots(actor);
        actor_return_broker(actor);
    }
}

const struct feature history_feature = {.start = start, .conclude = conclude};
