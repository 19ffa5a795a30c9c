#include "group/partition_set.h"

#include "base/arena.h"

#include <stdlib.h>

enum side { ONLY_A = 1, BOTH = 2, ONLY_B = 4 };

static int compare_keys(const void *left, const void *right) {
    const struct partition_key *a = left;
    const struct partition_key *b = right;
    int order = memcmp(a->topic_id.bytes, b->topic_id.bytes, sizeof a->topic_id.bytes);
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

void partition_set_replace(struct partition_set *set, struct partition_set next) {
    ARRAY_DEINIT(set);
    *set = next;
}

void partition_set_push(struct partition_set *set, struct uuid topic_id, const int32_t *indexes,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        *ARRAY_PUSH(set) = (struct partition_key){.topic_id = topic_id, .index = indexes[i]};
    }
}

void partition_set_sort(struct partition_set *set) {
    if (set->count < 2) return;
    qsort(set->items, set->count, sizeof *set->items, compare_keys);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++) {
        if (compare_keys(&set->items[kept - 1], &set->items[i]) == 0) continue;
        set->items[kept++] = set->items[i];
    }
    set->count = kept;
}

const struct partition_key *partition_set_find(const struct partition_set *set,
                                               const struct partition_key *wanted) {
    if (set->count == 0) return NULL;
    return bsearch(wanted, set->items, set->count, sizeof *set->items, compare_keys);
}

size_t partition_set_overlap(const struct partition_set *a, const struct partition_set *b) {
    size_t count = 0;
    ARRAY_EACH(key, a) count += partition_set_find(b, key) != NULL;
    return count;
}

bool partition_set_equal(const struct partition_set *a, const struct partition_set *b) {
    if (a->count != b->count) return false;
    for (size_t i = 0; i < a->count; i++) {
        if (compare_keys(&a->items[i], &b->items[i]) != 0) return false;
    }
    return true;
}

static struct partition_set merge(const struct partition_set *a, const struct partition_set *b,
                                  unsigned sides) {
    struct partition_set out = {0};
    size_t i = 0;
    size_t j = 0;
    while (i < a->count) {
        int order = j < b->count ? compare_keys(&a->items[i], &b->items[j]) : -1;
        enum side side = order < 0 ? ONLY_A : order == 0 ? BOTH : ONLY_B;
        if (sides & side) *ARRAY_PUSH(&out) = order <= 0 ? a->items[i] : b->items[j];
        i += order <= 0;
        j += order >= 0;
    }
    for (; (sides & ONLY_B) && j < b->count; j++) *ARRAY_PUSH(&out) = b->items[j];
    return out;
}

struct partition_set partition_set_copy(const struct partition_set *a) {
    return merge(a, &(struct partition_set){0}, ONLY_A);
}

struct partition_set partition_set_union(const struct partition_set *a,
                                         const struct partition_set *b) {
    return merge(a, b, ONLY_A | BOTH | ONLY_B);
}

struct partition_set partition_set_common(const struct partition_set *a,
                                          const struct partition_set *b) {
    return merge(a, b, BOTH);
}

struct partition_set partition_set_minus(const struct partition_set *a,
                                         const struct partition_set *b) {
    return merge(a, b, ONLY_A);
}

static bool starts_run(const struct partition_set *set, size_t i) {
    return i == 0 || !uuid_equal(set->items[i - 1].topic_id, set->items[i].topic_id);
}

struct partition_runs partition_set_runs(const struct partition_set *set, struct arena *arena) {
    size_t run_count = 0;
    for (size_t i = 0; i < set->count; i++) run_count += starts_run(set, i);
    struct partition_runs runs = {.items = ARENA_ARRAY(arena, struct partition_run, run_count)};
    int32_t *indexes = ARENA_ARRAY(arena, int32_t, set->count);
    int32_t *epochs = ARENA_ARRAY(arena, int32_t, set->count);
    for (size_t i = 0; i < set->count; i++) {
        if (starts_run(set, i)) {
            runs.items[runs.count++] = (struct partition_run){
                .topic_id = set->items[i].topic_id, .indexes = indexes + i, .epochs = epochs + i};
        }
        runs.items[runs.count - 1].count++;
        indexes[i] = set->items[i].index;
        epochs[i] = set->items[i].epoch;
    }
    return runs;
}
