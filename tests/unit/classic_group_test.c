#include "unit/shard_rig.h"

#define NO_ID BYTES_LITERAL("")

struct pair {
    struct bytes leader, follower;
};

/* Leaves both joins answered, in generation 2. */
static void join_two(struct rig *rig, struct asked **leader, struct asked **follower) {
    struct asked *first = rig_join(rig, NO_ID);
    *follower = rig_join(rig, NO_ID);
    *leader = rig_join(rig, first->join.member_id);
}

static struct pair stable_pair(struct rig *rig) {
    struct asked *leader = NULL;
    struct asked *follower = NULL;
    join_two(rig, &leader, &follower);
    assert_answer(rig_sync(rig, leader, 0x3), KAFKA_NONE);
    assert_answer(rig_sync(rig, follower, 0), KAFKA_NONE);
    return (struct pair){leader->join.member_id, follower->join.member_id};
}

static struct asked *join_static(struct rig *rig, int version, struct bytes member_id) {
    struct join_group_request *request = rig_join_request(rig, member_id);
    request->group_instance_id = bytes_of("host-1");
    return rig_ask(rig, GROUP_CALL_JOIN, version, request);
}

static void a_new_member_is_given_an_id_that_lasts_one_session(void **state) {
    struct rig *rig = *state;
    struct asked *first = rig_ask(rig, GROUP_CALL_JOIN, 4, rig_join_request(rig, NO_ID));
    struct asked *second = rig_ask(rig, GROUP_CALL_JOIN, 4, rig_join_request(rig, NO_ID));
    assert_answer(first, KAFKA_MEMBER_ID_REQUIRED);
    assert_int_equal(first->join.member_id.size, strlen("client-") + 36);
    assert_string_equal(rig_state(rig), "Empty");

    assert_answer(rig_sync(rig, rig_join(rig, first->join.member_id), 0xf), KAFKA_NONE);
    struct asked *join = rig_join(rig, first->join.member_id);
    rig_pass(rig, RIG_SESSION_MS - 1);
    require(!join->is_answered); /* The other id may still be used. */
    rig_pass(rig, 1);
    assert_answer(join, KAFKA_NONE);
    assert_answer(rig_join(rig, second->join.member_id), KAFKA_UNKNOWN_MEMBER_ID);
}

static void a_group_that_waits_for_an_invited_member_is_not_empty(void **state) {
    struct rig *rig = *state;
    struct asked *first = rig_join(rig, NO_ID);
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 4, rig_join_request(rig, NO_ID)),
                  KAFKA_MEMBER_ID_REQUIRED);
    assert_int_equal(rig_leave(rig, first->join.member_id, NULL), KAFKA_NONE);
    assert_string_equal(rig_state(rig), "PreparingRebalance");
    assert_int_equal(rig_commit(rig, rig_commit_request(rig, "t", 0, 1)), KAFKA_UNKNOWN_MEMBER_ID);
    assert_answer(rig_ask(rig, GROUP_CALL_DELETE, 2, NULL), KAFKA_NON_EMPTY_GROUP);

    rig_pass(rig, RIG_SESSION_MS);
    assert_int_equal(rig_commit(rig, rig_commit_request(rig, "t", 0, 1)), KAFKA_NONE);
    assert_answer(rig_ask(rig, GROUP_CALL_DELETE, 2, NULL), KAFKA_NONE);
}

static void the_first_rebalance_waits_while_members_arrive(void **state) {
    struct rig *rig = *state;
    rig->config.initial_delay_ms = 3000;
    struct asked *first = rig_join(rig, NO_ID);
    rig_pass(rig, 2999);
    struct asked *second = rig_join(rig, NO_ID);
    rig_pass(rig, 3000);
    require(!first->is_answered && !second->is_answered);
    rig_pass(rig, 1);
    assert_answer(first, KAFKA_NONE);
    assert_int_equal(first->join.generation_id, 1);
    assert_int_equal(first->join.members.count, 2);
    assert_int_equal(second->join.members.count, 0);
    assert_bytes_equal(second->join.leader, first->join.member_id);
}

static void syncs_are_held_until_the_leader_has_assigned(void **state) {
    struct rig *rig = *state;
    struct asked *leader = NULL;
    struct asked *follower = NULL;
    join_two(rig, &leader, &follower);
    struct asked *waiting = rig_sync(rig, follower, 0);
    rig_pass(rig, RIG_SESSION_MS - 1);
    assert_int_equal(rig_heartbeat(rig, leader->join.member_id, 2), KAFKA_NONE);
    rig_pass(rig, RIG_SESSION_MS - 1); /* A held member needs no heartbeat. */
    require(!waiting->is_answered && rig->log.size == 0);

    struct asked *leading = rig_sync(rig, leader, 0x1);
    assert_int_equal(rig->record_count, 1);
    assert_answer(waiting, KAFKA_NONE);
    require(waiting->call.wait == GROUP_WAIT_MEMBERS && leading->call.wait == GROUP_WAIT_MEMBERS);
    assert_int_equal(rig_read_assignment(rig, leading->sync.assignment), 0x1);
    assert_int_equal(rig_read_assignment(rig, waiting->sync.assignment), 0xe);
}

static void a_new_rebalance_fails_held_syncs(void **state) {
    struct rig *rig = *state;
    struct asked *leader = NULL;
    struct asked *follower = NULL;
    join_two(rig, &leader, &follower);
    struct asked *waiting = rig_sync(rig, follower, 0);
    rig_join(rig, NO_ID);
    assert_answer(waiting, KAFKA_REBALANCE_IN_PROGRESS);
    assert_answer(rig_sync(rig, leader, 0xf), KAFKA_REBALANCE_IN_PROGRESS);
}

static void only_the_leader_or_new_metadata_starts_a_rebalance(void **state) {
    struct rig *rig = *state;
    struct pair pair = stable_pair(rig);
    assert_int_equal(rig_join(rig, pair.follower)->join.generation_id, 2);
    assert_string_equal(rig_state(rig), "Stable");
    struct join_group_request *changed = rig_join_request(rig, pair.follower);
    changed->protocols.items[0].metadata = rig_subscription(rig, 0x4);
    require(!rig_ask(rig, GROUP_CALL_JOIN, 9, changed)->is_answered);
    assert_int_equal(rig_heartbeat(rig, pair.leader, 2), KAFKA_REBALANCE_IN_PROGRESS);
    assert_answer(rig_sync(rig, rig_join(rig, pair.leader), 0xf), KAFKA_NONE);
    require(!rig_join(rig, pair.leader)->is_answered);
}

static void a_member_that_only_heartbeats_is_dropped_at_the_rebalance_timeout(void **state) {
    struct rig *rig = *state;
    struct pair pair = stable_pair(rig);
    struct asked *join = rig_join(rig, pair.leader);
    for (int i = 0; i < RIG_REBALANCE_MS / 5000; i++) {
        require(!join->is_answered);
        assert_int_equal(rig_heartbeat(rig, pair.follower, 2), KAFKA_REBALANCE_IN_PROGRESS);
        rig_pass(rig, 5000);
    }
    assert_answer(join, KAFKA_NONE);
    assert_int_equal(join->join.members.count, 1);
    for (int i = 0; i < RIG_REBALANCE_MS / 5000; i++) { /* And this one never syncs. */
        assert_int_equal(rig_heartbeat(rig, pair.leader, 3), KAFKA_NONE);
        rig_pass(rig, 5000);
    }
    assert_int_equal(rig_heartbeat(rig, pair.leader, 3), KAFKA_UNKNOWN_MEMBER_ID);
}

static void members_vote_among_the_protocols_that_all_have(void **state) {
    struct rig *rig = *state;
    rig->config.initial_delay_ms = 1000;
    struct asked *joins[3];
    for (size_t i = 0; i < 3; i++) {
        struct join_group_request *request = rig_join_request(rig, NO_ID);
        request->protocols.items[1] = request->protocols.items[0];
        request->protocols.items[i == 0].name = bytes_of("sticky");
        request->protocols.count = 2;
        joins[i] = rig_ask(rig, GROUP_CALL_JOIN, 3, request);
    }
    struct join_group_request *odd = rig_join_request(rig, NO_ID);
    odd->protocol_type = bytes_of("connect");
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, odd), KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    odd = rig_join_request(rig, NO_ID);
    odd->protocols.items[0].name = bytes_of("other");
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, odd), KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    rig_pass(rig, 2000);
    assert_bytes_equal(joins[0]->join.protocol_name, bytes_of("sticky"));
}

static void a_static_leader_comes_back_without_a_rebalance(void **state) {
    struct rig *rig = *state;
    struct asked *old = join_static(rig, 9, NO_ID);
    assert_answer(rig_sync(rig, old, 0xf), KAFKA_NONE);

    struct asked *again = join_static(rig, 8, NO_ID);
    assert_int_equal(rig->record_count, 1);
    assert_bytes_equal(again->join.leader, old->join.member_id);
    assert_int_equal(again->join.members.count, 0);
    struct asked *latest = join_static(rig, 9, NO_ID);
    require(latest->join.skip_assignment && latest->join.generation_id == 1);
    assert_bytes_equal(latest->join.leader, latest->join.member_id);

    rig_restart(rig);
    assert_answer(join_static(rig, 9, again->join.member_id), KAFKA_FENCED_INSTANCE_ID);
    assert_int_equal(rig_read_assignment(rig, rig_sync(rig, latest, 0)->sync.assignment), 0xf);
    assert_int_equal(rig_leave(rig, NO_ID, "host-2"), KAFKA_UNKNOWN_MEMBER_ID);
    assert_int_equal(rig_leave(rig, NO_ID, "host-1"), KAFKA_NONE);
    assert_string_equal(rig_state(rig), "Empty");
}

/* A cooperative leader holds back what a member must give up, and counts on it to join again. */
static void a_static_member_that_died_before_giving_up_partitions_brings_a_rebalance(void **state) {
    struct rig *rig = *state;
    struct join_group_request *request = rig_join_request(rig, NO_ID);
    request->group_instance_id = bytes_of("host-1");
    request->protocols.items[0].metadata = rig_subscription(rig, 0xf);
    assert_answer(rig_sync(rig, rig_ask(rig, GROUP_CALL_JOIN, 9, request), 0x3), KAFKA_NONE);
    assert_int_equal(join_static(rig, 9, NO_ID)->join.generation_id, 2);
}

static void a_stable_group_survives_a_restart(void **state) {
    struct rig *rig = *state;
    struct pair pair = stable_pair(rig);
    rig_pass(rig, RIG_SESSION_MS - 1);
    rig_restart(rig);
    assert_int_equal(rig->record_count, 0);
    rig_pass(rig, RIG_SESSION_MS - 1);
    assert_int_equal(rig_heartbeat(rig, pair.leader, 1), KAFKA_ILLEGAL_GENERATION);
    assert_int_equal(rig_heartbeat(rig, pair.leader, 2), KAFKA_NONE);
    assert_int_equal(rig->record_count, 0);
    rig_pass(rig, 1);
    assert_int_equal(rig_heartbeat(rig, pair.follower, 2), KAFKA_UNKNOWN_MEMBER_ID);
    assert_int_equal(rig_heartbeat(rig, pair.leader, 2), KAFKA_REBALANCE_IN_PROGRESS);
}

static void commits_fail_only_while_a_rebalance_completes(void **state) {
    struct rig *rig = *state;
    struct pair pair = stable_pair(rig);
    struct offset_commit_request *commit = rig_commit_request(rig, "t", 0, 5);
    assert_int_equal(rig_commit(rig, commit), KAFKA_UNKNOWN_MEMBER_ID);
    commit->member_id = pair.follower;
    commit->generation_id_or_member_epoch = 2;
    rig_join(rig, pair.leader);
    assert_int_equal(rig_commit(rig, commit), KAFKA_NONE);
    rig_join(rig, pair.follower);
    assert_int_equal(rig_commit(rig, commit), KAFKA_ILLEGAL_GENERATION);
    commit->generation_id_or_member_epoch = 3;
    assert_int_equal(rig_commit(rig, commit), KAFKA_REBALANCE_IN_PROGRESS);
    assert_int_equal(rig->record_count, 0);
}

static void a_member_whose_client_has_gone_times_out(void **state) {
    struct rig *rig = *state;
    struct pair pair = stable_pair(rig);
    struct asked *gone = rig_join(rig, NO_ID);
    rig_step(rig, (struct group_event){.kind = GROUP_EVENT_ABANDON, .call = &gone->call});
    assert_answer(gone, KAFKA_COORDINATOR_NOT_AVAILABLE);
    struct asked *replaced = rig_join(rig, pair.leader);
    struct asked *join = rig_join(rig, pair.leader);
    assert_answer(replaced, KAFKA_REBALANCE_IN_PROGRESS);
    rig_pass(rig, RIG_SESSION_MS);
    assert_answer(join, KAFKA_NONE);
    assert_int_equal(join->join.members.count, 1);
}

static void joins_past_a_limit_are_refused(void **state) {
    struct rig *rig = *state;
    struct join_group_request *request = rig_join_request(rig, NO_ID);
    request->session_timeout_ms = 5999;
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, request), KAFKA_INVALID_SESSION_TIMEOUT);
    request->session_timeout_ms = 6000;
    struct bytes large =
        bytes_at(arena_alloc(&rig->arena, GROUP_MEMBER_BYTES_MAX, 1), GROUP_MEMBER_BYTES_MAX);
    request->protocols.items[0].metadata = large;
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, request), KAFKA_INVALID_REQUEST);
    assert_string_equal(rig_state(rig), "Dead");

    request->protocols.items[0].metadata.size -= 1000;
    for (int i = 0; i < GROUP_BYTES_MAX / GROUP_MEMBER_BYTES_MAX; i++) {
        assert_int_equal(rig_ask(rig, GROUP_CALL_JOIN, 3, request)->call.error, KAFKA_NONE);
    }
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, request), KAFKA_GROUP_MAX_SIZE_REACHED);
    rig->config.member_count_max = 8;
    assert_answer(rig_join(rig, NO_ID), KAFKA_GROUP_MAX_SIZE_REACHED);
}

static void an_idle_shard_has_no_timer(void **state) {
    struct rig *rig = *state;
    require(shard_due_ms(rig->shard) == GROUP_NEVER);
    struct pair pair = stable_pair(rig);
    assert_answer(rig_ask(rig, GROUP_CALL_DELETE, 2, NULL), KAFKA_NON_EMPTY_GROUP);
    assert_int_equal(rig_leave(rig, pair.leader, NULL), KAFKA_NONE);
    assert_int_equal(rig_leave(rig, pair.follower, NULL), KAFKA_NONE);
    assert_string_equal(rig_state(rig), "Empty");
    rig_pass(rig, rig->config.sweep_interval_ms);
    require(shard_due_ms(rig->shard) == GROUP_NEVER);
    rig_restart(rig);
    assert_string_equal(rig_state(rig), "Dead");
}

/* The figures are Java's: Utils.abs(id.hashCode()) % 50. */
static void a_group_has_the_partition_that_kafka_gives_it(void **state) {
    assert_int_equal(shard_index_of(bytes_of(""), 50), 0);
    assert_int_equal(shard_index_of(bytes_of("test-group"), 50), 12);
    assert_int_equal(shard_index_of(bytes_of("polygenelubricants"), 50), 0); /* INT32_MIN. */
    assert_int_equal(shard_index_of(bytes_of("\xc3\xa9\xf0\x9f\x98\x80"), 50),
                     ((233 * 31 + 0xd83d) * 31 + 0xde00) % 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_new_member_is_given_an_id_that_lasts_one_session),
        RIG_TEST(a_group_that_waits_for_an_invited_member_is_not_empty),
        RIG_TEST(the_first_rebalance_waits_while_members_arrive),
        RIG_TEST(syncs_are_held_until_the_leader_has_assigned),
        RIG_TEST(a_new_rebalance_fails_held_syncs),
        RIG_TEST(only_the_leader_or_new_metadata_starts_a_rebalance),
        RIG_TEST(a_member_that_only_heartbeats_is_dropped_at_the_rebalance_timeout),
        RIG_TEST(members_vote_among_the_protocols_that_all_have),
        RIG_TEST(a_static_leader_comes_back_without_a_rebalance),
        RIG_TEST(a_static_member_that_died_before_giving_up_partitions_brings_a_rebalance),
        RIG_TEST(a_stable_group_survives_a_restart),
        RIG_TEST(commits_fail_only_while_a_rebalance_completes),
        RIG_TEST(a_member_whose_client_has_gone_times_out),
        RIG_TEST(joins_past_a_limit_are_refused),
        RIG_TEST(an_idle_shard_has_no_timer),
        cmocka_unit_test(a_group_has_the_partition_that_kafka_gives_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
