/* What a topic should hold, as plain arrays, and what each operation of history does to them. */
#pragma once

#include "sim/history_rig.h"

enum { MODEL_PARTITION_COUNT = 2 };

struct model_record {
    int64_t offset;
    uint64_t number;
    int64_t producer_id;
    enum record_fate fate;
    int64_t wall_s, marker_wall_s;
    bool is_removed;
    bool may_be_gone; /* A record that has been removed may have replaced it. */
};

struct model_log {
    ARRAY_FIELDS(struct model_record);
    int64_t start;
};

enum model_policy { POLICY_KEEP, POLICY_RETAIN, POLICY_COMPACT };

/* Zeroed, it does not exist. */
struct model_topic {
    int family; /* Differs between topics that have nothing in common. */
    enum model_policy policy;
    struct model_log logs[MODEL_PARTITION_COUNT];
};

void model_topic_cleanup(struct model_topic *topic);
void model_topic_assign(struct model_topic *topic, const struct model_topic *source);

void model_log_end_txn(struct model_log *log, int64_t producer_id, enum record_fate fate,
                       int64_t wall_s);
void model_log_remove(struct model_log *log, struct offset_range offsets);

/* As it was before that second, apart from the records from offset `kept` on. */
void model_log_go_back(struct model_log *log, int64_t wall_s, int64_t kept);

/* As `saved` was, and then the records from offset `kept` on. */
void model_log_restore(struct model_log *log, const struct model_log *saved, int64_t kept);

void model_topic_abort_open(struct model_topic *topic);

/* What is wrong with `content`, or NULL. The text lasts until the next call. */
const char *model_log_check(const struct model_log *log, enum model_policy policy,
                            const struct log_content *content);

void model_log_print(const struct model_log *log, const struct log_content *content);
