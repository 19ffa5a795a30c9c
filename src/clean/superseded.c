#include "clean/superseded.h"

struct index_merge {
    struct sorter sorter;
    struct merge_sources sources; /* Own their files. */
};

static void close_sources(struct index_merge *merge) {
    ARRAY_EACH(source, &merge->sources) file_close(source->run.file);
    merge->sources.count = 0;
}

static void index_merge_cleanup(struct index_merge *merge) {
    sorter_cleanup(&merge->sorter);
    close_sources(merge);
    merge_sources_cleanup(&merge->sources);
}

/* Indexes that are too many for one merge go, in groups, through scratch files. */
static bool begin_merge(struct index_merge *merge, const struct extents *extents,
                        const struct workspace *workspace, struct pace *pace, struct error *err) {
    size_t width = MIN(sorter_width(&merge->sorter), workspace->open_index_count_max);
    for (size_t start = 0; start < extents->count; start += width) {
        for (size_t i = start; i < MIN(start + width, extents->count); i++) {
            struct key_index index;
            if (!key_index_open(&extents->items[i], pace, &index, err)) return false;
            *ARRAY_PUSH(&merge->sources) =
                (struct merge_source){index.entries, extents->items[i].offsets};
        }
        if (extents->count <= width) {
            sorter_finish_with(&merge->sorter, &merge->sources);
            return true;
        }
        if (!sorter_add_runs(&merge->sorter, &merge->sources, err)) return false;
        close_sources(merge);
    }
    return sorter_finish(&merge->sorter, err);
}

static bool is_committed(const struct sieve_rules *rules, const uint64_t *entry) {
    int64_t offset = (int64_t)entry[KEY_OFFSET];
    int64_t producer_id = (int64_t)entry[KEY_PRODUCER];
    return offset >= rules->offsets.start &&
           (producer_id < 0 || !sieve_rules_is_aborted(rules, producer_id, offset));
}

static bool collect(struct sorter *entries, const struct sieve_rules *rules, struct sorter *out,
                    struct error *err) {
    uint64_t last[RUN_WIDE_WORDS] = {0};
    bool has_last = false;
    for (const uint64_t *entry; (entry = sorter_next(entries, err)) != NULL;) {
        if (!is_committed(rules, entry)) continue;
        if (has_last && last[KEY_HASH_HIGH] == entry[KEY_HASH_HIGH] &&
            last[KEY_HASH_LOW] == entry[KEY_HASH_LOW]) {
            if (last[KEY_OFFSET] >= entry[KEY_OFFSET]) {
                return error_set(err, ERR_DAMAGED, "a key index is out of order");
            }
            if (!sorter_add(out, &last[KEY_OFFSET], err)) return false;
        }
        memcpy(last, entry, sizeof last);
        has_last = true;
    }
    return !entries->has_failed;
}

static bool merge_indexes(const struct extents *extents, const struct sieve_rules *rules,
                          const struct workspace *workspace, struct pace *pace, struct sorter *out,
                          struct error *err) {
    /* A few indexes need little, which leaves more for the offsets. */
    struct words memory = workspace->sorting;
    size_t merge_words = MIN(memory.count / 2, (extents->count + 2) * 16 * RUN_BLOCK_WORDS);
    AUTO(index_merge) merge = {sorter_of(RUN_WIDE_WORDS, words_take(&memory, merge_words), pace)};
    *out = sorter_of(1, memory, pace);
    return begin_merge(&merge, extents, workspace, pace, err) &&
           collect(&merge.sorter, rules, out, err);
}

bool superseded_find(const struct extents *extents, const struct sieve_rules *rules,
                     const struct workspace *workspace, struct pace *pace, struct superseded *out,
                     struct error *err) {
    *out = (struct superseded){.offset = -1};
    return merge_indexes(extents, rules, workspace, pace, &out->sorter, err) &&
           sorter_finish(&out->sorter, err) && superseded_seek(out, 0, err);
}

void superseded_cleanup(struct superseded *superseded) {
    sorter_cleanup(&superseded->sorter);
}

bool superseded_seek(struct superseded *superseded, int64_t offset, struct error *err) {
    while (superseded->offset < offset) {
        const uint64_t *next = sorter_next(&superseded->sorter, err);
        superseded->offset = next == NULL ? INT64_MAX : (int64_t)*next;
    }
    return !superseded->sorter.has_failed;
}
