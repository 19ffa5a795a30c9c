#include "group/consumer.h"

#include "base/logger.h"
#include "group/assignor.h"
#include "group/bridge.h"
#include "group/records.h"
#include "group/subscription.h"

const char *consumer_state_name(const struct group *group) {
    if (group->members == NULL) return "Empty";
    if (group->consumer.epoch > group->consumer.target_epoch) return "Assigning";
    MAP_EACH(member, group->members) {
        if (member->progress != PROGRESS_STABLE || member->epoch != group->consumer.target_epoch) {
            return "Reconciling";
        }
    }
    return "Stable";
}

/* It checks G1. */
static bool has_single_owners(const struct group *group) {
    size_t count = 0;
    MAP_EACH(member, group->members) {
        count += member->assigned.count + member->revoking.count;
        size_t listed = partition_set_overlap(&member->assigned, &group->consumer.owned) +
                        partition_set_overlap(&member->revoking, &group->consumer.owned);
        if (listed != member->assigned.count + member->revoking.count) return false;
    }
    return count == group->consumer.owned.count;
}

/* Epoch 0 means a join, so the epochs start at 1, with an empty target. */
void consumer_start(struct step *step, struct group *group) {
    records_drop_group(step, group);
    group_reset(step->shard, group, GROUP_CONSUMER);
    group->consumer.epoch = group->consumer.target_epoch = 1;
    group->consumer.topics_version = step->event->topics_version;
    records_put_epoch(step, group);
    records_put_target_epoch(step, group);
}

/* Resolves the subscriptions again if topics have changed, at most once an interval. */
static bool refresh_topics(struct step *step, struct group *group) {
    struct consumer_group *consumer = &group->consumer;
    if (consumer->topics_version == step->event->topics_version) return false;
    if (step->now_ms < consumer->next_resolve_ms) return false;
    consumer->next_resolve_ms = step->now_ms + step->shard->config->consumer_assignment_interval_ms;
    subscription_resolve_all(step, group);
    return true;
}

static void raise_epoch(struct step *step, struct group *group) {
    struct consumer_group *consumer = &group->consumer;
    (void)refresh_topics(step, group); /* So that their change needs no epoch of its own. */
    consumer->epoch = consumer->epoch == INT32_MAX ? 1 : consumer->epoch + 1;
    consumer->topics_hash = subscription_hash(group);
    records_put_epoch(step, group);
}

void consumer_note_subscription(struct step *step, struct group *group, struct member *member) {
    subscription_resolve(step, group, member);
    raise_epoch(step, group);
}

void consumer_update_target(struct step *step, struct group *group) {
    struct consumer_group *consumer = &group->consumer;
    int64_t next_ms = step->now_ms + step->shard->config->consumer_assignment_interval_ms;
    bool is_due = step->now_ms >= consumer->next_target_ms;
    if (refresh_topics(step, group) && subscription_hash(group) != consumer->topics_hash) {
        raise_epoch(step, group);
    }
    if (consumer->target_epoch == consumer->epoch || !is_due) return;
    struct partition_set *targets = assignor_run(assignor_vote(group), group, &step->scratch);
    MAP_EACH(member, group->members) {
        bool is_changed = !partition_set_equal(&member->target, targets);
        partition_set_replace(&member->target, *targets++);
        if (is_changed) records_put_target(step, group, member);
    }
    consumer->target_epoch = consumer->epoch;
    consumer->next_target_ms = next_ms;
    records_put_target_epoch(step, group);
    step->shard->stats.rebalance_total++;
}

static void release(struct group *group, struct partition_set *set) {
    if (set->count == 0) return;
    partition_set_replace(&group->consumer.owned, partition_set_minus(&group->consumer.owned, set));
    ARRAY_DEINIT(set);
}

void consumer_set_deadline(struct step *step, struct group *group, struct member *member) {
    member->deadline_ms = step->now_ms + MAX(member->rebalance_timeout_ms, 1);
    group_wake_by(step->shard, group, member->deadline_ms);
}

bool consumer_has_free_target(const struct group *group, const struct member *member) {
    return partition_set_overlap(&member->target, &group->consumer.owned) < member->target.count;
}

static bool may_own(const struct partition_set *owned, const struct partition_set *set) {
    return set->count > 0 && (owned == NULL || partition_set_overlap(set, owned) > 0);
}

/* Takes the target's epoch, and whatever of the target nobody else holds. */
static bool advance(struct group *group, struct member *member) {
    struct consumer_group *consumer = &group->consumer;
    if (member->epoch != consumer->target_epoch) {
        member->previous_epoch = member->epoch;
        member->epoch = consumer->target_epoch;
    }
    AUTO(partition_set) gained = {0};
    ARRAY_EACH(key, &member->target) {
        if (partition_set_find(&consumer->owned, key) != NULL) continue;
        *ARRAY_PUSH(&gained) = (struct partition_key){key->topic_id, key->index, member->epoch};
    }
    if (gained.count > 0) {
        partition_set_replace(&member->assigned, partition_set_union(&member->assigned, &gained));
        partition_set_replace(&consumer->owned, partition_set_union(&consumer->owned, &gained));
    }
    bool is_complete = member->assigned.count == member->target.count;
    member->progress = is_complete ? PROGRESS_STABLE : PROGRESS_WAITING;
    return gained.count > 0;
}

bool consumer_reconcile(struct step *step, struct group *group, struct member *member,
                        const struct partition_set *owned) {
    bool is_current = member->epoch == group->consumer.target_epoch;
    if (member->progress == PROGRESS_STABLE && is_current) return false;
    if (member->progress == PROGRESS_WAITING && is_current &&
        !consumer_has_free_target(group, member)) {
        return false;
    }
    if (may_own(owned, &member->revoking)) return false;

    release(group, &member->revoking);
    member->deadline_ms = 0;
    partition_set_replace(&member->revoking,
                          partition_set_minus(&member->assigned, &member->target));
    bool is_changed = member->revoking.count > 0;
    partition_set_replace(&member->assigned,
                          partition_set_common(&member->assigned, &member->target));
    if (may_own(owned, &member->revoking)) {
        member->progress = PROGRESS_REVOKING;
        consumer_set_deadline(step, group, member);
    } else {
        release(group, &member->revoking);
        is_changed |= advance(group, member);
    }
    records_put_current(step, group, member);
    CHECK_SLOW(has_single_owners(group));
    return is_changed;
}

void consumer_park(struct step *step, struct group *group, struct member *member) {
    release(group, &member->revoking);
    member->deadline_ms = 0;
    member->progress = PROGRESS_STABLE;
    member->epoch = EPOCH_AWAY;
    ARRAY_EACH(key, &member->assigned) key->epoch = 0;
    records_put_current(step, group, member);
}

void consumer_replace(struct step *step, struct group *group, struct member *member,
                      struct bytes id) {
    records_drop_member(step, group, member);
    member_rename(group, member, id);
    member->epoch = member->previous_epoch = EPOCH_JOIN;
    member->deadline_ms = 0;
    records_put_target(step, group, member);
    records_put_current(step, group, member);
}

void consumer_evict(struct step *step, struct group *group, struct member *member) {
    release(group, &member->assigned);
    release(group, &member->revoking);
    records_drop_member(step, group, member);
    member_remove(step->shard, group, member);
}

void consumer_after_evictions(struct step *step, struct group *group) {
    if (bridge_try_downgrade(step, group)) return;
    raise_epoch(step, group);
    if (group->members == NULL) {
        ARRAY_DEINIT(&group->consumer.owned);
        group->consumer.target_epoch = group->consumer.epoch;
        group->consumer.next_target_ms = 0; /* Whoever comes next need not wait. */
        records_put_target_epoch(step, group);
    }
}

void consumer_expire(struct step *step, struct group *group) {
    bool has_evicted = false;
    int64_t due_ms = GROUP_NEVER;
    MAP_EACH(member, group->members) {
        int64_t end_ms = member->expires_ms;
        if (member->deadline_ms != 0) end_ms = MIN(end_ms, member->deadline_ms);
        if (end_ms > step->now_ms) {
            due_ms = MIN(due_ms, end_ms);
            continue;
        }
        logger_info("group %s drops member %s, which %s", QUOTED(group->id), QUOTED(member->id),
                    end_ms == member->expires_ms ? "sent no heartbeat for a session timeout"
                                                 : "did not rebalance in time");
        step->shard->stats.expired_member_total++;
        consumer_evict(step, group, member);
        has_evicted = true;
    }
    if (due_ms != GROUP_NEVER) group_wake_by(step->shard, group, due_ms);
    if (has_evicted) consumer_after_evictions(step, group);
}

void consumer_derive(struct step *step, struct group *group) {
    struct partition_set *owned = &group->consumer.owned;
    MAP_EACH(member, group->members) {
        ARRAY_EACH(key, &member->assigned) *ARRAY_PUSH(owned) = *key;
        ARRAY_EACH(key, &member->revoking) *ARRAY_PUSH(owned) = *key;
        subscription_assume_screened(step, member);
        if (member->progress == PROGRESS_REVOKING) consumer_set_deadline(step, group, member);
    }
    partition_set_sort(owned);
    subscription_resolve_all(step, group);
}

void consumer_resume(struct step *step, struct group *group) {
    consumer_derive(step, group);
    if (subscription_hash(group) != group->consumer.topics_hash) raise_epoch(step, group);
}
