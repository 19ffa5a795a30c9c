#include "group/offsets.h"

#include "group/memory.h"
#include "group/records.h"

static void store_offset(struct shard *shard, struct group *group, struct bytes topic,
                         const struct offset *offset) {
    shard->stats.offset_count += offset_table_put(&group->offsets, topic, offset);
}

void offsets_put(struct shard *shard, struct group *group, struct bytes topic,
                 struct offset offset) {
    offset.seq = ++shard->offset_seq;
    store_offset(shard, group, topic, &offset);
}

static struct pending *need_pending(struct shard *shard, struct group *group, int64_t producer_id) {
    struct open_txn *txn = NULL;
    MAP_FIND(shard->txns, &producer_id, txn);
    if (txn == NULL) {
        txn = MEM_NEW(struct open_txn);
        txn->producer_id = producer_id;
        MAP_ADD(shard->txns, producer_id, txn);
    }
    LIST_EACH(link, &txn->pendings) {
        struct pending *pending = CONTAINER_OF(link, struct pending, txn_link);
        if (pending->group == group) return pending;
    }
    struct pending *pending = MEM_NEW(struct pending);
    *pending = (struct pending){.group = group, .txn = txn};
    list_append(&group->pendings, &pending->group_link);
    list_append(&txn->pendings, &pending->txn_link);
    return pending;
}

void offsets_put_pending(struct shard *shard, struct group *group, int64_t producer_id,
                         struct bytes topic, struct offset offset) {
    offset.seq = ++shard->offset_seq;
    struct pending *pending = need_pending(shard, group, producer_id);
    shard->stats.pending_offset_count += offset_table_put(&pending->offsets, topic, &offset);
}

static void free_pending(struct shard *shard, struct pending *pending) {
    struct open_txn *txn = pending->txn;
    list_remove(&pending->group->pendings, &pending->group_link);
    list_remove(&txn->pendings, &pending->txn_link);
    shard->stats.pending_offset_count -= pending->offsets.offset_count;
    offset_table_deinit(&pending->offsets);
    mem_free(pending);
    if (txn->pendings.count > 0) return;
    CHECK(shard->txns != NULL);
    HASH_DEL(shard->txns, txn);
    mem_free(txn);
}

void offsets_remove(struct shard *shard, struct group *group, struct bytes topic,
                    int32_t partition) {
    shard->stats.offset_count -= offset_table_remove(&group->offsets, topic, partition);
    LIST_EACH(link, &group->pendings) {
        struct pending *pending = CONTAINER_OF(link, struct pending, group_link);
        shard->stats.pending_offset_count -=
            offset_table_remove(&pending->offsets, topic, partition);
        if (pending->offsets.count == 0) free_pending(shard, pending);
    }
}

static void apply_pending(struct shard *shard, const struct pending *pending) {
    ARRAY_EACH(topic, &pending->offsets) {
        ARRAY_EACH(offset, topic) {
            const struct offset *old =
                offset_table_find(&pending->group->offsets, topic->name, offset->partition);
            if (old != NULL && old->seq > offset->seq) continue;
            store_offset(shard, pending->group, topic->name, offset);
        }
    }
}

void offsets_end_txn(struct shard *shard, const struct marker *marker) {
    struct open_txn *txn = NULL;
    MAP_FIND(shard->txns, &marker->producer_id, txn);
    if (txn == NULL) return;
    LIST_EACH(link, &txn->pendings) {
        struct pending *pending = CONTAINER_OF(link, struct pending, txn_link);
        if (marker->kind == MARKER_COMMIT) apply_pending(shard, pending);
        struct group *group = pending->group;
        free_pending(shard, pending);
        group_count_offsets(shard, group);
    }
}

bool offset_is_of(const struct offset *offset, const struct topic_facts *topic) {
    return offset != NULL &&
           (uuid_equal(offset->topic_id, topic->id) || uuid_is_zero(offset->topic_id));
}

bool offsets_are_pending(const struct group *group, const struct topic_facts *topic,
                         int32_t partition) {
    LIST_EACH(link, &group->pendings) {
        const struct pending *pending = CONTAINER_OF(link, struct pending, group_link);
        if (offset_is_of(offset_table_find(&pending->offsets, topic->name, partition), topic)) {
            return true;
        }
    }
    return false;
}

/* Every version of a subscription starts as version 0 does. */
static bool add_classic_interests(const struct member *member, struct bytes protocol,
                                  struct names *names) {
    struct reader in = reader_of(member_metadata(member, protocol));
    (void)reader_i16(&in);
    size_t count = reader_count(&in, sizeof(int16_t));
    for (size_t i = 0; i < count && reader_ok(&in); i++) {
        uint16_t size = reader_u16(&in);
        *ARRAY_PUSH(names) = reader_bytes(&in, size);
    }
    return reader_ok(&in);
}

static void add_consumer_interests(struct step *step, const struct member *member,
                                   struct names *names) {
    struct topic_directory *directory = step->shard->directory;
    ARRAY_EACH(name, &member->topic_names) *ARRAY_PUSH(names) = *name;
    if (member->regex.size == 0) return;
    ARRAY_EACH(matched, &member->topics) {
        struct topic_facts topic;
        if (directory->find_id(directory, matched->id, &step->scratch, &topic)) {
            *ARRAY_PUSH(names) = topic.name;
        }
    }
}

struct interests offsets_interests(struct step *step, const struct group *group) {
    struct interests out = {0};
    const struct classic_group *classic = &group->classic;
    bool has_consumers = bytes_equal(classic->protocol_type, CONSUMER_PROTOCOL_TYPE);
    MAP_EACH(member, group->members) {
        if (group->type == GROUP_CONSUMER) {
            add_consumer_interests(step, member, &out.names);
            continue;
        }
        struct bytes protocol = classic->protocol;
        if (bytes_is_null(member_metadata(member, protocol))) {
            protocol = member->protocols.items[0].name; /* No vote has counted it yet. */
        }
        if (!has_consumers || !add_classic_interests(member, protocol, &out.names)) {
            out.is_unknown = true;
            return out;
        }
    }
    names_sort(&out.names);
    return out;
}

bool interests_include(const struct interests *interests, struct bytes topic) {
    return interests->is_unknown || names_contain(&interests->names, topic);
}

void offsets_delete(struct step *step, struct group *group, struct bytes topic, int32_t partition) {
    records_drop_offset(step, group, topic, partition);
    records_allow_cut(step);
    offsets_remove(step->shard, group, topic, partition);
    step->shard->stats.removed_offset_total++;
}

/* The name is a copy, since a table frees its own with the topic's last offset. */
static void delete_table(struct step *step, struct group *group, const struct offset_table *table) {
    /* A pending table is freed with its last offset, so it is not read after that. */
    for (size_t left = table->offset_count; left > 0;) {
        const struct offset_topic *topic = &table->items[table->count - 1];
        struct bytes name = arena_copy(&step->scratch, topic->name);
        left -= topic->count;
        for (size_t i = topic->count; i-- > 0;) {
            offsets_delete(step, group, name, topic->items[i].partition);
        }
    }
}

void offsets_delete_all(struct step *step, struct group *group) {
    delete_table(step, group, &group->offsets);
    while (group->pendings.first != NULL) {
        delete_table(step, group,
                     &CONTAINER_OF(group->pendings.first, struct pending, group_link)->offsets);
    }
}

struct expiry {
    const struct interests *interests; /* NULL if only orphans go. */
    int64_t start_wall_ms;             /* No retention starts before this. */
};

static bool is_expired(const struct step *step, const struct offset *offset,
                       const struct expiry *expiry) {
    if (offset->expiry_wall_ms >= 0) return step->wall_ms >= offset->expiry_wall_ms;
    int64_t start_wall_ms = MAX(offset->commit_wall_ms, expiry->start_wall_ms);
    return start_wall_ms <= step->wall_ms - step->shard->config->retention_ms;
}

/* It goes backwards, so that a removal moves nothing that is still to come. */
static void delete_unwanted(struct step *step, struct group *group, const struct expiry *expiry) {
    struct topic_directory *directory = step->shard->directory;
    for (size_t i = group->offsets.count; i-- > 0;) {
        const struct offset_topic *offsets = &group->offsets.items[i];
        struct topic_facts topic = {0};
        bool exists = directory->find(directory, offsets->name, &topic);
        bool can_expire =
            expiry->interests != NULL && !interests_include(expiry->interests, offsets->name);
        struct bytes name = {0};
        for (size_t j = offsets->count; j-- > 0;) {
            const struct offset *offset = &offsets->items[j];
            bool is_orphan = !exists || !offset_is_of(offset, &topic);
            if (!is_orphan && !(can_expire && is_expired(step, offset, expiry))) continue;
            if (exists && offsets_are_pending(group, &topic, offset->partition)) continue;
            if (bytes_is_null(name)) name = arena_copy(&step->scratch, offsets->name);
            topic.name = name;
            offsets_delete(step, group, name, offset->partition);
        }
    }
}

void offsets_delete_orphans(struct step *step, struct group *group) {
    delete_unwanted(step, group, &(struct expiry){0});
}

void offsets_expire(struct step *step, struct group *group) {
    if (group->offsets.count == 0) return;
    const struct classic_group *classic = &group->classic;
    if (classic->state == CLASSIC_PREPARING || classic->state == CLASSIC_COMPLETING) {
        offsets_delete_orphans(step, group);
        return;
    }
    AUTO(interests) interests = offsets_interests(step, group);
    struct expiry expiry = {.interests = &interests};
    if (classic->state == CLASSIC_EMPTY) expiry.start_wall_ms = classic->state_wall_ms;
    delete_unwanted(step, group, &expiry);
}
