/* The calls that commit, fetch and delete a group's offsets. See offsets.h. */
#include "group/memory.h"
#include "group/offsets.h"
#include "group/records.h"

enum {
    MEMBER_EPOCH_VERSION = 9,     /* Of OffsetCommit. */
    TXN_MEMBER_EPOCH_VERSION = 6, /* Of TxnOffsetCommit. */
    TOPIC_ID_VERSION = 10,        /* Of OffsetCommit and OffsetFetch. */
    TXN_TOPIC_ID_VERSION = 6,
    OFFSET_RECORD_BYTES = 80, /* Apart from its strings, at most. */
    REPEATED_METADATA_BYTES_MAX = MIB,
};

/* A request names a topic by its id from some version on, and by its name before that. */
static enum kafka_error find_topic(struct step *step, bool has_id, struct bytes name,
                                   struct uuid id, struct topic_facts *out) {
    struct topic_directory *directory = step->shard->directory;
    *out = (struct topic_facts){0};
    if (has_id && !directory->find_id(directory, id, &step->scratch, out)) {
        return KAFKA_UNKNOWN_TOPIC_ID;
    }
    if (!screen_permits(step->event->call->screen, has_id ? out->name : name)) {
        *out = (struct topic_facts){0};
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    }
    if (has_id) return KAFKA_NONE;
    return directory->find(directory, name, out) ? KAFKA_NONE : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

static bool has_partition(const struct topic_facts *topic, int32_t index) {
    return index >= 0 && index < topic->partition_count;
}

struct commit {
    struct group_call *call;
    const struct offset_commit_request *request;
    struct offset_commit_response *response;
    bool is_transactional;
    struct topic_facts *topics; /* One for each of the request's. */
    size_t known_count;         /* Of partitions that exist. */
    bool has_storable;          /* One of those has metadata within the limit. */
    size_t record_bytes;
    size_t metadata_bytes_max;
};

/* Shapes the response, with the errors that do not depend on the group. */
static void resolve_commit(struct step *step, struct commit *commit) {
    const struct offset_commit_request *request = commit->request;
    struct arena *arena = commit->call->arena;
    bool has_ids = commit->call->version >=
                   (commit->is_transactional ? TXN_TOPIC_ID_VERSION : TOPIC_ID_VERSION);
    commit->metadata_bytes_max = (size_t)step->shard->config->offset_metadata_bytes_max;
    commit->topics = ARENA_ARRAY(arena, struct topic_facts, request->topics.count);
    commit->response->topics.items =
        offset_commit_response_topic_array(arena, request->topics.count);
    commit->response->topics.count = request->topics.count;
    for (size_t i = 0; i < request->topics.count; i++) {
        const struct offset_commit_request_topic *asked = &request->topics.items[i];
        struct offset_commit_response_topic *answer = &commit->response->topics.items[i];
        struct topic_facts *topic = &commit->topics[i];
        enum kafka_error error = find_topic(step, has_ids, asked->name, asked->topic_id, topic);
        if (error == KAFKA_NONE) error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        answer->name = asked->name;
        answer->topic_id = asked->topic_id;
        answer->partitions.items =
            offset_commit_response_partition_array(arena, asked->partitions.count);
        ARRAY_EACH(partition, &asked->partitions) {
            bool exists = has_partition(topic, partition->partition_index);
            answer->partitions.items[answer->partitions.count++] =
                (struct offset_commit_response_partition){partition->partition_index,
                                                          (int16_t)(exists ? KAFKA_NONE : error)};
            if (!exists) continue;
            commit->known_count++;
            commit->has_storable |=
                partition->committed_metadata.size <= commit->metadata_bytes_max;
            commit->record_bytes += OFFSET_RECORD_BYTES + commit->call->group_id.size +
                                    topic->name.size + partition->committed_metadata.size;
        }
    }
}

static bool names_no_member(const struct offset_commit_request *request) {
    return request->generation_id_or_member_epoch < 0 && request->member_id.size == 0 &&
           bytes_is_null(request->group_instance_id);
}

static bool knows_member_epochs(const struct commit *commit) {
    return commit->call->version >=
           (commit->is_transactional ? TXN_MEMBER_EPOCH_VERSION : MEMBER_EPOCH_VERSION);
}

static enum kafka_error check_classic_committer(struct step *step, struct group *group,
                                                const struct commit *commit) {
    const struct offset_commit_request *request = commit->request;
    struct member *member = NULL;
    enum kafka_error error =
        member_identify(group, request->member_id, request->group_instance_id, &member);
    if (error != KAFKA_NONE) return error;
    if (request->generation_id_or_member_epoch != group->classic.generation) {
        return KAFKA_ILLEGAL_GENERATION;
    }
    if (commit->is_transactional) return KAFKA_NONE;
    if (group->classic.state == CLASSIC_COMPLETING) return KAFKA_REBALANCE_IN_PROGRESS;
    member_touch(step, group, member);
    return KAFKA_NONE;
}

/* Whether the member has held every partition that would be stored since the epoch that it
 * names. */
static bool has_held_since(const struct member *member, const struct commit *commit) {
    const struct offset_commit_request *request = commit->request;
    for (size_t i = 0; i < request->topics.count; i++) {
        ARRAY_EACH(partition, &request->topics.items[i].partitions) {
            if (!has_partition(&commit->topics[i], partition->partition_index)) continue;
            if (partition->committed_metadata.size > commit->metadata_bytes_max) continue;
            struct partition_key wanted = {commit->topics[i].id, partition->partition_index};
            const struct partition_key *held = partition_set_find(&member->assigned, &wanted);
            if (held == NULL) held = partition_set_find(&member->revoking, &wanted);
            if (held == NULL || held->epoch > request->generation_id_or_member_epoch) return false;
        }
    }
    return true;
}

static enum kafka_error check_consumer_committer(const struct group *group,
                                                 const struct commit *commit) {
    int32_t epoch = commit->request->generation_id_or_member_epoch;
    const struct member *member = member_find(group, commit->request->member_id);
    if (member == NULL) return KAFKA_UNKNOWN_MEMBER_ID;
    if (member_is_classic(member)) {
        return epoch == member->epoch ? KAFKA_NONE : KAFKA_ILLEGAL_GENERATION;
    }
    if (!commit->is_transactional && !knows_member_epochs(commit)) return KAFKA_UNSUPPORTED_VERSION;
    if (epoch == member->epoch || (epoch < member->epoch && has_held_since(member, commit))) {
        return KAFKA_NONE;
    }
    return knows_member_epochs(commit) ? KAFKA_STALE_MEMBER_EPOCH : KAFKA_ILLEGAL_GENERATION;
}

static enum kafka_error check_committer(struct step *step, struct group *group,
                                        const struct commit *commit) {
    bool has_generation = commit->request->generation_id_or_member_epoch >= 0;
    if (!has_generation && (group == NULL || group_is_empty(group))) return KAFKA_NONE;
    if (group == NULL) {
        return knows_member_epochs(commit) ? KAFKA_GROUP_ID_NOT_FOUND : KAFKA_ILLEGAL_GENERATION;
    }
    if (names_no_member(commit->request)) {
        return commit->is_transactional ? KAFKA_NONE : KAFKA_UNKNOWN_MEMBER_ID;
    }
    return group->type == GROUP_CLASSIC ? check_classic_committer(step, group, commit)
                                        : check_consumer_committer(group, commit);
}

static bool takes_more_memory(const struct group *group, const struct commit *commit,
                              const struct topic_facts *topic,
                              const struct offset_commit_request_partition *partition) {
    const struct offset *old =
        offset_table_find(&group->offsets, topic->name, partition->partition_index);
    return commit->is_transactional || old == NULL ||
           partition->committed_metadata.size > old->metadata.size;
}

static enum kafka_error commit_one(struct step *step, struct group *group,
                                   const struct commit *commit, const struct topic_facts *topic,
                                   const struct offset_commit_request_partition *partition) {
    struct shard *shard = step->shard;
    if (partition->committed_metadata.size > commit->metadata_bytes_max) {
        return KAFKA_OFFSET_METADATA_TOO_LARGE;
    }
    if (!shard_has_room(shard, ROOM_TO_GROW) &&
        takes_more_memory(group, commit, topic, partition)) {
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    }
    struct offset offset = {
        .partition = partition->partition_index,
        .leader_epoch = partition->committed_leader_epoch,
        .offset = partition->committed_offset,
        .commit_wall_ms = step->wall_ms,
        .expiry_wall_ms = -1,
        .topic_id = topic->id,
        .metadata = partition->committed_metadata,
    };
    int64_t retention_ms = commit->request->retention_time_ms;
    if (retention_ms >= 0) {
        offset.expiry_wall_ms = step->wall_ms + MIN(retention_ms, INT64_MAX - step->wall_ms);
    }
    records_put_offset(step, group, topic->name, &offset);
    if (commit->is_transactional) {
        offsets_put_pending(shard, group, commit->call->producer.id, topic->name, offset);
    } else {
        offsets_put(shard, group, topic->name, offset);
    }
    shard->stats.commit_total++;
    return KAFKA_NONE;
}

enum kafka_error offsets_commit(struct step *step, struct group *group, struct group_call *call) {
    struct commit commit = {
        .call = call,
        .request = call->request,
        .response = call->response,
        .is_transactional = call->kind == GROUP_CALL_TXN_OFFSET_COMMIT,
    };
    resolve_commit(step, &commit);
    if (commit.known_count == 0) return KAFKA_NONE;
    enum kafka_error error = check_committer(step, group, &commit);
    if (error == KAFKA_NONE && commit.record_bytes > GROUP_BYTES_MAX) {
        error = KAFKA_INVALID_COMMIT_OFFSET_SIZE;
    }
    if (error == KAFKA_NONE && group == NULL && (commit.has_storable || commit.is_transactional)) {
        group = group_create(step, call);
        error = call->error;
    }
    if (commit.is_transactional) step->producer = &call->producer;
    for (size_t i = 0; i < commit.request->topics.count; i++) {
        const struct offset_commit_request_topic *asked = &commit.request->topics.items[i];
        for (size_t j = 0; j < asked->partitions.count; j++) {
            int16_t *answer = &commit.response->topics.items[i].partitions.items[j].error_code;
            if (*answer != KAFKA_NONE) continue;
            *answer =
                (int16_t)(error != KAFKA_NONE ? error
                                              : commit_one(step, group, &commit, &commit.topics[i],
                                                           &asked->partitions.items[j]));
        }
    }
    return error;
}

static struct offset_fetch_response_group_partition fetch_one(const struct group *group,
                                                              const struct group_call *call,
                                                              const struct topic_facts *topic,
                                                              int32_t index) {
    struct offset_fetch_response_group_partition out = {.partition_index = index,
                                                        .committed_offset = -1,
                                                        .committed_leader_epoch = -1,
                                                        .metadata = bytes_of("")};
    if (group == NULL || !has_partition(topic, index)) return out;
    if (call->requires_stable && offsets_are_pending(group, topic, index)) {
        out.error_code = KAFKA_UNSTABLE_OFFSET_COMMIT;
        return out;
    }
    const struct offset *offset = offset_table_find(&group->offsets, topic->name, index);
    if (!offset_is_of(offset, topic)) return out;
    out.committed_offset = offset->offset;
    out.committed_leader_epoch = offset->leader_epoch;
    if (offset->metadata.size > 0) out.metadata = arena_copy(call->arena, offset->metadata);
    return out;
}

static void fetch_all(struct step *step, const struct group *group, struct group_call *call) {
    struct topic_directory *directory = step->shard->directory;
    struct offset_fetch_response_group *response = call->response;
    response->topics.items =
        offset_fetch_response_group_topic_array(call->arena, group->offsets.count);
    ARRAY_EACH(offsets, &group->offsets) {
        struct topic_facts topic;
        if (!screen_shows(call->screen, offsets->name)) continue;
        if (!directory->find(directory, offsets->name, &topic)) continue;
        struct offset_fetch_response_group_topic answer = {
            .name = arena_copy(call->arena, topic.name),
            .topic_id = topic.id,
            .partitions = {
                offset_fetch_response_group_partition_array(call->arena, offsets->count)}};
        ARRAY_EACH(offset, offsets) {
            if (!offset_is_of(offset, &topic)) continue;
            answer.partitions.items[answer.partitions.count++] =
                fetch_one(group, call, &topic, offset->partition);
        }
        if (answer.partitions.count > 0) response->topics.items[response->topics.count++] = answer;
    }
}

static enum kafka_error check_fetcher(const struct group *group,
                                      const struct offset_fetch_request_group *request) {
    if (group == NULL || group->type == GROUP_CLASSIC) return KAFKA_NONE;
    if (bytes_is_null(request->member_id) && request->member_epoch < 0) return KAFKA_NONE;
    const struct member *member = member_find(group, request->member_id);
    if (member == NULL) return KAFKA_UNKNOWN_MEMBER_ID;
    if (member->epoch == request->member_epoch) return KAFKA_NONE;
    return member_is_classic(member) ? KAFKA_ILLEGAL_GENERATION : KAFKA_STALE_MEMBER_EPOCH;
}

enum kafka_error offsets_fetch(struct step *step, struct group *group, struct group_call *call) {
    const struct offset_fetch_request_group *request = call->request;
    struct offset_fetch_response_group *response = call->response;
    enum kafka_error error = check_fetcher(group, request);
    if (error != KAFKA_NONE) return error;
    if (request->topics.is_null) {
        if (group != NULL) fetch_all(step, group, call);
        return KAFKA_NONE;
    }
    response->topics.items =
        offset_fetch_response_group_topic_array(call->arena, request->topics.count);
    size_t metadata_bytes = 0;
    ARRAY_EACH(asked, &request->topics) {
        struct topic_facts topic;
        error = find_topic(step, call->version >= TOPIC_ID_VERSION, asked->name, asked->topic_id,
                           &topic);
        struct offset_fetch_response_group_topic answer = {
            .name = asked->name,
            .topic_id = asked->topic_id,
            .partitions = {offset_fetch_response_group_partition_array(
                call->arena, asked->partition_indexes.count)}};
        ARRAY_EACH(index, &asked->partition_indexes) {
            /* Repeats of one partition could make a small request a huge reply. */
            if (group != NULL &&
                metadata_bytes > group->offsets.size_bytes + REPEATED_METADATA_BYTES_MAX) {
                response->topics.count = 0;
                return KAFKA_INVALID_REQUEST;
            }
            struct offset_fetch_response_group_partition partition =
                fetch_one(group, call, &topic, *index);
            if (error == KAFKA_UNKNOWN_TOPIC_ID || error == KAFKA_TOPIC_AUTHORIZATION_FAILED) {
                partition.error_code = (int16_t)error;
            }
            metadata_bytes += partition.metadata.size;
            answer.partitions.items[answer.partitions.count++] = partition;
        }
        response->topics.items[response->topics.count++] = answer;
    }
    return KAFKA_NONE;
}

static enum kafka_error delete_one(struct step *step, struct group *group,
                                   const struct interests *interests,
                                   const struct topic_facts *topic, int32_t index) {
    if (!has_partition(topic, index)) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (interests_include(interests, topic->name)) return KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
    if (offset_table_find(&group->offsets, topic->name, index) != NULL ||
        offsets_are_pending(group, topic, index)) {
        offsets_delete(step, group, topic->name, index);
    }
    return KAFKA_NONE;
}

enum kafka_error offsets_delete_listed(struct step *step, struct group *group,
                                       struct group_call *call) {
    const struct offset_delete_request *request = call->request;
    struct offset_delete_response *response = call->response;
    if (call->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    if (group == NULL) return KAFKA_GROUP_ID_NOT_FOUND;
    if (group->type == GROUP_CLASSIC && !group_is_empty(group) &&
        !bytes_equal(group->classic.protocol_type, CONSUMER_PROTOCOL_TYPE)) {
        return KAFKA_NON_EMPTY_GROUP;
    }
    AUTO(interests) interests = offsets_interests(step, group);
    response->topics.items = offset_delete_response_topic_array(call->arena, request->topics.count);
    ARRAY_EACH(asked, &request->topics) {
        struct topic_facts topic;
        enum kafka_error refusal = find_topic(step, false, asked->name, (struct uuid){{0}}, &topic);
        struct offset_delete_response_topic answer = {
            .name = asked->name,
            .partitions = {
                offset_delete_response_partition_array(call->arena, asked->partitions.count)}};
        ARRAY_EACH(partition, &asked->partitions) {
            int32_t index = partition->partition_index;
            enum kafka_error error = refusal ?: delete_one(step, group, &interests, &topic, index);
            answer.partitions.items[answer.partitions.count++] =
                (struct offset_delete_response_partition){index, (int16_t)error};
        }
        response->topics.items[response->topics.count++] = answer;
    }
    return KAFKA_NONE;
}
