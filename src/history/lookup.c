/* Finds the topics, snapshots and moments that calls name, or says what there is instead. */
#include "blob/log_search.h"
#include "history/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

bool history_find_topic(struct history *history, struct bytes name, struct topic **out,
                        struct error *err) {
    if (topic_name_is_internal(name)) {
        return error_set(err, ERR_INVALID, "topic %s is internal", QUOTED(name));
    }
    *out = topics_find(history->options.topics, name);
    return *out != NULL || error_set(err, ERR_NOT_FOUND, "topic %s does not exist", QUOTED(name));
}

bool history_find_snapshot(struct history *history, struct bytes name, struct snapshot **out,
                           struct error *err) {
    *out = topics_find_snapshot(history->options.topics, name);
    return *out != NULL ||
           error_set(err, ERR_NOT_FOUND, "snapshot %s does not exist", QUOTED(name));
}

bool history_find_saved(const struct snapshot *snapshot, struct bytes topic_name,
                        const struct snapshot_topic **out, struct error *err) {
    *out = snapshot_find_topic(snapshot, topic_name);
    return *out != NULL || error_set(err, ERR_NOT_FOUND, "snapshot %s does not hold topic %s",
                                     snapshot->name, QUOTED(topic_name));
}

bool history_copy(struct history *history, const struct topic *topic, int32_t first, int32_t end,
                  enum copy_mode mode, struct drafts *out, struct error *err) {
    struct reach *reach = history->reach;
    if (reach->functions->copy(reach, topic_partitions(topic, first, end), mode, out, err)) {
        return true;
    }
    if (err->code != ERR_NOT_FOUND) return false;
    return history_fail_deleted(topic, err);
}

void history_warn(struct history_call *call, const char *format, ...) {
    char text[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ARRAY_EACH(warning, &call->warnings) {
        if (strcmp(*warning, text) == 0) return;
    }
    *ARRAY_PUSH(&call->warnings) = arena_format(&call->arena, "%s", text);
}

struct time_text {
    char text[40];
};

static const char *format_time(int64_t wall_s, struct time_text *out) {
    time_t seconds = wall_s;
    struct tm utc;
    if (gmtime_r(&seconds, &utc) == NULL ||
        strftime(out->text, sizeof out->text, "%Y-%m-%dT%H:%M:%SZ", &utc) == 0) {
        return "that time";
    }
    return out->text;
}

#define TIME_TEXT(wall_s) format_time(wall_s, &(struct time_text){{0}})

/* When the batch at or next to `offset` was appended. The view must have an extent. */
static bool second_near(const struct view *view, int64_t offset, int64_t *wall_s,
                        struct error *err) {
    size_t index = MIN(view_find(view, offset), view_extent_count(view) - 1);
    return extent_second_at(view_extent(view, index), offset, wall_s, err);
}

struct time_limits {
    int64_t txn_timeout_ms;
    int64_t first_s;     /* Of the oldest record that is kept. */
    int64_t compacted_s; /* Of the newest that may have replaced a wanted one, or -1. */
    bool has_lost_some;
};

/* Whether compaction may have dropped a value for one that came from `offset` on, or that was not
 * yet committed then. If so, gives an offset by which all such had come. */
static bool find_compacted(const struct view *view, int64_t offset, int64_t timeout_ms,
                           int64_t *last, struct error *err) {
    int64_t compacted_end = version_compaction(view->version).offset;
    *last = offset > 0 && offset < compacted_end ? compacted_end - 1 : -1;
    if (compacted_end == 0) return true;
    AUTO(crossings) open = {0};
    if (!crossings_find(view, MAX(offset, *last + 1), timeout_ms, &open, err)) return false;
    ARRAY_EACH(txn, &open) {
        if (txn->first_offset < compacted_end && !txn->is_aborted) {
            *last = MAX(*last, txn->marker_offset);
        }
    }
    return true;
}

static bool find_in(const struct log_state *draft, int64_t wall_s, int64_t *offset,
                    struct time_limits *limits, struct error *err) {
    AUTO(view) view = log_state_view(draft);
    if (!log_search_second(&view, wall_s, offset, err)) return false;
    *offset = MAX(*offset, view.bounds.start);
    if (view_find(&view, view.bounds.start) == view_extent_count(&view)) return true;
    int64_t found_s = 0;
    if (!second_near(&view, view.bounds.start, &found_s, err)) return false;
    limits->first_s = MIN(limits->first_s, found_s);
    limits->has_lost_some |= *offset > 0 && *offset == view.bounds.start;

    int64_t last = -1;
    if (!find_compacted(&view, *offset, limits->txn_timeout_ms, &last, err)) return false;
    if (last < 0) return true;
    if (!second_near(&view, last, &found_s, err)) return false;
    limits->compacted_s = MAX(limits->compacted_s, found_s);
    return true;
}

bool history_find_time(struct history *history, struct history_call *call,
                       const struct drafts *drafts, int64_t *offsets, struct error *err) {
    int64_t wall_s = MAX(call->point.wall_ms, 0) / 1000;
    int64_t now_s = clock_wall_ms(history->clock) / 1000;
    call->point.wall_ms = wall_s * 1000;
    if (wall_s > now_s) {
        return error_set(err, ERR_INVALID, "%s is in the future: the broker's clock says %s",
                         TIME_TEXT(wall_s), TIME_TEXT(now_s));
    }
    struct time_limits limits = {history->options.settings->transaction_max_timeout_ms,
                                 .first_s = INT64_MAX, .compacted_s = -1};
    for (size_t i = 0; i < drafts->count; i++) {
        if (!find_in(&drafts->items[i], wall_s, &offsets[i], &limits, err)) return false;
    }
    if (limits.compacted_s >= 0) {
        return error_set(err, ERR_INVALID,
                         "compaction may have removed values that topic %s had at %s; use a "
                         "snapshot, or a time from %s on",
                         QUOTED(call->topic_name), TIME_TEXT(wall_s),
                         TIME_TEXT(limits.compacted_s + 1));
    }
    if (limits.first_s != INT64_MAX && wall_s <= limits.first_s) {
        return error_set(err, ERR_INVALID,
                         "topic %s keeps no record from before %s; the earliest time that it "
                         "knows is %s",
                         QUOTED(call->topic_name), TIME_TEXT(wall_s),
                         TIME_TEXT(limits.first_s + 1));
    }
    if (limits.has_lost_some) {
        history_warn(call, "Some partitions no longer have a record from before that time, and "
                           "come out empty.");
    }
    return true;
}
