/* Look-up by key against tests/model/key_model. An earlier view stands in for a fork: it shares
 * blobs, and their key indexes, with a log that has gone on. */
#include "base/logger.h"
#include "clean/key_search.h"
#include "clean/workspace.h"
#include "model/key_model.h"

#include <stdio.h>

struct attempt {
    struct task task;
    struct key_search search;
    const struct view *view;
    struct key_match match;
    struct error outcome;
    bool has_ended;
};

static void run_attempt(struct task *task) {
    struct attempt *attempt = CONTAINER_OF(task, struct attempt, task);
    if (key_search_run(&attempt->search, attempt->view, &attempt->match, &attempt->outcome)) {
        attempt->outcome.code = ERR_NONE;
    }
    attempt->has_ended = true;
}

/* The offset, or -1. As in the broker, it first tries without building anything. */
static int64_t look_up(struct key_model *model, const struct view *view, int key) {
    char text[16];
    AUTO(arena) arena = {0};
    struct pace_totals totals = {0};
    struct attempt attempt = {task_on(TASK_ON_WORKER, run_attempt), .view = view};
    attempt.search = (struct key_search){
        .key = bytes_at(text, key == 0 ? 0 : (size_t)snprintf(text, sizeof text, "k%d", key)),
        .pace = {model->rig->store, &totals},
        .arena = &arena,
        .luck = prng_next(&model->prng),
    };
    do {
        executor_post(model->rig->sim->host.executor, &attempt.task);
        SIM_RUN_UNTIL(model->rig->sim, TAKE(attempt.has_ended));
        attempt.search.memory_bytes = WORKSPACE_BYTES_MIN;
    } while (attempt.outcome.code == ERR_WOULD_BLOCK);
    if (attempt.outcome.code != ERR_NONE) test_fail("%s", attempt.outcome.text);
    if (!attempt.match.is_found) return -1;
    const struct record *record = &attempt.match.record;
    const struct keyed_item *item = &model->items.items[record->offset];
    assert_bytes_equal(record->key, attempt.search.key);
    require(bytes_is_null(record->value) == item->is_tombstone);
    require(record->timestamp == item->timestamp);
    return record->offset;
}

struct expectation {
    struct view view;
    int64_t *offsets; /* By key. */
};

static void expectation_cleanup(struct expectation *expected) {
    view_deinit(&expected->view);
    mem_free(TAKE(expected->offsets));
}

static struct expectation expect(struct key_model *model) {
    key_model_check(model);
    struct expectation expected = {partition_view(model->rig->partitions[0]),
                                   mem_alloc_array((size_t)model->key_count, sizeof(int64_t))};
    for (int key = 0; key < model->key_count; key++) expected.offsets[key] = -1;
    for (int64_t offset = 0; offset < expected.view.bounds.stable; offset++) {
        const struct keyed_item *item = &model->items.items[offset];
        if (item->is_present && item->kind == KEYED_COMMITTED && item->key != KEY_NULL) {
            expected.offsets[item->key] = offset;
        }
    }
    return expected;
}

static int check_some(struct key_model *model, const struct expectation *expected) {
    int found_count = 0;
    for (int i = 0; i < 6; i++) {
        int key = (int)prng_index(&model->prng, (size_t)model->key_count);
        assert_int_equal(look_up(model, &expected->view, key), expected->offsets[key]);
        found_count += expected->offsets[key] >= 0;
    }
    assert_int_equal(look_up(model, &expected->view, model->key_count), -1);
    return found_count;
}

static void append_some(struct key_model *model) {
    struct prng *prng = &model->prng;
    struct keyed_batch batch = {
        .first_key = (int)prng_index(prng, (size_t)model->key_count),
        .count = (int)prng_between(prng, 1, prng_chance(prng, 12) ? 1200 : 6),
        .tombstone_percent = prng_chance(prng, 30) ? 40 : 0,
        .producer_id = prng_between(prng, 0, KEY_MODEL_PRODUCER_COUNT),
        .codec = prng_chance(prng, 80) ? CODEC_NONE : CODEC_LZ4,
    };
    if (prng_chance(prng, 3)) batch.first_key = KEY_NULL;
    key_model_append(model, batch);
    if (prng_chance(prng, 70)) {
        key_model_end_txn(model, prng_between(prng, 1, KEY_MODEL_PRODUCER_COUNT - 1),
                          prng_chance(prng, 40) ? KEYED_ABORTED : KEYED_COMMITTED);
    }
    if (prng_chance(prng, 6)) key_model_roll(model);
}

static void disturb(struct key_model *model) {
    struct prng *prng = &model->prng;
    struct sim_disk *disk = &model->rig->sim->disk;
    store_rig_settle(model->rig);
    struct log_bounds bounds = partition_bounds(model->rig->partitions[0]);
    int64_t offset = prng_between(prng, bounds.start, bounds.end);
    size_t index_count = sim_disk_file_count(disk, ".keys");
    int64_t choice = prng_between(prng, 0, 6);
    int64_t cut_end = MIN(offset + (choice == 0 ? 30 : 3000), bounds.end - 1);
    if (choice <= 1) key_model_cut(model, (struct offset_range){offset, cut_end});
    if (choice == 2) partition_trim(model->rig->partitions[0], offset / 4, NULL);
    if (choice == 3 && index_count > 0) {
        const char *path = sim_disk_path(disk, ".keys", prng_index(prng, index_count));
        sim_disk_flip_byte(disk, path, prng_index(prng, sim_disk_file_bytes(disk, path)));
    }
    key_model_check(model);
}

static void a_look_up_gives_the_latest_committed_record(void **state) {
    static const int key_counts[] = {3, 200, 5000};
    int found_count = 0;
    for (int run = 0; run < test_size(6, 300); run++) {
        uint64_t seed = test_seed() + (uint64_t)run;
        AUTO(key_model) *model = key_model_open(seed, key_counts[seed % COUNT_OF(key_counts)]);
        AUTO(expectation) earlier = expect(model);
        for (int step = 0; step < 12; step++) {
            for (int64_t left = prng_between(&model->prng, 1, 20); left > 0; left--) {
                append_some(model);
            }
            disturb(model);
            AUTO(expectation) now = expect(model);
            bool races = prng_chance(&model->prng, 25);
            if (races) key_model_start_round(model, 0);
            found_count += check_some(model, &now) + check_some(model, &earlier);
            if (races) key_model_await_round(model);
            if (races) key_model_check(model);
            if (prng_chance(&model->prng, 25)) key_model_compact(model);
            if (prng_chance(&model->prng, 30)) {
                expectation_cleanup(&earlier);
                earlier = TAKE(now);
            }
        }
    }
    require(found_count > 50);
}

static uint64_t bytes_read_for(struct key_model *model, int key, int64_t offset) {
    store_rig_settle(model->rig);
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    uint64_t before = model->rig->sim->disk.read_bytes;
    assert_int_equal(look_up(model, &view, key), offset);
    return model->rig->sim->disk.read_bytes - before;
}

static void once_indexed_even_a_growing_blob_is_hardly_read(void **state) {
    enum { KEY_COUNT = 40000, BATCH_COUNT = 100 };
    AUTO(key_model) *model = key_model_open(test_seed(), KEY_COUNT);
    model->rig->segment_bytes = GIB;
    for (int key = 0; key < KEY_COUNT; key += BATCH_COUNT) {
        key_model_append(model, (struct keyed_batch){key, BATCH_COUNT});
    }
    store_rig_checkpoint(model->rig);
    require(bytes_read_for(model, 7, 7) > 500 * KIB);
    key_model_append(model, (struct keyed_batch){7, 1});
    for (int key = 5; key < KEY_COUNT; key += 997) {
        assert_in_range(bytes_read_for(model, key, key), 1, 40 * KIB);
    }
    bytes_read_for(model, 7, KEY_COUNT);

    /* The round reads only the one batch that the look-up's index lacks, before it rewrites. */
    key_model_roll(model);
    key_model_compact(model);
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    require(model->totals.bytes[TRAFFIC_DATA_READ] < view_size_bytes(&view) + KIB);
}

static void without_room_for_an_index_it_scans(void **state) {
    AUTO(key_model) *model = key_model_open(test_seed(), 5000);
    key_model_append(model, (struct keyed_batch){0, 5000});
    key_model_roll(model);
    store_rig_checkpoint(model->rig);
    struct sim_disk *disk = &model->rig->sim->disk;
    disk->faults.capacity_bytes = sim_volume_used_bytes(disk->volume);
    AUTO(view) view = partition_view(model->rig->partitions[0]);
    assert_int_equal(look_up(model, &view, 4321), 4321);
    disk->faults.capacity_bytes = 0;
    assert_int_equal(sim_disk_file_count(disk, ".keys") + sim_disk_file_count(disk, ".scratch"), 0);
}

int main(void) {
    logger_set_level(LOGGER_OFF);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_look_up_gives_the_latest_committed_record),
        cmocka_unit_test(once_indexed_even_a_growing_blob_is_hardly_read),
        cmocka_unit_test(without_room_for_an_index_it_scans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
