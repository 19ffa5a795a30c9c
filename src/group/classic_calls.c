/* JoinGroup, SyncGroup, Heartbeat and LeaveGroup. See classic.h. */
#include "base/logger.h"
#include "group/bridge.h"
#include "group/classic.h"
#include "group/consumer.h"
#include "group/memory.h"
#include "group/records.h"

enum {
    KNOWN_ID_VERSION = 4,
    NAMED_PROTOCOL_VERSION = 5,
    SKIP_ASSIGNMENT_VERSION = 9,
    ID_PREFIX_BYTES_MAX = 1024,
    ID_SUFFIX_BYTES = 37,
};

static struct protocols protocols_of(const struct join_group_request *request) {
    return (struct protocols){request->protocols.items, request->protocols.count};
}

static struct bytes id_prefix(const struct group_call *call) {
    const struct join_group_request *request = call->request;
    struct bytes prefix =
        bytes_is_null(request->group_instance_id) ? call->client_id : request->group_instance_id;
    size_t size = MIN(prefix.size, ID_PREFIX_BYTES_MAX);
    /* A client sends the id back as text, so the cut must not split a character. */
    while (size > 0 && size < prefix.size && (prefix.data[size] & 0xc0) == 0x80) size--;
    return bytes_at(prefix.data, size);
}

struct bytes classic_new_member_id(struct step *step, struct group_call *call) {
    static const char digits[] = "0123456789abcdef";
    struct bytes prefix = id_prefix(call);
    size_t size = prefix.size + ID_SUFFIX_BYTES;
    struct writer id = writer_over(arena_alloc_raw(call->arena, size), size);
    writer_bytes(&id, prefix);
    for (size_t i = 0; i < sizeof step->event->random.bytes; i++) {
        if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) writer_u8(&id, '-');
        writer_u8(&id, (uint8_t)digits[step->event->random.bytes[i] >> 4]);
        writer_u8(&id, (uint8_t)digits[step->event->random.bytes[i] & 0x0f]);
    }
    return bytes_at(id.data, id.size);
}

bool classic_needs_known_id(const struct group_call *call) {
    const struct join_group_request *request = call->request;
    return call->version >= KNOWN_ID_VERSION && request->member_id.size == 0 &&
           bytes_is_null(request->group_instance_id);
}

bool classic_update_member(struct member *member, const struct group_call *call) {
    const struct join_group_request *request = call->request;
    int32_t timeout_ms = request->rebalance_timeout_ms >= 0 ? request->rebalance_timeout_ms
                                                            : request->session_timeout_ms;
    bool is_changed = member->rebalance_timeout_ms != timeout_ms ||
                      member->session_timeout_ms != request->session_timeout_ms;
    member->rebalance_timeout_ms = timeout_ms;
    member->session_timeout_ms = request->session_timeout_ms;
    is_changed |= bytes_assign(&member->client_id, call->client_id);
    is_changed |= bytes_assign(&member->client_host, call->client_host);
    if (protocols_equal(member->protocols, protocols_of(request))) return is_changed;
    member_set_protocols(member, protocols_of(request));
    return true;
}

static void hold(struct step *step, struct group *group, struct member *member,
                 struct group_call *call) {
    classic_release(step, group, member, KAFKA_REBALANCE_IN_PROGRESS); /* One that it gave up on. */
    member->held = call;
    call->held_at = &member->held;
}

static enum kafka_error join_rebalance(struct step *step, struct group *group,
                                       struct member *member, struct group_call *call,
                                       const char *reason) {
    classic_prepare(step, group, reason);
    hold(step, group, member, call);
    member->has_joined = true;
    classic_try_complete(step, group);
    return KAFKA_NONE;
}

static enum kafka_error join_as_new(struct step *step, struct group *group, struct group_call *call,
                                    struct bytes id) {
    const struct join_group_request *request = call->request;
    if (group->members == NULL) bytes_assign(&group->classic.protocol_type, request->protocol_type);
    struct member *member = member_add(step->shard, group, id);
    member_set_instance(group, member, request->group_instance_id);
    classic_update_member(member, call);
    if (group->classic.leader == NULL) group->classic.leader = group->members; /* The oldest. */
    group->classic.has_newcomer = true;
    return join_rebalance(step, group, member, call, "a member joined");
}

static enum kafka_error invite(struct step *step, struct group *group, struct group_call *call,
                               struct bytes id) {
    const struct join_group_request *request = call->request;
    struct invitation *invitation = MEM_NEW(struct invitation);
    invitation->id = bytes_copy(id);
    invitation->expires_ms = step->now_ms + request->session_timeout_ms;
    HASH_ADD_KEYPTR(hh, group->classic.invitations, invitation->id.data, id.size, invitation);
    group_wake_by(step->shard, group, invitation->expires_ms);
    ((struct join_group_response *)call->response)->member_id = id;
    return KAFKA_MEMBER_ID_REQUIRED;
}

/* A static member has restarted. It takes over its old place, and whoever had that is fenced. */
static enum kafka_error join_as_successor(struct step *step, struct group *group,
                                          struct member *member, struct group_call *call) {
    struct classic_group *classic = &group->classic;
    struct bytes old_id = arena_copy(call->arena, member->id);
    /* A cooperative leader has given those partitions to nobody, and only a rebalance will. */
    bool was_revoking = bridge_is_revoking(step, group, member);
    classic_release(step, group, member, KAFKA_FENCED_INSTANCE_ID);
    member_rename(group, member, classic_new_member_id(step, call));
    classic_update_member(member, call);
    if (classic->state != CLASSIC_STABLE || was_revoking ||
        !bytes_equal(classic_vote(group), classic->protocol)) {
        return join_rebalance(step, group, member, call, "a static member came back");
    }
    member_touch(step, group, member);
    records_put_classic(step, group);
    classic_fill_join(group, member, call);
    struct join_group_response *response = call->response;
    if (member == classic->leader && call->version >= SKIP_ASSIGNMENT_VERSION) {
        response->skip_assignment = true;
    } else if (member == classic->leader) {
        response->leader = old_id; /* So that it does not assign. */
        response->members.count = 0;
    }
    return KAFKA_NONE;
}

static enum kafka_error join_again(struct step *step, struct group *group, struct member *member,
                                   struct group_call *call) {
    const struct classic_group *classic = &group->classic;
    bool is_same = protocols_equal(member->protocols, protocols_of(call->request));
    bool is_repeat = is_same && (classic->state == CLASSIC_COMPLETING ||
                                 (classic->state == CLASSIC_STABLE && member != classic->leader));
    if (is_repeat) {
        member_touch(step, group, member);
        classic_fill_join(group, member, call);
        return KAFKA_NONE;
    }
    classic_update_member(member, call);
    return join_rebalance(step, group, member, call, "a member joined again");
}

static bool is_consistent(const struct group *group, const struct join_group_request *request) {
    if (request->protocol_type.size == 0 || request->protocols.count == 0) return false;
    if (group == NULL || group_is_empty(group)) return true;
    struct bytes type =
        group->type == GROUP_CONSUMER ? CONSUMER_PROTOCOL_TYPE : group->classic.protocol_type;
    return bytes_equal(type, request->protocol_type) &&
           !bytes_is_null(group_common_protocol(group, protocols_of(request)));
}

static enum kafka_error check_limits(struct step *step, const struct group *group,
                                     const struct group_call *call) {
    const struct group_config *config = step->shard->config;
    const struct join_group_request *request = call->request;
    const struct member *member = member_find_instance(group, request->group_instance_id);
    if (member == NULL) member = member_find(group, request->member_id);
    if (group != NULL && member == NULL) {
        size_t count = group_member_count(group);
        int32_t count_max = group->type == GROUP_CONSUMER ? config->consumer_member_count_max
                                                          : config->member_count_max;
        if (count >= (size_t)count_max) return KAFKA_GROUP_MAX_SIZE_REACHED;
        if (classic_find_invitation(group, request->member_id) == NULL) {
            count += HASH_COUNT(group->classic.invitations);
        }
        if (count >= GROUP_MEMBER_COUNT_MAX) return KAFKA_GROUP_MAX_SIZE_REACHED;
    }
    if (request->protocols.count > GROUP_PROTOCOL_COUNT_MAX) return KAFKA_INVALID_REQUEST;
    size_t size = request->group_instance_id.size + call->client_id.size +
                  MAX(request->member_id.size, id_prefix(call).size + ID_SUFFIX_BYTES);
    ARRAY_EACH(each, &request->protocols) size += each->name.size + each->metadata.size;
    return group_check_room(step->shard, group, member, size);
}

static enum kafka_error check_join(struct step *step, const struct group *group,
                                   struct group_call *call) {
    const struct group_config *config = step->shard->config;
    const struct join_group_request *request = call->request;
    if (call->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    if (request->session_timeout_ms < config->session_timeout_ms_min ||
        request->session_timeout_ms > config->session_timeout_ms_max) {
        return KAFKA_INVALID_SESSION_TIMEOUT;
    }
    bool has_no_ids = group == NULL || (group->type == GROUP_CONSUMER && group->members == NULL);
    if (has_no_ids && request->member_id.size > 0) return KAFKA_UNKNOWN_MEMBER_ID;
    enum kafka_error error = check_limits(step, group, call);
    if (error != KAFKA_NONE) {
        /* The reply has no room for a reason. */
        logger_warn("group %s refuses a join from %s: %s", QUOTED(call->group_id),
                    QUOTED(call->client_host),
                    error == KAFKA_INVALID_REQUEST ? "its metadata is too large" : "it is full");
        ((struct join_group_response *)call->response)->member_id = bytes_of("");
        return error;
    }
    return is_consistent(group, request) ? KAFKA_NONE : KAFKA_INCONSISTENT_GROUP_PROTOCOL;
}

/* The client forgets an id that a full group refused, so no rebalance should wait for it. */
static void withdraw_invitation(struct step *step, struct group *group, struct bytes id) {
    struct invitation *invitation = classic_find_invitation(group, id);
    if (invitation == NULL) return;
    classic_drop_invitation(group, invitation);
    classic_try_complete(step, group);
}

enum kafka_error classic_join(struct step *step, struct group *group, struct group_call *call) {
    const struct join_group_request *request = call->request;
    struct join_group_response *response = call->response;
    response->member_id = request->member_id;
    response->protocol_name = bytes_of(NULL);
    enum kafka_error error = check_join(step, group, call);
    if (error == KAFKA_GROUP_MAX_SIZE_REACHED) withdraw_invitation(step, group, request->member_id);
    if (error != KAFKA_NONE) return error;
    if (group == NULL) group = group_create(step, call);
    if (group == NULL) return call->error;
    if (group->type == GROUP_CONSUMER) {
        if (group->members != NULL) return bridge_join(step, group, call);
        records_drop_group(step, group);
        group_reset(step->shard, group, GROUP_CLASSIC);
    }

    struct member *member = member_find_instance(group, request->group_instance_id);
    if (request->member_id.size == 0) {
        if (member != NULL) return join_as_successor(step, group, member, call);
        struct bytes id = classic_new_member_id(step, call);
        return classic_needs_known_id(call) ? invite(step, group, call, id)
                                            : join_as_new(step, group, call, id);
    }
    struct invitation *invitation = classic_find_invitation(group, request->member_id);
    if (invitation != NULL && bytes_is_null(request->group_instance_id)) {
        classic_drop_invitation(group, invitation);
        return join_as_new(step, group, call, request->member_id);
    }
    error = member_identify(group, request->member_id, request->group_instance_id, &member);
    return error != KAFKA_NONE ? error : join_again(step, group, member, call);
}

static enum kafka_error check_member(const struct group *group, struct bytes id,
                                     struct bytes instance_id, int32_t generation,
                                     struct member **out) {
    enum kafka_error error = member_identify(group, id, instance_id, out);
    if (error != KAFKA_NONE) return error;
    if (!member_is_classic(*out)) return KAFKA_UNKNOWN_MEMBER_ID;
    int32_t current = group->type == GROUP_CONSUMER ? (*out)->epoch : group->classic.generation;
    return generation == current ? KAFKA_NONE : KAFKA_ILLEGAL_GENERATION;
}

static enum kafka_error take_assignments(struct step *step, struct group *group,
                                         const struct sync_group_request *request) {
    size_t total = 0;
    ARRAY_EACH(each, &request->assignments) total += each->assignment.size;
    size_t most = GROUP_BYTES_MAX;
    if (!shard_has_room(step->shard, ROOM_TO_GROW)) {
        most = 0;
        MAP_EACH(member, group->members) most += member->assignment.size;
    }
    if (total > most) {
        logger_warn("group %s refuses assignments of %zu bytes; it has room for %zu",
                    QUOTED(group->id), total, most);
        classic_prepare(step, group, "the assignments are too large");
        return KAFKA_UNKNOWN_SERVER_ERROR;
    }
    MAP_EACH(member, group->members) bytes_free(&member->assignment);
    ARRAY_EACH(each, &request->assignments) {
        struct member *member = member_find(group, each->member_id);
        if (member != NULL) bytes_assign(&member->assignment, each->assignment);
    }
    classic_stabilize(step, group);
    return KAFKA_NONE;
}

static bool differs(struct bytes given, struct bytes actual) {
    return !bytes_is_null(given) && !bytes_equal(given, actual);
}

enum kafka_error classic_sync(struct step *step, struct group *group, struct group_call *call) {
    const struct sync_group_request *request = call->request;
    if (call->version >= NAMED_PROTOCOL_VERSION &&
        (bytes_is_null(request->protocol_type) || bytes_is_null(request->protocol_name))) {
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    }
    if (call->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    struct member *member = NULL;
    enum kafka_error error = check_member(group, request->member_id, request->group_instance_id,
                                          request->generation_id, &member);
    if (error != KAFKA_NONE) return error;
    bool is_bridged = group->type == GROUP_CONSUMER;
    const struct classic_group *classic = &group->classic;
    struct bytes type = is_bridged ? CONSUMER_PROTOCOL_TYPE : classic->protocol_type;
    struct bytes protocol = is_bridged ? member->protocols.items[0].name : classic->protocol;
    if (differs(request->protocol_type, type) || differs(request->protocol_name, protocol)) {
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    }
    if (is_bridged) return bridge_sync(step, group, member, call);
    if (classic->state == CLASSIC_PREPARING) return KAFKA_REBALANCE_IN_PROGRESS;

    member->owes_sync = false;
    member_touch(step, group, member);
    if (classic->state == CLASSIC_COMPLETING && member != classic->leader) {
        hold(step, group, member, call);
        return KAFKA_NONE;
    }
    if (classic->state == CLASSIC_COMPLETING) error = take_assignments(step, group, request);
    if (error == KAFKA_NONE) classic_fill_sync(group, member, call);
    return error;
}

enum kafka_error classic_heartbeat(struct step *step, struct group *group,
                                   struct group_call *call) {
    const struct heartbeat_request *request = call->request;
    if (call->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    struct member *member = NULL;
    enum kafka_error error = check_member(group, request->member_id, request->group_instance_id,
                                          request->generation_id, &member);
    if (error != KAFKA_NONE) return error;
    member_touch(step, group, member);
    if (group->type == GROUP_CONSUMER) return bridge_heartbeat(step, group, member);
    if (group->classic.state == CLASSIC_PREPARING) return KAFKA_REBALANCE_IN_PROGRESS;
    call->wait = GROUP_WAIT_NOTHING; /* It shows only what the member has been told. */
    return KAFKA_NONE;
}

static enum kafka_error leave_one(struct step *step, struct group *group,
                                  const struct leave_group_request_member *leaver,
                                  bool *has_lost_member) {
    struct invitation *invitation = classic_find_invitation(group, leaver->member_id);
    if (invitation != NULL) {
        classic_drop_invitation(group, invitation);
        return KAFKA_NONE;
    }
    /* An operator names only the instance. */
    struct member *member = member_find_instance(group, leaver->group_instance_id);
    if (member == NULL || leaver->member_id.size > 0) {
        enum kafka_error error =
            member_identify(group, leaver->member_id, leaver->group_instance_id, &member);
        if (error != KAFKA_NONE) return error;
    }
    if (group->type == GROUP_CONSUMER) {
        consumer_evict(step, group, member);
    } else {
        classic_evict(step, group, member);
    }
    *has_lost_member = true;
    return KAFKA_NONE;
}

enum kafka_error classic_leave(struct step *step, struct group *group, struct group_call *call) {
    const struct leave_group_request *request = call->request;
    struct leave_group_response *response = call->response;
    if (call->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    bool has_lost_member = false;
    response->members.items =
        leave_group_response_member_array(call->arena, request->members.count);
    ARRAY_EACH(leaver, &request->members) {
        response->members.items[response->members.count++] = (struct leave_group_response_member){
            .member_id = leaver->member_id,
            .group_instance_id = leaver->group_instance_id,
            .error_code = (int16_t)leave_one(step, group, leaver, &has_lost_member),
        };
    }
    if (group == NULL) return KAFKA_NONE;
    if (group->type == GROUP_CONSUMER) {
        if (has_lost_member) consumer_after_evictions(step, group);
        return KAFKA_NONE;
    }
    if (has_lost_member) classic_prepare(step, group, "a member left");
    classic_try_complete(step, group);
    return KAFKA_NONE;
}
