/* A partition beside a plain array of what it should hold, with one item for each offset. */
#pragma once

#include "support/store_rig.h"

enum item_kind { ITEM_PLAIN, ITEM_OPEN, ITEM_COMMITTED, ITEM_ABORTED, ITEM_MARKER };

struct item {
    enum item_kind kind;
    bool is_cut;
    int64_t producer_id;
    int64_t timestamp;
    size_t value_bytes; /* Its content follows from the offset. */
};

struct items {
    ARRAY_FIELDS(struct item);
    int64_t start;
};

/* A view, and what it held when it was taken. */
struct held_view {
    struct view view;
    struct items items;
    struct writer bytes;
};

struct log_model {
    struct store_rig *rig; /* Its first partition is the one modelled. */
    struct prng prng;
    struct items items;
};

struct log_model log_model_open(uint64_t seed);
void log_model_cleanup(struct log_model *model);

/* These do not wait. A `producer_id` other than -1 makes the batch transactional. */
void log_model_append(struct log_model *model, int count, size_t value_bytes, enum codec codec,
                      int64_t producer_id);
void log_model_end_txn(struct log_model *model, int64_t producer_id, enum item_kind outcome);

/* These wait. A few batches are appended while the cut runs, if `racing_count` asks. */
void log_model_trim(struct log_model *model, int64_t offset);
void log_model_cut(struct log_model *model, struct offset_range offsets, int racing_count);

struct held_view log_model_hold(struct log_model *model);
void held_view_cleanup(struct held_view *held);

/* Checks the view's bytes, and random reads and searches of it. */
void log_model_check_held(struct log_model *model, const struct held_view *held);
void log_model_check(struct log_model *model);
