/* Writers, readers and editors on real threads and files, all at once. */
#include "partition/watch.h"
#include "support/cut.h"
#include "support/live_host.h"
#include "support/store_rig.h"
#include "wire/batch_builder.h"

enum { PARTITION_COUNT = 4, WRITER_COUNT = 3, READER_COUNT = 2, APPENDS_PER_WAIT = 8 };

struct scene {
    struct budget tails;
    struct store_options options;
    struct store *store;
    struct partition *partitions[PARTITION_COUNT];
    atomic_int writing_count;
    atomic_uint_fast64_t seed;
    atomic_long appended_count, read_count, cut_count;
};

static struct partition *pick(struct scene *scene, struct prng *prng) {
    return scene->partitions[prng_index(prng, PARTITION_COUNT)];
}

static void append_one(struct scene *scene, struct prng *prng, struct task *durable) {
    uint8_t value[9000];
    size_t size = prng_index(prng, sizeof value);
    prng_fill(prng, value, size);
    struct batch_header header = batch_header_plain(CODEC_NONE);
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &out);
    batch_builder_append(&builder, 1, (struct bytes){0}, bytes_at(value, size));
    batch_builder_finish(&builder);
    AUTO(chunk) *batch = chunk_copy(&scene->tails, writer_result(&out));
    struct append append = {.batch = batch, .segment_bytes = 200 * KIB, .segment_ms = INT64_MAX};
    struct appended appended;
    CHECK(partition_append(pick(scene, prng), &append, durable, &appended) == KAFKA_NONE);
    scene->appended_count++;
}

static void *write_batches(void *context) {
    struct scene *scene = context;
    struct prng prng = {scene->seed++};
    for (int round = test_size(100, 2000); round > 0; round--) {
        for (int i = 1; i < APPENDS_PER_WAIT; i++) append_one(scene, &prng, NULL);
        struct latch durable;
        append_one(scene, &prng, latch_init(&durable));
        latch_wait(&durable);
    }
    scene->writing_count--;
    return NULL;
}

static void *read_views_twice(void *context) {
    struct scene *scene = context;
    struct prng prng = {scene->seed++};
    struct watch_set set;
    watch_set_init(&set);
    do {
        struct watch watch = {0};
        watch_start(&watch, &set, pick(scene, &prng));
        AUTO(view) view = partition_view(watch.partition);
        AUTO(writer) first = {0};
        AUTO(writer) second = {0};
        struct error err;
        CHECK(read_whole_view(&view, &first, &err));
        struct latch durable;
        store_sync(scene->store, latch_init(&durable));
        latch_wait(&durable);
        CHECK(read_whole_view(&view, &second, &err));
        CHECK(bytes_equal(writer_result(&first), writer_result(&second)));
        bool has_grown = partition_bounds(watch.partition).end > view.bounds.end;
        CHECK(watch_set_pop(&set) == &watch || !has_grown);
        watch_stop(&watch);
        scene->read_count++;
    } while (scene->writing_count > 0);
    watch_set_deinit(&set);
    return NULL;
}

static void *cut_and_trim(void *context) {
    struct scene *scene = context;
    struct prng prng = {scene->seed++};
    do {
        struct partition *partition = pick(scene, &prng);
        struct log_bounds bounds = partition_bounds(partition);
        CHECK(partition_trim(partition, bounds.end - 100, NULL) == KAFKA_NONE);
        struct latch done;
        struct cut cut = {.done = latch_init(&done)};
        cut.offsets.start = prng_between(&prng, bounds.start, bounds.end);
        cut.offsets.end = cut.offsets.start + 3;
        partition_cut(partition, &cut);
        latch_wait(&done);
        CHECK(cut.outcome.code == ERR_NONE);
        scene->cut_count++;
    } while (scene->writing_count > 0);
    return NULL;
}

static void run_threads(struct scene *scene) {
    pthread_t threads[WRITER_COUNT + READER_COUNT + 1];
    scene->writing_count = WRITER_COUNT;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *(*run)(void *) = i < WRITER_COUNT ? write_batches : read_views_twice;
        if (i == WRITER_COUNT + READER_COUNT) run = cut_and_trim;
        require(pthread_create(&threads[i], NULL, run, scene) == 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
}

static void stop(struct scene *scene) {
    for (size_t i = 0; i < PARTITION_COUNT; i++) partition_unref(scene->partitions[i]);
    struct latch stopped;
    store_stop(scene->store, latch_init(&stopped));
    latch_wait(&stopped);
    store_close(scene->store);
}

static void views_stay_the_same_while_everything_else_runs(void **state) {
    struct live_host *live = *state;
    struct scene scene = {.seed = test_seed()};
    budget_init(&scene.tails, live->host.executor, 512 * KIB);
    scene.options = (struct store_options){
        .host = live->host,
        .dir = live->dir,
        .tails = &scene.tails,
        .journal_bytes = MIB,
        .checkpoint_interval_ms = 10,
        .open_files_max = 3,
    };
    assert_ok(store_open(&scene.options, &scene.store, &err));
    assert_ok(store_start(scene.store, &err));
    for (size_t i = 0; i < PARTITION_COUNT; i++)
        scene.partitions[i] = partition_create(scene.store);
    run_threads(&scene);
    assert_true(scene.read_count > 0 && scene.cut_count > 0);

    struct writer contents[PARTITION_COUNT] = {0};
    uint64_t ids[PARTITION_COUNT];
    int64_t end_sum = 0;
    for (size_t i = 0; i < PARTITION_COUNT; i++) {
        AUTO(view) view = partition_view(scene.partitions[i]);
        assert_ok(read_whole_view(&view, &contents[i], &err));
        ids[i] = partition_log_id(scene.partitions[i]);
        end_sum += view.bounds.end;
    }
    assert_int_equal(end_sum, scene.appended_count);
    stop(&scene);

    assert_ok(store_open(&scene.options, &scene.store, &err));
    for (size_t i = 0; i < PARTITION_COUNT; i++) {
        assert_ok(partition_open(scene.store, ids[i], &scene.partitions[i], &err));
        AUTO(view) view = partition_view(scene.partitions[i]);
        AUTO(writer) before = contents[i];
        AUTO(writer) after = {0};
        assert_ok(read_whole_view(&view, &after, &err));
        assert_bytes_equal(writer_result(&before), writer_result(&after));
    }
    assert_ok(store_start(scene.store, &err));
    stop(&scene);
    budget_deinit(&scene.tails);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        live_host_test(views_stay_the_same_while_everything_else_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
