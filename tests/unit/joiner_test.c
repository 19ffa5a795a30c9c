#include "clean/joiner.h"
#include "support/test.h"

enum { CHECKPOINT_MS = 30000, DAY_MS = 24 * 60 * 60 * 1000, DAY_COUNT = 2 };

static const struct topic_config FOR_A_WEEK = {.cleanup_policy = CLEANUP_DELETE,
                                               .retention_ms = (int64_t)7 * DAY_MS,
                                               .retention_bytes = -1,
                                               .segment_bytes = 1024 * MIB,
                                               .segment_ms = (int64_t)7 * DAY_MS,
                                               .max_compaction_lag_ms = INT64_MAX};

struct growth {
    size_t extent_count;
    uint64_t written_bytes, copied_bytes, largest_bytes;
    int64_t longest_ms;
};

static void join(struct view *view, struct extent_run run, struct growth *growth) {
    AUTO(edit) edit = {.is_compaction = true, .mark = version_compaction(view->version)};
    struct extent joined = extent_copy(version_extent(view->version, run.first));
    joined.end_pos = joined.start_pos;
    for (size_t i = run.first; i < run.first + run.count; i++) {
        const struct extent *input = version_extent(view->version, i);
        *ARRAY_PUSH(&edit.inputs) = extent_copy(input);
        joined.end_pos += extent_size_bytes(input);
        joined.offsets.end = input->offsets.end;
        joined.last_wall_ms = input->last_wall_ms;
    }
    *ARRAY_PUSH(&edit.outputs) = joined;
    growth->copied_bytes += extent_size_bytes(&joined);
    growth->largest_bytes = MAX(growth->largest_bytes, extent_size_bytes(&joined));
    growth->longest_ms = MAX(growth->longest_ms, joined.last_wall_ms - joined.first_wall_ms);
    AUTO(version) *before = view->version;
    assert_ok(version_apply(before, &edit, &view->version, &err));
}

/* Each checkpoint adds an extent of up to twice that size, and at most one run is joined. */
static struct growth grow(const struct topic_config *config, int64_t mean_bytes) {
    static struct blob_handle blob = {.refs = {1}};
    struct prng prng = {test_seed()};
    struct growth growth = {0};
    AUTO(view) view = {.version = version_new(0)};
    for (int64_t i = 0; i < (int64_t)DAY_COUNT * DAY_MS / CHECKPOINT_MS; i++) {
        uint64_t size = (uint64_t)prng_between(&prng, 1, 2 * mean_bytes);
        struct extent extent = {&blob,
                                BLOB_HEADER_BYTES,
                                BLOB_HEADER_BYTES + size,
                                {i, i + 1},
                                .first_wall_ms = i * CHECKPOINT_MS,
                                .last_wall_ms = (i + 1) * CHECKPOINT_MS};
        AUTO(version) *before = view.version;
        view.version = version_add_extent(before, &extent);
        growth.written_bytes += size;
        struct extent_run run = joiner_plan(&view, config);
        if (run.count > 0) join(&view, run, &growth);
    }
    growth.extent_count = version_extent_count(view.version);
    print_message("%zu extents, each byte copied %.1f times\n", growth.extent_count,
                  (double)growth.copied_bytes / (double)growth.written_bytes);
    return growth;
}

static void a_slow_log_keeps_few_extents(void **state) {
    struct growth growth = grow(&FOR_A_WEEK, 1000);
    require(growth.extent_count < 64);
    require(growth.copied_bytes < 6 * growth.written_bytes);
    require(growth.longest_ms <= FOR_A_WEEK.retention_ms / 8);
}

static void a_busy_log_is_copied_about_once(void **state) {
    struct growth growth = grow(&FOR_A_WEEK, 8 * MIB);
    require(growth.extent_count < growth.written_bytes / (64 * MIB));
    require(growth.copied_bytes < growth.written_bytes * 3 / 2);
    require(growth.largest_bytes <= 256 * MIB);
}

static void a_joined_extent_is_a_small_part_of_what_retention_keeps(void **state) {
    struct topic_config config = FOR_A_WEEK;
    config.retention_bytes = 8 * MIB;
    struct growth growth = grow(&config, 10000);
    require(growth.copied_bytes > 0 && growth.largest_bytes <= MIB);
}

static void a_join_leaves_the_mark_of_a_round_that_overtook_it(void **state) {
    struct edit round = {.is_compaction = true, .mark = {.offset = 10, .due_wall_ms = 5}};
    struct edit join = {.is_compaction = true, .mark = {.offset = 0, .due_wall_ms = INT64_MAX}};
    AUTO(version) *planned = version_new(0);
    AUTO(version) *compacted = NULL;
    AUTO(version) *joined = NULL;
    assert_ok(version_apply(planned, &round, &compacted, &err));
    assert_ok(version_apply(compacted, &join, &joined, &err));
    require(version_compaction(joined).offset == 10 && version_compaction(joined).due_wall_ms == 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_log_keeps_few_extents),
        cmocka_unit_test(a_busy_log_is_copied_about_once),
        cmocka_unit_test(a_joined_extent_is_a_small_part_of_what_retention_keeps),
        cmocka_unit_test(a_join_leaves_the_mark_of_a_round_that_overtook_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
