#include "group/memory.h"

bool shard_has_room(const struct shard *shard, enum room room) {
    const struct group_memory *memory = shard->config->memory;
    if (memory == NULL) return true;
    int64_t kept_bytes = room == ROOM_TO_ADD ? memory->limit_bytes / 10 : 0;
    return memory->used_bytes < memory->limit_bytes - kept_bytes;
}

static void recount(struct shard *shard, size_t *counted_bytes, size_t bytes) {
    struct group_memory *memory = shard->config->memory;
    if (memory == NULL || bytes == *counted_bytes) return;
    memory->used_bytes += (int64_t)bytes - (int64_t)*counted_bytes;
    *counted_bytes = bytes;
}

void group_count_members(struct shard *shard, struct group *group) {
    size_t bytes = 0;
    size_t topic_count = 0;
    size_t partition_count = group->consumer.owned.count;
    MAP_EACH(member, group->members) {
        bytes += sizeof *member + member_bytes(member) + member->assignment.size;
        topic_count += member->topics.count + member->screened.topics.count;
        partition_count += member->target.count + member->assigned.count + member->revoking.count;
    }
    MAP_EACH(invitation, group->classic.invitations) {
        bytes += sizeof *invitation + invitation->id.size;
    }
    ARRAY_EACH(matches, &group->consumer.matches) {
        bytes += matches->regex.size;
        topic_count += matches->topics.count;
    }
    bytes += group->classic.protocol_type.size + group->classic.protocol.size +
             topic_count * sizeof(struct topic_facts) +
             partition_count * sizeof(struct partition_key);
    recount(shard, &group->counted_member_bytes, bytes);
}

void group_count_offsets(struct shard *shard, struct group *group) {
    size_t bytes = sizeof *group + group->id.size + group->offsets.size_bytes;
    LIST_EACH(link, &group->pendings) {
        const struct pending *pending = CONTAINER_OF(link, struct pending, group_link);
        bytes += sizeof *pending + pending->offsets.size_bytes;
    }
    recount(shard, &group->counted_offset_bytes, bytes);
}

void group_uncount(struct shard *shard, struct group *group) {
    recount(shard, &group->counted_member_bytes, 0);
    recount(shard, &group->counted_offset_bytes, 0);
}
