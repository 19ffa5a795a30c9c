#include "api/fetch_read.h"
#include "support/test.h"

static size_t allot(struct fetch_allowance *allowance, size_t least, size_t most, int32_t limit) {
    return fetch_allot(allowance, &(struct read_plan){least, most}, limit);
}

static void partitions_fill_the_reply_in_order(void **state) {
    struct fetch_allowance allowance = {.client_bytes = 1000, .share_bytes = 1000};
    assert_int_equal(allot(&allowance, 100, 300, 500), 300);
    assert_int_equal(allot(&allowance, 100, 900, 500), 500);
    require(!fetch_allowance_is_spent(&allowance));
    assert_int_equal(allot(&allowance, 100, 900, 500), 200);
    require(fetch_allowance_is_spent(&allowance) && !allowance.is_cut);
    assert_int_equal(allowance.available_bytes, 1300);
}

static void only_the_first_batch_passes_the_limits(void **state) {
    struct fetch_allowance allowance = {.client_bytes = 0, .share_bytes = 0};
    assert_int_equal(allot(&allowance, 0, 0, 500), 0);
    require(!fetch_allowance_is_spent(&allowance));
    assert_int_equal(allot(&allowance, 700, 900, -1), 700);
    assert_int_equal(allot(&allowance, 100, 900, 500), 0);
    assert_int_equal(allowance.allotted_bytes, 700);
}

static void a_batch_that_does_not_fit_leaves_room_for_the_next_partition(void **state) {
    struct fetch_allowance allowance = {.client_bytes = 1000, .share_bytes = 1000};
    assert_int_equal(allot(&allowance, 100, 100, 500), 100);
    assert_int_equal(allot(&allowance, 600, 600, 500), 0);
    assert_int_equal(allot(&allowance, 100, 100, 500), 100);
    require(!allowance.is_cut);
}

static void the_share_cuts_a_reply_short(void **state) {
    struct fetch_allowance allowance = {.client_bytes = 9000, .share_bytes = 550};
    assert_int_equal(allot(&allowance, 100, 900, 500), 500);
    assert_int_equal(allot(&allowance, 100, 900, 500), 0);
    require(allowance.is_cut && fetch_allowance_is_spent(&allowance));
}

static void no_allotment_breaks_a_limit(void **state) {
    struct prng prng = {test_seed()};
    for (int round = 0; round < 20000; round++) {
        struct fetch_allowance allowance = {prng_index(&prng, 3000), prng_index(&prng, 3000)};
        size_t room = MIN(allowance.client_bytes, allowance.share_bytes);
        size_t first_least = 0;
        size_t total = 0;
        for (int i = 0; i < 8; i++) {
            size_t least = BATCH_HEADER_BYTES + prng_index(&prng, 1000);
            size_t most = least + prng_index(&prng, 1000);
            int32_t limit = (int32_t)prng_between(&prng, -1, 1500);
            size_t size = allot(&allowance, least, most, limit);
            if (i == 0) first_least = least;
            require(size <= most && (size >= least || (size == 0 && i > 0)));
            require(size == 0 || (int64_t)size <= limit || (i == 0 && size == least));
            total += size;
        }
        require(total == allowance.allotted_bytes && total <= MAX(room, first_least));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(partitions_fill_the_reply_in_order),
        cmocka_unit_test(only_the_first_batch_passes_the_limits),
        cmocka_unit_test(a_batch_that_does_not_fit_leaves_room_for_the_next_partition),
        cmocka_unit_test(the_share_cuts_a_reply_short),
        cmocka_unit_test(no_allotment_breaks_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
