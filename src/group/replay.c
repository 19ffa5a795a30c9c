/* Rebuilds a shard from its log. Compaction may have removed any superseded record, so each record
 * creates whatever it needs, and a tombstone for something unknown is passed over. */
#include "group/assignor.h"
#include "group/offsets.h"
#include "group/records.h"

struct replay {
    struct shard *shard;
    const struct batch_header *header;
    struct arena arena;
    struct reader key;
    struct bytes value; /* Null for a tombstone. */
};

static bool read_key(struct replay *replay, const struct message_type *type, void *out,
                     struct error *err) {
    return message_decode(type, 0, &replay->key, &replay->arena, out, err);
}

static bool read_value(struct replay *replay, const struct message_type *type, void *out,
                       struct error *err) {
    struct reader in = reader_of(replay->value);
    int16_t version = reader_i16(&in);
    return reader_check(&in, err) && message_decode(type, version, &in, &replay->arena, out, err);
}

static struct group *need_group(struct shard *shard, struct bytes id) {
    struct group *group = group_find(shard, id);
    return group != NULL ? group : group_add(shard, id);
}

/* Keeps the memory of a load down to that of the groups that still exist. */
static void drop_if_unused(struct shard *shard, struct group *group) {
    if (group->type == GROUP_CLASSIC && !group->classic.is_stored && !offsets_exist(group)) {
        group_remove(shard, group);
    }
}

static bool replay_offset(struct replay *replay, struct error *err) {
    struct offset_commit_key key;
    if (!read_key(replay, &offset_commit_key_type, &key, err)) return false;
    if (bytes_is_null(replay->value)) {
        struct group *group = group_find(replay->shard, key.group);
        if (group == NULL) return true;
        offsets_remove(replay->shard, group, key.topic, key.partition);
        drop_if_unused(replay->shard, group);
        return true;
    }
    struct offset_commit_value value;
    if (!read_value(replay, &offset_commit_value_type, &value, err)) return false;
    struct offset offset = {
        .partition = key.partition,
        .leader_epoch = value.leader_epoch,
        .offset = value.offset,
        .commit_wall_ms = value.commit_timestamp,
        .expiry_wall_ms = MAX(value.expire_timestamp, value.expiry_wall_ms),
        .topic_id = value.topic_id,
        .metadata = value.metadata,
    };
    struct group *group = need_group(replay->shard, key.group);
    if (replay->header->attributes & BATCH_TRANSACTIONAL) {
        offsets_put_pending(replay->shard, group, replay->header->producer_id, key.topic, offset);
    } else {
        offsets_put(replay->shard, group, key.topic, offset);
    }
    return true;
}

static void forget_group(struct shard *shard, struct bytes id, enum group_type type) {
    struct group *group = group_find(shard, id);
    if (group == NULL || group->type != type) return;
    group_reset(shard, group, GROUP_CLASSIC);
    drop_if_unused(shard, group);
}

static bool replay_classic(struct replay *replay, struct error *err) {
    struct group_metadata_key key;
    struct group_metadata_value value;
    if (!read_key(replay, &group_metadata_key_type, &key, err)) return false;
    if (bytes_is_null(replay->value)) {
        forget_group(replay->shard, key.group, GROUP_CLASSIC);
        return true;
    }
    if (!read_value(replay, &group_metadata_value_type, &value, err)) return false;
    struct group *group = need_group(replay->shard, key.group);
    group_reset(replay->shard, group, GROUP_CLASSIC);
    ARRAY_EACH(stored, &value.members) {
        if (member_find(group, stored->member_id) != NULL ||
            member_find_instance(group, stored->group_instance_id) != NULL) {
            return error_set(err, ERR_DAMAGED, "member %s is repeated", QUOTED(stored->member_id));
        }
        struct member *member = member_add(replay->shard, group, stored->member_id);
        struct join_group_request_protocol protocol = {value.protocol, stored->subscription};
        member_set_instance(group, member, stored->group_instance_id);
        member_set_protocols(member, (struct protocols){&protocol, 1});
        bytes_assign(&member->client_id, stored->client_id);
        bytes_assign(&member->client_host, stored->client_host);
        bytes_assign(&member->assignment, stored->assignment);
        member->session_timeout_ms = stored->session_timeout;
        member->rebalance_timeout_ms =
            stored->rebalance_timeout >= 0 ? stored->rebalance_timeout : stored->session_timeout;
    }
    group->classic = (struct classic_group){
        .state = group->members != NULL ? CLASSIC_STABLE : CLASSIC_EMPTY,
        .generation = value.generation,
        .protocol_type =
            value.protocol_type.size > 0 ? bytes_copy(value.protocol_type) : bytes_of(NULL),
        .protocol = bytes_copy(value.protocol),
        .leader = bytes_is_null(value.leader) ? NULL : member_find(group, value.leader),
        .state_wall_ms = value.current_state_timestamp,
        .is_stored = true,
    };
    return true;
}

static struct group *need_consumer_group(struct shard *shard, struct bytes id) {
    struct group *group = need_group(shard, id);
    if (group->type != GROUP_CONSUMER) group_reset(shard, group, GROUP_CONSUMER);
    return group;
}

static bool replay_epoch(struct replay *replay, struct error *err) {
    struct group_metadata_key key;
    struct consumer_epoch_value value;
    if (!read_key(replay, &group_metadata_key_type, &key, err)) return false;
    if (bytes_is_null(replay->value)) {
        forget_group(replay->shard, key.group, GROUP_CONSUMER);
        return true;
    }
    if (!read_value(replay, &consumer_epoch_value_type, &value, err)) return false;
    struct group *group = need_consumer_group(replay->shard, key.group);
    group->consumer.epoch = value.epoch;
    group->consumer.topics_hash = value.topics_hash;
    return true;
}

static bool replay_target_epoch(struct replay *replay, struct error *err) {
    struct group_metadata_key key;
    struct consumer_target_epoch_value value;
    if (bytes_is_null(replay->value)) return true; /* The epoch's tombstone comes with it. */
    if (!read_key(replay, &group_metadata_key_type, &key, err)) return false;
    if (!read_value(replay, &consumer_target_epoch_value_type, &value, err)) return false;
    need_consumer_group(replay->shard, key.group)->consumer.target_epoch = value.epoch;
    return true;
}

static bool replay_subscription(struct replay *replay, struct group *group, struct member *member,
                                struct error *err) {
    struct consumer_member_value value;
    if (!read_value(replay, &consumer_member_value_type, &value, err)) return false;
    struct member *holder = member_find_instance(group, value.instance_id);
    if (holder != NULL && holder != member) {
        return error_set(err, ERR_DAMAGED, "instance %s is repeated", QUOTED(value.instance_id));
    }
    member_set_instance(group, member, value.instance_id);
    bytes_assign(&member->rack_id, value.rack_id);
    bytes_assign(&member->client_id, value.client_id);
    bytes_assign(&member->client_host, value.client_host);
    bytes_assign(&member->regex, value.topic_regex);
    names_free(&member->topic_names);
    ARRAY_EACH(name, &value.topic_names) *ARRAY_PUSH(&member->topic_names) = bytes_copy(*name);
    member->rebalance_timeout_ms = value.rebalance_timeout_ms;
    member->session_timeout_ms = value.classic.session_timeout_ms;
    member->assignor = assignor_find(value.assignor);
    struct protocols protocols = {
        .items = join_group_request_protocol_array(&replay->arena, value.classic.protocols.count)};
    ARRAY_EACH(stored, &value.classic.protocols) {
        protocols.items[protocols.count++] =
            (struct join_group_request_protocol){stored->name, stored->metadata};
    }
    member_set_protocols(member, protocols);
    return true;
}

static bool replay_target(struct replay *replay, struct member *member, struct error *err) {
    struct consumer_target_value value;
    if (!read_value(replay, &consumer_target_value_type, &value, err)) return false;
    member->target.count = 0;
    ARRAY_EACH(topic, &value.topics) {
        partition_set_push(&member->target, topic->topic_id, topic->partitions.items,
                           topic->partitions.count);
    }
    partition_set_sort(&member->target);
    return true;
}

static void read_current(struct partition_set *set,
                         const struct consumer_current_value_topic *topics, size_t topic_count) {
    set->count = 0;
    for (size_t i = 0; i < topic_count; i++) {
        for (size_t j = 0; j < topics[i].partitions.count; j++) {
            *ARRAY_PUSH(set) = (struct partition_key){
                .topic_id = topics[i].topic_id,
                .index = topics[i].partitions.items[j],
                .epoch = j < topics[i].epochs.count ? topics[i].epochs.items[j] : 0,
            };
        }
    }
    partition_set_sort(set);
}

static bool replay_current(struct replay *replay, struct member *member, struct error *err) {
    struct consumer_current_value value;
    if (!read_value(replay, &consumer_current_value_type, &value, err)) return false;
    if (value.state < PROGRESS_STABLE || value.state > PROGRESS_WAITING) {
        return error_set(err, ERR_UNSUPPORTED, "member state %d is unknown", value.state);
    }
    member->epoch = value.epoch;
    member->previous_epoch = value.previous_epoch;
    member->progress = (enum progress)value.state;
    read_current(&member->assigned, value.assigned.items, value.assigned.count);
    read_current(&member->revoking, value.revoking.items, value.revoking.count);
    return true;
}

static bool replay_member(struct replay *replay, enum record_kind kind, struct error *err) {
    struct consumer_member_key key;
    if (!read_key(replay, &consumer_member_key_type, &key, err)) return false;
    if (bytes_is_null(replay->value)) {
        /* A member's three tombstones are written together, so any of them removes it. */
        struct group *group = group_find(replay->shard, key.group);
        struct member *member = member_find(group, key.member_id);
        if (member != NULL && group->type == GROUP_CONSUMER) {
            member_remove(replay->shard, group, member);
        }
        return true;
    }
    struct group *group = need_consumer_group(replay->shard, key.group);
    struct member *member = member_find(group, key.member_id);
    if (member == NULL) member = member_add(replay->shard, group, key.member_id);
    if (kind == RECORD_CONSUMER_MEMBER) return replay_subscription(replay, group, member, err);
    if (kind == RECORD_CONSUMER_TARGET) return replay_target(replay, member, err);
    return replay_current(replay, member, err);
}

static bool replay_record(struct replay *replay, struct error *err) {
    int16_t kind = reader_i16(&replay->key);
    if (!reader_check(&replay->key, err)) return false;
    switch (kind) {
    case RECORD_OLD_OFFSET:
    case RECORD_OFFSET: return replay_offset(replay, err);
    case RECORD_CLASSIC_GROUP: return replay_classic(replay, err);
    case RECORD_CONSUMER_EPOCH: return replay_epoch(replay, err);
    case RECORD_CONSUMER_TARGET_EPOCH: return replay_target_epoch(replay, err);
    case RECORD_CONSUMER_MEMBER:
    case RECORD_CONSUMER_TARGET:
    case RECORD_CONSUMER_CURRENT: return replay_member(replay, (enum record_kind)kind, err);
    default: return error_set(err, ERR_UNSUPPORTED, "key kind %d is from a newer Varve", kind);
    }
}

static bool replay_marker(struct shard *shard, struct bytes batch,
                          const struct batch_header *header, struct error *err) {
    struct marker marker;
    if (!batch_marker_read(batch, header, &marker, err)) return err->code == ERR_NOT_FOUND;
    offsets_end_txn(shard, &marker);
    return true;
}

static bool replay_records(struct shard *shard, struct bytes batch,
                           const struct batch_header *header, struct error *err) {
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        struct replay replay = {
            .shard = shard, .header = header, .key = reader_of(record.key), .value = record.value};
        bool is_applied = replay_record(&replay, err);
        arena_deinit(&replay.arena);
        if (!is_applied) return error_wrap(err, "record at offset %" PRId64, record.offset);
    }
    return record_cursor_check(&cursor, err);
}

bool shard_replay(struct shard *shard, struct bytes batch, const struct batch_header *header,
                  struct error *err) {
    bool is_applied = header->attributes & BATCH_CONTROL
                          ? replay_marker(shard, batch, header, err)
                          : replay_records(shard, batch, header, err);
    if (!is_applied && err->code != ERR_UNSUPPORTED) err->code = ERR_DAMAGED;
    return is_applied;
}
