/* ConsumerGroupHeartbeat. See consumer.h. */
#include "group/assignor.h"
#include "group/bridge.h"
#include "group/consumer.h"
#include "group/records.h"
#include "group/subscription.h"

/* White space alone counts as empty. */
static bool is_empty_text(struct bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] > ' ') return false;
    }
    return !bytes_is_null(text);
}

static bool names_subscription(const struct consumer_group_heartbeat_request *request) {
    return !request->subscribed_topic_names.is_null ||
           !bytes_is_null(request->subscribed_topic_regex);
}

static const char *find_flaw(const struct group_call *call) {
    const struct consumer_group_heartbeat_request *request = call->request;
    int32_t epoch = request->member_epoch;
    bool needs_id = call->version > 0 || epoch > 0 || epoch == EPOCH_LEAVE;
    if (needs_id && is_empty_text(request->member_id)) return "The member id is empty.";
    if (is_empty_text(call->group_id)) return "The group id is empty.";
    if (is_empty_text(request->instance_id)) return "The instance id is empty.";
    if (is_empty_text(request->rack_id)) return "The rack id is empty.";
    if (epoch < EPOCH_AWAY) return "The member epoch is below -2.";
    if (epoch == EPOCH_AWAY && bytes_is_null(request->instance_id)) {
        return "Only a member with an instance id can leave with epoch -2.";
    }
    if (epoch != EPOCH_JOIN) return NULL;
    if (request->rebalance_timeout_ms == -1) return "A join needs a rebalance timeout.";
    if (request->topic_partitions.is_null || request->topic_partitions.count > 0) {
        return "A join needs an empty list of partitions.";
    }
    return names_subscription(request) ? NULL : "A join needs topic names or a regex.";
}

static enum kafka_error identify(const struct group *group, struct group_call *call,
                                 struct member **out) {
    const struct consumer_group_heartbeat_request *request = call->request;
    enum kafka_error error = member_identify(group, request->member_id, request->instance_id, out);
    if (error == KAFKA_FENCED_INSTANCE_ID) {
        return call_refuse(call, error, "Another member has taken instance id %s.",
                           QUOTED(request->instance_id));
    }
    if (error != KAFKA_NONE) {
        return call_refuse(call, error, "Member %s is not in the group.",
                           QUOTED(request->member_id));
    }
    return KAFKA_NONE;
}

static enum kafka_error leave(struct step *step, struct group *group, struct group_call *call) {
    const struct consumer_group_heartbeat_request *request = call->request;
    struct consumer_group_heartbeat_response *response = call->response;
    struct member *member = NULL;
    enum kafka_error error = identify(group, call, &member);
    if (error != KAFKA_NONE) return error;
    if (request->member_epoch == EPOCH_AWAY) {
        member_touch(step, group, member);
        consumer_park(step, group, member);
    } else {
        consumer_evict(step, group, member);
        consumer_after_evictions(step, group);
    }
    response->member_id = request->member_id;
    response->member_epoch = request->member_epoch;
    return KAFKA_NONE;
}

/* The previous epoch is that of a member whose last reply was lost. */
static enum kafka_error check_epoch(const struct member *member, struct group_call *call,
                                    const struct partition_set *owned) {
    int32_t epoch = ((const struct consumer_group_heartbeat_request *)call->request)->member_epoch;
    if (epoch == member->epoch) return KAFKA_NONE;
    if (epoch < member->epoch && epoch == member->previous_epoch && owned != NULL &&
        partition_set_overlap(owned, &member->assigned) == owned->count) {
        return KAFKA_NONE;
    }
    return call_refuse(call, KAFKA_FENCED_MEMBER_EPOCH,
                       "The member's epoch is %d, not %d. It must give up its partitions and "
                       "join again.",
                       member->epoch, epoch);
}

/* Finds the member whose place a join takes, if any. */
static enum kafka_error find_place(struct step *step, const struct group *group,
                                   struct group_call *call, struct member **out) {
    const struct consumer_group_heartbeat_request *request = call->request;
    struct member *same_id = member_find(group, request->member_id);
    struct member *holder = member_find_instance(group, request->instance_id);
    *out = holder != NULL ? holder : same_id;
    if (holder != NULL && holder != same_id) {
        bool is_released = holder->epoch == EPOCH_AWAY || member_is_classic(holder);
        if (is_released && same_id == NULL) return KAFKA_NONE;
        return call_refuse(call, KAFKA_UNRELEASED_INSTANCE_ID,
                           "Member %s still has instance id %s.", QUOTED(holder->id),
                           QUOTED(request->instance_id));
    }
    int32_t count_max = step->shard->config->consumer_member_count_max;
    if (*out == NULL && group != NULL && group_member_count(group) >= (size_t)count_max) {
        return call_refuse(call, KAFKA_GROUP_MAX_SIZE_REACHED,
                           "The group has its limit of %d members.", count_max);
    }
    return KAFKA_NONE;
}

/* The member's size after this heartbeat, in which a null field keeps what it has. */
static size_t bytes_after(const struct member *member, const struct group_call *call) {
    static const struct member fresh;
    const struct consumer_group_heartbeat_request *request = call->request;
    const struct member *old = member != NULL ? member : &fresh;
    struct bytes regex = request->subscribed_topic_regex;
    size_t size = request->member_id.size + call->client_id.size +
                  MAX(request->instance_id.size, old->instance_id.size) +
                  (bytes_is_null(request->rack_id) ? old->rack_id : request->rack_id).size +
                  (bytes_is_null(regex) ? old->regex : regex).size;
    ARRAY_EACH(name, &request->subscribed_topic_names) size += sizeof *name + name->size;
    if (request->subscribed_topic_names.is_null) {
        ARRAY_EACH(name, &old->topic_names) size += sizeof *name + name->size;
    }
    return size;
}

static enum kafka_error check_subscription(struct step *step, const struct group *group,
                                           const struct member *member, struct group_call *call) {
    const struct consumer_group_heartbeat_request *request = call->request;
    bool can_grow = member == NULL || names_subscription(request) || request->rack_id.size > 0 ||
                    call->client_id.size > member->client_id.size;
    if (!can_grow) return KAFKA_NONE;
    struct bytes regex = request->subscribed_topic_regex;
    enum kafka_error error =
        group_check_room(step->shard, group, member, bytes_after(member, call));
    if (error != KAFKA_NONE) {
        return call_refuse(
            call, error,
            "Subscriptions may take %d bytes for a member and %d for a group, within "
            "group.memory.bytes.",
            GROUP_MEMBER_BYTES_MAX, GROUP_BYTES_MAX);
    }
    if (regex.size == 0 || (member != NULL && bytes_equal(member->regex, regex))) return KAFKA_NONE;
    if (!subscription_has_room(group, member, regex)) {
        return call_refuse(call, KAFKA_GROUP_MAX_SIZE_REACHED,
                           "The group has its limit of %d different regexes.",
                           GROUP_REGEX_COUNT_MAX);
    }
    struct error err;
    if (subscription_check_regex(step, regex, &err)) return KAFKA_NONE;
    return call_refuse(call, KAFKA_INVALID_REGULAR_EXPRESSION, "Regex %s is refused: %s.",
                       QUOTED(regex), err.text);
}

/* A null field is unchanged. Returns whether the change bears on the target. */
static bool update_member(struct step *step, struct group *group, struct member *member,
                          const struct group_call *call) {
    const struct consumer_group_heartbeat_request *request = call->request;
    bool is_join = request->member_epoch == EPOCH_JOIN;
    enum group_assignor old_vote = ASSIGNOR_UNSET;
    enum group_assignor assignor = assignor_find(request->server_assignor);
    bool has_new_assignor = assignor != member->assignor && (assignor != ASSIGNOR_UNSET || is_join);
    if (has_new_assignor) {
        old_vote = assignor_vote(group);
        member->assignor = assignor;
    }
    bool moves_target = has_new_assignor && assignor_vote(group) != old_vote;
    if (is_join || !request->subscribed_topic_names.is_null) {
        moves_target |= subscription_set_names(member, request->subscribed_topic_names.items,
                                               request->subscribed_topic_names.count);
    }
    struct bytes regex = request->subscribed_topic_regex;
    if (is_join || !bytes_is_null(regex)) {
        bool is_new = bytes_assign(&member->regex, regex.size > 0 ? regex : bytes_of(NULL));
        if (is_new) member->screened.is_known = false;
        moves_target |= is_new;
    }

    bool is_changed = is_join || moves_target || has_new_assignor || member_is_classic(member);
    member_set_protocols(member, (struct protocols){0});
    if (is_join && !bytes_is_null(request->instance_id)) {
        member_set_instance(group, member, request->instance_id);
    }
    if (request->rebalance_timeout_ms != -1) {
        is_changed |= member->rebalance_timeout_ms != request->rebalance_timeout_ms;
        member->rebalance_timeout_ms = request->rebalance_timeout_ms;
    }
    if (!bytes_is_null(request->rack_id)) {
        is_changed |= bytes_assign(&member->rack_id, request->rack_id);
    }
    is_changed |= bytes_assign(&member->client_id, call->client_id);
    is_changed |= bytes_assign(&member->client_host, call->client_host);
    if (is_changed) records_put_member(step, group, member);
    return moves_target;
}

static void fill_assignment(const struct member *member, struct group_call *call) {
    struct consumer_group_heartbeat_response *response = call->response;
    struct partition_runs runs = partition_set_runs(&member->assigned, call->arena);
    struct consumer_group_heartbeat_response_topic *topics =
        consumer_group_heartbeat_response_topic_array(call->arena, runs.count);
    for (size_t i = 0; i < runs.count; i++) {
        topics[i] = (struct consumer_group_heartbeat_response_topic){
            runs.items[i].topic_id, {runs.items[i].indexes, runs.items[i].count}};
    }
    response->assignment = (struct consumer_group_heartbeat_response_assignment){
        .topic_partitions = {topics, runs.count}};
}

/* `member` is NULL for a new one. */
static void admit(struct step *step, struct group *group, struct member *member,
                  struct group_call *call, const struct partition_set *owned) {
    const struct consumer_group_heartbeat_request *request = call->request;
    struct consumer_group_heartbeat_response *response = call->response;
    struct bytes id = request->member_id;
    if (id.size == 0) id = arena_copy(call->arena, bytes_of(UUID_TEXT(step->event->random)));
    bool is_new = member == NULL;
    if (is_new) {
        member = member_add(step->shard, group, id);
    } else if (!bytes_equal(member->id, id) || member->epoch == EPOCH_AWAY) {
        consumer_replace(step, group, member, id);
    }
    /* A new member that subscribes to nothing leaves the target as it is. */
    bool moves_target = update_member(step, group, member, call);
    moves_target |= subscription_screen(step, group, member);
    if (moves_target) consumer_note_subscription(step, group, member);
    consumer_update_target(step, group);
    bool is_changed = consumer_reconcile(step, group, member, owned);
    member_touch(step, group, member);

    response->member_id = id;
    response->member_epoch = member->epoch;
    response->heartbeat_interval_ms = step->shard->config->consumer_heartbeat_interval_ms;
    bool is_full = request->rebalance_timeout_ms != -1 && names_subscription(request) &&
                   !request->topic_partitions.is_null;
    if (is_full || is_changed) fill_assignment(member, call);
}

static enum kafka_error join(struct step *step, struct group *group, struct group_call *call) {
    struct member *member = NULL;
    enum kafka_error error = find_place(step, group, call, &member);
    if (error == KAFKA_NONE) error = check_subscription(step, group, member, call);
    if (error != KAFKA_NONE) return error;
    if (group == NULL) group = group_create(step, call);
    if (group == NULL) return call->error;
    if (group->type == GROUP_CLASSIC && group->members == NULL) consumer_start(step, group);
    if (group->type == GROUP_CLASSIC) {
        error = bridge_upgrade(step, group, call);
        if (error != KAFKA_NONE) return error;
        /* A static member that only changes its protocol would not raise the epoch by itself. */
        if (member != NULL) consumer_note_subscription(step, group, member);
    }
    admit(step, group, member, call, &(struct partition_set){0});
    return KAFKA_NONE;
}

enum kafka_error consumer_heartbeat(struct step *step, struct group *group,
                                    struct group_call *call) {
    const struct consumer_group_heartbeat_request *request = call->request;
    const char *flaw = find_flaw(call);
    if (flaw != NULL) return call_refuse(call, KAFKA_INVALID_REQUEST, "%s", flaw);
    if (!bytes_is_null(request->server_assignor) &&
        assignor_find(request->server_assignor) == ASSIGNOR_UNSET) {
        return call_refuse(call, KAFKA_UNSUPPORTED_ASSIGNOR,
                           "Assignor %s is unknown. Use uniform or range.",
                           QUOTED(request->server_assignor));
    }
    if (request->member_epoch == EPOCH_JOIN) return join(step, group, call);
    if (group == NULL || group->type != GROUP_CONSUMER) {
        return call_refuse(call, KAFKA_GROUP_ID_NOT_FOUND, "There is no consumer group %s.",
                           QUOTED(call->group_id));
    }
    if (request->member_epoch < 0) return leave(step, group, call);

    AUTO(partition_set) reported = {0};
    ARRAY_EACH(topic, &request->topic_partitions) {
        partition_set_push(&reported, topic->topic_id, topic->partitions.items,
                           topic->partitions.count);
    }
    partition_set_sort(&reported);
    const struct partition_set *owned = request->topic_partitions.is_null ? NULL : &reported;
    struct member *member = NULL;
    enum kafka_error error = identify(group, call, &member);
    if (error == KAFKA_NONE) error = check_epoch(member, call, owned);
    if (error == KAFKA_NONE) error = check_subscription(step, group, member, call);
    if (error == KAFKA_NONE) admit(step, group, member, call, owned);
    return error;
}
