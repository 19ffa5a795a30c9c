#include "group/bridge.h"

#include "base/logger.h"
#include "group/classic.h"
#include "group/consumer.h"
#include "group/records.h"
#include "group/subscription.h"

/* A later version only adds fields at the end, so it reads as the last one known. */
static bool decode_embedded(const struct message_type *type, struct bytes bytes,
                            struct arena *arena, void *out) {
    struct reader in = reader_of(bytes);
    int16_t version = reader_i16(&in);
    struct error err;
    return reader_ok(&in) &&
           message_decode(type, MIN(version, type->version_max), &in, arena, out, &err);
}

static void add_by_name(struct step *step, struct partition_set *set, struct bytes name,
                        const int32_t *indexes, size_t count) {
    struct topic_directory *directory = step->shard->directory;
    struct topic_facts topic;
    if (!directory->find(directory, name, &topic)) return;
    for (size_t i = 0; i < count; i++) {
        if (indexes[i] < 0 || indexes[i] >= topic.partition_count) continue;
        partition_set_push(set, topic.id, &indexes[i], 1);
    }
}

static struct partition_set owned_of(struct step *step,
                                     const struct consumer_protocol_subscription *subscription) {
    struct partition_set owned = {0};
    ARRAY_EACH(topic, &subscription->owned_partitions) {
        add_by_name(step, &owned, topic->topic, topic->partitions.items, topic->partitions.count);
    }
    partition_set_sort(&owned);
    return owned;
}

static struct partition_set assigned_of(struct step *step,
                                        const struct consumer_protocol_assignment *assignment) {
    struct partition_set assigned = {0};
    ARRAY_EACH(topic, &assignment->assigned_partitions) {
        add_by_name(step, &assigned, topic->topic, topic->partitions.items,
                    topic->partitions.count);
    }
    partition_set_sort(&assigned);
    return assigned;
}

/* In the version of the member's own subscription, which it is sure to read. */
static struct bytes encode_assignment(struct step *step, const struct member *member,
                                      struct arena *arena) {
    struct topic_directory *directory = step->shard->directory;
    struct partition_runs runs = partition_set_runs(&member->assigned, &step->scratch);
    struct consumer_protocol_assignment assignment = {
        .assigned_partitions = {
            consumer_protocol_assignment_assigned_partition_array(&step->scratch, runs.count)}};
    ARRAY_EACH(run, &runs) {
        struct topic_facts topic;
        if (!directory->find_id(directory, run->topic_id, &step->scratch, &topic)) continue;
        assignment.assigned_partitions.items[assignment.assigned_partitions.count++] =
            (struct consumer_protocol_assignment_assigned_partition){topic.name,
                                                                     {run->indexes, run->count}};
    }
    const struct message_type *type = &consumer_protocol_assignment_type;
    struct reader metadata = reader_of(member->protocols.items[0].metadata);
    int version = reader_i16(&metadata);
    version = MAX(0, MIN(version, type->version_max));
    AUTO(writer) out = {0};
    writer_i16(&out, (int16_t)version);
    message_encode(type, version, &assignment, &out);
    return arena_copy(arena, writer_result(&out));
}

struct convert {
    struct consumer_protocol_subscription subscription;
    struct consumer_protocol_assignment assignment;
};

static const char *read_member(struct step *step, const struct member *member,
                               struct convert *out) {
    if (!decode_embedded(&consumer_protocol_subscription_type, member->protocols.items[0].metadata,
                         &step->scratch, &out->subscription)) {
        return "a member's subscription is malformed";
    }
    if (member->assignment.size == 0) return NULL;
    if (!decode_embedded(&consumer_protocol_assignment_type, member->assignment, &step->scratch,
                         &out->assignment)) {
        return "a member's assignment is malformed";
    }
    return out->assignment.user_data.size > 0 ? "its assignor sends data of its own" : NULL;
}

bool bridge_is_revoking(struct step *step, const struct group *group, const struct member *member) {
    if (!bytes_equal(group->classic.protocol_type, CONSUMER_PROTOCOL_TYPE)) return false;
    struct convert read = {0};
    if (!decode_embedded(&consumer_protocol_subscription_type,
                         member_metadata(member, group->classic.protocol), &step->scratch,
                         &read.subscription) ||
        (member->assignment.size > 0 &&
         !decode_embedded(&consumer_protocol_assignment_type, member->assignment, &step->scratch,
                          &read.assignment))) {
        return false;
    }
    AUTO(partition_set) owned = owned_of(step, &read.subscription);
    AUTO(partition_set) assigned = assigned_of(step, &read.assignment);
    return partition_set_overlap(&owned, &assigned) < owned.count;
}

/* Returns those of `claimed` that no member has been given yet. Takes `claimed`. */
static struct partition_set claim(struct partition_set *taken, struct partition_set claimed) {
    struct partition_set granted = partition_set_minus(&claimed, taken);
    partition_set_replace(taken, partition_set_union(taken, &granted));
    ARRAY_DEINIT(&claimed);
    return granted;
}

static void convert_members(struct step *step, struct group *group, const struct convert *converts,
                            int32_t generation) {
    AUTO(partition_set) taken = {0};
    const struct convert *convert = converts;
    MAP_EACH(member, group->members) {
        classic_release(step, group, member, KAFKA_REBALANCE_IN_PROGRESS);
        member->has_joined = member->owes_sync = false;
        member->epoch = member->previous_epoch = generation;
        subscription_set_names(member, convert->subscription.topics.items,
                               convert->subscription.topics.count);
        bytes_assign(&member->rack_id, convert->subscription.rack_id);
        member->assigned = claim(&taken, assigned_of(step, &convert->assignment));
        member->target = partition_set_copy(&member->assigned);
        bytes_free(&member->assignment); /* Only now, as `convert` borrows from it. */
        convert++;
    }
    /* A cooperative member may still be giving up what it had when it last joined. */
    convert = converts;
    MAP_EACH(member, group->members) {
        member->revoking = claim(&taken, owned_of(step, &(convert++)->subscription));
        member->progress = member->revoking.count > 0 ? PROGRESS_REVOKING : PROGRESS_STABLE;
    }
}

enum kafka_error bridge_upgrade(struct step *step, struct group *group, struct group_call *call) {
    struct convert *converts =
        ARENA_ARRAY(&step->scratch, struct convert, group_member_count(group));
    const char *flaw = NULL;
    if (!bytes_equal(group->classic.protocol_type, CONSUMER_PROTOCOL_TYPE)) {
        flaw = "its members are not consumers";
    }
    size_t count = 0;
    MAP_EACH(member, group->members) {
        if (flaw == NULL) flaw = read_member(step, member, &converts[count++]);
    }
    if (flaw != NULL) {
        return call_refuse(call, KAFKA_GROUP_ID_NOT_FOUND,
                           "Classic group %s cannot become a consumer group: %s.",
                           QUOTED(group->id), flaw);
    }
    logger_info("group %s changes to the consumer protocol", QUOTED(group->id));
    int32_t generation = group->classic.generation;
    records_drop_group(step, group);
    convert_members(step, group, converts, generation);
    group_clear_classic(group);
    group->type = GROUP_CONSUMER;
    group->consumer.epoch = group->consumer.target_epoch = generation;
    consumer_derive(step, group);
    records_put_target_epoch(step, group);
    MAP_EACH(member, group->members) {
        records_put_member(step, group, member);
        records_put_target(step, group, member);
        records_put_current(step, group, member);
    }
    return KAFKA_NONE;
}

/* A member that is behind the group's epoch is told ILLEGAL_GENERATION, and joins afresh. */
bool bridge_try_downgrade(struct step *step, struct group *group) {
    if (group->members == NULL) return false;
    MAP_EACH(member, group->members) {
        if (!member_is_classic(member)) return false;
    }
    logger_info("group %s changes to the classic protocol", QUOTED(group->id));
    int32_t generation = group->consumer.epoch;
    records_drop_group(step, group);
    MAP_EACH(member, group->members) {
        member->assignment = bytes_copy(encode_assignment(step, member, &step->scratch));
        member_clear_consumer(member);
    }
    group_clear_consumer(group);
    group->type = GROUP_CLASSIC;
    group->classic = (struct classic_group){
        .state = CLASSIC_STABLE,
        .generation = generation,
        .protocol_type = bytes_copy(CONSUMER_PROTOCOL_TYPE),
        .protocol = bytes_copy(classic_vote(group)),
        .state_wall_ms = step->wall_ms,
    };
    records_put_classic(step, group); /* With no leader, so that a load rebalances it too. */
    classic_prepare(step, group, "its last member of the consumer protocol left");
    return true;
}

static enum kafka_error seat_joiner(struct step *step, struct group *group, struct group_call *call,
                                    struct member **out, bool *is_new) {
    const struct join_group_request *request = call->request;
    bool is_static = !bytes_is_null(request->group_instance_id);
    if (is_static && request->member_id.size > 0) {
        return member_identify(group, request->member_id, request->group_instance_id, out);
    }
    /* No id is kept for a join to come, so any unknown id is a new member's. */
    struct bytes id =
        request->member_id.size > 0 ? request->member_id : classic_new_member_id(step, call);
    *out = is_static ? member_find_instance(group, request->group_instance_id)
                     : member_find(group, id);
    *is_new = *out == NULL;
    if (*is_new) {
        *out = member_add(step->shard, group, id);
        member_set_instance(group, *out, request->group_instance_id);
    } else if (is_static) {
        consumer_replace(step, group, *out, id);
    }
    return KAFKA_NONE;
}

enum kafka_error bridge_join(struct step *step, struct group *group, struct group_call *call) {
    const struct join_group_request *request = call->request;
    struct join_group_response *response = call->response;
    if (classic_needs_known_id(call)) {
        response->member_id = classic_new_member_id(step, call);
        return KAFKA_MEMBER_ID_REQUIRED;
    }
    struct consumer_protocol_subscription subscription;
    if (!decode_embedded(&consumer_protocol_subscription_type, request->protocols.items[0].metadata,
                         &step->scratch, &subscription)) {
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    }
    struct member *member = NULL;
    bool is_new = false;
    enum kafka_error error = seat_joiner(step, group, call, &member, &is_new);
    if (error != KAFKA_NONE) return error;

    bool was_classic = member_is_classic(member);
    classic_update_member(member, call);
    member->assignor = ASSIGNOR_UNSET;
    bytes_assign(&member->rack_id, subscription.rack_id);
    bool moves_target = bytes_assign(&member->regex, bytes_of(NULL));
    moves_target |=
        subscription_set_names(member, subscription.topics.items, subscription.topics.count);
    records_put_member(step, group, member);
    member_touch(step, group, member);
    response->member_id = arena_copy(call->arena, member->id);
    if (!was_classic && bridge_try_downgrade(step, group)) return KAFKA_REBALANCE_IN_PROGRESS;

    if (is_new || moves_target) consumer_note_subscription(step, group, member);
    consumer_update_target(step, group);
    AUTO(partition_set) owned = owned_of(step, &subscription);
    consumer_reconcile(step, group, member, &owned);
    consumer_set_deadline(step, group, member); /* To sync. */
    response->generation_id = member->epoch;
    response->protocol_type = CONSUMER_PROTOCOL_TYPE;
    response->protocol_name = request->protocols.items[0].name;
    return KAFKA_NONE;
}

static enum kafka_error ask_to_join(struct step *step, struct group *group, struct member *member) {
    if (member->deadline_ms == 0) consumer_set_deadline(step, group, member);
    return KAFKA_REBALANCE_IN_PROGRESS;
}

enum kafka_error bridge_sync(struct step *step, struct group *group, struct member *member,
                             struct group_call *call) {
    struct sync_group_response *response = call->response;
    member_touch(step, group, member);
    member->deadline_ms = 0;
    if (member->epoch != group->consumer.target_epoch && member->progress != PROGRESS_REVOKING) {
        return ask_to_join(step, group, member);
    }
    response->protocol_type = CONSUMER_PROTOCOL_TYPE;
    response->protocol_name = arena_copy(call->arena, member->protocols.items[0].name);
    response->assignment = encode_assignment(step, member, call->arena);
    return KAFKA_NONE;
}

enum kafka_error bridge_heartbeat(struct step *step, struct group *group, struct member *member) {
    consumer_update_target(step, group);
    bool is_behind =
        member->epoch != group->consumer.target_epoch || member->progress == PROGRESS_REVOKING ||
        (member->progress == PROGRESS_WAITING && consumer_has_free_target(group, member));
    return is_behind ? ask_to_join(step, group, member) : KAFKA_NONE;
}
