/* A set of partitions, sorted by topic id and then index. A zeroed set is empty. */
#pragma once

#include "base/array.h"
#include "base/uuid.h"

struct partition_key {
    struct uuid topic_id;
    int32_t index;
    int32_t epoch; /* In a member's assignment, the epoch at which it got this. Never compared. */
};

struct partition_set {
    ARRAY_FIELDS(struct partition_key);
};

static inline void partition_set_cleanup(struct partition_set *set) {
    ARRAY_DEINIT(set);
}

/* Frees what `set` holds, and takes `next`. */
void partition_set_replace(struct partition_set *set, struct partition_set next);

/* To build a set, push in any order and then sort, which also drops repeats. */
void partition_set_push(struct partition_set *set, struct uuid topic_id, const int32_t *indexes,
                        size_t count);
void partition_set_sort(struct partition_set *set);

const struct partition_key *partition_set_find(const struct partition_set *set,
                                               const struct partition_key *wanted);

/* How many of `a` are also in `b`. */
size_t partition_set_overlap(const struct partition_set *a, const struct partition_set *b);
bool partition_set_equal(const struct partition_set *a, const struct partition_set *b);

/* Each gives a new set. A partition that is in both has its epoch from `a`. */
struct partition_set partition_set_copy(const struct partition_set *a);
struct partition_set partition_set_union(const struct partition_set *a,
                                         const struct partition_set *b);
struct partition_set partition_set_common(const struct partition_set *a,
                                          const struct partition_set *b);
struct partition_set partition_set_minus(const struct partition_set *a,
                                         const struct partition_set *b);

/* The set in the shape that messages have: one run for each topic. */
struct partition_run {
    struct uuid topic_id;
    int32_t *indexes;
    int32_t *epochs;
    size_t count;
};

struct partition_runs {
    struct partition_run *items;
    size_t count;
};

struct arena;
struct partition_runs partition_set_runs(const struct partition_set *set, struct arena *arena);
