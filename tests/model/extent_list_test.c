/* Lists that share pages, against plain arrays. */
#include "log/extent_list.h"
#include "support/test.h"

enum { KEPT_COUNT = 4, BLOB_COUNT = 20000, LONG_COUNT = 3000 };

static struct blob_handle blobs[BLOB_COUNT];

static void release(struct blob_handle *blob) {
    blob->release = NULL;
}

static struct extent new_extent(uint64_t id) {
    blobs[id] = (struct blob_handle){.id = id, .release = release};
    refcount_init(&blobs[id].refs);
    return (struct extent){.blob = &blobs[id], .end_pos = id + 1};
}

struct pair {
    struct extent_list list;
    ARRAY(uint64_t) ids;
};

static void pair_deinit(struct pair *pair) {
    extent_list_deinit(&pair->list);
    ARRAY_DEINIT(&pair->ids);
}

static void add_from(struct pair *pair, const struct pair *source, size_t start, size_t end) {
    CHECK(end <= source->ids.count);
    extent_list_add_from(&pair->list, &source->list, start, end);
    for (size_t i = start; i < end; i++) *ARRAY_PUSH(&pair->ids) = source->ids.items[i];
}

/* Also shows that exactly the blobs that some list names are alive. */
static void check_all(const struct pair *pairs, uint64_t blob_count) {
    AUTO_FREE bool *is_listed = mem_alloc_array(BLOB_COUNT, sizeof *is_listed);
    for (const struct pair *pair = pairs; pair < pairs + KEPT_COUNT; pair++) {
        uint64_t size_bytes = 0;
        require(pair->list.count == pair->ids.count);
        for (size_t i = 0; i < pair->ids.count; i++) {
            require(extent_list_at(&pair->list, i)->blob->id == pair->ids.items[i]);
            size_bytes += pair->ids.items[i] + 1;
            is_listed[pair->ids.items[i]] = true;
        }
        require(pair->list.size_bytes == size_bytes);
        require(pair->list.pages.count <= pair->list.count / 32 + 4);
    }
    for (size_t i = 0; i < blob_count; i++) require(is_listed[i] == (blobs[i].release != NULL));
}

static void splices_leave_older_lists_as_they_were(void **state) {
    struct prng prng = {test_seed()};
    struct pair pairs[KEPT_COUNT] = {0};
    for (uint64_t next_id = 0; next_id + 300 < BLOB_COUNT;) {
        const struct pair *base = &pairs[prng_index(&prng, KEPT_COUNT)];
        size_t count = base->ids.count;
        size_t start = prng_chance(&prng, 30) ? count : prng_index(&prng, count + 1);
        if (prng_chance(&prng, 10)) start = 0;
        size_t end = start + prng_index(&prng, MIN(count - start, 200) + 1);
        struct pair made = {0};
        add_from(&made, base, 0, start);
        for (int64_t left = prng_between(&prng, 0, prng_chance(&prng, 50) ? 1 : 300); left > 0;
             left--) {
            extent_list_add(&made.list, new_extent(next_id));
            *ARRAY_PUSH(&made.ids) = next_id++;
        }
        add_from(&made, base, end, count);
        struct pair *replaced = &pairs[prng_index(&prng, KEPT_COUNT)];
        pair_deinit(replaced);
        *replaced = made;
        check_all(pairs, next_id);
    }
    for (size_t i = 0; i < KEPT_COUNT; i++) pair_deinit(&pairs[i]);
}

static void a_long_list_grows_without_copying_its_extents(void **state) {
    struct extent_list list = {0};
    for (uint64_t id = 0; id < LONG_COUNT; id++) extent_list_add(&list, new_extent(id));
    struct extent_list longer = {0};
    extent_list_add_from(&longer, &list, 1, LONG_COUNT);
    extent_list_add(&longer, new_extent(LONG_COUNT));
    size_t copied_count = 0;
    for (size_t i = 1; i < LONG_COUNT; i++) {
        copied_count += extent_list_at(&list, i) != extent_list_at(&longer, i - 1);
    }
    assert_in_range(copied_count, 0, 256);
    extent_list_deinit(&list);
    extent_list_deinit(&longer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splices_leave_older_lists_as_they_were),
        cmocka_unit_test(a_long_list_grows_without_copying_its_extents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
