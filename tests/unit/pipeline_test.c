#include "api/pipeline.h"

#include "sim/host.h"
#include "support/fake_api.h"
#include "support/test.h"

/* The handler only collects requests. Each test ends them as it likes. */
struct fixture {
    struct sim_host *sim;
    struct fake_api api;
    struct pipeline *pipeline;
    ARRAY(struct request *) begun;
    int32_t next_id;
    int change_count, cancel_count;
    struct writer sent;
    struct sim_signal closed;
};

static void collect(const struct services *services, struct request *request) {
    struct fixture *fixture = CONTAINER_OF(services, struct fixture, api.services);
    *ARRAY_PUSH(&fixture->begun) = request;
}

static void count_change(void *context) {
    ((struct fixture *)context)->change_count++;
}

static void count_cancel(void *context) {
    ((struct fixture *)context)->cancel_count++;
}

static int set_up(void **state) {
    struct fixture *fixture = MEM_NEW(struct fixture);
    fixture->sim = sim_host_new(test_seed(), 2);
    fake_api_init(&fixture->api, fixture->sim->host, 10 * MIB, collect);
    fixture->pipeline = pipeline_new(&(struct pipeline_options){
        &fixture->api.dispatcher, 1, {"client", 1, "broker", 2}, count_change, fixture});
    *state = fixture;
    return 0;
}

static void close_pipeline(struct fixture *fixture) {
    pipeline_close(TAKE(fixture->pipeline), sim_signal_task(&fixture->closed, 0));
    sim_host_run_until_idle(fixture->sim);
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    if (fixture->pipeline != NULL) close_pipeline(fixture);
    require(fixture->closed.has_run);
    fake_api_deinit(&fixture->api);
    sim_host_free(fixture->sim);
    ARRAY_DEINIT(&fixture->begun);
    writer_deinit(&fixture->sent);
    mem_free(fixture);
    return 0;
}

static void push(struct fixture *fixture, enum api_key key) {
    AUTO(writer) frame = {0};
    fake_api_write_request(&frame, key, fixture->next_id++, 0);
    pipeline_push_copy(fixture->pipeline, bytes_from(writer_result(&frame), 4));
}

static size_t begun_count(struct fixture *fixture) {
    sim_host_run_until_idle(fixture->sim);
    return fixture->begun.count;
}

static struct request *begun(struct fixture *fixture, size_t index) {
    require(index < begun_count(fixture));
    return fixture->begun.items[index];
}

/* Sends at most `bytes_max`, and returns how much. */
static size_t send_some(struct fixture *fixture, size_t bytes_max) {
    sim_host_run_until_idle(fixture->sim);
    struct iovec pieces[3];
    size_t count = pipeline_gather(fixture->pipeline, pieces, COUNT_OF(pieces));
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size_t taken = MIN(pieces[i].iov_len, bytes_max - size);
        writer_bytes(&fixture->sent, bytes_at(pieces[i].iov_base, taken));
        size += taken;
    }
    pipeline_consume(fixture->pipeline, size);
    return size;
}

/* Sends all that is ready. `expected` lists the correlation ids of every reply so far. */
static void assert_sent(struct fixture *fixture, const char *expected) {
    while (send_some(fixture, SIZE_MAX) > 0) continue;
    AUTO(writer) ids = {0};
    struct reader in = reader_of(writer_result(&fixture->sent));
    while (reader_left(&in) > 0) {
        struct reader frame = reader_of(reader_bytes(&in, reader_u32(&in)));
        writer_format(&ids, "%" PRId32, reader_i32(&frame));
    }
    require(reader_ok(&in));
    writer_u8(&ids, 0);
    assert_string_equal(ids.data, expected);
}

static void assert_failure(struct fixture *fixture, const char *expected) {
    const char *failure = pipeline_failure(fixture->pipeline);
    if (failure == NULL || strstr(failure, expected) == NULL) {
        test_fail("the failure is %s", failure == NULL ? "missing" : failure);
    }
    require(!pipeline_has_room(fixture->pipeline));
}

static void a_produce_holds_back_the_next_until_it_has_appended(void **state) {
    struct fixture *fixture = *state;
    for (int i = 0; i < 3; i++) push(fixture, API_PRODUCE);
    assert_int_equal(begun_count(fixture), 1);
    request_mark_appended(begun(fixture, 0));
    assert_int_equal(begun_count(fixture), 2);
    fake_api_reply(begun(fixture, 1));
    fake_api_reply(begun(fixture, 2));
    assert_sent(fixture, "");

    fake_api_reply(begun(fixture, 0));
    assert_sent(fixture, "012");
    require(pipeline_is_idle(fixture->pipeline));
}

static void other_requests_wait_until_earlier_replies_are_sent(void **state) {
    struct fixture *fixture = *state;
    push(fixture, API_PRODUCE);
    push(fixture, API_HEARTBEAT);
    push(fixture, API_PRODUCE);
    request_mark_appended(begun(fixture, 0));
    fake_api_reply(begun(fixture, 0));
    assert_int_equal(begun_count(fixture), 1);
    assert_sent(fixture, "0");
    assert_int_equal(begun_count(fixture), 2);
    assert_bytes_equal(begun(fixture, 1)->client_id, BYTES_LITERAL("test"));
    fake_api_reply(begun(fixture, 1));
    fake_api_reply(begun(fixture, 2));
    assert_sent(fixture, "012");
}

static void depth_is_bounded_and_replies_ready_together_make_one_change(void **state) {
    struct fixture *fixture = *state;
    for (size_t i = 0; pipeline_has_room(fixture->pipeline); i++) {
        push(fixture, API_PRODUCE);
        request_mark_appended(begun(fixture, i));
    }
    assert_int_equal(begun_count(fixture), PIPELINE_DEPTH_MAX);
    fixture->change_count = 0;
    ARRAY_EACH(request, &fixture->begun) {
        if (request == &fixture->begun.items[7]) {
            fake_api_reply(*request);
        } else {
            request_skip_reply(*request);
        }
    }
    assert_sent(fixture, "7");
    assert_int_equal(fixture->change_count, 1);
    require(pipeline_is_idle(fixture->pipeline) && pipeline_has_room(fixture->pipeline));
}

static void records_are_held_until_their_last_byte_is_sent(void **state) {
    struct fixture *fixture = *state;
    struct budget *pool = &fixture->api.pools.replies;
    push(fixture, API_FETCH);
    fake_api_reply_with_records(&fixture->api, begun(fixture, 0), 3 * MIB);
    struct prng prng = {test_seed()};
    while (!pipeline_is_idle(fixture->pipeline)) {
        require(budget_used_bytes(pool) == 3 * MIB && pipeline_blocks_others(fixture->pipeline));
        send_some(fixture, prng_index(&prng, fixture->sent.size + 2));
    }
    assert_int_equal(budget_used_bytes(pool), 0);
    assert_sent(fixture, "0");
    const uint8_t *records = fixture->sent.data + fixture->sent.size - 3 * MIB;
    for (size_t i = 0; i < 3 * MIB; i++) require(records[i] == i % 251);
}

static void a_disconnect_comes_after_earlier_replies_and_stops_later_requests(void **state) {
    struct fixture *fixture = *state;
    for (int i = 0; i < 3; i++) push(fixture, API_PRODUCE);
    request_mark_appended(begun(fixture, 0));
    request_disconnect(begun(fixture, 1), "no such %s", "topic");
    assert_int_equal(begun_count(fixture), 2);
    require(pipeline_failure(fixture->pipeline) == NULL);
    fake_api_reply(begun(fixture, 0));
    assert_sent(fixture, "0");
    assert_failure(fixture, "Produce v4 from client \"test\": no such topic");
}

static void every_truncation_of_a_request_is_refused(void **state) {
    AUTO(writer) whole = {0};
    fake_api_write_request(&whole, API_FETCH, 0, 0);
    for (size_t size = 0; size < whole.size - 4; size++) {
        struct fixture *fixture = *state;
        pipeline_push_copy(fixture->pipeline, bytes_at(whole.data + 4, size));
        assert_int_equal(begun_count(fixture), 0);
        assert_failure(fixture, size < 8 ? "has no header" : "malformed request");
        tear_down(state);
        set_up(state);
    }
}

static void an_unserved_version_is_refused_in_its_turn(void **state) {
    struct fixture *fixture = *state;
    push(fixture, API_HEARTBEAT);
    pipeline_push_copy(fixture->pipeline, BYTES_LITERAL("\0\0\0\2\0\0\0\0\0\0"));
    push(fixture, API_PRODUCE);
    fake_api_reply(begun(fixture, 0));
    assert_sent(fixture, "0");
    assert_failure(fixture, "Produce version 2 is not supported");
    assert_int_equal(begun_count(fixture), 1);
}

static void a_hang_up_cancels_what_is_parked_and_what_parks_later(void **state) {
    struct fixture *fixture = *state;
    push(fixture, API_FETCH);
    push(fixture, API_FETCH);
    request_on_cancel(begun(fixture, 0), count_cancel, fixture);
    require(!request_is_cancelled(begun(fixture, 0)));
    pipeline_hurry(fixture->pipeline);
    fake_api_reply(begun(fixture, 0));
    assert_int_equal(fixture->cancel_count, 1);
    assert_sent(fixture, "0");

    request_on_cancel(begun(fixture, 1), count_cancel, fixture);
    assert_int_equal(fixture->cancel_count, 1);
    fake_api_reply(begun(fixture, 1));
    assert_int_equal(fixture->cancel_count, 2);
    assert_sent(fixture, "01");
}

static void closing_waits_for_requests_that_have_begun(void **state) {
    struct fixture *fixture = *state;
    for (int i = 0; i < 3; i++) push(fixture, API_PRODUCE);
    request_mark_appended(begun(fixture, 0));
    request_on_cancel(begun(fixture, 1), count_cancel, fixture);
    fixture->change_count = 0;
    close_pipeline(fixture);
    assert_int_equal(fixture->cancel_count, 1);
    request_skip_reply(begun(fixture, 1));
    assert_int_equal(begun_count(fixture), 2);
    require(!fixture->closed.has_run);
    fake_api_reply(begun(fixture, 0));
    SIM_RUN_UNTIL(fixture->sim, fixture->closed.has_run);
    assert_int_equal(fixture->change_count, 0);
}

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        fixture_test(a_produce_holds_back_the_next_until_it_has_appended),
        fixture_test(other_requests_wait_until_earlier_replies_are_sent),
        fixture_test(depth_is_bounded_and_replies_ready_together_make_one_change),
        fixture_test(records_are_held_until_their_last_byte_is_sent),
        fixture_test(a_disconnect_comes_after_earlier_replies_and_stops_later_requests),
        fixture_test(every_truncation_of_a_request_is_refused),
        fixture_test(an_unserved_version_is_refused_in_its_turn),
        fixture_test(a_hang_up_cancels_what_is_parked_and_what_parks_later),
        fixture_test(closing_waits_for_requests_that_have_begun),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
