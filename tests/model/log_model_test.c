#include "blob/log_read.h"
#include "model/log_model.h"

enum { HELD_COUNT = 4, PRODUCER_COUNT = 3, BATCH_RECORD_COUNT = 5 };

static int64_t random_offset(struct log_model *model) {
    return prng_between(&model->prng, model->items.start, (int64_t)model->items.count);
}

static void append_randomly(struct log_model *model) {
    struct prng *prng = &model->prng;
    int count = (int)prng_between(prng, 1, 8);
    size_t value_bytes = prng_index(prng, prng_chance(prng, 12) ? 6000 : 300);
    enum codec codec = prng_chance(prng, 85) ? CODEC_NONE : prng_between(prng, 1, CODEC_ZSTD);
    int64_t producer_id = prng_chance(prng, 70) ? -1 : prng_between(prng, 1, PRODUCER_COUNT);
    log_model_append(model, count, value_bytes, codec, producer_id);
}

static void end_txn_randomly(struct log_model *model, int64_t producer_id) {
    log_model_end_txn(model, producer_id,
                      prng_chance(&model->prng, 50) ? ITEM_ABORTED : ITEM_COMMITTED);
}

static void cut_randomly(struct log_model *model) {
    struct prng *prng = &model->prng;
    for (int64_t id = prng_chance(prng, 70) ? PRODUCER_COUNT : 0; id > 0; id--) {
        end_txn_randomly(model, id);
    }
    struct offset_range offsets = {.start = random_offset(model)};
    offsets.end = offsets.start + prng_between(prng, 1, prng_chance(prng, 70) ? 6 : 60);
    if (prng_chance(prng, 20)) {
        offsets = (struct offset_range){(int64_t)model->items.count - prng_between(prng, 1, 30),
                                        INT64_MAX};
    }
    log_model_cut(model, offsets, (int)prng_between(prng, 0, 3));
}

static void restart(struct log_model *model, struct held_view held[HELD_COUNT]) {
    store_rig_settle(model->rig);
    for (size_t i = 0; i < HELD_COUNT; i++) held_view_cleanup(&held[i]);
    if (prng_chance(&model->prng, 70)) store_rig_crash(model->rig, prng_index(&model->prng, 2));
    store_rig_close(model->rig);
    assert_ok(store_rig_open(model->rig, &err));
    log_model_check(model);
}

static void step(struct log_model *model, struct held_view held[HELD_COUNT]) {
    struct prng *prng = &model->prng;
    struct held_view *one = &held[prng_index(prng, HELD_COUNT)];
    int64_t roll = prng_between(prng, 0, 99);
    if (roll < 60) {
        append_randomly(model);
    } else if (roll < 70) {
        end_txn_randomly(model, prng_between(prng, 1, PRODUCER_COUNT));
    } else if (roll < 80) {
        cut_randomly(model);
    } else if (roll < 82) {
        log_model_trim(model,
                       prng_chance(prng, 85) ? random_offset(model) : (int64_t)model->items.count);
    } else if (roll < 88) {
        sim_host_run_for(model->rig->sim,
                         prng_between(prng, 0, prng_chance(prng, 80) ? 1500 : 40000));
    } else if (roll < 93) {
        held_view_cleanup(one);
        *one = log_model_hold(model);
    } else if (roll < 99) {
        if (one->view.version != NULL) log_model_check_held(model, one);
    } else {
        restart(model, held);
    }
}

static void random_changes_agree_with_an_array_in_every_held_view(void **state) {
    struct prng seeds = {test_seed()};
    for (int round = test_size(12, 300); round > 0; round--) {
        AUTO(log_model) model = log_model_open(prng_next(&seeds));
        model.rig->segment_bytes = (int64_t)1 << prng_between(&model.prng, 11, 20);
        struct held_view held[HELD_COUNT] = {0};
        for (int i = 0; i < 400; i++) step(&model, held);
        restart(&model, held);

        log_model_trim(&model, (int64_t)model.items.count);
        store_rig_checkpoint(model.rig);
        assert_int_equal(sim_disk_file_count(&model.rig->sim->disk, "/blobs/"), 0);
    }
}

/* One blob of ten batches. */
static struct log_model open_with_fifty_records(void) {
    struct log_model model = log_model_open(test_seed());
    for (int i = 0; i < 10; i++) log_model_append(&model, BATCH_RECORD_COUNT, 3000, CODEC_NONE, -1);
    return model;
}

static void cut(struct log_model *model, int64_t start, int64_t end) {
    AUTO(held_view) before = log_model_hold(model);
    log_model_cut(model, (struct offset_range){start, end}, 0);
    store_rig_checkpoint(model->rig);
    log_model_check(model);
    log_model_check_held(model, &before);
}

static uint64_t gap_before(const struct view *view, size_t index, size_t earlier_index) {
    const struct extent *earlier = view_extent(view, earlier_index);
    require(view_extent(view, index)->blob == earlier->blob);
    return view_extent(view, index)->start_pos - earlier->end_pos;
}

static void a_gap_at_a_blobs_start_is_passed_over(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    cut(&model, 0, 10);
    AUTO(held_view) held = log_model_hold(&model);
    assert_int_equal(view_extent_count(&held.view), 1);
    assert_int_equal(view_extent(&held.view, 0)->offsets.start, 10);
    assert_true(view_extent(&held.view, 0)->start_pos > BLOB_HEADER_BYTES);
}

static void the_last_batch_that_is_left_reaches_the_end(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    cut(&model, 40, INT64_MAX);
    AUTO(held_view) held = log_model_hold(&model);
    assert_int_equal(view_extent_count(&held.view), 2);
    assert_int_equal(view_extent(&held.view, 0)->offsets.end, 35);
    assert_int_equal(view_extent(&held.view, 1)->offsets.start, 35);
    assert_int_equal(view_extent(&held.view, 1)->offsets.end, 50);
    assert_int_equal(extent_size_bytes(view_extent(&held.view, 1)) / 3000, BATCH_RECORD_COUNT);
}

static void a_log_that_loses_all_its_records_ends_in_an_empty_batch(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    cut(&model, 0, INT64_MAX);
    AUTO(held_view) held = log_model_hold(&model);
    assert_int_equal(view_extent_count(&held.view), 1);
    assert_int_equal(view_extent(&held.view, 0)->offsets.start, 49);
    assert_int_equal(view_size_bytes(&held.view), BATCH_HEADER_BYTES);
}

static void adjacent_gaps_join(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    cut(&model, 20, 25);
    AUTO(held_view) one = log_model_hold(&model);
    cut(&model, 25, 30);
    cut(&model, 15, 20);
    AUTO(held_view) three = log_model_hold(&model);
    assert_int_equal(view_extent_count(&three.view), 2);
    assert_true(gap_before(&three.view, 1, 0) > 2 * gap_before(&one.view, 1, 0));
}

static void appends_go_on_at_the_old_end_in_a_new_blob(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    cut(&model, 40, INT64_MAX);
    log_model_append(&model, BATCH_RECORD_COUNT, 100, CODEC_NONE, -1);
    store_rig_settle(model.rig);
    store_rig_crash(model.rig, SIM_POWER_CUT);
    assert_ok(store_rig_open(model.rig, &err));
    AUTO(held_view) held = log_model_hold(&model);
    log_model_check_held(&model, &held);
    assert_int_equal(view_extent(&held.view, 2)->offsets.start, 50);
    assert_int_equal(view_extent(&held.view, 2)->start_pos, BLOB_HEADER_BYTES);
}

static void a_cut_inside_a_compressed_batch_rewrites_only_that_batch(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec++) {
        int64_t base = (int64_t)model.items.count;
        log_model_append(&model, BATCH_RECORD_COUNT, 100, codec, -1);
        cut(&model, base + 1, base + 3);
    }
    AUTO(held_view) held = log_model_hold(&model);
    assert_int_equal(view_extent_count(&held.view), 5);
    assert_int_equal(view_extent(&held.view, 0)->offsets.end, 50);
}

/* Batches of different seconds give the patch an index entry just after its hole. */
static void a_patch_can_be_cut_again_after_its_hole(void **state) {
    AUTO(log_model) model = log_model_open(test_seed());
    for (int i = 0; i < 4; i++) {
        log_model_append(&model, BATCH_RECORD_COUNT, 100, CODEC_NONE, -1);
        sim_host_run_for(model.rig->sim, 1500);
    }
    cut(&model, 2, 12);
    cut(&model, 10, 15);
    AUTO(held_view) held = log_model_hold(&model);
    assert_int_equal(view_extent(&held.view, 0)->offsets.end, 5);
}

static void a_fetch_planned_before_a_cut_reads_the_same_after_new_appends(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    AUTO(held_view) held = log_model_hold(&model);
    struct read_plan plan;
    assert_ok(log_read_plan(&held.view, (struct offset_range){0, 50}, READ_BLOCKING, &plan, &err));

    cut(&model, 12, INT64_MAX);
    for (int i = 0; i < 20; i++) log_model_append(&model, 3, 4000, CODEC_NONE, -1);
    log_model_trim(&model, (int64_t)model.items.count);
    store_rig_checkpoint(model.rig);

    AUTO_FREE uint8_t *data = mem_alloc_raw(MIB);
    struct read_result result;
    assert_ok(log_read(&held.view, &plan, READ_BLOCKING, data, MIB, &result, &err));
    assert_int_equal(result.end_offset, 50);
    assert_bytes_equal(bytes_at(data, result.size), writer_result(&held.bytes));
}

static void a_read_at_an_empty_batch_includes_the_next_record(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    cut(&model, 0, INT64_MAX);
    log_model_append(&model, 1, 100, CODEC_NONE, -1);
    AUTO(held_view) held = log_model_hold(&model);
    struct read_plan plan;
    assert_ok(log_read_plan(&held.view, (struct offset_range){42, 51}, READ_BLOCKING, &plan, &err));
    assert_int_equal(plan.least_bytes, BATCH_HEADER_BYTES + extent_size_bytes(&held.view.active));
}

static void a_plan_counts_no_bytes_past_its_range(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    AUTO(held_view) held = log_model_hold(&model);
    AUTO_FREE uint8_t *data = mem_alloc_raw(MIB);
    for (int64_t end = 8; end <= 50; end++) {
        struct offset_range offsets = {7, end};
        struct read_plan plan;
        struct read_result result;
        assert_ok(log_read_plan(&held.view, offsets, READ_BLOCKING, &plan, &err));
        assert_ok(log_read(&held.view, &plan, READ_BLOCKING, data, MIB, &result, &err));
        assert_int_equal(plan.most_bytes, result.size);
    }
}

struct one_blob {
    struct blob_resolver resolver;
    struct blob_handle *blob;
};

static struct blob_handle *resolve_any(struct blob_resolver *resolver, uint64_t id) {
    return blob_handle_ref(CONTAINER_OF(resolver, struct one_blob, resolver)->blob);
}

static void a_state_whose_growing_extent_starts_below_zero_is_refused(void **state) {
    AUTO(log_model) model = open_with_fifty_records();
    AUTO(held_view) held = log_model_hold(&model);
    struct one_blob blobs = {{resolve_any}, held.view.active.blob};
    struct error err;
    for (int64_t start = 0; start >= -1; start--) {
        AUTO(log_state) stored = {0};
        log_state_init(&stored, 1, 0);
        stored.active = extent_copy(&held.view.active);
        stored.active.offsets.start = start;
        stored.offsets.end = stored.active.offsets.end;
        AUTO(writer) encoded = {0};
        log_state_encode(&stored, &encoded);
        AUTO(log_state) loaded = {0};
        bool is_loaded = log_state_decode(writer_result(&encoded), &blobs.resolver, &loaded, &err);
        assert_int_equal(is_loaded, start == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_counts_no_bytes_past_its_range),
        cmocka_unit_test(a_gap_at_a_blobs_start_is_passed_over),
        cmocka_unit_test(the_last_batch_that_is_left_reaches_the_end),
        cmocka_unit_test(a_log_that_loses_all_its_records_ends_in_an_empty_batch),
        cmocka_unit_test(adjacent_gaps_join),
        cmocka_unit_test(a_state_whose_growing_extent_starts_below_zero_is_refused),
        cmocka_unit_test(appends_go_on_at_the_old_end_in_a_new_blob),
        cmocka_unit_test(a_cut_inside_a_compressed_batch_rewrites_only_that_batch),
        cmocka_unit_test(a_patch_can_be_cut_again_after_its_hole),
        cmocka_unit_test(a_fetch_planned_before_a_cut_reads_the_same_after_new_appends),
        cmocka_unit_test(a_read_at_an_empty_batch_includes_the_next_record),
        cmocka_unit_test(random_changes_agree_with_an_array_in_every_held_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
