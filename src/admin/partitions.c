/* The partitions of a topic, and the layout of one's log. */
#include "admin/handlers.h"
#include "admin/paging.h"
#include "api/afar.h"
#include "cluster/cluster.h"
#include "group/lag.h"
#include "partition/footprint.h"
#include "partition/leadership.h"
#include "partition/partition.h"

#include <stdlib.h>

enum { SPAN_COUNT_DEFAULT = 500, SPAN_COUNT_MAX = 10000, GROUP_COUNT_MAX = 1000 };

static json_t *leader_json(const struct admin_call *call, int64_t index) {
    struct cluster *cluster = call->services->cluster;
    if (cluster == NULL) return json_integer(call->services->settings->node_id);
    uint64_t log_id = partition_log_id(call->topic->partitions[index]);
    return reply_if_known(layout_leader(&cluster->session.layout, log_id).node_id);
}

static json_t *partition_json(const struct admin_call *call, int64_t index,
                              struct log_bounds bounds, struct footprint sum) {
    return REPLY_OBJECT(
        {"partition", json_integer(index)}, {"leader", leader_json(call, index)},
        {"start_offset", json_integer(bounds.start)},
        {"stable_offset", json_integer(bounds.stable)}, {"end_offset", json_integer(bounds.end)},
        {"leader_epoch", json_integer(bounds.leader_epoch)},
        {"record_count", reply_size(sum.offset_count)},
        {"extent_count", reply_size(sum.extent_count)}, {"size_bytes", reply_size(sum.size_bytes)},
        {"local_bytes", reply_size(sum.local_bytes)},
        {"bucket_bytes", reply_size(sum.bucket_bytes)});
}

static json_t *describe_row(struct admin_call *call, const struct paging_row *row) {
    struct partition *partition = call->topic->partitions[row->rank];
    return partition_json(call, row->rank, partition_bounds(partition),
                          partition_footprint(partition));
}

bool admin_list_partitions(struct admin_call *call) {
    AUTO(paging) paging = paging_read(call);
    if (!admin_check_input(call)) return false;
    for (int32_t index = 0; index < call->topic->partition_count; index++) {
        paging_add(&paging, index, BYTES_LITERAL(""), NULL);
    }
    return paging_reply(&paging, describe_row);
}

struct span {
    struct footprint sum;
    uint64_t gap_bytes, hole_count, aborted_count;
    int64_t first_wall_ms, last_wall_ms;
    bool is_sparse;
};

/* A cut may put the rewritten ends of batches, in a small blob of their own, into the gap. */
static uint64_t gap_before(const struct view *view, size_t index) {
    const struct extent *extent = view_extent(view, index);
    for (size_t back = 1; back <= MIN(index, (size_t)3); back++) {
        const struct extent *before = view_extent(view, index - back);
        if (before->blob == extent->blob) {
            return extent->start_pos - MIN(before->end_pos, extent->start_pos);
        }
    }
    return extent->start_pos - MIN(extent->start_pos, (uint64_t)BLOB_HEADER_BYTES);
}

static struct span measure_span(const struct view *view, size_t start, size_t end) {
    struct span span = {.first_wall_ms = INT64_MAX};
    for (size_t i = start; i < end; i++) {
        const struct extent *extent = view_extent(view, i);
        footprint_add_extent(&span.sum, extent, 0);
        span.gap_bytes += gap_before(view, i);
        if (i > start) {
            span.hole_count +=
                (uint64_t)(extent->offsets.start - view_extent(view, i - 1)->offsets.end);
        }
        span.aborted_count += extent->aborted_count;
        span.first_wall_ms = MIN(span.first_wall_ms, extent->first_wall_ms);
        span.last_wall_ms = MAX(span.last_wall_ms, extent->last_wall_ms);
        span.is_sparse |= extent->has_holes;
    }
    return span;
}

static const char *place_of(struct footprint sum) {
    if (sum.bucket_bytes == 0) return "disk";
    if (sum.local_bytes == 0) return "bucket";
    return sum.local_bytes == sum.size_bytes && sum.bucket_bytes == sum.size_bytes ? "both"
                                                                                   : "mixed";
}

static json_t *span_json(const struct view *view, size_t start, size_t end) {
    struct span span = measure_span(view, start, end);
    const struct extent *first = view_extent(view, start);
    const struct extent *last = view_extent(view, end - 1);
    bool is_one = first == last;
    return REPLY_OBJECT(
        {"start_offset", json_integer(first->offsets.start)},
        {"end_offset", json_integer(last->offsets.end)},
        {"extent_count", reply_size(span.sum.extent_count)},
        {"place", reply_string(place_of(span.sum))},
        {"size_bytes", reply_size(span.sum.size_bytes)},
        {"local_bytes", reply_size(span.sum.local_bytes)},
        {"bucket_bytes", reply_size(span.sum.bucket_bytes)},
        {"gap_bytes", reply_size(span.gap_bytes)}, {"hole_count", reply_size(span.hole_count)},
        {"sparse", json_boolean(span.is_sparse)}, {"active", json_boolean(last == &view->active)},
        {"aborted_count", reply_size(span.aborted_count)},
        {"first_append_ms", json_integer(span.first_wall_ms)},
        {"last_append_ms", json_integer(span.last_wall_ms)},
        {"blob", is_one ? json_sprintf("%016" PRIx64, first->blob->id) : json_null()},
        {"start_pos", is_one ? reply_size(first->start_pos) : json_null()},
        {"end_pos", is_one ? reply_size(first->end_pos) : json_null()});
}

static json_t *spans_json(const struct view *view, struct offset_range shown, size_t count_max) {
    size_t start = view_find(view, shown.start);
    size_t end = start;
    while (end < view_extent_count(view) && view_extent(view, end)->offsets.start < shown.end) {
        end++;
    }
    size_t count = MIN(end - start, count_max);
    json_t *spans = json_array();
    for (size_t i = 0; i < count; i++) {
        reply_append(spans, span_json(view, start + i * (end - start) / count,
                                      start + (i + 1) * (end - start) / count));
    }
    return spans;
}

struct reading_group {
    struct bytes group;
    const struct partition_lag *lag;
};

static int compare_readers(const void *left, const void *right) {
    const struct reading_group *a = left;
    const struct reading_group *b = right;
    if (a->lag->lag != b->lag->lag) return a->lag->lag > b->lag->lag ? -1 : 1;
    return bytes_compare(a->group, b->group);
}

static const struct partition_lag *find_lag(const struct group_lag *group, struct bytes name,
                                            int64_t index) {
    ARRAY_EACH(topic, group) {
        if (!bytes_equal(topic->name, name)) continue;
        ARRAY_EACH(lag, topic) {
            if (lag->partition == index) return lag;
        }
    }
    return NULL;
}

static json_t *groups_json(struct admin_call *call, const struct group_lags *lags, int64_t index) {
    struct reading_group *readers = ARENA_ARRAY(&call->arena, struct reading_group, lags->count);
    size_t count = 0;
    ARRAY_EACH(group, lags) {
        const struct partition_lag *lag = find_lag(group, call->name, index);
        if (lag == NULL || !admin_may(call, ACL_DESCRIBE, ACL_GROUP, group->id)) continue;
        readers[count++] = (struct reading_group){group->id, lag};
    }
    qsort(readers, count, sizeof *readers, compare_readers);
    json_t *groups = json_array();
    for (const struct reading_group *each = readers;
         each < readers + MIN(count, (size_t)GROUP_COUNT_MAX); each++) {
        reply_append(groups, REPLY_OBJECT({"name", reply_text(each->group)},
                                          {"ref", reply_ref(each->group)},
                                          {"offset", json_integer(each->lag->committed_offset)},
                                          {"lag", json_integer(each->lag->lag)}));
    }
    return groups;
}

bool admin_get_log(struct admin_call *call) {
    struct offset_range shown;
    shown.start = input_integer(&call->query, "start", 0, INT64_MAX, 0);
    shown.end = input_integer(&call->query, "end", 0, INT64_MAX, INT64_MAX);
    int64_t limit = input_integer(&call->query, "limit", 1, SPAN_COUNT_MAX, SPAN_COUNT_DEFAULT);
    if (!admin_check_input(call)) return false;
    int64_t index = 0;
    if (!input_parse_integer(call->second_name, &index)) {
        return admin_fail(call, FAULT_INVALID, "partition", "partition %s is not a whole number",
                          QUOTED(call->second_name));
    }
    if (!admin_check_partition(call, "partition", call->topic, index)) return false;
    struct error err;
    AUTO(group_lags) lags = {0}; /* First, so that no group seems ahead of the log. */
    if (!afar_measure_lags(call->services, (struct bytes){0}, &lags, &err) ||
        !afar_mirror(call->services, call->topic, &err)) {
        return admin_fail_with(call, NULL, &err);
    }
    json_t *groups = groups_json(call, &lags, index);
    AUTO(view) view = partition_view(call->topic->partitions[index]);
    struct footprint sum = {0};
    footprint_add_view(&sum, &view);
    json_t *reply =
        REPLY_OBJECT({"partition", partition_json(call, index, view.bounds, sum)},
                     {"version", reply_size(version_number(view.version))},
                     {"compacted_offset", json_integer(version_compaction(view.version).offset)},
                     {"spans", spans_json(&view, shown, (size_t)limit)}, {"groups", groups});
    return admin_reply(call, reply);
}
