/* Members of a group that the broker assigns (KIP-848). No partition may have two owners, and once
 * faults stop each must have one. */
#include "sim/workload/commits.h"

enum { REBALANCE_TIMEOUT_MS = 300, EPOCH_JOIN = 0, EPOCH_LEAVE = -1, MEMBER_COUNT_MAX = 3 };

#define GROUP BYTES_LITERAL("assigned")

struct subscriber {
    struct actor *actor;
    struct roster *roster;
    const char *name;
    struct committer committer; /* Its generation is the member's epoch. */
    unsigned owned;             /* One bit a partition of the lasting topic. */
    unsigned assigned;          /* It lets go of the rest in its own time. */
    int64_t lease_end_ms;       /* Until then the broker cannot have given up on it. */
    int loss_count;
};

struct roster {
    struct subscriber members[MEMBER_COUNT_MAX];
    size_t count;
};

static void forget_membership(struct subscriber *member) {
    member->committer.generation = EPOCH_JOIN;
    member->owned = member->assigned = 0;
}

static void change_identity(struct subscriber *member) {
    struct world *world = member->actor->world;
    forget_membership(member);
    member->loss_count = world->loss_count;
    member->committer.member_id =
        bytes_of(arena_format(&world->arena, "%s-%" PRIu64, member->name, world_tick(world)));
}

static unsigned owned_by_others(const struct subscriber *member) {
    const struct world *world = member->actor->world;
    unsigned owned = 0;
    for (size_t i = 0; i < member->roster->count; i++) {
        const struct subscriber *other = &member->roster->members[i];
        if (other == member || other->loss_count != world->loss_count) continue;
        if (other->lease_end_ms > world_now_ms(world)) owned |= other->owned;
    }
    return owned;
}

static void take_assignment(struct subscriber *member, const struct known_topic *topic,
                            const struct consumer_group_heartbeat_response *reply) {
    struct world *world = member->actor->world;
    int32_t lease_ms = MIN(REBALANCE_TIMEOUT_MS, world->settings.consumer_session_timeout_ms);
    EXPECT(world, reply->member_epoch >= member->committer.generation, "the epoch of %s fell",
           member->name);
    member->committer.generation = reply->member_epoch;
    if (!reply->assignment.is_null) member->assigned = 0;
    ARRAY_EACH(given, &reply->assignment.topic_partitions) {
        EXPECT(world, uuid_equal(given->topic_id, topic->id), "%s got another topic", member->name);
        ARRAY_EACH(index, &given->partitions) member->assigned |= 1U << *index;
    }
    world->outcome.tallies.partitions_granted += (member->assigned & ~member->owned) != 0;
    member->owned |= member->assigned;
    /* Heartbeats do not put off the time by which it must have given partitions up. */
    if (member->owned == member->assigned)
        member->lease_end_ms = member->actor->sent_ms + lease_ms - 1;
    world_trace(world, "%s has epoch %d, is given %x and owns %x", member->name,
                reply->member_epoch, member->assigned, member->owned);
    if (member->lease_end_ms <= world_now_ms(world)) return;
    unsigned others = owned_by_others(member);
    EXPECT(world, (member->owned & others) == 0, "%s shares partitions with another owner",
           member->name);
    unsigned all = (1U << topic->partition_count) - 1;
    member->actor->progress_count += ((member->owned | others) & all) == all;
}

static void beat(struct subscriber *member, struct known_topic *topic) {
    struct actor *actor = member->actor;
    int32_t indexes[KNOWN_PARTITION_COUNT_MAX];
    struct consumer_group_heartbeat_request_topic owned = {topic->id, {indexes, 0}};
    for (int32_t i = 0; i < KNOWN_PARTITION_COUNT_MAX; i++) {
        if ((member->owned >> i & 1) != 0) indexes[owned.partitions.count++] = i;
    }
    struct consumer_group_heartbeat_request request = {
        .group_id = GROUP,
        .member_id = member->committer.member_id,
        .member_epoch = member->committer.generation,
        .rebalance_timeout_ms = REBALANCE_TIMEOUT_MS,
        .subscribed_topic_names = {&topic->name, 1},
        .server_assignor = bytes_of(actor->context == member->roster->members ? "range" : NULL),
        .topic_partitions = {&owned, member->owned != 0},
    };
    struct consumer_group_heartbeat_response *reply =
        actor_call(actor, API_CONSUMER_GROUP_HEARTBEAT, 1, &request);
    if (reply == NULL || request.member_epoch == EPOCH_LEAVE) return;
    int error = reply->error_code;
    if (error == KAFKA_FENCED_MEMBER_EPOCH || error == KAFKA_UNKNOWN_MEMBER_ID) {
        world_trace(actor->world, "%s is told %s", member->name, kafka_error_name(error));
        forget_membership(member);
    } else if (actor_accepts(actor, "ConsumerGroupHeartbeat", error)) {
        take_assignment(member, topic, reply);
    }
}

static void commit(struct subscriber *member, struct known_topic *topic) {
    struct actor *actor = member->actor;
    int64_t index = actor_between(actor, 0, topic->partition_count - 1);
    if ((member->owned >> index & 1) == 0) return;
    int error = commits_send(actor, &member->committer, &topic->partitions[index]);
    if (error != KAFKA_STALE_MEMBER_EPOCH && error != KAFKA_UNKNOWN_MEMBER_ID &&
        error != KAFKA_NETWORK_EXCEPTION) {
        actor_accepts(actor, "OffsetCommit", error);
    }
}

static void subscribe(struct actor *actor) {
    struct subscriber *member = actor->context;
    struct world *world = actor->world;
    change_identity(member);
    while (actor_next_round(actor)) {
        struct known_topic *topic = ledger_lasting_topic(world->ledger);
        if (topic == NULL) continue;
        if (member->loss_count != world->loss_count) change_identity(member);
        if (world->phase == PHASE_FAULTS && actor_chance(actor, 4)) {
            member->owned = 0;
            member->committer.generation = EPOCH_LEAVE;
            if (actor_chance(actor, 70)) beat(member, topic);
            change_identity(member);
            continue;
        }
        commit(member, topic);
        if (actor_chance(actor, 70)) member->owned &= member->assigned;
        beat(member, topic);
    }
}

static void start(struct world *world) {
    world->settings.consumer_session_timeout_ms = 400;
    world->settings.consumer_heartbeat_interval_ms = 40;
    world->settings.consumer_assignment_interval_ms =
        (int32_t)prng_between(&world->prng, 0, 1) * 50;
    struct roster *roster = ARENA_NEW(&world->arena, struct roster);
    roster->count = (size_t)prng_between(&world->prng, 0, MEMBER_COUNT_MAX);
    for (size_t i = 0; i < roster->count; i++) {
        struct subscriber *member = &roster->members[i];
        struct actor *actor = actor_start(world, "subscriber", subscribe, member);
        *member = (struct subscriber){actor, roster, actor->name, {GROUP, .version_min = 9}};
    }
}

const struct feature consumer_groups_feature = {start};
