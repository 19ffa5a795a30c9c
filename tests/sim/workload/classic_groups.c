/* Members of a classic group, which join, commit, leave and vanish. A generation must have one
 * assignment, also across crashes, and a commit from an older one must be refused. */
#include "sim/workload/commits.h"

enum { SESSION_TIMEOUT_MS = 400, REBALANCE_TIMEOUT_MS = 300 };

#define GROUP BYTES_LITERAL("classic")

/* What a leader gives a member. Partition p is its own if p % member_count == index. */
struct share {
    uint64_t made_at; /* Tells apart two assignments for one generation. */
    uint32_t index, member_count;
};

/* The latest assignment that a member has been given. */
struct circle {
    int32_t generation;
    uint64_t made_at;
    int loss_count;
    uint32_t member_count;
};

struct participant {
    struct actor *actor;
    struct circle *circle;
    struct committer committer;
    struct share share; /* Its member count is 0 while it must join. */
};

static struct circle *current_circle(const struct participant *member) {
    int loss_count = member->actor->world->loss_count;
    if (member->circle->loss_count != loss_count) {
        *member->circle = (struct circle){0, 0, loss_count, member->circle->member_count};
    }
    return member->circle;
}

static bool accepts(struct participant *member, const char *what, int error) {
    if (error == KAFKA_UNKNOWN_MEMBER_ID || error == KAFKA_FENCED_INSTANCE_ID) {
        member->committer.member_id = BYTES_LITERAL("");
    } else if (error != KAFKA_ILLEGAL_GENERATION && error != KAFKA_REBALANCE_IN_PROGRESS) {
        return error != KAFKA_NETWORK_EXCEPTION && actor_accepts(member->actor, what, error);
    }
    world_trace(member->actor->world, "%s: %s gave %s", member->actor->name, what,
                kafka_error_name(error));
    member->share.member_count = 0;
    return false;
}

static void note_share(struct participant *member, struct bytes assignment,
                       int32_t generation_min) {
    struct world *world = member->actor->world;
    struct circle *circle = current_circle(member);
    int32_t generation = member->committer.generation;
    if (assignment.size != sizeof member->share) {
        world_fail(world, "%s has no assignment in generation %d", member->actor->name, generation);
        return;
    }
    memcpy(&member->share, assignment.data, assignment.size);
    EXPECT(world, generation >= generation_min, "generation %d is back", generation);
    EXPECT(world, generation != circle->generation || member->share.made_at == circle->made_at,
           "generation %d has two assignments", generation);
    if (generation <= circle->generation) return;
    circle->generation = generation;
    circle->made_at = member->share.made_at;
    world->outcome.tallies.generations++;
}

static void synchronize(struct participant *member, const struct join_group_response *joined) {
    struct actor *actor = member->actor;
    const struct committer *who = &member->committer;
    struct sync_group_request request = {GROUP,
                                         who->generation,
                                         who->member_id,
                                         who->instance_id,
                                         BYTES_LITERAL("sim"),
                                         BYTES_LITERAL("shares")};
    uint32_t count = joined->skip_assignment ? 0 : (uint32_t)joined->members.count;
    FILL(actor, request.assignments, sync_group_request_assignment, count);
    uint64_t made_at = world_tick(actor->world);
    for (uint32_t i = 0; i < count; i++) {
        struct share share = {made_at, i, count};
        request.assignments.items[i].member_id = joined->members.items[i].member_id;
        request.assignments.items[i].assignment =
            arena_copy(&actor->arena, bytes_at(&share, sizeof share));
    }
    int32_t generation_min = current_circle(member)->generation;
    int version = actor_version(actor, API_SYNC_GROUP, 3, INT16_MAX);
    struct sync_group_response *reply = actor_call(actor, API_SYNC_GROUP, version, &request);
    if (reply != NULL && accepts(member, "SyncGroup", reply->error_code)) {
        note_share(member, reply->assignment, generation_min);
    }
}

static void join(struct participant *member) {
    struct actor *actor = member->actor;
    struct committer *who = &member->committer;
    struct join_group_request_protocol protocol = {BYTES_LITERAL("shares"), bytes_of(actor->name)};
    struct join_group_request request = {GROUP,          SESSION_TIMEOUT_MS, REBALANCE_TIMEOUT_MS,
                                         who->member_id, who->instance_id,   BYTES_LITERAL("sim"),
                                         {&protocol, 1}};
    int version = actor_version(actor, API_JOIN_GROUP, bytes_is_null(who->instance_id) ? 1 : 5, 9);
    struct join_group_response *reply = actor_call(actor, API_JOIN_GROUP, version, &request);
    if (reply == NULL) return;
    bool is_named = reply->error_code == KAFKA_MEMBER_ID_REQUIRED;
    if (!is_named && !accepts(member, "JoinGroup", reply->error_code)) return;
    who->member_id = arena_copy(&actor->world->arena, reply->member_id);
    who->generation = reply->generation_id;
    world_trace(actor->world, "%s is in generation %d, and sees %zu members", actor->name,
                who->generation, reply->members.count);
    bool vanishes = actor->world->phase == PHASE_FAULTS && actor_chance(actor, 5);
    if (vanishes) who->member_id = BYTES_LITERAL("");
    if (!is_named && !vanishes) synchronize(member, reply);
}

static void commit(struct participant *member) {
    struct actor *actor = member->actor;
    struct known_topic *topic = ledger_lasting_topic(actor->world->ledger);
    if (topic == NULL) return;
    uint32_t index = (uint32_t)actor_between(actor, 0, topic->partition_count - 1);
    if (index % member->share.member_count != member->share.index) return;
    int32_t generation_min = current_circle(member)->generation;
    int error = commits_send(actor, &member->committer, &topic->partitions[index]);
    if (!accepts(member, "OffsetCommit", error)) return;
    EXPECT(actor->world, member->committer.generation >= generation_min,
           "a commit of generation %d passed in %d", member->committer.generation, generation_min);
}

static void beat(struct participant *member) {
    struct actor *actor = member->actor;
    const struct committer *who = &member->committer;
    struct heartbeat_request request = {GROUP, who->generation, who->member_id, who->instance_id};
    struct heartbeat_response *reply = actor_call(actor, API_HEARTBEAT, 4, &request);
    if (reply == NULL || !accepts(member, "Heartbeat", reply->error_code)) return;
    actor->progress_count += member->share.member_count == member->circle->member_count;
}

static void leave(struct participant *member) {
    struct committer *who = &member->committer;
    struct leave_group_request_member leaver = {who->member_id, who->instance_id};
    struct leave_group_request request = {.group_id = GROUP, .members = {&leaver, 1}};
    if (actor_chance(member->actor, 60)) actor_call(member->actor, API_LEAVE_GROUP, 5, &request);
    who->member_id = BYTES_LITERAL("");
    member->share.member_count = 0;
}

static void take_part(struct actor *actor) {
    struct participant member = {actor, actor->context, {GROUP, .version_min = 7}};
    if (actor_chance(actor, 25)) member.committer.instance_id = bytes_of(actor->name);
    int loss_count = 0;
    while (actor_next_round(actor)) {
        if (loss_count != actor->world->loss_count) {
            loss_count = actor->world->loss_count;
            member.committer.member_id = BYTES_LITERAL("");
            member.share.member_count = 0;
        }
        if (member.share.member_count == 0) {
            join(&member);
        } else if (actor->world->phase == PHASE_FAULTS && actor_chance(actor, 4)) {
            leave(&member);
        } else {
            commit(&member);
            if (member.share.member_count > 0) beat(&member);
        }
    }
}

static void start(struct world *world) {
    struct circle *circle = ARENA_NEW(&world->arena, struct circle);
    circle->member_count = (uint32_t)prng_between(&world->prng, 0, 3);
    for (uint32_t i = 0; i < circle->member_count; i++) {
        actor_start(world, "member", take_part, circle);
    }
}

const struct feature classic_groups_feature = {start};
