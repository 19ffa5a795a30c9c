#include "group/group.h"

#include "group/memory.h"

#include <stdarg.h>
#include <stdio.h>

void step_answer(struct step *step, struct group_call *call, enum kafka_error error) {
    if (call->held_at != NULL) *call->held_at = NULL;
    call->held_at = NULL;
    call->error = error;
    list_append(&step->out->answered, &call->link);
}

enum kafka_error call_refuse(struct group_call *call, enum kafka_error error, const char *format,
                             ...) {
    char text[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    call->message = arena_format(call->arena, "%s", text);
    call->error = error;
    return error;
}

/* uthash compares keys with memcmp, which must not get NULL. */
static const void *key_of(struct bytes id) {
    return id.data != NULL ? (const void *)id.data : "";
}

static struct bytes copy_key(struct bytes id) {
    return bytes_copy(bytes_at(key_of(id), id.size));
}

struct group *group_find(const struct shard *shard, struct bytes id) {
    struct group *group = NULL;
    HASH_FIND(hh, shard->groups, key_of(id), id.size, group);
    return group;
}

struct group *group_add(struct shard *shard, struct bytes id) {
    struct group *group = MEM_NEW(struct group);
    group->id = copy_key(id);
    HASH_ADD_KEYPTR(hh, shard->groups, group->id.data, group->id.size, group);
    shard->stats.group_count++;
    if (shard->config->memory != NULL) shard->config->memory->group_count++;
    return group;
}

struct group *group_create(struct step *step, struct group_call *call) {
    struct shard *shard = step->shard;
    const struct group_memory *memory = shard->config->memory;
    size_t count = memory != NULL ? memory->group_count : shard->stats.group_count;
    if (count >= shard->config->group_count_max || !shard_has_room(shard, ROOM_TO_ADD)) {
        call_refuse(call, KAFKA_GROUP_MAX_SIZE_REACHED,
                    "The broker holds too many groups: see max.groups and group.memory.bytes.");
        return NULL;
    }
    shard->sweep_ms = MIN(shard->sweep_ms, step->now_ms + shard->config->sweep_interval_ms);
    return group_add(shard, call->group_id);
}

void group_clear_classic(struct group *group) {
    struct classic_group *classic = &group->classic;
    struct invitation *first = classic->invitations;
    HASH_CLEAR(hh, classic->invitations);
    MAP_EACH(invitation, first) {
        bytes_free(&invitation->id);
        mem_free(invitation);
    }
    bytes_free(&classic->protocol_type);
    bytes_free(&classic->protocol);
    *classic = (struct classic_group){0};
}

void group_forget_matches(struct group *group) {
    ARRAY_EACH(matches, &group->consumer.matches) {
        bytes_free(&matches->regex);
        ARRAY_DEINIT(&matches->topics);
    }
    group->consumer.matches.count = 0;
}

void group_clear_consumer(struct group *group) {
    struct consumer_group *consumer = &group->consumer;
    group_forget_matches(group);
    ARRAY_DEINIT(&consumer->matches);
    ARRAY_DEINIT(&consumer->owned);
    *consumer = (struct consumer_group){0};
}

void group_reset(struct shard *shard, struct group *group, enum group_type type) {
    while (group->members != NULL) member_remove(shard, group, group->members);
    group_clear_classic(group);
    group_clear_consumer(group);
    group->type = type;
}

void group_remove(struct shard *shard, struct group *group) {
    CHECK(group->pendings.count == 0 && shard->groups != NULL);
    group_reset(shard, group, GROUP_CLASSIC);
    if (group->timer_link.is_listed) list_remove(&shard->timers, &group->timer_link);
    HASH_DEL(shard->groups, group);
    group_uncount(shard, group);
    shard->stats.group_count--;
    if (shard->config->memory != NULL) shard->config->memory->group_count--;
    shard->stats.offset_count -= group->offsets.offset_count;
    if (shard->groups == NULL) shard->sweep_ms = GROUP_NEVER;
    offset_table_deinit(&group->offsets);
    bytes_free(&group->id);
    mem_free(group);
}

/* A later time changes nothing, so a heartbeat never touches the list. A timer that comes early
 * finds nothing to do, and asks again. */
void group_wake_by(struct shard *shard, struct group *group, int64_t due_ms) {
    if (group->timer_link.is_listed) {
        if (group->due_ms <= due_ms) return;
        list_remove(&shard->timers, &group->timer_link);
    }
    group->due_ms = due_ms;
    struct link *next = NULL;
    for (struct link *link = shard->timers.last; link != NULL; link = link->previous) {
        if (CONTAINER_OF(link, struct group, timer_link)->due_ms <= due_ms) break;
        next = link;
    }
    list_insert(&shard->timers, &group->timer_link, next);
}

size_t member_bytes(const struct member *member) {
    size_t size = member->id.size + member->instance_id.size + member->client_id.size +
                  member->rack_id.size + member->regex.size;
    ARRAY_EACH(each, &member->protocols) size += each->name.size + each->metadata.size;
    ARRAY_EACH(name, &member->topic_names) size += sizeof *name + name->size;
    return size;
}

enum kafka_error group_check_room(const struct shard *shard, const struct group *group,
                                  const struct member *member, size_t new_bytes) {
    if (new_bytes > GROUP_MEMBER_BYTES_MAX) return KAFKA_INVALID_REQUEST;
    if (group == NULL) return KAFKA_NONE;
    if (member != NULL && new_bytes <= member_bytes(member)) return KAFKA_NONE;
    if (!shard_has_room(shard, member == NULL ? ROOM_TO_ADD : ROOM_TO_GROW)) {
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    }
    size_t total = new_bytes;
    MAP_EACH(each, group->members) {
        /* In a consumer group, the key of each member's record repeats the group's id. */
        if (each != member) total += group->id.size + member_bytes(each);
    }
    MAP_EACH(invitation, group->classic.invitations) total += invitation->id.size;
    return total > GROUP_BYTES_MAX ? KAFKA_GROUP_MAX_SIZE_REACHED : KAFKA_NONE;
}

struct member *member_find(const struct group *group, struct bytes id) {
    struct member *member = NULL;
    if (group != NULL) HASH_FIND(hh, group->members, key_of(id), id.size, member);
    return member;
}

struct member *member_find_instance(const struct group *group, struct bytes instance_id) {
    struct member *member = NULL;
    if (group == NULL || bytes_is_null(instance_id)) return NULL;
    HASH_FIND(instance_hh, group->instances, instance_id.data, instance_id.size, member);
    return member;
}

struct member *member_add(struct shard *shard, struct group *group, struct bytes id) {
    struct member *member = MEM_NEW(struct member);
    member->id = copy_key(id);
    member->assignor = ASSIGNOR_UNSET;
    HASH_ADD_KEYPTR(hh, group->members, member->id.data, member->id.size, member);
    shard->stats.member_count++;
    return member;
}

void member_clear_consumer(struct member *member) {
    bytes_free(&member->rack_id);
    bytes_free(&member->regex);
    names_free(&member->topic_names);
    ARRAY_DEINIT(&member->topics);
    ARRAY_DEINIT(&member->screened.topics);
    member->screened.is_known = false;
    ARRAY_DEINIT(&member->target);
    ARRAY_DEINIT(&member->assigned);
    ARRAY_DEINIT(&member->revoking);
    member->deadline_ms = 0;
}

void member_remove(struct shard *shard, struct group *group, struct member *member) {
    CHECK(member->held == NULL && group->members != NULL);
    if (group->classic.leader == member) group->classic.leader = NULL;
    member_set_instance(group, member, bytes_of(NULL));
    HASH_DEL(group->members, member);
    shard->stats.member_count--;
    member_set_protocols(member, (struct protocols){0});
    member_clear_consumer(member);
    bytes_free(&member->id);
    bytes_free(&member->client_id);
    bytes_free(&member->client_host);
    bytes_free(&member->assignment);
    mem_free(member);
}

void member_rename(struct group *group, struct member *member, struct bytes id) {
    HASH_DEL(group->members, member);
    bytes_assign(&member->id, id);
    HASH_ADD_KEYPTR(hh, group->members, member->id.data, member->id.size, member);
}

void member_set_instance(struct group *group, struct member *member, struct bytes instance_id) {
    if (!bytes_is_null(member->instance_id)) HASH_DELETE(instance_hh, group->instances, member);
    bytes_assign(&member->instance_id, instance_id);
    if (bytes_is_null(instance_id)) return;
    HASH_ADD_KEYPTR(instance_hh, group->instances, member->instance_id.data, instance_id.size,
                    member);
}

void member_set_protocols(struct member *member, struct protocols protocols) {
    struct protocols copy = {.count = protocols.count};
    if (copy.count > 0) copy.items = mem_alloc_array(copy.count, sizeof *copy.items);
    for (size_t i = 0; i < copy.count; i++) {
        copy.items[i].name = copy_key(protocols.items[i].name);
        copy.items[i].metadata = copy_key(protocols.items[i].metadata);
    }
    ARRAY_EACH(protocol, &member->protocols) {
        bytes_free(&protocol->name);
        bytes_free(&protocol->metadata);
    }
    mem_free(member->protocols.items);
    member->protocols = copy;
}

enum kafka_error member_identify(const struct group *group, struct bytes id,
                                 struct bytes instance_id, struct member **out) {
    *out = bytes_is_null(instance_id) ? member_find(group, id)
                                      : member_find_instance(group, instance_id);
    if (*out == NULL) return KAFKA_UNKNOWN_MEMBER_ID;
    return bytes_equal((*out)->id, id) ? KAFKA_NONE : KAFKA_FENCED_INSTANCE_ID;
}

void member_touch(struct step *step, struct group *group, struct member *member) {
    int32_t timeout_ms = member_is_classic(member)
                             ? member->session_timeout_ms
                             : step->shard->config->consumer_session_timeout_ms;
    member->expires_ms = step->now_ms + timeout_ms;
    group_wake_by(step->shard, group, member->expires_ms);
}

struct bytes member_metadata(const struct member *member, struct bytes protocol) {
    ARRAY_EACH(each, &member->protocols) {
        if (bytes_equal(each->name, protocol)) return each->metadata;
    }
    return bytes_of(NULL);
}

static bool all_have_protocol(const struct group *group, struct bytes protocol) {
    MAP_EACH(member, group->members) {
        if (member_is_classic(member) && bytes_is_null(member_metadata(member, protocol))) {
            return false;
        }
    }
    return true;
}

struct bytes group_common_protocol(const struct group *group, struct protocols protocols) {
    ARRAY_EACH(protocol, &protocols) {
        if (all_have_protocol(group, protocol->name)) return protocol->name;
    }
    return bytes_of(NULL);
}

bool protocols_equal(struct protocols a, struct protocols b) {
    if (a.count != b.count) return false;
    for (size_t i = 0; i < a.count; i++) {
        if (!bytes_equal(a.items[i].name, b.items[i].name)) return false;
        if (!bytes_equal(a.items[i].metadata, b.items[i].metadata)) return false;
    }
    return true;
}
