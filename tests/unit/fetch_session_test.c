#include "api/fetch_session.h"
#include "sim/host.h"
#include "support/test.h"

struct fixture {
    struct sim_host *sim;
    struct fetch_sessions *cache;
};

static struct fixture fixture_of(size_t count_max, size_t bytes_max) {
    struct sim_host *sim = sim_host_new(test_seed(), 1);
    struct fetch_sessions_options options = {sim->host.random, count_max, bytes_max};
    return (struct fixture){sim, fetch_sessions_new(&options)};
}

static void fixture_cleanup(struct fixture *fixture) {
    fetch_sessions_free(fixture->cache);
    sim_host_free(fixture->sim);
}

static struct fetch_slot *put(struct fetch_session *session, const char *topic, int32_t index) {
    struct fetch_request_partition asked = {.partition = index};
    return fetch_session_put(session, bytes_of(topic), &asked);
}

/* The id of a new session that nobody holds, or 0. */
static int32_t open_at(struct fetch_sessions *cache, int32_t partition_count, int64_t now_ms) {
    struct fetch_session *session =
        fetch_sessions_open(cache, TOPICS_BY_NAME, (size_t)partition_count, now_ms);
    if (session == NULL) return 0;
    int32_t id = session->id;
    for (int32_t index = 0; index < partition_count; index++) put(session, "events", index);
    fetch_sessions_release(cache, session, now_ms);
    return id;
}

static enum kafka_error poll_at(struct fetch_sessions *cache, int32_t id, int32_t epoch,
                                int64_t now_ms) {
    struct fetch_session *session = NULL;
    enum kafka_error error = fetch_sessions_resume(cache, id, epoch, TOPICS_BY_NAME, &session);
    if (error == KAFKA_NONE) fetch_sessions_release(cache, session, now_ms);
    return error;
}

static void the_epoch_rises_by_one_and_a_refusal_changes_nothing(void **state) {
    AUTO(fixture) f = fixture_of(4, MIB);
    int32_t id = open_at(f.cache, 1, 0);
    struct fetch_session *session = NULL;
    require(id > 0);
    require(poll_at(f.cache, id, 2, 0) == KAFKA_INVALID_FETCH_SESSION_EPOCH);
    require(poll_at(f.cache, id ^ 1, 1, 0) == KAFKA_FETCH_SESSION_ID_NOT_FOUND);
    require(fetch_sessions_resume(f.cache, id, 1, TOPICS_BY_ID, &session) ==
            KAFKA_FETCH_SESSION_TOPIC_ID_ERROR);
    require(poll_at(f.cache, id, 1, 0) == KAFKA_NONE);
    require(poll_at(f.cache, id, 1, 0) == KAFKA_INVALID_FETCH_SESSION_EPOCH);
    require(poll_at(f.cache, id, 2, 0) == KAFKA_NONE);
}

static void the_epoch_wraps_to_one(void **state) {
    AUTO(fixture) f = fixture_of(4, MIB);
    struct fetch_session *session = fetch_sessions_open(f.cache, TOPICS_BY_NAME, 0, 0);
    require(session != NULL);
    int32_t id = session->id;
    session->next_epoch = INT32_MAX;
    fetch_sessions_release(f.cache, session, 0);
    require(poll_at(f.cache, id, INT32_MAX, 0) == KAFKA_NONE);
    require(poll_at(f.cache, id, 1, 0) == KAFKA_NONE);
}

static void a_held_session_has_one_holder_and_outlives_its_close(void **state) {
    AUTO(fixture) f = fixture_of(1, MIB);
    struct fetch_session *session = fetch_sessions_open(f.cache, TOPICS_BY_NAME, 1, 0);
    require(session != NULL);
    int32_t id = session->id;
    require(poll_at(f.cache, id, 1, 0) == KAFKA_INVALID_FETCH_SESSION_EPOCH);
    require(open_at(f.cache, 1, FETCH_SESSION_EXPIRY_MS) == 0);
    fetch_sessions_close(f.cache, id);
    require(open_at(f.cache, 1, 0) > 0);
    put(session, "events", 0);
    fetch_sessions_release(f.cache, session, 0);
    require(poll_at(f.cache, id, 1, 0) == KAFKA_FETCH_SESSION_ID_NOT_FOUND);
}

static void only_an_unused_session_gives_way(void **state) {
    AUTO(fixture) f = fixture_of(2, MIB);
    int32_t busy = open_at(f.cache, 1, 0);
    int32_t unused = open_at(f.cache, 1, 0);
    require(open_at(f.cache, 1, FETCH_SESSION_EVICTABLE_MS - 1) == 0);
    require(poll_at(f.cache, busy, 1, FETCH_SESSION_EVICTABLE_MS - 1) == KAFKA_NONE);
    require(open_at(f.cache, 1, FETCH_SESSION_EVICTABLE_MS) > 0);
    require(poll_at(f.cache, unused, 1, 0) == KAFKA_FETCH_SESSION_ID_NOT_FOUND);
    require(poll_at(f.cache, busy, 2, FETCH_SESSION_EVICTABLE_MS) == KAFKA_NONE);
}

static void an_abandoned_session_expires_even_with_room_to_spare(void **state) {
    AUTO(fixture) f = fixture_of(100, MIB);
    int32_t abandoned = open_at(f.cache, 1, 0);
    int32_t paused = open_at(f.cache, 1, 1);
    open_at(f.cache, 1, FETCH_SESSION_EXPIRY_MS);
    require(poll_at(f.cache, abandoned, 1, 0) == KAFKA_FETCH_SESSION_ID_NOT_FOUND);
    require(poll_at(f.cache, paused, 1, FETCH_SESSION_EXPIRY_MS) == KAFKA_NONE);
}

static void memory_bounds_both_opening_and_growth(void **state) {
    AUTO(fixture) f = fixture_of(100, 64 * KIB);
    int32_t small = open_at(f.cache, 10, 0);
    int32_t growing = open_at(f.cache, 10, 0);
    require(open_at(f.cache, 10000, FETCH_SESSION_EVICTABLE_MS) == 0);
    struct fetch_session *session = NULL;
    require(fetch_sessions_resume(f.cache, growing, 1, TOPICS_BY_NAME, &session) == KAFKA_NONE);
    for (int32_t index = 0; index < 10000; index++) put(session, "events", index);
    fetch_sessions_release(f.cache, session, FETCH_SESSION_EVICTABLE_MS);
    require(poll_at(f.cache, growing, 2, 0) == KAFKA_FETCH_SESSION_ID_NOT_FOUND);
    require(poll_at(f.cache, small, 1, 0) == KAFKA_NONE);
}

static void only_named_partitions_become_due(void **state) {
    AUTO(fixture) f = fixture_of(1, MIB);
    struct fetch_session *session = fetch_sessions_open(f.cache, TOPICS_BY_NAME, 3, 0);
    require(session != NULL);
    struct fetch_slot *first = put(session, "a", 0);
    require(put(session, "a", 1) != first && put(session, "b", 0) != first);
    while (list_pop(&session->slots.due) != NULL) {
    }

    require(put(session, "a", 0) == first);
    require(session->slots.due.count == 1 && session->slots.due.first == &first->due_link);
    fetch_session_forget(session, BYTES_LITERAL("a"), 0);
    fetch_session_forget(session, BYTES_LITERAL("never"), 0);
    require(session->slots.due.count == 0);
    fetch_session_mark_all_due(session);
    require(session->slots.due.count == 2);
    fetch_sessions_release(f.cache, session, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_epoch_rises_by_one_and_a_refusal_changes_nothing),
        cmocka_unit_test(the_epoch_wraps_to_one),
        cmocka_unit_test(a_held_session_has_one_holder_and_outlives_its_close),
        cmocka_unit_test(only_an_unused_session_gives_way),
        cmocka_unit_test(an_abandoned_session_expires_even_with_room_to_spare),
        cmocka_unit_test(memory_bounds_both_opening_and_growth),
        cmocka_unit_test(only_named_partitions_become_due),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
