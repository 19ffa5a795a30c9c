#include "clean/merge.h"

enum { WIDTH_MAX = 1024 };

struct merge_input {
    struct run_reader reader;
    struct offset_range offsets;
    const uint64_t *item; /* NULL after its last. */
};

/* The first word settles nearly every match, so it travels with the input's number. */
struct merge_node {
    uint64_t word;
    size_t input;
};

enum {
    INPUT_WORDS = sizeof(struct merge_input) / 8,
    NODE_WORDS = sizeof(struct merge_node) / 8,
};

size_t merge_width(struct words memory) {
    return MIN(memory.count / (RUN_BLOCK_WORDS + INPUT_WORDS + 2 * NODE_WORDS), WIDTH_MAX);
}

void merge_init(struct merge *merge, const struct merge_sources *sources, struct words memory,
                struct pace *pace) {
    size_t count = sources->count;
    CHECK(count <= merge_width(memory));
    *merge = (struct merge){.count = count, .leaf_count = MIN(count, 1)};
    while (merge->leaf_count < count) merge->leaf_count *= 2;
    merge->inputs = (void *)words_take(&memory, count * INPUT_WORDS).items;
    merge->nodes = (void *)words_take(&memory, merge->leaf_count * NODE_WORDS).items;
    for (size_t i = 0; i < count; i++) {
        struct words buffer = words_take(&memory, memory.count / (count - i));
        merge->inputs[i] = (struct merge_input){
            .reader = run_reader_of(sources->items[i].run, buffer, pace),
            .offsets = sources->items[i].offsets,
        };
    }
}

static bool is_wanted(const struct merge_input *input) {
    if (input->offsets.start == input->offsets.end) return true;
    int64_t offset = (int64_t)input->item[MERGE_OFFSET_WORD];
    return offset >= input->offsets.start && offset < input->offsets.end;
}

static inline struct merge_node advance(struct merge *merge, size_t index, struct error *err) {
    struct merge_input *input = &merge->inputs[index];
    while ((input->item = run_reader_next(&input->reader, err)) != NULL) {
        __builtin_prefetch(input->item + 2 * RUN_WIDE_WORDS);
        if (is_wanted(input)) return (struct merge_node){input->item[0], index};
    }
    merge->has_failed |= input->reader.has_failed;
    return (struct merge_node){UINT64_MAX, index};
}

static const uint64_t *item_of(const struct merge *merge, size_t leaf) {
    return leaf < merge->count ? merge->inputs[leaf].item : NULL;
}

static bool wins_tie(const struct merge *merge, size_t leaf, size_t other_leaf) {
    const uint64_t *a = item_of(merge, leaf);
    const uint64_t *b = item_of(merge, other_leaf);
    if (a == NULL || b == NULL) return b == NULL;
    for (size_t i = 1; i < merge->inputs[leaf].reader.rest.item_words; i++) {
        if (a[i] != b[i]) return a[i] < b[i];
    }
    return true;
}

/* Leaves the loser in `held`. The outcome cannot be predicted, so it swaps without a branch. */
static inline struct merge_node play(const struct merge *merge, struct merge_node *held,
                                     struct merge_node rising) {
    bool is_beaten = held->word < rising.word;
    if (__builtin_expect(held->word == rising.word, 0)) {
        is_beaten = wins_tie(merge, held->input, rising.input);
    }
    uint64_t mask = -(uint64_t)is_beaten;
    uint64_t word_change = (held->word ^ rising.word) & mask;
    size_t input_change = (held->input ^ rising.input) & mask;
    *held = (struct merge_node){held->word ^ word_change, held->input ^ input_change};
    return (struct merge_node){rising.word ^ word_change, rising.input ^ input_change};
}

/* Each input rises until it finds a match that waits for its first player. */
static void build_tree(struct merge *merge, struct error *err) {
    for (size_t i = 0; i < merge->leaf_count; i++) merge->nodes[i].input = SIZE_MAX;
    for (size_t i = 0; i < merge->leaf_count && !merge->has_failed; i++) {
        struct merge_node rising = {UINT64_MAX, i};
        if (i < merge->count) rising = advance(merge, i, err);
        size_t node = (merge->leaf_count + i) / 2;
        for (; node > 0 && merge->nodes[node].input != SIZE_MAX; node /= 2) {
            rising = play(merge, &merge->nodes[node], rising);
        }
        merge->nodes[node] = rising;
    }
}

const uint64_t *merge_next(struct merge *merge, struct error *err) {
    if (merge->count == 0 || merge->has_failed) return NULL;
    struct merge_node *nodes = merge->nodes;
    if (merge->has_begun) {
        if (item_of(merge, nodes[0].input) == NULL) return NULL;
        struct merge_node rising = advance(merge, nodes[0].input, err);
        for (size_t node = (merge->leaf_count + rising.input) / 2; node > 0; node /= 2) {
            rising = play(merge, &nodes[node], rising);
        }
        nodes[0] = rising;
    } else {
        merge->has_begun = true;
        build_tree(merge, err);
    }
    return merge->has_failed ? NULL : item_of(merge, nodes[0].input);
}
