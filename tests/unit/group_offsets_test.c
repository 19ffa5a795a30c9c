#include "unit/shard_rig.h"
#include "wire/batch_builder.h"

static void commit(struct rig *rig, const char *topic, int32_t partition, int64_t offset) {
    assert_int_equal(rig_commit(rig, rig_commit_request(rig, topic, partition, offset)),
                     KAFKA_NONE);
}

static void commit_in_txn(struct rig *rig, int64_t producer_id, int32_t partition, int64_t offset) {
    struct asked *asked = rig_prepare(rig, GROUP_CALL_TXN_OFFSET_COMMIT, 4,
                                      rig_commit_request(rig, "t", partition, offset));
    asked->call.producer.id = producer_id;
    assert_answer(rig_run(rig, asked), KAFKA_NONE);
    assert_int_equal(rig->record_count, 1);
}

static void end_txn(struct rig *rig, int64_t producer_id, enum marker_kind kind) {
    struct marker marker = {.kind = kind, .producer_id = producer_id};
    rig_step(rig, (struct group_event){.kind = GROUP_EVENT_MARKER, .marker = &marker});
}

static bool is_stable(struct rig *rig, int32_t partition) {
    struct offset_fetch_request_group_topic topic = {.name = bytes_of("t"),
                                                     .partition_indexes = {&partition, 1}};
    struct offset_fetch_request_group request = {.member_epoch = -1, .topics = {&topic, 1}};
    struct asked *asked = rig_prepare(rig, GROUP_CALL_OFFSET_FETCH, 9, &request);
    asked->call.requires_stable = true;
    rig_run(rig, asked);
    return asked->fetch.topics.items[0].partitions.items[0].error_code == KAFKA_NONE;
}

static enum kafka_error delete_offset(struct rig *rig, const char *name, int32_t index) {
    struct offset_delete_request_partition partition = {index};
    struct offset_delete_request_topic topic = {bytes_of(name), {&partition, 1}};
    struct offset_delete_request request = {.topics = {&topic, 1}};
    struct asked *asked = rig_ask(rig, GROUP_CALL_OFFSET_DELETE, 0, &request);
    if (asked->call.error != KAFKA_NONE) return asked->call.error;
    return asked->removal.topics.items[0].partitions.items[0].error_code;
}

static void bad_commits_store_nothing(void **state) {
    struct rig *rig = *state;
    assert_int_equal(rig_commit(rig, rig_commit_request(rig, "t", 4, 1)),
                     KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    assert_int_equal(rig_commit(rig, rig_commit_request(rig, "u", 0, 1)),
                     KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    struct offset_commit_request *request = rig_commit_request(rig, "t", 0, 1);
    request->generation_id_or_member_epoch = 1;
    assert_int_equal(rig_commit(rig, request), KAFKA_GROUP_ID_NOT_FOUND);
    request->generation_id_or_member_epoch = -1;
    struct bytes *metadata = &request->topics.items[0].partitions.items[0].committed_metadata;
    *metadata = bytes_at(arena_alloc(&rig->arena, 4097, 1), 4097);
    assert_int_equal(rig_commit(rig, request), KAFKA_OFFSET_METADATA_TOO_LARGE);
    assert_int_equal(rig->log.size, 0);
    assert_string_equal(rig_state(rig), "Dead");
    metadata->size--;
    assert_int_equal(rig_commit(rig, request), KAFKA_NONE);
}

static void offsets_of_a_deleted_topic_never_come_back(void **state) {
    struct rig *rig = *state;
    rig_set_topic(rig, "u", 1);
    commit(rig, "t", 0, 10);
    commit(rig, "t", 1, 11);
    commit(rig, "u", 0, 12);
    rig_set_topic(rig, "t", 0);
    rig_set_topic(rig, "t", 4);
    assert_int_equal(rig_committed(rig, "t", 0), -1);
    commit(rig, "t", 1, 1);
    rig_restart(rig); /* Before the notice of the deletion. */
    assert_int_equal(rig->record_count, 1);
    assert_int_equal(rig_committed(rig, "t", 0), -1);
    assert_int_equal(rig_committed(rig, "t", 1), 1);

    rig_set_topic(rig, "u", 0);
    rig_step(rig, (struct group_event){.kind = GROUP_EVENT_TOPIC_DELETED});
    assert_int_equal(rig->record_count, 1);
    assert_int_equal(shard_stats(rig->shard).offset_count, 1);
}

static void without_members_each_offset_expires_by_its_own_age(void **state) {
    struct rig *rig = *state;
    commit(rig, "t", 0, 10);
    struct offset_commit_request *brief = rig_commit_request(rig, "t", 2, 12);
    brief->retention_time_ms = 1000;
    assert_int_equal(rig_commit(rig, brief), KAFKA_NONE);
    rig_restart(rig);
    rig_pass(rig, RIG_RETENTION_MS - 1);
    assert_int_equal(rig_committed(rig, "t", 0), 10);
    assert_int_equal(rig_committed(rig, "t", 2), -1);
    commit(rig, "t", 1, 11);
    rig_pass(rig, 1);
    assert_int_equal(rig_committed(rig, "t", 0), -1);
    assert_int_equal(rig_committed(rig, "t", 1), 11);
    rig_pass(rig, RIG_RETENTION_MS);
    assert_string_equal(rig_state(rig), "Dead");
    rig_compact(rig);
    assert_int_equal(rig->log.size, 0);
}

static void a_subscribed_topic_keeps_its_offsets_until_the_group_is_empty(void **state) {
    struct rig *rig = *state;
    rig_set_topic(rig, "u", 2);
    commit(rig, "t", 0, 10);
    commit(rig, "u", 0, 20);
    commit(rig, "u", 1, 21);
    struct asked *join = rig_join(rig, bytes_of(""));
    rig_sync(rig, join, 0xf);
    assert_int_equal(delete_offset(rig, "t", 0), KAFKA_GROUP_SUBSCRIBED_TO_TOPIC);
    assert_int_equal(delete_offset(rig, "u", 1), KAFKA_NONE);
    assert_int_equal(rig_committed(rig, "u", 1), -1);
    for (int i = 0; i < 2 * RIG_RETENTION_MS / 5000; i++) {
        assert_int_equal(rig_heartbeat(rig, join->join.member_id, 1), KAFKA_NONE);
        rig_pass(rig, 5000);
    }
    assert_int_equal(rig_committed(rig, "u", 0), -1);
    rig_leave(rig, join->join.member_id, NULL);
    rig_restart(rig);
    rig_pass(rig, RIG_RETENTION_MS - 1);
    assert_int_equal(rig_committed(rig, "t", 0), 10);
    rig_pass(rig, 1);
    assert_int_equal(rig_committed(rig, "t", 0), -1);
}

static void a_transaction_holds_its_offsets_until_its_marker(void **state) {
    struct rig *rig = *state;
    commit(rig, "t", 0, 10);
    commit_in_txn(rig, 7, 0, 20);
    commit_in_txn(rig, 8, 1, 30);
    rig_restart(rig);
    rig_pass(rig, 2 * RIG_RETENTION_MS);
    assert_int_equal(rig_committed(rig, "t", 0), 10);
    require(!is_stable(rig, 0) && !is_stable(rig, 1) && is_stable(rig, 2));
    end_txn(rig, 7, MARKER_COMMIT);
    end_txn(rig, 8, MARKER_ABORT);
    end_txn(rig, 8, MARKER_COMMIT); /* Of a later transaction, with no offsets. */
    for (int round = 0; round < 2; round++, rig_restart(rig)) {
        require(is_stable(rig, 0) && is_stable(rig, 1));
        assert_int_equal(rig_committed(rig, "t", 0), 20);
        assert_int_equal(rig_committed(rig, "t", 1), -1);
        assert_int_equal(shard_stats(rig->shard).pending_offset_count, 0);
    }
}

static void the_later_record_wins_whichever_transaction_ends_first(void **state) {
    struct rig *rig = *state;
    commit_in_txn(rig, 7, 0, 1);
    commit(rig, "t", 0, 2);
    commit_in_txn(rig, 7, 1, 3);
    commit_in_txn(rig, 8, 1, 4);
    commit_in_txn(rig, 7, 2, 5);
    assert_int_equal(delete_offset(rig, "t", 2), KAFKA_NONE);
    end_txn(rig, 8, MARKER_COMMIT);
    end_txn(rig, 7, MARKER_COMMIT);
    for (int round = 0; round < 2; round++, rig_restart(rig)) {
        assert_int_equal(rig_committed(rig, "t", 0), 2);
        assert_int_equal(rig_committed(rig, "t", 1), 4);
        assert_int_equal(rig_committed(rig, "t", 2), -1);
    }
}

static void deleting_a_group_drops_its_pending_offsets_too(void **state) {
    struct rig *rig = *state;
    commit(rig, "t", 0, 1);
    commit_in_txn(rig, 7, 0, 2);
    commit_in_txn(rig, 7, 1, 3);
    commit_in_txn(rig, 7, 2, 4);
    assert_answer(rig_ask(rig, GROUP_CALL_DELETE, 2, NULL), KAFKA_NONE);
    assert_int_equal(rig->record_count, 3);
    end_txn(rig, 7, MARKER_COMMIT);
    rig_restart(rig);
    assert_answer(rig_ask(rig, GROUP_CALL_DELETE, 2, NULL), KAFKA_GROUP_ID_NOT_FOUND);
}

static void groups_that_are_used_once_leave_nothing_behind(void **state) {
    struct rig *rig = *state;
    int count = test_size(5000, 100000);
    for (int i = 0; i < count; i++) {
        arena_deinit(&rig->arena);
        rig->topics.items[0].name = bytes_of("t");
        rig->group_id = bytes_of(arena_format(&rig->arena, "once-%d", i));
        commit(rig, "t", 0, i);
        if (i % 3 == 1) rig_sync(rig, rig_join(rig, bytes_of("")), 0xf);
        if (i % 3 == 2) rig_beat(rig, "m", 0, 0);
        rig_pass(rig, 1000);
        require(shard_stats(rig->shard).group_count < 700);
    }
    rig_pass(rig, 2 * RIG_RETENTION_MS);
    for (int round = 0; round < 2; round++, rig_restart(rig)) {
        struct shard_stats stats = shard_stats(rig->shard);
        assert_int_equal(stats.group_count + stats.member_count + stats.offset_count, 0);
    }
}

static bool replay_one(struct rig *rig, struct bytes key, struct bytes value, struct error *err) {
    struct batch_header header = batch_header_plain(CODEC_NONE);
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &out);
    batch_builder_append(&builder, 0, key, value);
    header = batch_builder_finish(&builder);
    return shard_replay(rig->shard, writer_result(&out), &header, err);
}

static void records_that_cannot_be_read_are_reported(void **state) {
    struct rig *rig = *state;
    struct bytes key = BYTES_LITERAL("\0\2\0\1g");
    assert_fails(replay_one(rig, key, BYTES_LITERAL("\0\3\0"), &err), ERR_DAMAGED, "offset 0");
    assert_fails(replay_one(rig, key, BYTES_LITERAL("\0\x63"), &err), ERR_UNSUPPORTED, "offset 0");
    assert_fails(replay_one(rig, BYTES_LITERAL("\0\x63"), key, &err), ERR_UNSUPPORTED, "kind 99");
    assert_fails(replay_one(rig, bytes_of(NULL), key, &err), ERR_DAMAGED, "offset 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(bad_commits_store_nothing),
        RIG_TEST(offsets_of_a_deleted_topic_never_come_back),
        RIG_TEST(without_members_each_offset_expires_by_its_own_age),
        RIG_TEST(a_subscribed_topic_keeps_its_offsets_until_the_group_is_empty),
        RIG_TEST(a_transaction_holds_its_offsets_until_its_marker),
        RIG_TEST(the_later_record_wins_whichever_transaction_ends_first),
        RIG_TEST(deleting_a_group_drops_its_pending_offsets_too),
        RIG_TEST(groups_that_are_used_once_leave_nothing_behind),
        RIG_TEST(records_that_cannot_be_read_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
