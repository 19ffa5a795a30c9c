/* All that a consumer would find in a view, with the fate that it would see for each record. */
#pragma once

#include "log/view.h"
#include "os/executor.h"

enum record_fate { FATE_VISIBLE, FATE_ABORTED, FATE_OPEN };

struct found {
    int64_t offset;
    uint64_t number; /* The first bytes of its value; or of its first header's, for a tombstone. */
    int64_t producer_id;
    enum record_fate fate;
};

struct log_content {
    struct log_bounds bounds;
    ARRAY_FIELDS(struct found);
    int64_t reached_offset; /* Where the last batch ends. */
    bool ends_in_empty_batch;
    uint32_t crc; /* Of the bounds and the records, with their keys, values and fates. */
};

void log_content_cleanup(struct log_content *content);

/* Blocks. `out` is zeroed at first. */
MUST_USE bool log_content_read(const struct view *view, struct log_content *out, struct error *err);

const struct found *log_content_find(const struct log_content *content, int64_t offset);

/* The same read as a task for a worker, which sets `has_ended` and then posts `done`, if given. */
struct content_read {
    struct task task;
    struct executor *executor;
    struct view view; /* The task releases it. */
    struct task *done;
    struct log_content content;
    struct error outcome;
    bool has_ended;
};

void content_read_begin(struct content_read *read);
