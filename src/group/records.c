#include "group/records.h"

#include "group/assignor.h"

enum {
    CUT_BATCH_BYTES = 256 * KIB,
    OFFSET_VALUE_VERSION = 4,
    CLASSIC_VALUE_VERSION = 3,
};

void records_finish(struct step *step) {
    if (!step->has_batch) return;
    batch_builder_finish(&step->builder);
    batch_builder_deinit(&step->builder);
    step->has_batch = false;
}

void records_allow_cut(struct step *step) {
    if (step->out->batches.size - step->batch_pos >= CUT_BATCH_BYTES) records_finish(step);
}

static void start_batch(struct step *step) {
    struct batch_header header = batch_header_plain(CODEC_NONE);
    if (step->producer != NULL) {
        header.attributes |= BATCH_TRANSACTIONAL;
        header.producer_id = step->producer->id;
        header.producer_epoch = step->producer->epoch;
        header.base_sequence = -1;
    }
    step->batch_pos = step->out->batches.size;
    step->builder = (struct batch_builder){0};
    batch_builder_init(&step->builder, &header, &step->out->batches);
    step->has_batch = true;
}

static void set_key(struct step *step, enum record_kind kind, const struct message_type *type,
                    const void *key) {
    writer_clear(&step->key);
    writer_i16(&step->key, (int16_t)kind);
    message_encode(type, 0, key, &step->key);
    if (kind != RECORD_OFFSET) step->out->has_member_records = true;
}

static void set_group_key(struct step *step, enum record_kind kind, const struct group *group) {
    set_key(step, kind, &group_metadata_key_type, &(struct group_metadata_key){group->id});
}

static void set_member_key(struct step *step, enum record_kind kind, const struct group *group,
                           const struct member *member) {
    struct consumer_member_key key = {.group = group->id, .member_id = member->id};
    set_key(step, kind, &consumer_member_key_type, &key);
}

static void set_offset_key(struct step *step, const struct group *group, struct bytes topic,
                           int32_t partition) {
    struct offset_commit_key key = {.group = group->id, .topic = topic, .partition = partition};
    set_key(step, RECORD_OFFSET, &offset_commit_key_type, &key);
}

static void add_record(struct step *step, struct bytes value) {
    if (!step->has_batch) start_batch(step);
    batch_builder_append(&step->builder, step->wall_ms, writer_result(&step->key), value);
}

static void add_tombstone(struct step *step) {
    add_record(step, bytes_of(NULL));
}

static void add_value(struct step *step, const struct message_type *type, int16_t version,
                      const void *value) {
    writer_clear(&step->value);
    writer_i16(&step->value, version);
    message_encode(type, version, value, &step->value);
    add_record(step, writer_result(&step->value));
}

void records_put_offset(struct step *step, const struct group *group, struct bytes topic,
                        const struct offset *offset) {
    struct offset_commit_value value = {
        .offset = offset->offset,
        .leader_epoch = offset->leader_epoch,
        .metadata = offset->metadata,
        .commit_timestamp = offset->commit_wall_ms,
        .topic_id = offset->topic_id,
        .expiry_wall_ms = offset->expiry_wall_ms,
    };
    set_offset_key(step, group, topic, offset->partition);
    add_value(step, &offset_commit_value_type, OFFSET_VALUE_VERSION, &value);
}

void records_drop_offset(struct step *step, const struct group *group, struct bytes topic,
                         int32_t partition) {
    set_offset_key(step, group, topic, partition);
    add_tombstone(step);
}

void records_put_classic(struct step *step, struct group *group) {
    struct classic_group *classic = &group->classic;
    struct group_metadata_value value = {
        .protocol_type = classic->protocol_type,
        .generation = classic->generation,
        .protocol = classic->protocol,
        .leader = classic->leader != NULL ? classic->leader->id : bytes_of(NULL),
        .current_state_timestamp = classic->state_wall_ms,
        .members = {group_metadata_value_member_array(&step->scratch, group_member_count(group))},
    };
    MAP_EACH(member, group->members) {
        value.members.items[value.members.count++] = (struct group_metadata_value_member){
            .member_id = member->id,
            .group_instance_id = member->instance_id,
            .client_id = member->client_id,
            .client_host = member->client_host,
            .rebalance_timeout = member->rebalance_timeout_ms,
            .session_timeout = member->session_timeout_ms,
            .subscription = member_metadata(member, classic->protocol),
            .assignment = member->assignment,
        };
    }
    set_group_key(step, RECORD_CLASSIC_GROUP, group);
    add_value(step, &group_metadata_value_type, CLASSIC_VALUE_VERSION, &value);
    classic->is_stored = true;
}

void records_put_epoch(struct step *step, const struct group *group) {
    struct consumer_epoch_value value = {group->consumer.epoch, group->consumer.topics_hash};
    set_group_key(step, RECORD_CONSUMER_EPOCH, group);
    add_value(step, &consumer_epoch_value_type, 0, &value);
}

void records_put_target_epoch(struct step *step, const struct group *group) {
    struct consumer_target_epoch_value value = {group->consumer.target_epoch};
    set_group_key(step, RECORD_CONSUMER_TARGET_EPOCH, group);
    add_value(step, &consumer_target_epoch_value_type, 0, &value);
}

void records_put_member(struct step *step, const struct group *group, const struct member *member) {
    struct consumer_member_value value = {
        .instance_id = member->instance_id,
        .rack_id = member->rack_id,
        .client_id = member->client_id,
        .client_host = member->client_host,
        .topic_names = {member->topic_names.items, member->topic_names.count},
        .topic_regex = member->regex,
        .rebalance_timeout_ms = member->rebalance_timeout_ms,
        .assignor = bytes_of(assignor_name(member->assignor)),
        .classic = {.is_null = !member_is_classic(member),
                    .session_timeout_ms = member->session_timeout_ms},
    };
    value.classic.protocols.items =
        consumer_member_value_protocol_array(&step->scratch, member->protocols.count);
    ARRAY_EACH(protocol, &member->protocols) {
        value.classic.protocols.items[value.classic.protocols.count++] =
            (struct consumer_member_value_protocol){protocol->name, protocol->metadata};
    }
    set_member_key(step, RECORD_CONSUMER_MEMBER, group, member);
    add_value(step, &consumer_member_value_type, 0, &value);
}

void records_put_target(struct step *step, const struct group *group, const struct member *member) {
    struct partition_runs runs = partition_set_runs(&member->target, &step->scratch);
    struct consumer_target_value value = {
        .topics = {consumer_target_value_topic_array(&step->scratch, runs.count)}};
    ARRAY_EACH(run, &runs) {
        value.topics.items[value.topics.count++] =
            (struct consumer_target_value_topic){run->topic_id, {run->indexes, run->count}};
    }
    set_member_key(step, RECORD_CONSUMER_TARGET, group, member);
    add_value(step, &consumer_target_value_type, 0, &value);
}

static struct consumer_current_value_topic *
current_topics(struct step *step, const struct partition_set *set, size_t *count) {
    struct partition_runs runs = partition_set_runs(set, &step->scratch);
    struct consumer_current_value_topic *topics =
        consumer_current_value_topic_array(&step->scratch, runs.count);
    ARRAY_EACH(run, &runs) {
        topics[(*count)++] = (struct consumer_current_value_topic){
            run->topic_id, {run->indexes, run->count}, {run->epochs, run->count}};
    }
    return topics;
}

void records_put_current(struct step *step, const struct group *group,
                         const struct member *member) {
    struct consumer_current_value value = {
        .epoch = member->epoch,
        .previous_epoch = member->previous_epoch,
        .state = (int8_t)member->progress,
    };
    value.assigned.items = current_topics(step, &member->assigned, &value.assigned.count);
    value.revoking.items = current_topics(step, &member->revoking, &value.revoking.count);
    set_member_key(step, RECORD_CONSUMER_CURRENT, group, member);
    add_value(step, &consumer_current_value_type, 0, &value);
}

void records_drop_member(struct step *step, const struct group *group,
                         const struct member *member) {
    static const enum record_kind kinds[] = {RECORD_CONSUMER_CURRENT, RECORD_CONSUMER_TARGET,
                                             RECORD_CONSUMER_MEMBER};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        set_member_key(step, kinds[i], group, member);
        add_tombstone(step);
    }
}

void records_drop_group(struct step *step, const struct group *group) {
    if (group->type == GROUP_CONSUMER) {
        MAP_EACH(member, group->members) records_drop_member(step, group, member);
        set_group_key(step, RECORD_CONSUMER_TARGET_EPOCH, group);
        add_tombstone(step);
        set_group_key(step, RECORD_CONSUMER_EPOCH, group);
        add_tombstone(step);
    } else if (group->classic.is_stored) {
        set_group_key(step, RECORD_CLASSIC_GROUP, group);
        add_tombstone(step);
    }
}
