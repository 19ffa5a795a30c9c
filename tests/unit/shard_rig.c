#include "unit/shard_rig.h"

#include "base/logger.h"
#include "wire/batch_builder.h"

static const int64_t wall_start_ms = 1700000000000;

static struct rig *rig_of(struct topic_directory *directory) {
    return CONTAINER_OF(directory, struct rig, directory);
}

static bool find(struct topic_directory *directory, struct bytes name, struct topic_facts *out) {
    ARRAY_EACH(topic, &rig_of(directory)->topics) {
        if (!bytes_equal(topic->name, name)) continue;
        *out = (struct topic_facts){name, topic->id, topic->partition_count};
        return true;
    }
    return false;
}

static bool find_id(struct topic_directory *directory, struct uuid id, struct arena *arena,
                    struct topic_facts *out) {
    ARRAY_EACH(topic, &rig_of(directory)->topics) {
        if (uuid_equal(topic->id, id)) return find(directory, arena_copy(arena, topic->name), out);
    }
    return false;
}

static struct topic_facts_list list(struct topic_directory *directory, struct arena *arena) {
    struct rig *rig = rig_of(directory);
    return (struct topic_facts_list){rig->topics.items, rig->topics.count};
}

int rig_setup(void **state) {
    logger_set_level(LOGGER_ERROR);
    struct rig *rig = MEM_NEW(struct rig);
    rig->config = (struct group_config){
        .session_timeout_ms_min = 6000,
        .session_timeout_ms_max = 1800000,
        .member_count_max = GROUP_MEMBER_COUNT_MAX,
        .offset_metadata_bytes_max = 4096,
        .retention_ms = RIG_RETENTION_MS,
        .sweep_interval_ms = 60000,
        .consumer_session_timeout_ms = RIG_SESSION_MS,
        .consumer_heartbeat_interval_ms = 1000,
        .consumer_member_count_max = GROUP_MEMBER_COUNT_MAX,
        .group_count_max = 1000000,
    };
    rig->directory = (struct topic_directory){find, find_id, list};
    rig->shard = shard_new(&rig->config, &rig->directory);
    rig->group_id = bytes_of("g");
    rig->now_ms = 1000;
    rig_set_topic(rig, "t", 4);
    *state = rig;
    return 0;
}

static void abandon_all(struct rig *rig) {
    while (rig->unanswered.first != NULL) {
        struct asked *asked = CONTAINER_OF(rig->unanswered.first, struct asked, link);
        rig_step(rig, (struct group_event){.kind = GROUP_EVENT_ABANDON, .call = &asked->call});
        require(asked->is_answered);
    }
}

int rig_teardown(void **state) {
    struct rig *rig = *state;
    abandon_all(rig);
    shard_free(rig->shard);
    ARRAY_DEINIT(&rig->topics);
    writer_deinit(&rig->log);
    arena_deinit(&rig->arena);
    mem_free(rig);
    return 0;
}

struct uuid rig_set_topic(struct rig *rig, const char *name, int32_t partition_count) {
    rig->topics_version++;
    for (size_t i = 0; i < rig->topics.count; i++) {
        struct topic_facts topic = rig->topics.items[i];
        if (!bytes_equal(topic.name, bytes_of(name))) continue;
        rig->topics.items[i].partition_count = partition_count;
        if (partition_count == 0) ARRAY_REMOVE(&rig->topics, i, 1);
        return topic.id;
    }
    struct topic_facts topic = {arena_copy(&rig->arena, bytes_of(name)), {{0}}, partition_count};
    prng_fill(&rig->prng, &topic.id, sizeof topic.id);
    *ARRAY_PUSH(&rig->topics) = topic;
    return topic.id;
}

/* Takes the next batch from `rest`. */
static bool next_batch(struct bytes *rest, struct bytes *batch, struct batch_header *header) {
    if (rest->size == 0) return false;
    assert_ok(batch_header_parse(*rest, header, &err));
    *batch = bytes_slice(*rest, 0, header->size);
    *rest = bytes_from(*rest, header->size);
    require(batch_crc_matches(*batch, header));
    return true;
}

void rig_step(struct rig *rig, struct group_event event) {
    event.now_ms = rig->now_ms;
    event.wall_ms = wall_start_ms + rig->now_ms;
    event.topics_version = rig->topics_version;
    prng_fill(&rig->prng, &event.random, sizeof event.random);
    if (event.kind == GROUP_EVENT_MARKER) batch_marker_write(event.marker, &rig->log);
    struct group_actions actions = {0};
    shard_step(rig->shard, &event, &actions);
    for (struct link *link; (link = list_pop(&actions.answered)) != NULL;) {
        struct asked *asked = CONTAINER_OF(link, struct asked, call.link);
        list_remove(&rig->unanswered, &asked->link);
        asked->is_answered = true;
    }
    struct bytes rest = writer_result(&actions.batches);
    writer_bytes(&rig->log, rest);
    rig->record_count = 0;
    struct batch_header header;
    for (struct bytes batch; next_batch(&rest, &batch, &header);) {
        rig->record_count += header.record_count;
    }
    writer_deinit(&actions.batches);
}

void rig_pass(struct rig *rig, int64_t duration_ms) {
    int64_t end_ms = rig->now_ms + duration_ms;
    while (shard_due_ms(rig->shard) <= end_ms) {
        rig->now_ms = MAX(rig->now_ms, shard_due_ms(rig->shard));
        rig_step(rig, (struct group_event){.kind = GROUP_EVENT_TIMER});
        require(shard_due_ms(rig->shard) > rig->now_ms);
    }
    rig->now_ms = end_ms;
}

void rig_restart(struct rig *rig) {
    abandon_all(rig);
    shard_free(rig->shard);
    rig->shard = shard_new(&rig->config, &rig->directory);
    struct bytes rest = writer_result(&rig->log);
    struct batch_header header;
    for (struct bytes batch; next_batch(&rest, &batch, &header);) {
        assert_ok(shard_replay(rig->shard, batch, &header, &err));
    }
    rig_step(rig, (struct group_event){.kind = GROUP_EVENT_LOADED});
}

void rig_compact(struct rig *rig) {
    AUTO(writer) old = TAKE(rig->log);
    ARRAY(struct record) records = {0};
    struct bytes rest = writer_result(&old);
    struct batch_header header;
    for (struct bytes batch; next_batch(&rest, &batch, &header);) {
        require(!(header.attributes & BATCH_TRANSACTIONAL));
        AUTO(record_cursor) cursor = {0};
        record_cursor_init(&cursor, batch, &header, INFLATE_UNLIMITED);
        for (struct record record; record_cursor_next(&cursor, &record);) {
            for (size_t i = records.count; i-- > 0;) {
                if (bytes_equal(records.items[i].key, record.key)) ARRAY_REMOVE(&records, i, 1);
            }
            if (!bytes_is_null(record.value)) *ARRAY_PUSH(&records) = record;
        }
    }
    ARRAY_EACH(record, &records) {
        header = batch_header_plain(CODEC_NONE);
        AUTO(batch_builder) builder = {0};
        batch_builder_init(&builder, &header, &rig->log);
        batch_builder_append(&builder, record->timestamp, record->key, record->value);
        batch_builder_finish(&builder);
    }
    ARRAY_DEINIT(&records);
}

struct asked *rig_prepare(struct rig *rig, enum group_call_kind kind, int version,
                          const void *request) {
    struct asked *asked = ARENA_NEW(&rig->arena, struct asked);
    if (kind == GROUP_CALL_JOIN) join_group_response_init(&asked->join);
    if (kind == GROUP_CALL_CONSUMER_HEARTBEAT) consumer_group_heartbeat_response_init(&asked->beat);
    asked->call = (struct group_call){
        .kind = kind,
        .version = (int16_t)version,
        .group_id = rig->group_id,
        .client_id = bytes_of("client"),
        .client_host = bytes_of("/127.0.0.1"),
        .request = request,
        .response = &asked->join,
        .arena = &rig->arena,
    };
    return asked;
}

struct asked *rig_run(struct rig *rig, struct asked *asked) {
    list_append(&rig->unanswered, &asked->link);
    rig_step(rig, (struct group_event){.kind = GROUP_EVENT_CALL, .call = &asked->call});
    return asked;
}

struct asked *rig_ask(struct rig *rig, enum group_call_kind kind, int version,
                      const void *request) {
    return rig_run(rig, rig_prepare(rig, kind, version, request));
}

static int32_t *indexes_of(struct rig *rig, uint32_t mask, size_t *count) {
    int32_t *indexes = ARENA_ARRAY(&rig->arena, int32_t, (size_t)__builtin_popcount(mask));
    for (int32_t i = 0; i < 32; i++) {
        if (mask >> i & 1) indexes[(*count)++] = i;
    }
    return indexes;
}

static uint32_t mask_of(const int32_t *indexes, size_t count) {
    uint32_t mask = 0;
    for (size_t i = 0; i < count; i++) mask |= 1U << indexes[i];
    return mask;
}

static struct bytes embed(struct rig *rig, const struct message_type *type, const void *message) {
    AUTO(writer) out = {0};
    writer_i16(&out, 1);
    message_encode(type, 1, message, &out);
    return arena_copy(&rig->arena, writer_result(&out));
}

static void extract(struct rig *rig, const struct message_type *type, struct bytes bytes,
                    void *out) {
    struct reader in = reader_of(bytes);
    int16_t version = reader_i16(&in);
    assert_ok(message_decode(type, version, &in, &rig->arena, out, &err));
}

struct bytes rig_subscription(struct rig *rig, uint32_t owned) {
    struct consumer_protocol_subscription_owned_partition topic = {.topic = bytes_of("t")};
    topic.partitions.items = indexes_of(rig, owned, &topic.partitions.count);
    struct consumer_protocol_subscription subscription = {.topics = {&topic.topic, 1},
                                                          .owned_partitions = {&topic, 1}};
    return embed(rig, &consumer_protocol_subscription_type, &subscription);
}

struct bytes rig_assignment(struct rig *rig, uint32_t assigned) {
    struct consumer_protocol_assignment_assigned_partition topic = {.topic = bytes_of("t")};
    topic.partitions.items = indexes_of(rig, assigned, &topic.partitions.count);
    struct consumer_protocol_assignment assignment = {.assigned_partitions = {&topic, 1}};
    return embed(rig, &consumer_protocol_assignment_type, &assignment);
}

uint32_t rig_read_owned(struct rig *rig, struct bytes subscription) {
    struct consumer_protocol_subscription message;
    extract(rig, &consumer_protocol_subscription_type, subscription, &message);
    uint32_t mask = 0;
    ARRAY_EACH(topic, &message.owned_partitions) {
        mask |= mask_of(topic->partitions.items, topic->partitions.count);
    }
    return mask;
}

uint32_t rig_read_assignment(struct rig *rig, struct bytes assignment) {
    if (assignment.size == 0) return 0;
    struct consumer_protocol_assignment message;
    extract(rig, &consumer_protocol_assignment_type, assignment, &message);
    uint32_t mask = 0;
    ARRAY_EACH(topic, &message.assigned_partitions) {
        mask |= mask_of(topic->partitions.items, topic->partitions.count);
    }
    return mask;
}

uint32_t rig_read_beat(const struct asked *asked) {
    assert_answer(asked, KAFKA_NONE);
    require(!asked->beat.assignment.is_null);
    uint32_t mask = 0;
    ARRAY_EACH(topic, &asked->beat.assignment.topic_partitions) {
        mask |= mask_of(topic->partitions.items, topic->partitions.count);
    }
    return mask;
}

struct join_group_request *rig_join_request(struct rig *rig, struct bytes member_id) {
    struct join_group_request *request = ARENA_NEW(&rig->arena, struct join_group_request);
    *request = (struct join_group_request){
        .session_timeout_ms = RIG_SESSION_MS,
        .rebalance_timeout_ms = RIG_REBALANCE_MS,
        .member_id = member_id,
        .protocol_type = bytes_of("consumer"),
        .protocols = {join_group_request_protocol_array(&rig->arena, 2), 1},
    };
    request->protocols.items[0] =
        (struct join_group_request_protocol){bytes_of("range"), rig_subscription(rig, 0)};
    return request;
}

struct consumer_group_heartbeat_request *rig_beat_request(struct rig *rig, struct bytes member_id,
                                                          int32_t epoch, uint32_t owned) {
    struct consumer_group_heartbeat_request *request =
        ARENA_NEW(&rig->arena, struct consumer_group_heartbeat_request);
    struct consumer_group_heartbeat_request_topic *topic =
        consumer_group_heartbeat_request_topic_array(&rig->arena, 1);
    struct topic_facts facts = {0};
    (void)find(&rig->directory, bytes_of("t"), &facts);
    topic->topic_id = facts.id;
    topic->partitions.items = indexes_of(rig, owned, &topic->partitions.count);
    *request = (struct consumer_group_heartbeat_request){
        .member_id = member_id,
        .member_epoch = epoch,
        .rebalance_timeout_ms = RIG_REBALANCE_MS,
        .subscribed_topic_names = {ARENA_NEW(&rig->arena, struct bytes), 1},
        .topic_partitions = {topic, owned != 0},
    };
    request->subscribed_topic_names.items[0] = bytes_of("t");
    return request;
}

struct asked *rig_join(struct rig *rig, struct bytes member_id) {
    return rig_ask(rig, GROUP_CALL_JOIN, 3, rig_join_request(rig, member_id));
}

/* A leader keeps `leader_share`, and gives the rest of four partitions to one other member. */
struct asked *rig_sync(struct rig *rig, const struct asked *join, uint32_t leader_share) {
    assert_answer(join, KAFKA_NONE);
    struct sync_group_request *request = ARENA_NEW(&rig->arena, struct sync_group_request);
    request->member_id = join->join.member_id;
    request->generation_id = join->join.generation_id;
    request->assignments.items =
        sync_group_request_assignment_array(&rig->arena, join->join.members.count);
    uint32_t rest = 0xf & ~leader_share;
    ARRAY_EACH(member, &join->join.members) {
        uint32_t share =
            bytes_equal(member->member_id, request->member_id) ? leader_share : TAKE(rest);
        request->assignments.items[request->assignments.count++] =
            (struct sync_group_request_assignment){member->member_id, rig_assignment(rig, share)};
    }
    return rig_ask(rig, GROUP_CALL_SYNC, 3, request);
}

enum kafka_error rig_heartbeat(struct rig *rig, struct bytes member_id, int32_t generation) {
    struct heartbeat_request request = {.member_id = member_id, .generation_id = generation};
    return rig_ask(rig, GROUP_CALL_HEARTBEAT, 4, &request)->call.error;
}

enum kafka_error rig_leave(struct rig *rig, struct bytes member_id, const char *instance_id) {
    struct leave_group_request_member member = {member_id, bytes_of(instance_id)};
    struct leave_group_request request = {.members = {&member, 1}};
    struct asked *asked = rig_ask(rig, GROUP_CALL_LEAVE, 5, &request);
    assert_answer(asked, KAFKA_NONE);
    return asked->leave.members.items[0].error_code;
}

struct asked *rig_beat(struct rig *rig, const char *member_id, int32_t epoch, uint32_t owned) {
    return rig_ask(rig, GROUP_CALL_CONSUMER_HEARTBEAT, 1,
                   rig_beat_request(rig, bytes_of(member_id), epoch, owned));
}

struct offset_commit_request *rig_commit_request(struct rig *rig, const char *topic,
                                                 int32_t partition, int64_t offset) {
    struct offset_commit_request *request = ARENA_NEW(&rig->arena, struct offset_commit_request);
    offset_commit_request_init(request);
    struct offset_commit_request_partition *one =
        offset_commit_request_partition_array(&rig->arena, 1);
    one->partition_index = partition;
    one->committed_offset = offset;
    request->topics.items = offset_commit_request_topic_array(&rig->arena, 1);
    request->topics.items[0] =
        (struct offset_commit_request_topic){.name = bytes_of(topic), .partitions = {one, 1}};
    request->topics.count = 1;
    return request;
}

enum kafka_error rig_commit(struct rig *rig, const struct offset_commit_request *request) {
    struct asked *asked = rig_ask(rig, GROUP_CALL_OFFSET_COMMIT, 9, request);
    require(asked->is_answered && asked->call.wait == GROUP_WAIT_ALL);
    return asked->commit.topics.items[0].partitions.items[0].error_code;
}

int64_t rig_committed(struct rig *rig, const char *topic, int32_t partition) {
    struct offset_fetch_request_group_topic wanted = {.name = bytes_of(topic),
                                                      .partition_indexes = {&partition, 1}};
    struct offset_fetch_request_group request = {.member_epoch = -1, .topics = {&wanted, 1}};
    struct asked *asked = rig_ask(rig, GROUP_CALL_OFFSET_FETCH, 9, &request);
    assert_answer(asked, KAFKA_NONE);
    require(asked->call.wait == GROUP_WAIT_ALL);
    return asked->fetch.topics.items[0].partitions.items[0].committed_offset;
}

const char *rig_state(struct rig *rig) {
    struct asked *asked = rig_ask(rig, GROUP_CALL_CONSUMER_DESCRIBE, 1, NULL);
    if (asked->call.error == KAFKA_NONE) return (const char *)asked->consumer.group_state.data;
    return (const char *)rig_ask(rig, GROUP_CALL_DESCRIBE, 5, NULL)->classic.group_state.data;
}
