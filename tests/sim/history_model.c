#include "sim/history_model.h"

#include <stdio.h>

void model_topic_cleanup(struct model_topic *topic) {
    for (size_t i = 0; i < MODEL_PARTITION_COUNT; i++) ARRAY_DEINIT(&topic->logs[i]);
    *topic = (struct model_topic){0};
}

void model_topic_assign(struct model_topic *topic, const struct model_topic *source) {
    struct model_topic copy = {source->family, source->policy};
    for (size_t i = 0; i < MODEL_PARTITION_COUNT; i++) {
        copy.logs[i].start = source->logs[i].start;
        ARRAY_EACH(record, &source->logs[i]) *ARRAY_PUSH(&copy.logs[i]) = *record;
    }
    model_topic_cleanup(topic);
    *topic = copy;
}

void model_log_end_txn(struct model_log *log, int64_t producer_id, enum record_fate fate,
                       int64_t wall_s) {
    ARRAY_EACH(record, log) {
        if (record->fate != FATE_OPEN || record->producer_id != producer_id) continue;
        record->fate = fate;
        record->marker_wall_s = wall_s;
    }
}

static bool replaces(const struct model_record *later, const struct model_record *record) {
    return later->offset > record->offset && later->fate == FATE_VISIBLE && !later->is_removed &&
           later->number % NUMBERED_KEY_COUNT == record->number % NUMBERED_KEY_COUNT;
}

void model_log_remove(struct model_log *log, struct offset_range offsets) {
    ARRAY_EACH(removed, log) {
        if (removed->offset < offsets.start || removed->offset >= offsets.end) continue;
        ARRAY_EACH(record, log) record->may_be_gone |= replaces(removed, record);
        removed->is_removed = true;
    }
}

void model_log_go_back(struct model_log *log, int64_t wall_s, int64_t kept) {
    ARRAY_EACH(record, log) {
        if (record->offset >= kept) break;
        record->is_removed |= record->wall_s >= wall_s;
        if (record->wall_s < wall_s && record->producer_id != 0 &&
            (record->fate == FATE_OPEN || record->marker_wall_s >= wall_s)) {
            record->fate = FATE_ABORTED;
        }
    }
}

static void abort_open(struct model_log *log) {
    ARRAY_EACH(record, log) {
        if (record->fate == FATE_OPEN) record->fate = FATE_ABORTED;
    }
}

void model_log_restore(struct model_log *log, const struct model_log *saved, int64_t kept) {
    struct model_log restored = {.start = saved->start};
    ARRAY_EACH(record, saved) *ARRAY_PUSH(&restored) = *record;
    abort_open(&restored);
    int64_t last = saved->count > 0 ? saved->items[saved->count - 1].offset : -1;
    ARRAY_EACH(record, log) {
        if (record->offset <= last) continue;
        record->is_removed |= record->offset < kept;
        *ARRAY_PUSH(&restored) = *record;
    }
    ARRAY_DEINIT(log);
    *log = restored;
}

void model_topic_abort_open(struct model_topic *topic) {
    for (size_t i = 0; i < MODEL_PARTITION_COUNT; i++) abort_open(&topic->logs[i]);
}

static bool may_be_compacted(const struct model_log *log, const struct model_record *record) {
    bool may_be = record->may_be_gone || record->fate == FATE_ABORTED;
    ARRAY_EACH(later, log) may_be = may_be || replaces(later, record);
    return may_be;
}

static const char *fault(const char *what, int64_t offset) {
    static char text[100];
    (void)snprintf(text, sizeof text, "%s %" PRId64, what, offset);
    return text;
}

void model_log_print(const struct model_log *log, const struct log_content *content) {
    print_message("offset key producer fate second marker-second; then the fate that is found\n");
    ARRAY_EACH(record, log) {
        const struct found *found = log_content_find(content, record->offset);
        print_message("%" PRId64 " %d %" PRId64 " %d %" PRId64 " %" PRId64 "%s; %d\n",
                      record->offset, (int)(record->number % NUMBERED_KEY_COUNT),
                      record->producer_id, record->fate, record->wall_s, record->marker_wall_s,
                      record->is_removed ? " removed" : "", found == NULL ? -1 : (int)found->fate);
    }
}

const char *model_log_check(const struct model_log *log, enum model_policy policy,
                            const struct log_content *content) {
    int64_t start = content->bounds.start;
    if (policy == POLICY_RETAIN ? start < log->start : start != log->start) {
        return fault("it starts at", start);
    }
    size_t found_count = 0;
    ARRAY_EACH(record, log) {
        const struct found *found = log_content_find(content, record->offset);
        if (record->is_removed || record->offset < start) continue;
        if (found == NULL && policy == POLICY_COMPACT && may_be_compacted(log, record)) continue;
        if (found == NULL) return fault("it has lost", record->offset);
        if (found->number != record->number) return fault("another record is at", record->offset);
        if (found->fate != record->fate) return fault("the wrong fate is at", record->offset);
        found_count++;
    }
    if (found_count != content->count)
        return fault("it has surplus records:", (int64_t)(content->count - found_count));
    if (content->reached_offset != content->bounds.end) {
        return fault("a consumer is stuck at", content->reached_offset);
    }
    bool may_end_empty = policy == POLICY_COMPACT || content->count == 0;
    return content->ends_in_empty_batch && !may_end_empty
               ? fault("an empty batch ends it at", content->bounds.end)
               : NULL;
}
