#include "clean/key_cursor.h"

enum {
    BLOCK_ITEM_COUNT = RUN_PAYLOAD_WORDS / RUN_WIDE_WORDS,
    GUESS_COUNT_MAX = 6, /* Then it halves, since one key with many records spoils the spread. */
};

static const uint64_t *item_at(const struct key_cursor *cursor, size_t index) {
    return cursor->block + index * RUN_WIDE_WORDS;
}

static bool load(struct key_cursor *cursor, uint64_t number, struct error *err) {
    if (cursor->item_count > 0 && cursor->block_number == number) return true;
    struct run block = cursor->entries;
    block.pos += number * RUN_BLOCK_WORDS * 8;
    block.count = MIN(block.count - number * BLOCK_ITEM_COUNT, BLOCK_ITEM_COUNT);
    struct run_reader reader =
        run_reader_of(block, (struct words){cursor->block, RUN_BLOCK_WORDS}, cursor->pace);
    cursor->has_failed = run_reader_next(&reader, err) == NULL;
    cursor->block_number = number;
    cursor->item_count = block.count;
    return !cursor->has_failed;
}

/* A block, and a hash that is about where that block begins. */
struct bound {
    uint64_t number, hash;
};

static uint64_t guess(struct bound low, struct bound high, uint64_t hash) {
    double share = (double)(hash - low.hash) / ((double)(high.hash - low.hash) + 1);
    uint64_t count = high.number - low.number;
    return low.number + MIN((uint64_t)(MIN(share, 1.0) * (double)count), count - 1);
}

bool key_cursor_seek(struct key_cursor *cursor, const struct key_index *index, struct bytes key,
                     int64_t end_offset, struct pace *pace, struct error *err) {
    *cursor = (struct key_cursor){.entries = index->entries, .pace = pace};
    key_index_hash(pace->store, key, cursor->wanted);
    cursor->wanted[KEY_OFFSET] = (uint64_t)end_offset;

    /* The blocks before `low` lie wholly before the wanted place, and those from `high` on not. */
    uint64_t count = index->entries.count;
    struct bound low = {0, 0};
    struct bound high = {count / BLOCK_ITEM_COUNT + (count % BLOCK_ITEM_COUNT > 0), UINT64_MAX};
    for (int step = 0; low.number < high.number; step++) {
        uint64_t number = step < GUESS_COUNT_MAX ? guess(low, high, cursor->wanted[KEY_HASH_HIGH])
                                                 : low.number + (high.number - low.number) / 2;
        if (!load(cursor, number, err)) return false;
        size_t before_count = 0;
        while (before_count < cursor->item_count &&
               run_is_before(item_at(cursor, before_count), cursor->wanted)) {
            before_count++;
        }
        if (before_count == 0) {
            high = (struct bound){number, item_at(cursor, 0)[KEY_HASH_HIGH]};
            continue;
        }
        cursor->left_count = number * BLOCK_ITEM_COUNT + before_count;
        if (before_count < cursor->item_count) break;
        low = (struct bound){number + 1, item_at(cursor, before_count - 1)[KEY_HASH_HIGH]};
    }
    return true;
}

const uint64_t *key_cursor_next(struct key_cursor *cursor, struct error *err) {
    if (cursor->has_failed || cursor->left_count == 0) return NULL;
    uint64_t number = cursor->left_count - 1;
    if (!load(cursor, number / BLOCK_ITEM_COUNT, err)) return NULL;
    const uint64_t *entry = item_at(cursor, number % BLOCK_ITEM_COUNT);
    bool is_wanted = entry[KEY_HASH_HIGH] == cursor->wanted[KEY_HASH_HIGH] &&
                     entry[KEY_HASH_LOW] == cursor->wanted[KEY_HASH_LOW];
    cursor->left_count = is_wanted ? number : 0;
    return is_wanted ? entry : NULL;
}
