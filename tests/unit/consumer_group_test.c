#include "unit/shard_rig.h"

static struct asked *send_beat(struct rig *rig,
                               const struct consumer_group_heartbeat_request *request) {
    return rig_ask(rig, GROUP_CALL_CONSUMER_HEARTBEAT, 1, request);
}

/* With every optional field left out. */
static struct asked *beat_briefly(struct rig *rig, const char *member_id, int32_t epoch) {
    struct consumer_group_heartbeat_request request;
    consumer_group_heartbeat_request_init(&request);
    request.member_id = bytes_of(member_id);
    request.member_epoch = epoch;
    return send_beat(rig, &request);
}

static struct asked *beat_static(struct rig *rig, const char *member_id, int32_t epoch) {
    struct consumer_group_heartbeat_request *request =
        rig_beat_request(rig, bytes_of(member_id), epoch, 0);
    request->instance_id = bytes_of("host-1");
    return send_beat(rig, request);
}

static struct asked *join_by_regex(struct rig *rig, const char *regex) {
    struct consumer_group_heartbeat_request *request = rig_beat_request(rig, bytes_of("a"), 0, 0);
    request->subscribed_topic_names.count = 0;
    request->subscribed_topic_regex = bytes_of(regex);
    return send_beat(rig, request);
}

static void a_partition_moves_only_after_its_owner_has_let_go(void **state) {
    struct rig *rig = *state;
    assert_int_equal(rig_read_beat(rig_beat(rig, "a", 0, 0)), 0xf);
    struct asked *b = rig_beat(rig, "b", 0, 0);
    require(rig_read_beat(b) == 0 && b->beat.member_epoch == 3);
    struct asked *a = beat_briefly(rig, "a", 2);
    require(rig_read_beat(a) == 0x3 && a->beat.member_epoch == 2);

    rig_restart(rig);
    assert_string_equal(rig_state(rig), "Reconciling");
    assert_int_equal(rig_beat(rig, "a", 2, 0x7)->beat.member_epoch, 2);
    require(beat_briefly(rig, "b", 3)->beat.assignment.is_null && rig->record_count == 0);
    assert_int_equal(rig_beat(rig, "a", 2, 0x3)->beat.member_epoch, 3);
    assert_int_equal(rig_read_beat(beat_briefly(rig, "b", 3)), 0xc);
    assert_string_equal(rig_state(rig), "Stable");
    require(beat_briefly(rig, "a", 3)->beat.assignment.is_null && rig->record_count == 0);
}

static void a_group_without_topics_keeps_its_epoch_through_a_restart(void **state) {
    struct rig *rig = *state;
    struct consumer_group_heartbeat_request *request = rig_beat_request(rig, bytes_of("a"), 0, 0);
    request->subscribed_topic_names.count = 0;
    int32_t epoch = send_beat(rig, request)->beat.member_epoch;
    rig_restart(rig);
    require(epoch > 0 && beat_briefly(rig, "a", epoch)->beat.member_epoch == epoch);
}

static void a_member_that_never_lets_go_is_dropped(void **state) {
    struct rig *rig = *state;
    rig_beat(rig, "a", 0, 0);
    rig_beat(rig, "b", 0, 0);
    for (int i = 0; i < RIG_REBALANCE_MS / 5000; i++) {
        assert_answer(rig_beat(rig, "a", 2, 0xf), KAFKA_NONE);
        assert_int_equal(rig_read_beat(rig_beat(rig, "b", 3, 0)), 0);
        rig_pass(rig, 5000);
    }
    assert_answer(rig_beat(rig, "a", 2, 0xf), KAFKA_UNKNOWN_MEMBER_ID);
    assert_int_equal(rig_read_beat(rig_beat(rig, "b", 3, 0)), 0xf);
}

static void the_previous_epoch_passes_only_after_a_lost_reply(void **state) {
    struct rig *rig = *state;
    rig_beat(rig, "a", 0, 0);
    rig_beat(rig, "b", 0, 0);
    rig_beat(rig, "a", 2, 0xf);
    rig_beat(rig, "a", 2, 0x3);
    assert_int_equal(rig_beat(rig, "a", 2, 0x3)->beat.member_epoch, 3);
    assert_answer(rig_beat(rig, "a", 2, 0x7), KAFKA_FENCED_MEMBER_EPOCH);
    assert_answer(beat_briefly(rig, "a", 2), KAFKA_FENCED_MEMBER_EPOCH);
    assert_answer(rig_beat(rig, "a", 4, 0x3), KAFKA_FENCED_MEMBER_EPOCH);
    assert_answer(rig_beat(rig, "a", 1, 0x3), KAFKA_FENCED_MEMBER_EPOCH);
}

static void an_older_epoch_commits_only_what_it_has_held_since(void **state) {
    struct rig *rig = *state;
    rig_beat(rig, "a", 0, 0);
    rig_set_topic(rig, "t", 5);
    assert_int_equal(rig_read_beat(beat_briefly(rig, "a", 2)), 0x1f);
    rig_restart(rig);
    struct offset_commit_request *commit = rig_commit_request(rig, "t", 0, 1);
    commit->member_id = bytes_of("a");
    commit->generation_id_or_member_epoch = 2;
    assert_int_equal(rig_commit(rig, commit), KAFKA_NONE);
    assert_answer(rig_ask(rig, GROUP_CALL_OFFSET_COMMIT, 8, commit), KAFKA_UNSUPPORTED_VERSION);
    commit->topics.items[0].partitions.items[0].partition_index = 4;
    assert_int_equal(rig_commit(rig, commit), KAFKA_STALE_MEMBER_EPOCH);
    assert_answer(rig_ask(rig, GROUP_CALL_TXN_OFFSET_COMMIT, 5, commit), KAFKA_ILLEGAL_GENERATION);
    commit->generation_id_or_member_epoch = 3;
    assert_int_equal(rig_commit(rig, commit), KAFKA_NONE);
}

static void targets_are_computed_at_most_once_an_interval(void **state) {
    struct rig *rig = *state;
    rig->config.consumer_assignment_interval_ms = 1000;
    rig_beat(rig, "a", 0, 0);
    assert_int_equal(rig_beat(rig, "b", 0, 0)->beat.member_epoch, 2);
    assert_string_equal(rig_state(rig), "Assigning");
    rig_pass(rig, 1000);
    assert_int_equal(rig_read_beat(beat_briefly(rig, "a", 2)), 0x3);
}

static void a_static_member_finds_its_partitions_waiting(void **state) {
    struct rig *rig = *state;
    beat_static(rig, "a", 0);
    assert_answer(beat_static(rig, "b", 0), KAFKA_UNRELEASED_INSTANCE_ID);
    assert_answer(beat_static(rig, "a", -2), KAFKA_NONE);
    rig_restart(rig);
    struct asked *back = beat_static(rig, "b", 0);
    require(rig_read_beat(back) == 0xf && back->beat.member_epoch == 2);
    rig_compact(rig);
    rig_restart(rig);
    assert_answer(beat_static(rig, "a", 2), KAFKA_FENCED_INSTANCE_ID);
    assert_answer(beat_static(rig, "b", -2), KAFKA_NONE);
    rig_pass(rig, RIG_SESSION_MS);
    assert_string_equal(rig_state(rig), "Empty");
}

static void a_regex_follows_the_topics_that_it_matches_whole(void **state) {
    struct rig *rig = *state;
    rig_set_topic(rig, "xlog-1", 1);
    rig_set_topic(rig, "log-1x", 1);
    assert_int_equal(rig_read_beat(join_by_regex(rig, "log-\\d+|x")), 0);
    struct uuid id = rig_set_topic(rig, "log-12", 2);
    struct asked *beat = beat_briefly(rig, "a", 2);
    assert_int_equal(rig_read_beat(beat), 0x3);
    require(uuid_equal(beat->beat.assignment.topic_partitions.items[0].topic_id, id));
    rig_set_topic(rig, "log-12", 0);
    rig_restart(rig);
    assert_int_equal(rig_read_beat(beat_briefly(rig, "a", 3)), 0);
}

static void bad_heartbeats_change_nothing(void **state) {
    struct rig *rig = *state;
    rig_set_topic(rig, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-", 1);
    const char *bad[] = {"[",      "a**b(",     "(?=t)t", "(?<!a)t",
                         "(t)\\1", "(*ACCEPT)", "(?R)",   "(a|aa)+"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_answer(join_by_regex(rig, bad[i]), KAFKA_INVALID_REGULAR_EXPRESSION);
    }
    struct consumer_group_heartbeat_request *request = rig_beat_request(rig, bytes_of("a"), 0, 0);
    request->server_assignor = bytes_of("sticky");
    assert_answer(send_beat(rig, request), KAFKA_UNSUPPORTED_ASSIGNOR);
    assert_answer(rig_beat(rig, "a", 0, 0x1), KAFKA_INVALID_REQUEST);
    assert_answer(rig_beat(rig, "", 0, 0), KAFKA_INVALID_REQUEST);
    assert_answer(rig_beat(rig, "a", -2, 0), KAFKA_INVALID_REQUEST);
    assert_answer(beat_briefly(rig, "a", 0), KAFKA_INVALID_REQUEST);
    assert_answer(rig_beat(rig, "a", 1, 0), KAFKA_GROUP_ID_NOT_FOUND);
    assert_string_equal(rig_state(rig), "Dead");
    assert_int_equal(rig->log.size, 0);
    assert_int_equal(rig_read_beat(join_by_regex(rig, "(?i)(?:T|[(?=])|\\(?=")), 0xf);
}

static void joins_past_a_limit_are_refused(void **state) {
    struct rig *rig = *state;
    for (int i = 0; i <= GROUP_REGEX_COUNT_MAX; i++) {
        struct bytes name = bytes_of(arena_format(&rig->arena, "m%d", i));
        struct consumer_group_heartbeat_request *request = rig_beat_request(rig, name, 0, 0);
        request->subscribed_topic_regex = name;
        assert_answer(send_beat(rig, request),
                      i < GROUP_REGEX_COUNT_MAX ? KAFKA_NONE : KAFKA_GROUP_MAX_SIZE_REACHED);
    }
    assert_answer(join_by_regex(rig, "m1"), KAFKA_NONE);
    rig->config.consumer_member_count_max = GROUP_REGEX_COUNT_MAX + 1;
    assert_answer(rig_beat(rig, "b", 0, 0), KAFKA_GROUP_MAX_SIZE_REACHED);
    assert_answer(rig_beat(rig, "a", 0, 0), KAFKA_NONE);
    rig->config.group_count_max = 1;
    rig->group_id = bytes_of("another");
    assert_answer(rig_beat(rig, "a", 0, 0), KAFKA_GROUP_MAX_SIZE_REACHED);
}

static void a_member_cannot_outgrow_its_limit_field_by_field(void **state) {
    struct rig *rig = *state;
    size_t size = GROUP_MEMBER_BYTES_MAX - 100;
    struct bytes large = bytes_at(arena_alloc(&rig->arena, size, 1), size);
    struct consumer_group_heartbeat_request *request = rig_beat_request(rig, bytes_of("a"), 0, 0);
    request->subscribed_topic_names.items[0] = large;
    assert_answer(send_beat(rig, request), KAFKA_NONE);
    consumer_group_heartbeat_request_init(request);
    request->member_id = bytes_of("a");
    request->member_epoch = 2;
    request->rack_id = bytes_slice(large, 0, 100);
    assert_answer(send_beat(rig, request), KAFKA_INVALID_REQUEST);
}

static void a_live_group_changes_type_and_back(void **state) {
    struct rig *rig = *state;
    assert_int_equal(rig_commit(rig, rig_commit_request(rig, "t", 0, 9)), KAFKA_NONE);
    struct asked *old = rig_join(rig, bytes_of(""));
    struct bytes old_id = old->join.member_id;
    rig_sync(rig, old, 0xf);

    struct asked *new = rig_beat(rig, "new", 0, 0);
    assert_int_equal(rig_read_beat(new), 0);
    rig_compact(rig);
    rig_restart(rig);
    assert_int_equal(rig_heartbeat(rig, old_id, 1), KAFKA_REBALANCE_IN_PROGRESS);
    old = rig_join(rig, old_id);
    assert_int_equal(old->join.leader.size, 0);
    assert_int_equal(rig_read_assignment(rig, rig_sync(rig, old, 0)->sync.assignment), 0x3);
    assert_int_equal(rig_read_beat(rig_beat(rig, "new", new->beat.member_epoch, 0)), 0xc);
    assert_int_equal(rig_heartbeat(rig, old_id, old->join.generation_id), KAFKA_NONE);

    assert_answer(rig_beat(rig, "new", -1, 0), KAFKA_NONE);
    rig_restart(rig); /* Before the classic member has heard of it. */
    assert_int_equal(rig_heartbeat(rig, old_id, old->join.generation_id),
                     KAFKA_REBALANCE_IN_PROGRESS);
    assert_bytes_equal(rig_join(rig, old_id)->join.leader, old_id);
    assert_int_equal(rig_committed(rig, "t", 0), 9);
}

static void only_a_group_of_consumers_is_converted(void **state) {
    struct rig *rig = *state;
    struct join_group_request *request = rig_join_request(rig, bytes_of(""));
    request->protocol_type = bytes_of("connect");
    struct asked *worker = rig_ask(rig, GROUP_CALL_JOIN, 3, request);
    assert_answer(rig_beat(rig, "a", 0, 0), KAFKA_GROUP_ID_NOT_FOUND);
    rig_leave(rig, worker->join.member_id, NULL);
    assert_answer(rig_beat(rig, "a", 0, 0), KAFKA_NONE);
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, request), KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    rig_beat(rig, "a", -1, 0);
    assert_answer(rig_ask(rig, GROUP_CALL_JOIN, 3, request), KAFKA_NONE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_partition_moves_only_after_its_owner_has_let_go),
        RIG_TEST(a_group_without_topics_keeps_its_epoch_through_a_restart),
        RIG_TEST(a_member_that_never_lets_go_is_dropped),
        RIG_TEST(the_previous_epoch_passes_only_after_a_lost_reply),
        RIG_TEST(an_older_epoch_commits_only_what_it_has_held_since),
        RIG_TEST(targets_are_computed_at_most_once_an_interval),
        RIG_TEST(a_static_member_finds_its_partitions_waiting),
        RIG_TEST(a_regex_follows_the_topics_that_it_matches_whole),
        RIG_TEST(bad_heartbeats_change_nothing),
        RIG_TEST(joins_past_a_limit_are_refused),
        RIG_TEST(a_member_cannot_outgrow_its_limit_field_by_field),
        RIG_TEST(a_live_group_changes_type_and_back),
        RIG_TEST(only_a_group_of_consumers_is_converted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
