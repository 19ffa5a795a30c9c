/* Each step splits a range by the highest bits in which its items differ. So hashes, offsets and
 * many repeats of one key all take few steps. */
#include "clean/radix_sort.h"

#include "base/array.h"

enum {
    DIGIT_BITS_MAX = 8,
    BUCKET_COUNT_MAX = 1 << DIGIT_BITS_MAX,
    SMALL_COUNT = 12,
    YIELD_COUNT = 4096,
};

/* The item's size is a constant in each copy of these. */
#define SPECIALISED static inline __attribute__((always_inline))

struct range {
    uint32_t start, end;
};

struct sort {
    uint64_t *items;
    struct pace *pace;
    size_t work_count;
    ARRAY(struct range) unsorted;
};

struct digit {
    size_t word;
    unsigned shift;
    size_t bucket_count;
};

static inline void note_work(struct sort *sort) {
    if (++sort->work_count % YIELD_COUNT == 0) pace_yield(sort->pace);
}

SPECIALISED bool is_before(const uint64_t *a, const uint64_t *b, size_t words) {
    for (size_t i = 0; i < words; i++) {
        if (a[i] != b[i]) return a[i] < b[i];
    }
    return false;
}

SPECIALISED void sort_small(uint64_t *items, struct range range, size_t words) {
    for (size_t i = range.start + 1; i < range.end; i++) {
        uint64_t item[RUN_WIDE_WORDS];
        memcpy(item, items + i * words, words * 8);
        size_t slot = i;
        for (; slot > range.start && is_before(item, items + (slot - 1) * words, words); slot--) {
            memcpy(items + slot * words, items + (slot - 1) * words, words * 8);
        }
        memcpy(items + slot * words, item, words * 8);
    }
}

/* False if the items are all the same. */
SPECIALISED bool choose_digit(struct sort *sort, struct range range, size_t words,
                              struct digit *out) {
    for (size_t word = 0; word < words; word++) {
        uint64_t first = sort->items[range.start * words + word];
        uint64_t differing = 0;
        for (size_t i = range.start; i < range.end && differing >> 63 == 0; i++) {
            differing |= sort->items[i * words + word] ^ first;
        }
        if (differing == 0) continue;
        unsigned top = 64 - (unsigned)__builtin_clzll(differing);
        unsigned wanted = 31 - (unsigned)__builtin_clz(range.end - range.start);
        unsigned bits = MIN(top, MIN(wanted, DIGIT_BITS_MAX));
        *out = (struct digit){word, top - bits, (size_t)1 << bits};
        return true;
    }
    return false;
}

static inline size_t bucket_of(const uint64_t *item, struct digit digit) {
    return item[digit.word] >> digit.shift & (digit.bucket_count - 1);
}

SPECIALISED void swap(uint64_t *a, uint64_t *b, size_t words) {
    uint64_t held[RUN_WIDE_WORDS];
    memcpy(held, a, words * 8);
    memmove(a, b, words * 8);
    memcpy(b, held, words * 8);
}

/* Each swap puts one item in its bucket. The item that comes in exchange waits for the next pass,
 * so no swap depends on the one before, and their cache misses overlap. */
SPECIALISED void distribute(struct sort *sort, struct digit digit, struct range *buckets,
                            size_t words) {
    for (bool is_done = false; !is_done;) {
        is_done = true;
        for (size_t bucket = 0; bucket < digit.bucket_count; bucket++) {
            for (size_t i = buckets[bucket].start, end = buckets[bucket].end; i < end; i++) {
                uint64_t *item = sort->items + i * words;
                swap(item, sort->items + buckets[bucket_of(item, digit)].start++ * words, words);
                note_work(sort);
            }
            is_done &= buckets[bucket].start == buckets[bucket].end;
        }
    }
}

SPECIALISED void split(struct sort *sort, struct range range, size_t words) {
    struct digit digit;
    if (!choose_digit(sort, range, words, &digit)) return;
    struct range buckets[BUCKET_COUNT_MAX];
    memset(buckets, 0, digit.bucket_count * sizeof *buckets);
    for (size_t i = range.start; i < range.end; i++) {
        buckets[bucket_of(sort->items + i * words, digit)].end++;
        note_work(sort);
    }
    for (size_t i = 0; i < digit.bucket_count; i++) {
        buckets[i].start = i == 0 ? range.start : buckets[i - 1].end;
        buckets[i].end += buckets[i].start;
    }
    distribute(sort, digit, buckets, words);
    for (size_t i = 0; i < digit.bucket_count; i++) {
        struct range part = {i == 0 ? range.start : buckets[i - 1].end, buckets[i].end};
        if (part.end - part.start > SMALL_COUNT) {
            *ARRAY_PUSH(&sort->unsorted) = part;
        } else {
            sort_small(sort->items, part, words);
        }
    }
}

void radix_sort(uint64_t *items, size_t count, size_t item_words, struct pace *pace) {
    CHECK(count <= UINT32_MAX && (item_words == 1 || item_words == RUN_WIDE_WORDS));
    struct sort sort = {.items = items, .pace = pace};
    if (count > 1) *ARRAY_PUSH(&sort.unsorted) = (struct range){0, (uint32_t)count};
    while (sort.unsorted.count > 0) {
        struct range range = sort.unsorted.items[--sort.unsorted.count];
        if (item_words == 1) {
            split(&sort, range, 1);
        } else {
            split(&sort, range, RUN_WIDE_WORDS);
        }
    }
    ARRAY_DEINIT(&sort.unsorted);
}
