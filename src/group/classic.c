#include "group/classic.h"

#include "base/logger.h"
#include "group/records.h"

#define FROM(state) (1U << (state))

static const struct {
    const char *name;
    unsigned sources;
} states[] = {
    [CLASSIC_EMPTY] = {"Empty", FROM(CLASSIC_PREPARING)},
    [CLASSIC_PREPARING] = {"PreparingRebalance",
                           FROM(CLASSIC_EMPTY) | FROM(CLASSIC_COMPLETING) | FROM(CLASSIC_STABLE)},
    [CLASSIC_COMPLETING] = {"CompletingRebalance", FROM(CLASSIC_PREPARING)},
    [CLASSIC_STABLE] = {"Stable", FROM(CLASSIC_COMPLETING)},
};

const char *classic_state_name(enum classic_state state) {
    return states[state].name;
}

static void enter(struct step *step, struct group *group, enum classic_state state) {
    CHECK(states[state].sources & FROM(group->classic.state));
    group->classic.state = state;
    group->classic.state_wall_ms = step->wall_ms;
}

static int32_t rebalance_timeout_ms(const struct group *group) {
    int32_t longest = 0;
    MAP_EACH(member, group->members) longest = MAX(longest, member->rebalance_timeout_ms);
    return longest;
}

static void set_deadline(struct step *step, struct group *group, int64_t delay_ms) {
    group->classic.deadline_ms = step->now_ms + MAX(delay_ms, 1);
    group_wake_by(step->shard, group, group->classic.deadline_ms);
}

void classic_release(struct step *step, struct group *group, struct member *member,
                     enum kafka_error error) {
    if (member->held == NULL) return;
    step_answer(step, member->held, error);
    member_touch(step, group, member);
}

void classic_evict(struct step *step, struct group *group, struct member *member) {
    if (member->held != NULL && member->held->kind == GROUP_CALL_JOIN) {
        ((struct join_group_response *)member->held->response)->member_id = bytes_of("");
    }
    classic_release(step, group, member, KAFKA_UNKNOWN_MEMBER_ID);
    member_remove(step->shard, group, member);
}

struct invitation *classic_find_invitation(const struct group *group, struct bytes id) {
    struct invitation *invitation = NULL;
    if (group != NULL && id.size > 0) {
        HASH_FIND(hh, group->classic.invitations, id.data, id.size, invitation);
    }
    return invitation;
}

void classic_drop_invitation(struct group *group, struct invitation *invitation) {
    CHECK(group->classic.invitations != NULL);
    HASH_DEL(group->classic.invitations, invitation);
    bytes_free(&invitation->id);
    mem_free(invitation);
}

void classic_prepare(struct step *step, struct group *group, const char *reason) {
    struct classic_group *classic = &group->classic;
    if (classic->state == CLASSIC_PREPARING) return;
    logger_debug("group %s rebalances after generation %d: %s", QUOTED(group->id),
                 classic->generation, reason);
    MAP_EACH(member, group->members) {
        classic_release(step, group, member, KAFKA_REBALANCE_IN_PROGRESS);
        if (classic->state == CLASSIC_COMPLETING) bytes_free(&member->assignment);
        member->has_joined = false;
        member->owes_sync = false;
    }
    int32_t delay_ms = step->shard->config->initial_delay_ms;
    int32_t timeout_ms = rebalance_timeout_ms(group);
    classic->is_delaying = classic->state == CLASSIC_EMPTY;
    classic->delay_left_ms = MAX(timeout_ms - delay_ms, 0);
    classic->has_newcomer = false;
    enter(step, group, CLASSIC_PREPARING);
    set_deadline(step, group, classic->is_delaying ? delay_ms : timeout_ms);
}

struct bytes classic_vote(const struct group *group) {
    struct bytes candidates[GROUP_PROTOCOL_COUNT_MAX];
    size_t votes[GROUP_PROTOCOL_COUNT_MAX] = {0};
    size_t count = 0;
    ARRAY_EACH(protocol, &group->members->protocols) {
        struct bytes name = group_common_protocol(group, (struct protocols){protocol, 1});
        if (!bytes_is_null(name) && count < COUNT_OF(candidates)) candidates[count++] = name;
    }
    CHECK(count > 0); /* A member gets in only with a protocol that all the others have. */
    MAP_EACH(member, group->members) {
        size_t choice = count;
        for (size_t i = 0; i < member->protocols.count && choice == count; i++) {
            struct bytes name = member->protocols.items[i].name;
            for (choice = 0; choice < count && !bytes_equal(candidates[choice], name);) choice++;
        }
        if (choice < count) votes[choice]++;
    }
    size_t winner = 0;
    for (size_t i = 1; i < count; i++) winner = votes[i] > votes[winner] ? i : winner;
    return candidates[winner];
}

void classic_fill_join(const struct group *group, const struct member *member,
                       struct group_call *call) {
    const struct classic_group *classic = &group->classic;
    struct join_group_response *response = call->response;
    response->generation_id = classic->generation;
    response->protocol_type = arena_copy(call->arena, classic->protocol_type);
    response->protocol_name = arena_copy(call->arena, classic->protocol);
    response->leader = arena_copy(call->arena, classic->leader->id);
    response->member_id = arena_copy(call->arena, member->id);
    if (member != classic->leader) return;
    response->members.items =
        join_group_response_member_array(call->arena, group_member_count(group));
    MAP_EACH(each, group->members) {
        response->members.items[response->members.count++] = (struct join_group_response_member){
            .member_id = arena_copy(call->arena, each->id),
            .group_instance_id = arena_copy(call->arena, each->instance_id),
            .metadata = arena_copy(call->arena, member_metadata(each, classic->protocol)),
        };
    }
}

void classic_fill_sync(const struct group *group, const struct member *member,
                       struct group_call *call) {
    struct sync_group_response *response = call->response;
    response->protocol_type = arena_copy(call->arena, group->classic.protocol_type);
    response->protocol_name = arena_copy(call->arena, group->classic.protocol);
    response->assignment = arena_copy(call->arena, member->assignment);
}

/* The old leader if it has joined, or else any member that has. */
static struct member *pick_leader(const struct group *group) {
    struct member *leader = group->classic.leader;
    if (leader != NULL && leader->has_joined) return leader;
    MAP_EACH(member, group->members) {
        if (member->has_joined) return member;
    }
    return NULL;
}

static void complete_joins(struct step *step, struct group *group) {
    struct classic_group *classic = &group->classic;
    classic->is_delaying = false;
    MAP_EACH(member, group->members) {
        if (member->has_joined || !bytes_is_null(member->instance_id)) continue;
        logger_info("group %s drops member %s, which did not join the rebalance in time",
                    QUOTED(group->id), QUOTED(member->id));
        step->shard->stats.expired_member_total++;
        classic_evict(step, group, member);
    }
    struct member *leader = pick_leader(group);
    if (leader == NULL && group->members != NULL) {
        /* Only absent static members are left. They join or their sessions end. */
        set_deadline(step, group, MAX(rebalance_timeout_ms(group), 1000));
        return;
    }
    classic->leader = leader;
    classic->generation = classic->generation == INT32_MAX ? 1 : classic->generation + 1;
    step->shard->stats.rebalance_total++;
    if (leader == NULL) {
        bytes_free(&classic->protocol);
        classic->deadline_ms = 0;
        enter(step, group, CLASSIC_EMPTY);
        records_put_classic(step, group);
        return;
    }
    bytes_assign(&classic->protocol, classic_vote(group));
    enter(step, group, CLASSIC_COMPLETING);
    set_deadline(step, group, rebalance_timeout_ms(group));
    MAP_EACH(member, group->members) {
        member->owes_sync = true;
        if (member->held != NULL) classic_fill_join(group, member, member->held);
        classic_release(step, group, member, KAFKA_NONE);
    }
}

void classic_try_complete(struct step *step, struct group *group) {
    const struct classic_group *classic = &group->classic;
    if (classic->state != CLASSIC_PREPARING) return;
    bool expects_more = classic->is_delaying
                            ? step->shard->config->initial_delay_ms > 0 && group->members != NULL
                            : classic->invitations != NULL;
    if (expects_more) return;
    MAP_EACH(member, group->members) {
        if (!member->has_joined) return;
    }
    complete_joins(step, group);
}

void classic_stabilize(struct step *step, struct group *group) {
    enter(step, group, CLASSIC_STABLE);
    records_put_classic(step, group);
    MAP_EACH(member, group->members) {
        if (member->held != NULL) classic_fill_sync(group, member, member->held);
        classic_release(step, group, member, KAFKA_NONE);
    }
}

static void end_join_wait(struct step *step, struct group *group) {
    struct classic_group *classic = &group->classic;
    if (!classic->is_delaying || !classic->has_newcomer || classic->delay_left_ms == 0) {
        complete_joins(step, group);
        return;
    }
    int64_t delay_ms = MIN(step->shard->config->initial_delay_ms, classic->delay_left_ms);
    classic->delay_left_ms -= delay_ms;
    classic->has_newcomer = false;
    set_deadline(step, group, delay_ms);
}

static bool evict_late_members(struct step *step, struct group *group, bool is_past_deadline) {
    bool has_evicted = false;
    MAP_EACH(member, group->members) {
        bool is_silent = member->held == NULL && member->expires_ms <= step->now_ms;
        if (!is_silent && !(is_past_deadline && member->owes_sync)) continue;
        logger_info("group %s drops member %s, which %s", QUOTED(group->id), QUOTED(member->id),
                    is_silent ? "sent no heartbeat for a session timeout" : "did not sync in time");
        step->shard->stats.expired_member_total++;
        classic_evict(step, group, member);
        has_evicted = true;
    }
    return has_evicted;
}

void classic_expire(struct step *step, struct group *group) {
    struct classic_group *classic = &group->classic;
    MAP_EACH(invitation, classic->invitations) {
        if (invitation->expires_ms <= step->now_ms) classic_drop_invitation(group, invitation);
    }
    bool is_past_deadline = classic->deadline_ms != 0 && classic->deadline_ms <= step->now_ms;
    bool is_join_deadline = is_past_deadline && classic->state == CLASSIC_PREPARING;
    if (is_past_deadline) classic->deadline_ms = 0;
    if (evict_late_members(step, group, is_past_deadline)) {
        classic_prepare(step, group, "a member timed out");
    }
    if (is_join_deadline) end_join_wait(step, group);
    classic_try_complete(step, group);

    int64_t due_ms = classic->deadline_ms != 0 ? classic->deadline_ms : GROUP_NEVER;
    MAP_EACH(invitation, classic->invitations) due_ms = MIN(due_ms, invitation->expires_ms);
    MAP_EACH(member, group->members) {
        if (member->held == NULL) due_ms = MIN(due_ms, member->expires_ms);
    }
    if (due_ms != GROUP_NEVER) group_wake_by(step->shard, group, due_ms);
}
