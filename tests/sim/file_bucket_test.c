/* The bucket in a directory, on a disk that fails and loses power. */
#include "bucket/open.h"
#include "sim/host.h"

struct text_source {
    struct bucket_source source;
    struct bytes content;
};

static bool read_text(struct bucket_source *source, uint64_t pos, uint8_t *out, size_t size,
                      struct error *err) {
    memcpy(out, CONTAINER_OF(source, struct text_source, source)->content.data + pos, size);
    return true;
}

static enum error_code ask(struct sim_host *sim, struct bucket_request *request) {
    struct bucket *bucket = NULL;
    assert_ok(bucket_open(sim->host, &(struct bucket_options){"file:///b/"}, &bucket, &err));
    struct sim_signal done;
    request->done = sim_signal_task(&done, 0);
    bucket_submit(bucket, request);
    SIM_RUN_UNTIL(sim, done.has_run);
    request->done = NULL;
    bucket_close(bucket);
    return request->error.code;
}

static enum error_code put(struct sim_host *sim, const char *key, struct bytes content) {
    struct text_source text = {{content.size, read_text}, content};
    return ask(sim, &(struct bucket_request){BUCKET_PUT, key, .put.source = &text.source});
}

/* Gives how many keys there are, having checked their order. */
static size_t list(struct sim_host *sim, const char *folder) {
    AUTO(arena) arena = {0};
    size_t count = 0;
    for (struct bucket_request request = {.list.has_more = true}; request.list.has_more;) {
        struct bucket_keys keys = {0};
        request = (struct bucket_request){BUCKET_LIST, folder,
                                          .list = {request.list.after, &arena, &keys}};
        assert_int_equal(ask(sim, &request), ERR_NONE);
        ARRAY_EACH(key, &keys) {
            require(request.list.after == NULL || strcmp(request.list.after, *key) < 0);
            request.list.after = *key;
        }
        count += keys.count;
        ARRAY_DEINIT(&keys);
    }
    return count;
}

static void objects_are_put_read_in_ranges_listed_in_pages_and_deleted(void **state) {
    AUTO(sim_host) *sim = sim_host_new(test_seed(), 1);
    assert_int_equal(list(sim, ""), 0);
    assert_int_equal(put(sim, "top.x", bytes_of("0123456789")), ERR_NONE);
    for (int i = 0; i <= BUCKET_PAGE_KEYS_MAX; i++) {
        AUTO_FREE char *key = mem_format("a/%d/%d.x", i % 2, i);
        assert_int_equal(put(sim, key, bytes_of("x")), ERR_NONE);
    }
    assert_int_equal(list(sim, "a/"), BUCKET_PAGE_KEYS_MAX + 1);

    uint8_t out[8];
    struct bucket_request get = {BUCKET_GET, "top.x", .get = {7, sizeof out, out}};
    assert_int_equal(ask(sim, &get), ERR_NONE);
    assert_bytes_equal(bytes_at(out, get.get.read_bytes), bytes_of("789"));
    const char *names[] = {"top.x", "a/0/0.x", "a/1/1.x", "none/none.x"};
    struct bucket_keys keys = {names, COUNT_OF(names)};
    assert_int_equal(ask(sim, &(struct bucket_request){BUCKET_DELETE, .delete.keys = &keys}), 0);
    sim_host_reboot(sim, SIM_POWER_CUT);
    assert_int_equal(ask(sim, &get), ERR_NOT_FOUND);
    assert_int_equal(list(sim, ""), BUCKET_PAGE_KEYS_MAX - 1);
}

static void a_put_is_whole_or_absent_whichever_call_fails_or_loses_power(void **state) {
    enum { SIZE = 600 * 1024, CALL_COUNT = 12 };
    AUTO_FREE uint8_t *content = mem_alloc_raw(SIZE);
    AUTO_FREE uint8_t *out = mem_alloc_raw(SIZE);
    prng_fill(&(struct prng){test_seed()}, content, SIZE);
    int worked_count = 0;
    for (uint64_t i = 0; i < 2 * (uint64_t)CALL_COUNT; i++) {
        AUTO(sim_host) *sim = sim_host_new(test_seed() + i, 1);
        struct sim_faults *faults = &sim->disk.faults;
        *(i % 2 == 0 ? &faults->crashing_call : &faults->failing_call) = i / 2 + 1;
        enum error_code code = put(sim, "a/b.x", bytes_at(content, SIZE));
        require(code == ERR_NONE || code == ERR_UNAVAILABLE);
        bool has_worked = code == ERR_NONE && !sim->has_crashed;
        worked_count += has_worked;
        sim_host_reboot(sim, SIM_POWER_CUT);
        *faults = (struct sim_faults){0};

        struct bucket_request get = {BUCKET_GET, "a/b.x", .get = {0, SIZE, out}};
        bool is_there = ask(sim, &get) == ERR_NONE;
        require(is_there || !has_worked);
        if (is_there)
            assert_bytes_equal(bytes_at(out, get.get.read_bytes), bytes_at(content, SIZE));
        assert_int_equal(list(sim, "a/"), is_there);
        assert_int_equal(sim_disk_file_count(&sim->disk, "/b/"), is_there);
    }
    assert_in_range(worked_count, 1, CALL_COUNT);
}

static void a_bad_url_is_refused_without_being_quoted(void **state) {
    const char *urls[] = {"file://secret/dir", "file:///", "ftp://user:secret@host", "/secret"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct bucket *bucket = NULL;
        struct error err;
        require(!bucket_open((struct host){0}, &(struct bucket_options){urls[i]}, &bucket, &err));
        require(strstr(err.text, "file://") != NULL && strstr(err.text, "secret") == NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_are_put_read_in_ranges_listed_in_pages_and_deleted),
        cmocka_unit_test(a_put_is_whole_or_absent_whichever_call_fails_or_loses_power),
        cmocka_unit_test(a_bad_url_is_refused_without_being_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
