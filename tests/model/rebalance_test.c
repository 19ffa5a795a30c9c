/* Consumers of both protocols start, leave and vanish at every step, replies get lost, and the
 * broker restarts. No partition may ever have two owners, and once things calm down the group must
 * settle within its timeouts. */
#include "unit/shard_rig.h"

enum { CLIENT_COUNT = 6, TICK_MS = 200, PARTITION_COUNT_MAX = 12 };
enum mix { ALL_CLASSIC, ALL_CONSUMER, MIXED };
enum phase { PHASE_GONE, PHASE_JOIN, PHASE_SYNC, PHASE_WORK };

struct client {
    enum phase phase;
    bool is_classic;
    const char *instance_id;
    struct bytes id;
    int32_t epoch; /* Or generation. */
    uint32_t owned;
    uint32_t granted;    /* Consumer protocol: the last assignment, which it takes up slowly. */
    bool must_report;    /* Consumer protocol: the next heartbeat has every field. */
    int lost_count;      /* Replies, in a row. */
    struct asked *asked; /* In flight. */
    struct asked *join;
};

struct world {
    struct rig *rig;
    struct prng prng;
    enum mix mix;
    bool is_cooperative;
    bool is_stormy;
    int32_t partition_count;
    struct client clients[CLIENT_COUNT];
};

static void start(struct world *world, struct client *client) {
    struct rig *rig = world->rig;
    size_t index = (size_t)(client - world->clients);
    *client = (struct client){
        .phase = PHASE_JOIN,
        .is_classic =
            world->mix == MIXED ? prng_chance(&world->prng, 60) : world->mix == ALL_CLASSIC,
        .instance_id = index < 2 ? arena_format(&rig->arena, "host-%zu", index) : NULL,
        .id = bytes_of(""),
    };
    if (client->is_classic) return;
    client->id = bytes_of(arena_format(&rig->arena, "%" PRIx64, prng_next(&world->prng)));
}

static struct asked *send_beat(struct world *world, struct client *client, int32_t epoch) {
    struct consumer_group_heartbeat_request *request =
        rig_beat_request(world->rig, client->id, epoch, client->owned);
    request->instance_id = bytes_of(client->instance_id);
    if (!TAKE(client->must_report) && epoch != 0) {
        request->rebalance_timeout_ms = -1;
        request->subscribed_topic_names.count = request->topic_partitions.count = 0;
        request->subscribed_topic_names.is_null = request->topic_partitions.is_null = true;
    }
    return rig_ask(world->rig, GROUP_CALL_CONSUMER_HEARTBEAT, 1, request);
}

static void stop(struct world *world, struct client *client) {
    client->owned = 0;
    int64_t way = prng_between(&world->prng, 0, 2); /* Leaves, hangs up, or just goes silent. */
    if (way == 0 && client->is_classic) rig_leave(world->rig, client->id, client->instance_id);
    if (way == 0 && !client->is_classic) send_beat(world, client, client->instance_id ? -2 : -1);
    if (way == 1 && client->asked != NULL) {
        rig_step(world->rig,
                 (struct group_event){.kind = GROUP_EVENT_ABANDON, .call = &client->asked->call});
    }
    *client = (struct client){.phase = PHASE_GONE};
}

/* Round robin by id. A cooperative leader holds back what another member still owns. */
static void lead(struct world *world, const struct join_group_response *join,
                 struct sync_group_request *request) {
    struct rig *rig = world->rig;
    size_t count = join->members.count;
    uint32_t all_owned = 0;
    ARRAY_EACH(member, &join->members) all_owned |= rig_read_owned(rig, member->metadata);
    request->assignments.items = sync_group_request_assignment_array(&rig->arena, count);
    ARRAY_EACH(member, &join->members) {
        size_t rank = 0;
        ARRAY_EACH(each, &join->members)
            rank += bytes_compare(each->member_id, member->member_id) < 0;
        uint32_t share = 0;
        for (size_t i = rank; i < (size_t)world->partition_count; i += count) share |= 1U << i;
        share &= ~all_owned | rig_read_owned(rig, member->metadata);
        request->assignments.items[request->assignments.count++] =
            (struct sync_group_request_assignment){member->member_id, rig_assignment(rig, share)};
    }
}

static struct asked *send_classic(struct world *world, struct client *client) {
    struct rig *rig = world->rig;
    struct bytes instance_id = bytes_of(client->instance_id);
    if (client->phase == PHASE_JOIN) {
        if (!world->is_cooperative) client->owned = 0;
        struct join_group_request *request = rig_join_request(rig, client->id);
        request->group_instance_id = instance_id;
        request->protocols.items[0].metadata = rig_subscription(rig, client->owned);
        return rig_ask(rig, GROUP_CALL_JOIN, 9, request);
    }
    if (client->phase == PHASE_SYNC) {
        struct sync_group_request *request = ARENA_NEW(&rig->arena, struct sync_group_request);
        *request = (struct sync_group_request){.generation_id = client->epoch,
                                               .member_id = client->id,
                                               .group_instance_id = instance_id,
                                               .protocol_type = client->join->join.protocol_type,
                                               .protocol_name = client->join->join.protocol_name};
        if (!client->join->join.skip_assignment) lead(world, &client->join->join, request);
        return rig_ask(rig, GROUP_CALL_SYNC, 5, request);
    }
    struct heartbeat_request request = {
        .generation_id = client->epoch, .member_id = client->id, .group_instance_id = instance_id};
    return rig_ask(rig, GROUP_CALL_HEARTBEAT, 4, &request);
}

static void receive_classic(struct world *world, struct client *client, struct asked *asked) {
    enum kafka_error error = asked->call.error;
    if (error == KAFKA_MEMBER_ID_REQUIRED) {
        client->id = asked->join.member_id;
    } else if (error == KAFKA_UNKNOWN_MEMBER_ID || error == KAFKA_FENCED_INSTANCE_ID) {
        *client = (struct client){PHASE_JOIN, true, client->instance_id, bytes_of("")};
    } else if (error != KAFKA_NONE) {
        require(error == KAFKA_REBALANCE_IN_PROGRESS || error == KAFKA_ILLEGAL_GENERATION ||
                error == KAFKA_COORDINATOR_NOT_AVAILABLE);
        if (error == KAFKA_ILLEGAL_GENERATION) client->owned = 0;
        client->phase = PHASE_JOIN;
    } else if (client->phase == PHASE_JOIN) {
        client->id = asked->join.member_id;
        client->epoch = asked->join.generation_id;
        client->join = asked;
        client->phase = PHASE_SYNC;
    } else if (client->phase == PHASE_SYNC) {
        uint32_t assigned = rig_read_assignment(world->rig, asked->sync.assignment);
        client->phase = client->owned & ~assigned ? PHASE_JOIN : PHASE_WORK;
        client->owned = assigned;
    }
}

static void receive_beat(struct client *client, const struct asked *asked) {
    enum kafka_error error = asked->call.error;
    int lost_count = TAKE(client->lost_count);
    if (error == KAFKA_NONE) {
        client->epoch = asked->beat.member_epoch;
        require(client->epoch > 0);
        if (!asked->beat.assignment.is_null) client->granted = rig_read_beat(asked);
        client->must_report |= (client->granted & ~client->owned) != 0;
        client->owned |= client->granted;
        client->phase = PHASE_WORK;
        return;
    }
    if (error == KAFKA_FENCED_MEMBER_EPOCH && lost_count >= 2) {
        client->owned = client->granted = 0;
        client->epoch = 0;
        client->phase = PHASE_JOIN;
        return;
    }
    /* Short of losing two replies in a row, a member is never thrown out. */
    assert_string_equal(kafka_error_name(error), "UNRELEASED_INSTANCE_ID");
}

static void act(struct world *world, struct client *client) {
    if (!client->is_classic && client->owned != client->granted && prng_chance(&world->prng, 40)) {
        client->owned = client->granted;
        client->must_report = true;
    }
    if (client->asked == NULL) {
        client->asked = client->is_classic ? send_classic(world, client)
                                           : send_beat(world, client, client->epoch);
    } else if (client->asked->is_answered) {
        struct asked *asked = TAKE(client->asked);
        if (world->is_stormy && prng_chance(&world->prng, 5)) {
            client->must_report = true; /* The reply is lost. */
            client->lost_count++;
        } else if (client->is_classic) {
            receive_classic(world, client, asked);
        } else {
            receive_beat(client, asked);
        }
    }
}

/* Returns all that is owned. */
static uint32_t tick(struct world *world) {
    uint32_t owned = 0;
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        struct client *client = &world->clients[i];
        if (world->is_stormy && prng_chance(&world->prng, 2)) {
            (client->phase == PHASE_GONE ? start : stop)(world, client);
        }
        if (client->phase != PHASE_GONE && prng_chance(&world->prng, 80)) act(world, client);
        owned = 0;
        for (size_t j = 0; j < CLIENT_COUNT; j++) {
            require((owned & world->clients[j].owned) == 0);
            owned |= world->clients[j].owned;
        }
    }
    rig_pass(world->rig, TICK_MS);
    return owned;
}

static bool is_settled(struct world *world, uint32_t owned) {
    size_t count = 0;
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        enum phase phase = world->clients[i].phase;
        if (phase != PHASE_GONE && phase != PHASE_WORK) return false;
        count += phase == PHASE_WORK;
    }
    if (shard_stats(world->rig->shard).member_count != count) return false;
    return count == 0 || (owned == (1U << world->partition_count) - 1 &&
                          strcmp(rig_state(world->rig), "Stable") == 0);
}

static void run_world(uint64_t seed, enum mix mix) {
    void *state = NULL;
    rig_setup(&state);
    struct world world = {.rig = state, .prng = {seed}, .mix = mix, .is_stormy = true};
    struct rig *rig = world.rig;
    world.is_cooperative = prng_chance(&world.prng, 50);
    world.partition_count = (int32_t)prng_between(&world.prng, 1, PARTITION_COUNT_MAX);
    rig_set_topic(rig, "t", world.partition_count);
    rig->config.initial_delay_ms = prng_chance(&world.prng, 50) ? 0 : 1000;
    rig->config.consumer_assignment_interval_ms = prng_chance(&world.prng, 50) ? 0 : 1000;
    for (int64_t left = prng_between(&world.prng, 20, 500); left > 0; left--) {
        tick(&world);
        if (!prng_chance(&world.prng, 1)) continue;
        if (prng_chance(&world.prng, 50)) rig_compact(rig);
        rig_restart(rig);
    }
    world.is_stormy = false;
    /* A ghost can hold up one rebalance for a session, and then be found silent after another. */
    int64_t end_ms = rig->now_ms + 2 * RIG_SESSION_MS + RIG_REBALANCE_MS;
    while (!is_settled(&world, tick(&world))) {
        if (rig->now_ms > end_ms) test_fail("world %" PRIu64 " is still %s", seed, rig_state(rig));
    }
    rig_teardown(&state);
}

static void run_worlds(enum mix mix) {
    struct prng seeds = {test_seed()};
    for (int i = 0; i < test_size(100, 10000); i++) run_world(prng_next(&seeds), mix);
}

static void classic_groups_settle(void **state) {
    run_worlds(ALL_CLASSIC);
}

static void consumer_groups_settle(void **state) {
    run_worlds(ALL_CONSUMER);
}

static void mixed_groups_settle(void **state) {
    run_worlds(MIXED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(classic_groups_settle),
        cmocka_unit_test(consumer_groups_settle),
        cmocka_unit_test(mixed_groups_settle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
