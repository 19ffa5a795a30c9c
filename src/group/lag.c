#include "group/lag.h"

#include "group/group.h"
#include "partition/partition.h"
#include "partition/topics.h"

#include <stdlib.h>

static struct topic_lag copy_topic(const struct offset_topic *offsets, struct arena *arena) {
    struct topic_lag topic = {
        .name = arena_copy(arena, offsets->name),
        .items = ARENA_ARRAY(arena, struct partition_lag, offsets->count),
    };
    ARRAY_EACH(offset, offsets) {
        topic.items[topic.count++] = (struct partition_lag){
            .partition = offset->partition,
            .committed_offset = offset->offset,
            .commit_wall_ms = offset->commit_wall_ms,
            .topic_id = offset->topic_id,
        };
    }
    return topic;
}

static void copy_group(const struct group *group, struct group_lags *out) {
    struct group_lag copy = {
        .id = arena_copy(&out->arena, group->id),
        .member_count = group_member_count(group),
        .items = ARENA_ARRAY(&out->arena, struct topic_lag, group->offsets.count),
    };
    ARRAY_EACH(offsets, &group->offsets) {
        copy.items[copy.count++] = copy_topic(offsets, &out->arena);
    }
    *ARRAY_PUSH(out) = copy;
}

void group_lags_copy(const struct shard *shard, struct bytes id, struct group_lags *out) {
    if (bytes_is_null(id)) {
        MAP_EACH(group, shard->groups) copy_group(group, out);
        return;
    }
    const struct group *group = group_find(shard, id);
    if (group != NULL) copy_group(group, out);
}

/* Drops the offsets that a client would not be given either. */
static void measure_topic(struct topic_lag *lags, struct topics *topics) {
    AUTO(topic) *topic = topics_find(topics, lags->name);
    size_t kept_count = 0;
    ARRAY_EACH(each, lags) {
        struct partition *partition = topic_partition(topic, each->partition);
        if (partition == NULL || each->committed_offset < 0) continue;
        if (!uuid_is_zero(each->topic_id) && !uuid_equal(each->topic_id, topic->id)) continue;
        struct log_bounds bounds = partition_bounds(partition);
        each->held = (struct offset_range){bounds.start, bounds.end};
        each->lag = lag_of(bounds, each->committed_offset);
        lags->lag += each->lag;
        lags->items[kept_count++] = *each;
    }
    lags->count = kept_count;
}

static void measure_group(struct group_lag *group, struct topics *topics) {
    size_t kept_count = 0;
    ARRAY_EACH(topic, group) {
        measure_topic(topic, topics);
        group->lag += topic->lag;
        if (topic->count > 0) group->items[kept_count++] = *topic;
    }
    group->count = kept_count;
}

static int compare_ids(const void *a, const void *b) {
    return bytes_compare(((const struct group_lag *)a)->id, ((const struct group_lag *)b)->id);
}

void group_lags_finish(struct group_lags *lags, struct topics *topics) {
    ARRAY_EACH(group, lags) measure_group(group, topics);
    if (lags->count > 1) qsort(lags->items, lags->count, sizeof *lags->items, compare_ids);
}

void group_lags_cleanup(struct group_lags *lags) {
    ARRAY_DEINIT(lags);
    arena_deinit(&lags->arena);
}
