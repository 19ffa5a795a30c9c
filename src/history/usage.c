#include "history/usage.h"

#include "blob/blob.h"
#include "partition/partition.h"

#include <stdlib.h>

/* Where an extent begins or ends. */
struct edge {
    uint64_t blob_id, pos;
    uint32_t holder; /* The index of a snapshot, or their count for any topic. */
    bool is_start;
    bool is_on_disk;
};

/* Who holds which bytes. */
struct census {
    struct snapshot_list snapshots;
    ARRAY(struct edge) edges; /* By blob, then position. */
};

static void census_cleanup(struct census *census) {
    snapshot_list_cleanup(&census->snapshots);
    ARRAY_DEINIT(&census->edges);
}

static void add_topic(struct census *census, const struct topic *topic, size_t holder) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        AUTO(view) view = partition_view(topic->partitions[i]);
        for (size_t j = 0; j < view_extent_count(&view); j++) {
            const struct extent *extent = view_extent(&view, j);
            struct edge edge = {extent->blob->id, extent->start_pos, (uint32_t)holder, true,
                                !blob_is_evicted(blob_of(extent->blob))};
            *ARRAY_PUSH(&census->edges) = edge;
            edge.pos = extent->end_pos;
            edge.is_start = false;
            *ARRAY_PUSH(&census->edges) = edge;
        }
    }
}

static int compare_edges(const void *left, const void *right) {
    const struct edge *a = left;
    const struct edge *b = right;
    if (a->blob_id != b->blob_id) return a->blob_id < b->blob_id ? -1 : 1;
    return (a->pos > b->pos) - (a->pos < b->pos);
}

static void take_census(struct topics *topics, struct census *census) {
    for (size_t i = 0; i < census->snapshots.count; i++) {
        ARRAY_EACH(saved, &census->snapshots.items[i]->topics) add_topic(census, saved->topic, i);
    }
    AUTO(topic_list) live = topics_list(topics);
    ARRAY_EACH(topic, &live) add_topic(census, *topic, census->snapshots.count);
    if (census->edges.count > 1) {
        qsort(census->edges.items, census->edges.count, sizeof(struct edge), compare_edges);
    }
}

/* Fills an item of `out` for each holder. One may cover a byte twice, by a topic and its fork. */
static void add_up(const struct census *census, struct snapshot_usage *out) {
    AUTO_FREE size_t *depths = mem_alloc_array(census->snapshots.count + 1, sizeof(size_t));
    size_t holder_count = 0;
    uint32_t holders_xor = 0; /* So while there is one, that one. */
    uint64_t last_pos = 0;
    ARRAY_EACH(edge, &census->edges) {
        if (holder_count == 1) out[holders_xor].exclusive_bytes += edge->pos - last_pos;
        last_pos = edge->pos;
        out[edge->holder].size_bytes += edge->is_start ? -edge->pos : edge->pos;
        if (edge->is_start ? depths[edge->holder]++ == 0 : --depths[edge->holder] == 0) {
            holder_count = edge->is_start ? holder_count + 1 : holder_count - 1;
            holders_xor ^= edge->holder;
        }
    }
}

static size_t index_of(const struct snapshot_list *list, const struct snapshot *snapshot) {
    size_t index = 0;
    while (index < list->count && list->items[index] != snapshot) index++;
    return index;
}

void snapshots_measure(struct topics *topics, struct snapshot_list wanted,
                       struct snapshot_usage *out) {
    if (wanted.count == 0) return;
    AUTO(census) census = {topics_list_snapshots(topics)};
    AUTO_FREE size_t *indexes = mem_alloc_array(wanted.count, sizeof(size_t));
    for (size_t i = 0; i < wanted.count; i++) {
        indexes[i] = index_of(&census.snapshots, wanted.items[i]);
        if (indexes[i] == census.snapshots.count) { /* A dry run's, or one just deleted. */
            *ARRAY_PUSH(&census.snapshots) = snapshot_ref(wanted.items[i]);
        }
    }
    take_census(topics, &census);
    AUTO_FREE struct snapshot_usage *all = mem_alloc_array(census.snapshots.count + 1, sizeof *all);
    add_up(&census, all);
    for (size_t i = 0; i < wanted.count; i++) out[i] = all[indexes[i]];
}

struct spare {
    bool keeps_files;     /* That only undo snapshots keep. */
    uint64_t freed_bytes; /* By its deletion, once the older ones have gone. */
};

/* `edges` are all those of one blob. */
static void note_blob(const struct census *census, const struct edge *edges, size_t count,
                      struct spare *spares) {
    uint32_t newest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t holder = edges[i].holder;
        if (!edges[i].is_on_disk || holder == census->snapshots.count ||
            !snapshot_kind_is_undo(census->snapshots.items[holder]->kind)) {
            return;
        }
        newest = MAX(newest, holder);
    }
    for (size_t i = 0; i < count; i++) spares[edges[i].holder].keeps_files = true;
    spares[newest].freed_bytes += edges[count - 1].pos;
}

void snapshots_choose_spare(struct topics *topics, uint64_t wanted_bytes,
                            struct snapshot_list *out) {
    AUTO(census) census = {topics_list_snapshots(topics)};
    take_census(topics, &census);
    AUTO_FREE struct spare *spares = mem_alloc_array(census.snapshots.count + 1, sizeof *spares);
    const struct edge *edges = census.edges.items;
    for (size_t start = 0, end = 0; start < census.edges.count; start = end) {
        while (end < census.edges.count && edges[end].blob_id == edges[start].blob_id) end++;
        note_blob(&census, edges + start, end - start, spares);
    }
    uint64_t freed_bytes = 0;
    for (size_t i = 0; i < census.snapshots.count && freed_bytes < wanted_bytes; i++) {
        if (spares[i].keeps_files) *ARRAY_PUSH(out) = snapshot_ref(census.snapshots.items[i]);
        freed_bytes += spares[i].freed_bytes;
    }
}
