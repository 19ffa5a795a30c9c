#include "cluster/coordinators.h"

#include "group/coordinator.h"
#include "partition/partition.h"
#include "txn/txn_record.h"

enum { PATIENCE_MS = 8000, RETRY_US = 50000 };

/* The same call to each broker that may have coordinators. */
struct poll {
    struct arena arena;
    struct peer_call *items;
    size_t count;
};

static void poll_cleanup(struct poll *poll) {
    arena_deinit(&poll->arena);
}

static bool poll_all(struct coordinators *coordinators, enum peer_kind kind, const void *request,
                     size_t reply_bytes, struct poll *out, struct error *err) {
    struct nodes nodes = layout_nodes(&coordinators->peers->session->layout, &out->arena);
    out->items = ARENA_ARRAY(&out->arena, struct peer_call, nodes.count);
    ARRAY_EACH(node, &nodes) {
        if (node->standing == STANDING_SEALED || node->standing == STANDING_STARTING) continue;
        out->items[out->count++] = (struct peer_call){kind, node->session, request,
                                                      arena_alloc(&out->arena, 1, reply_bytes)};
    }
    return peers_call_all(coordinators->peers, out->items, out->count, &out->arena, err);
}

/* After a failure: whether to try again. */
static bool pause_to_retry(struct coordinators *coordinators, int64_t end_ms) {
    struct clock *clock = coordinators->peers->session->host.clock;
    if (peers_are_interrupted(coordinators->peers) || clock_now_ms(clock) >= end_ms) return false;
    clock_sleep_us(clock, RETRY_US);
    return true;
}

static int64_t choose_end_ms(struct coordinators *coordinators) {
    return clock_now_ms(coordinators->peers->session->host.clock) + PATIENCE_MS;
}

static bool fail_moving(struct error *err) {
    return error_set(err, ERR_UNAVAILABLE, "a group coordinator is moving");
}

static struct peer_offsets_topic pack_offsets(struct topic_facts topic,
                                              const struct saved_offset *items, size_t count,
                                              struct arena *arena) {
    struct peer_offsets_topic out = {arena_copy(arena, topic.name),
                                     topic.id,
                                     topic.partition_count,
                                     {peer_offsets_offset_array(arena, count), count}};
    for (size_t i = 0; i < count; i++) {
        out.offsets.items[i] = (struct peer_offsets_offset){
            arena_copy(arena, items[i].group_id), items[i].partition, items[i].leader_epoch,
            items[i].offset, arena_copy(arena, items[i].metadata)};
    }
    return out;
}

static void unpack_offsets(const struct peer_offsets_topic *topic, struct arena *arena,
                           struct saved_offsets *out) {
    ARRAY_EACH(each, &topic->offsets) {
        *ARRAY_PUSH(out) = (struct saved_offset){arena_copy(arena, each->group_id), each->partition,
                                                 each->leader_epoch, each->offset,
                                                 arena_copy(arena, each->metadata)};
    }
}

static void serve_save(struct peer_visit *visit) {
    struct coordinators *coordinators = visit->context;
    const struct peer_offsets *request = visit->request;
    struct peer_offsets *reply = visit->reply;
    AUTO(snapshot) *snapshot = snapshot_new(SNAPSHOT_MANUAL, 0);
    ARRAY_EACH(asked, &request->topics) {
        struct topic shape = {(const char *)arena_copy(&visit->arena, asked->name).data, asked->id,
                              .partition_count = MAX(asked->partition_count, 0)};
        ARRAY_PUSH(&snapshot->topics)->topic = topic_new_like(&shape);
    }
    int32_t count =
        groups_is_ready(coordinators->groups) ? groups_partition_count(coordinators->groups) : 0;
    reply->shards.items = ARENA_ARRAY(&visit->arena, int32_t, (size_t)count);
    for (int32_t i = 0; i < count; i++) {
        if (groups_save_offsets_in(coordinators->groups, i, snapshot)) {
            reply->shards.items[reply->shards.count++] = i;
        }
    }
    reply->topics.items = peer_offsets_topic_array(&visit->arena, snapshot->topics.count);
    ARRAY_EACH(saved, &snapshot->topics) {
        reply->topics.items[reply->topics.count++] =
            pack_offsets((struct topic_facts){BYTES_LITERAL("")}, saved->offsets.items,
                         saved->offsets.count, &visit->arena);
    }
    peer_visit_end_when_durable(visit, coordinators->store);
}

static bool has_each_shard_once(const struct poll *poll, size_t shard_count, size_t topic_count) {
    AUTO_FREE bool *is_seen = mem_alloc_array(shard_count, sizeof *is_seen);
    size_t seen_count = 0;
    ARRAY_EACH(call, poll) {
        const struct peer_offsets *reply = call->reply;
        if (reply->topics.count != topic_count) return false;
        ARRAY_EACH(index, &reply->shards) {
            if ((size_t)*index >= shard_count || is_seen[*index]) return false;
            is_seen[*index] = true;
            seen_count++;
        }
    }
    return seen_count == shard_count;
}

static bool try_save(struct coordinators *coordinators, struct snapshot *snapshot,
                     size_t shard_count, struct error *err) {
    AUTO(poll) poll = {0};
    struct peer_offsets request = {
        .topics = {peer_offsets_topic_array(&poll.arena, snapshot->topics.count)}};
    ARRAY_EACH(saved, &snapshot->topics) {
        const struct topic *topic = saved->topic;
        request.topics.items[request.topics.count++] =
            (struct peer_offsets_topic){bytes_of(topic->name), topic->id, topic->partition_count};
    }
    if (!poll_all(coordinators, PEER_SAVE_OFFSETS, &request, sizeof request, &poll, err)) {
        return false;
    }
    if (!has_each_shard_once(&poll, shard_count, snapshot->topics.count)) return fail_moving(err);
    ARRAY_EACH(call, &poll) {
        const struct peer_offsets *reply = call->reply;
        for (size_t i = 0; i < reply->topics.count; i++) {
            unpack_offsets(&reply->topics.items[i], &snapshot->arena,
                           &snapshot->topics.items[i].offsets);
        }
    }
    return true;
}

static struct topic *find_offsets_topic(struct coordinators *coordinators) {
    return topics_find(coordinators->topics, BYTES_LITERAL(TOPIC_CONSUMER_OFFSETS));
}

bool coordinators_save_offsets(struct coordinators *coordinators, struct snapshot *snapshot,
                               struct error *err) {
    AUTO(topic) *topic = find_offsets_topic(coordinators);
    int64_t end_ms = choose_end_ms(coordinators);
    while (topic != NULL &&
           !try_save(coordinators, snapshot, (size_t)topic->partition_count, err)) {
        if (!pause_to_retry(coordinators, end_ms)) return false;
    }
    return true;
}

static void serve_restore(struct peer_visit *visit) {
    struct coordinators *coordinators = visit->context;
    const struct peer_offsets *request = visit->request;
    struct peer_offsets *reply = visit->reply;
    const struct peer_offsets_topic *topic = request->topics.items;
    struct saved_offsets offsets = {0};
    if (request->topics.count > 0) unpack_offsets(topic, &visit->arena, &offsets);
    bool is_restored = offsets.count > 0 && groups_is_ready(coordinators->groups) &&
                       groups_restore_offsets(coordinators->groups,
                                              &(struct offsets_restore){
                                                  (enum offsets_mode)request->mode,
                                                  {topic->name, topic->id, topic->partition_count},
                                                  offsets.items,
                                                  offsets.count,
                                                  &reply->has_members});
    ARRAY_DEINIT(&offsets);
    struct error err;
    if (is_restored || fail_moving(&err)) {
        peer_visit_end_when_durable(visit, coordinators->store);
    } else {
        peer_visit_end(visit, &err);
    }
}

bool coordinators_restore_offsets(struct coordinators *coordinators,
                                  const struct offsets_restore *restore, struct error *err) {
    AUTO(topic) *topic = find_offsets_topic(coordinators);
    if (topic == NULL) return fail_moving(err);
    struct partition *log =
        topic->partitions[shard_index_of(restore->items[0].group_id, topic->partition_count)];
    for (int64_t end_ms = choose_end_ms(coordinators);;) {
        AUTO(arena) arena = {0};
        struct peer_offsets_topic packed =
            pack_offsets(restore->topic, restore->items, restore->count, &arena);
        struct peer_offsets request = {(int8_t)restore->mode, .topics = {&packed, 1}};
        struct peer_offsets reply;
        struct leader leader =
            layout_leader(&coordinators->peers->session->layout, partition_log_id(log));
        struct peer_call call = {PEER_RESTORE_OFFSETS, leader.owner.session, &request, &reply};
        if (peers_call_all(coordinators->peers, &call, 1, &arena, err)) {
            *restore->has_members = reply.has_members;
            return true;
        }
        if (!pause_to_retry(coordinators, end_ms)) return false;
    }
}

static struct peer_groups_group pack_group(const struct group_lag *group, struct arena *arena) {
    struct peer_groups_group out = {
        group->id, (int32_t)group->member_count, {peer_groups_topic_array(arena, group->count)}};
    ARRAY_EACH(topic, group) {
        struct peer_groups_topic *packed = &out.topics.items[out.topics.count++];
        *packed = (struct peer_groups_topic){topic->name,
                                             {peer_groups_offset_array(arena, topic->count)}};
        ARRAY_EACH(each, topic) {
            packed->offsets.items[packed->offsets.count++] = (struct peer_groups_offset){
                each->partition, each->committed_offset, each->commit_wall_ms, each->topic_id};
        }
    }
    return out;
}

static struct group_lag unpack_group(const struct peer_groups_group *group, struct arena *arena) {
    struct group_lag out = {group->id, (size_t)group->member_count,
                            .items = ARENA_ARRAY(arena, struct topic_lag, group->topics.count)};
    ARRAY_EACH(topic, &group->topics) {
        struct topic_lag *lag = &out.items[out.count++];
        *lag = (struct topic_lag){
            topic->name, .items = ARENA_ARRAY(arena, struct partition_lag, topic->offsets.count)};
        ARRAY_EACH(each, &topic->offsets) {
            lag->items[lag->count++] = (struct partition_lag){
                each->partition, each->offset, each->commit_wall_ms, .topic_id = each->topic_id};
        }
    }
    return out;
}

static void serve_copy(struct peer_visit *visit) {
    struct coordinators *coordinators = visit->context;
    struct peer_groups *reply = visit->reply;
    AUTO(group_lags) lags = {0};
    groups_copy_offsets(coordinators->groups, ((const struct peer_name *)visit->request)->name,
                        &lags);
    reply->groups.items = peer_groups_group_array(&visit->arena, lags.count);
    ARRAY_EACH(group, &lags) {
        reply->groups.items[reply->groups.count++] = pack_group(group, &visit->arena);
    }
    peer_visit_end(visit, NULL);
}

bool coordinators_copy_offsets(struct coordinators *coordinators, struct bytes id,
                               struct group_lags *out, struct error *err) {
    AUTO(poll) poll = {0};
    if (!poll_all(coordinators, PEER_COPY_OFFSETS, &(struct peer_name){id},
                  sizeof(struct peer_groups), &poll, err)) {
        return false;
    }
    ARRAY_EACH(call, &poll) {
        const struct peer_groups *reply = call->reply;
        ARRAY_EACH(group, &reply->groups) *ARRAY_PUSH(out) = unpack_group(group, &out->arena);
    }
    arena_absorb(&out->arena, &poll.arena);
    return true;
}

static void serve_txns(struct peer_visit *visit) {
    struct coordinators *coordinators = visit->context;
    struct peer_txns *reply = visit->reply;
    struct txn_description asked = {((const struct peer_name *)visit->request)->name};
    struct txn_descriptions all = {&asked, 1};
    if (bytes_is_null(asked.id)) txns_list(coordinators->txns, &visit->arena, &all);
    reply->txns.items = peer_txns_txn_array(&visit->arena, all.count);
    ARRAY_EACH(each, &all) {
        if (txns_describe(coordinators->txns, each->id, &visit->arena, &each->txn) != KAFKA_NONE) {
            continue;
        }
        AUTO(writer) state = {0};
        txn_record_write_value(&each->txn, &state);
        reply->txns.items[reply->txns.count++] =
            (struct peer_txns_txn){each->id, arena_copy(&visit->arena, writer_result(&state))};
    }
    peer_visit_end(visit, NULL);
}

static bool unpack_txn(const struct peer_txns_txn *packed, struct arena *arena,
                       struct txn_description *out, struct error *err) {
    struct txn txn;
    if (!txn_record_read_value(packed->state, &txn, err)) return false;
    *out = (struct txn_description){arena_copy(arena, packed->id), txn_copy(&txn, arena)};
    txn_deinit(&txn);
    return true;
}

bool coordinators_list_txns(struct coordinators *coordinators, struct bytes id, struct arena *arena,
                            struct txn_descriptions *out, struct error *err) {
    AUTO(poll) poll = {0};
    if (!poll_all(coordinators, PEER_LIST_TXNS, &(struct peer_name){id}, sizeof(struct peer_txns),
                  &poll, err)) {
        return false;
    }
    size_t count = 0;
    ARRAY_EACH(call, &poll) count += ((const struct peer_txns *)call->reply)->txns.count;
    *out = (struct txn_descriptions){ARENA_ARRAY(arena, struct txn_description, count)};
    ARRAY_EACH(call, &poll) {
        const struct peer_txns *reply = call->reply;
        ARRAY_EACH(packed, &reply->txns) {
            if (!unpack_txn(packed, arena, &out->items[out->count++], err)) return false;
        }
    }
    return true;
}

void coordinators_open(struct coordinators *coordinators) {
    peers_serve(coordinators->peers, PEER_SAVE_OFFSETS, serve_save, coordinators);
    peers_serve(coordinators->peers, PEER_RESTORE_OFFSETS, serve_restore, coordinators);
    peers_serve(coordinators->peers, PEER_COPY_OFFSETS, serve_copy, coordinators);
    peers_serve(coordinators->peers, PEER_LIST_TXNS, serve_txns, coordinators);
}
