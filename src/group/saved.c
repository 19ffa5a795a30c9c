#include "group/saved.h"

#include "group/memory.h"
#include "group/offsets.h"
#include "group/records.h"

static void save_topic(const struct group *group, const struct offset_topic *offsets,
                       struct snapshot *snapshot) {
    const struct snapshot_topic *found = snapshot_find_topic(snapshot, offsets->name);
    if (found == NULL) return;
    struct snapshot_topic *saved = &snapshot->topics.items[found - snapshot->topics.items];
    struct topic_facts topic = {offsets->name, saved->topic->id, saved->topic->partition_count};
    struct bytes group_id = arena_copy(&snapshot->arena, group->id);
    ARRAY_EACH(offset, offsets) {
        if (!offset_is_of(offset, &topic) || offset->partition >= topic.partition_count) continue;
        *ARRAY_PUSH(&saved->offsets) =
            (struct saved_offset){group_id, offset->partition, offset->leader_epoch, offset->offset,
                                  arena_copy(&snapshot->arena, offset->metadata)};
    }
}

void saved_offsets_add(const struct shard *shard, struct snapshot *snapshot) {
    MAP_EACH(group, shard->groups) {
        ARRAY_EACH(offsets, &group->offsets) save_topic(group, offsets, snapshot);
    }
}

static bool is_current(struct step *step, const struct group *group, struct bytes name,
                       int32_t partition) {
    struct topic_directory *directory = step->shard->directory;
    struct topic_facts topic;
    return directory->find(directory, name, &topic) &&
           offset_is_of(offset_table_find(&group->offsets, name, partition), &topic);
}

void saved_offsets_restore(struct step *step, const struct offsets_restore *restore) {
    struct shard *shard = step->shard;
    struct group *group = group_find(shard, restore->items[0].group_id);
    *restore->has_members = group != NULL && !group_is_empty(group);
    if (restore->mode == OFFSETS_CHECK) return;
    if (restore->mode == OFFSETS_REPLACE && *restore->has_members) return;
    if (group == NULL) {
        shard->sweep_ms = MIN(shard->sweep_ms, step->now_ms + shard->config->sweep_interval_ms);
        group = group_add(shard, restore->items[0].group_id);
    }
    struct bytes name = restore->topic.name;
    ARRAY_EACH(saved, restore) {
        if (restore->mode == OFFSETS_MISSING && is_current(step, group, name, saved->partition)) {
            continue;
        }
        struct offset offset = {
            .partition = saved->partition,
            .leader_epoch = saved->leader_epoch,
            .offset = saved->offset,
            .commit_wall_ms = step->wall_ms,
            .expiry_wall_ms = -1,
            .topic_id = restore->topic.id,
            .metadata = saved->metadata,
        };
        records_put_offset(step, group, name, &offset);
        records_allow_cut(step);
        offsets_put(shard, group, name, offset);
    }
    group_count_offsets(shard, group);
}
