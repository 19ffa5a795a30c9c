#include "os/chunk.h"

#include "support/test.h"

enum { FRAME_BYTES = 100 * KIB, HEADER_BYTES = 50 };

static struct chunk *new_frame(struct budget *budget) {
    budget_charge(budget, chunk_cost_bytes(FRAME_BYTES));
    struct chunk *frame = chunk_new(budget, FRAME_BYTES);
    for (size_t i = 0; i < FRAME_BYTES; i++) frame->data[i] = (uint8_t)(i % 251);
    return frame;
}

static struct chunk *take(struct budget *budget, struct chunk *source, struct bytes bytes) {
    budget_charge(budget, chunk_cost_bytes(bytes.size));
    return chunk_take(budget, source, bytes);
}

static void a_part_outlives_its_source_and_each_leaves_its_own_budget(void **state) {
    struct budget requests;
    struct budget tails;
    budget_init(&requests, NULL, MIB);
    budget_init(&tails, NULL, MIB);
    struct chunk *frame = new_frame(&requests);
    struct chunk *part = take(&tails, frame, bytes_from(chunk_bytes(frame), HEADER_BYTES));
    require(part->data == frame->data + HEADER_BYTES);
    chunk_unref(frame);
    require(budget_used_bytes(&requests) == 0 && budget_used_bytes(&tails) > part->size);
    for (size_t i = 0; i < part->size; i++) require(part->data[i] == (i + HEADER_BYTES) % 251);
    chunk_unref(part);
    assert_int_equal(budget_used_bytes(&tails), 0);
    budget_deinit(&requests);
    budget_deinit(&tails);
}

static void what_is_not_nearly_all_of_the_source_is_copied(void **state) {
    struct budget budget;
    budget_init(&budget, NULL, MIB);
    struct chunk *frame = new_frame(&budget);
    struct chunk *other = new_frame(&budget);
    const struct bytes cases[] = {bytes_from(chunk_bytes(frame), 2 * KIB), chunk_bytes(other)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(chunk) *copy = take(&budget, frame, cases[i]);
        require(copy->data != cases[i].data);
        assert_bytes_equal(chunk_bytes(copy), cases[i]);
    }
    chunk_unref(frame);
    chunk_unref(other);
    budget_deinit(&budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_outlives_its_source_and_each_leaves_its_own_budget),
        cmocka_unit_test(what_is_not_nearly_all_of_the_source_is_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
