#include "clean/retention.h"
#include "support/test.h"

enum { NO_LIMIT = -1, NOW_MS = 10000, APPENDED_MS = 4000 };

/* Three extents of 10 offsets and 100 bytes each. The last is still growing. */
static struct view view_of(int64_t first_ms, int64_t second_ms, int64_t third_ms) {
    static struct blob_handle blob = {.refs = {1}};
    int64_t timestamps[] = {first_ms, second_ms, third_ms};
    struct view view = {.bounds = {0, 30, 30}, .version = version_new(0)};
    for (int64_t i = 0; i < 3; i++) {
        if (i > 0) {
            AUTO(version) *before = view.version;
            view.version = version_add_extent(before, &view.active);
            extent_deinit(&view.active);
        }
        view.active = (struct extent){.blob = blob_handle_ref(&blob),
                                      .start_pos = BLOB_HEADER_BYTES + 100 * (uint64_t)i,
                                      .end_pos = BLOB_HEADER_BYTES + 100 * (uint64_t)(i + 1),
                                      .offsets = {10 * i, 10 * i + 10},
                                      .max_timestamp = timestamps[i],
                                      .last_wall_ms = APPENDED_MS};
    }
    return view;
}

static int64_t plan(const struct view *view, int64_t retention_ms, int64_t retention_bytes) {
    struct topic_config config = {CLEANUP_DELETE, retention_ms, retention_bytes};
    return retention_plan(view, &config, NOW_MS);
}

static void extents_go_once_they_are_older_than_the_limit(void **state) {
    AUTO(view) view = view_of(1000, 2000, 3000);
    assert_int_equal(plan(&view, NO_LIMIT, NO_LIMIT), 0);
    assert_int_equal(plan(&view, INT64_MAX, NO_LIMIT), 0);
    assert_int_equal(plan(&view, 9000, NO_LIMIT), 0);
    assert_int_equal(plan(&view, 8999, NO_LIMIT), 10);
    assert_int_equal(plan(&view, 7999, NO_LIMIT), 20);
    assert_int_equal(plan(&view, 6999, NO_LIMIT), 30);
}

static void a_young_extent_shields_older_ones_behind_it(void **state) {
    AUTO(view) view = view_of(1000, INT64_MAX, 1000);
    assert_int_equal(plan(&view, 0, NO_LIMIT), 10);
}

static void records_without_timestamps_age_from_their_append(void **state) {
    AUTO(view) view = view_of(-1, -1, NOW_MS);
    assert_int_equal(plan(&view, NOW_MS - APPENDED_MS, NO_LIMIT), 0);
    assert_int_equal(plan(&view, NOW_MS - APPENDED_MS - 1, NO_LIMIT), 20);
}

static void at_least_the_size_limit_remains(void **state) {
    AUTO(view) view = view_of(NOW_MS, NOW_MS, NOW_MS);
    assert_int_equal(plan(&view, NO_LIMIT, 201), 0);
    assert_int_equal(plan(&view, NO_LIMIT, 200), 10);
    assert_int_equal(plan(&view, NO_LIMIT, 1), 20);
    assert_int_equal(plan(&view, NO_LIMIT, 0), 30);
}

static void either_limit_drops_an_extent(void **state) {
    AUTO(view) view = view_of(NOW_MS, 1000, NOW_MS);
    assert_int_equal(plan(&view, 5000, 200), 20);
}

static void the_start_never_moves_back(void **state) {
    AUTO(view) view = view_of(NOW_MS, NOW_MS, NOW_MS);
    view.bounds.start = 5;
    assert_int_equal(plan(&view, 5000, NO_LIMIT), 5);
}

static void only_a_policy_with_delete_drops_records(void **state) {
    AUTO(view) view = view_of(1000, 1000, 1000);
    struct topic_config config = {0};
    assert_int_equal(retention_plan(&view, &config, NOW_MS), 0);
    config.cleanup_policy = CLEANUP_COMPACT;
    assert_int_equal(retention_plan(&view, &config, NOW_MS), 0);
    config.cleanup_policy = CLEANUP_COMPACT | CLEANUP_DELETE;
    assert_int_equal(retention_plan(&view, &config, NOW_MS), 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extents_go_once_they_are_older_than_the_limit),
        cmocka_unit_test(a_young_extent_shields_older_ones_behind_it),
        cmocka_unit_test(records_without_timestamps_age_from_their_append),
        cmocka_unit_test(at_least_the_size_limit_remains),
        cmocka_unit_test(either_limit_drops_an_extent),
        cmocka_unit_test(the_start_never_moves_back),
        cmocka_unit_test(only_a_policy_with_delete_drops_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
