#include "sim/workload/commits.h"

struct commits {
    struct commit_history *histories;
    int64_t last_value;
};

struct commit_history *commits_first(const struct world *world) {
    return world->commits->histories;
}

struct commit_history *commits_find(struct world *world, struct bytes group,
                                    struct known_partition *partition) {
    struct commit_history **place = &world->commits->histories;
    for (; *place != NULL; place = &(*place)->next) {
        if ((*place)->partition == partition && bytes_equal((*place)->group, group)) return *place;
    }
    *place = ARENA_NEW(&world->arena, struct commit_history);
    **place = (struct commit_history){group, partition};
    return *place;
}

struct known_commit *commits_add(struct world *world, struct commit_history *history) {
    struct known_commit *commit = ARENA_NEW(&world->arena, struct known_commit);
    *commit = (struct known_commit){++world->commits->last_value, .previous = history->last};
    return history->last = commit;
}

int commits_send(struct actor *actor, const struct committer *committer,
                 struct known_partition *partition) {
    struct world *world = actor->world;
    struct known_commit *commit =
        commits_add(world, commits_find(world, committer->group, partition));
    struct offset_commit_request_partition wanted = {partition->index, commit->value, -1, -1};
    struct offset_commit_request_topic topic = {
        partition->topic->name, partition->topic->id, {&wanted, 1}};
    struct offset_commit_request request = {
        committer->group, committer->generation, committer->member_id, committer->instance_id, -1,
        {&topic, 1}};
    int version = actor_version(actor, API_OFFSET_COMMIT, committer->version_min, INT16_MAX);
    struct offset_commit_response *reply = actor_call(actor, API_OFFSET_COMMIT, version, &request);
    if (reply == NULL) return KAFKA_NETWORK_EXCEPTION;
    int error = reply->topics.items->partitions.items->error_code;
    world_trace(world, "%s commits %" PRId64 " for %s: %s", actor->name, commit->value,
                partition->name, kafka_error_name(error));
    EXPECT(world, error == KAFKA_NONE || commit->stored_at == 0, "a refused commit was seen");
    commit->is_refused = error != KAFKA_NONE;
    if (error == KAFKA_NONE && commit->stored_at == 0) commit->stored_at = world_tick(world);
    world->outcome.tallies.commits += error == KAFKA_NONE;
    return error;
}

static void note_value(struct actor *actor, const struct commit_history *history, int64_t value) {
    struct world *world = actor->world;
    const char *name = history->partition->name;
    world_trace(world, "%s has %" PRId64 " for %s", history->group.data, value, name);
    struct known_commit *commit = history->last;
    for (; commit != NULL && commit->value != value; commit = commit->previous) {
        if (commit->stored_at == 0 || commit->stored_at > actor->sent_at) continue;
        EXPECT(world, commit->txn != NULL, "%s has %" PRId64 " for %s, and has lost %" PRId64,
               history->group.data, value, name, commit->value);
        if (commit->txn != NULL) ledger_note_outcome(world->ledger, commit->txn, TXN_IS_ABORTED);
    }
    EXPECT(world, commit == NULL ? value == -1 : !commit->is_refused,
           "%s has the refused or foreign offset %" PRId64 " for %s", history->group.data, value,
           name);
    if (commit == NULL) return;
    if (commit->stored_at == 0) commit->stored_at = world_tick(world);
    if (commit->txn != NULL) ledger_note_outcome(world->ledger, commit->txn, TXN_IS_COMMITTED);
}

bool commits_check(struct actor *actor, struct commit_history *history) {
    struct known_topic *known = history->partition->topic;
    if (known->life != TOPIC_IS_LIVE) return true;
    struct offset_fetch_request_group_topic topic = {
        known->name, known->id, {&history->partition->index, 1}};
    struct offset_fetch_request_group group = {history->group, {0}, -1, {&topic, 1}};
    struct offset_fetch_request request = {.groups = {&group, 1}, .require_stable = true};
    int version = actor_version(actor, API_OFFSET_FETCH, 8, INT16_MAX);
    struct offset_fetch_response *reply = actor_call(actor, API_OFFSET_FETCH, version, &request);
    if (reply == NULL || !actor_accepts(actor, "OffsetFetch", reply->groups.items->error_code)) {
        return false;
    }
    if (known->life != TOPIC_IS_LIVE) return true;
    const struct offset_fetch_response_group_partition *answer =
        reply->groups.items->topics.items->partitions.items;
    bool may_be_pending = history->last != NULL && history->last->txn != NULL;
    if (may_be_pending && answer->error_code == KAFKA_UNSTABLE_OFFSET_COMMIT) return false;
    if (!actor_accepts(actor, "OffsetFetch", answer->error_code)) return false;
    note_value(actor, history, answer->committed_offset);
    return true;
}

void commits_note_loss(struct world *world) {
    struct commit_history *history = world->commits->histories;
    for (; history != NULL; history = history->next) {
        for (struct known_commit *commit = history->last; commit; commit = commit->previous) {
            struct known_txn *txn = commit->txn;
            if (txn != NULL && txn->was_commit_sent) txn->outcome = TXN_MAY_COMMIT;
            if (txn == NULL && commit->stored_at > world->durable_at) commit->stored_at = 0;
        }
    }
}

static void commit_alone(struct actor *actor) {
    struct world *world = actor->world;
    struct committer committer = {bytes_of(actor->name), -1};
    while (actor_next_round(actor)) {
        struct known_partition *partition = ledger_pick_partition(world->ledger, &actor->prng);
        if (partition == NULL) continue;
        if (actor_chance(actor, 30)) {
            commits_check(actor, commits_find(world, committer.group, partition));
            continue;
        }
        int error = commits_send(actor, &committer, partition);
        if (error == KAFKA_NETWORK_EXCEPTION) continue;
        actor->progress_count += topic_accepts(actor, partition->topic, "OffsetCommit", error);
    }
}

/* Before the end, a transaction may be waiting for its producer, who waits for the audit. */
static bool audit(struct actor *auditor) {
    struct world *world = auditor->world;
    struct commit_history *history = world->commits->histories;
    for (; history != NULL; history = history->next) {
        bool may_be_pending = history->last != NULL && history->last->txn != NULL;
        if (commits_check(auditor, history)) continue;
        if (!may_be_pending || world->phase == PHASE_FINAL) return false;
    }
    return true;
}

static void start(struct world *world) {
    world->commits = ARENA_NEW(&world->arena, struct commits);
    actor_start(world, "committer", commit_alone, NULL);
}

const struct feature commits_feature = {start, audit};
