/* An immutable, numbered list of extents, with the log's epoch history. Any thread may read a
 * version without a lock. Each function that changes one returns a new reference to another.
 *
 * V1: Extents are not empty, ascend by offset and never overlap.
 * V2: An edit never changes its input.
 * V3: There is at least one epoch. Epochs and their start offsets both ascend. */
#pragma once

#include "base/array.h"
#include "log/extent.h"

struct version;

struct epoch_start {
    int32_t epoch;
    int64_t offset;
};

struct extents {
    ARRAY_FIELDS(struct extent);
};

void extents_deinit(struct extents *extents);

/* How far compaction has come. */
struct compaction_mark {
    int64_t offset;      /* Records below may have replaced others. Only a rewind lowers it. */
    int64_t due_wall_ms; /* When there is more to remove below `offset`, or INT64_MAX. */
    uint64_t cut_count;  /* Of the edits so far that were not compactions. */
};

/* Puts `outputs`, which may be none, in the place of `inputs`, which are neighbours.
 *
 * A compaction also sets the mark, and may do only that. It drops records because of later ones
 * outside its inputs, so it is refused if the log has been cut anywhere since it was planned. If
 * another has raised the mark's offset meanwhile, that mark stays. */
struct edit {
    struct extents inputs, outputs;
    bool is_compaction;
    struct compaction_mark mark;
};

void edit_deinit(struct edit *edit);
static inline void edit_cleanup(struct edit *edit) {
    edit_deinit(edit);
}

struct version *version_new(int32_t epoch);
struct version *version_ref(struct version *version);
void version_unref(struct version *version);
static inline void version_cleanup(struct version **version) {
    version_unref(*version);
}

uint64_t version_number(const struct version *version);
uint64_t version_size_bytes(const struct version *version);
struct compaction_mark version_compaction(const struct version *version);
size_t version_extent_count(const struct version *version);
const struct extent *version_extent(const struct version *version, size_t index);

/* The index of the first extent that ends after `offset`, or the count. */
size_t version_find(const struct version *version, int64_t offset);

size_t version_epoch_count(const struct version *version);
struct epoch_start version_epoch(const struct version *version, size_t index);

struct version *version_add_extent(const struct version *base, const struct extent *extent);
struct version *version_add_epoch(const struct version *base, struct epoch_start start);

/* Drops the extents and epochs that end at or before `offset`. */
struct version *version_trim(const struct version *base, int64_t offset);

/* Fails with ERR_CONFLICT if the edit's inputs are not in `base`, and with ERR_INVALID if its
 * outputs are out of order or reach outside its inputs' offsets. */
MUST_USE bool version_apply(const struct version *base, const struct edit *edit,
                            struct version **out, struct error *err);

/* Puts `outputs`, which must fit there, in the place of the extents from index `first` to `end`. */
struct version *version_splice(const struct version *base, size_t first, size_t end,
                               const struct extents *outputs);

/* The extents and the mark of `head`, and then the extents of `base` that end after `offset`. It
 * counts as a cut. */
struct version *version_replace_head(const struct version *base, int64_t offset,
                                     const struct version *head);

/* Drops the epochs that begin after `offset`, and lowers the mark to it. */
struct version *version_end_at(const struct version *base, int64_t offset);

void version_encode(const struct version *version, struct writer *out);
struct version *version_decode(struct reader *in, struct blob_resolver *blobs); /* Never NULL. */

void edit_encode(const struct edit *edit, struct writer *out);
struct edit edit_decode(struct reader *in, struct blob_resolver *blobs);
