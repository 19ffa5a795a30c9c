/* Real sockets and loops in front of a fake handler. */
#include "server/server.h"

#include "os/socket.h"
#include "server/framer.h"
#include "support/fake_api.h"
#include "support/live_host.h"
#include "support/test.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MEMORY_BYTES = 10 * 1024 * 1024,
    RECORDS_BYTES = 24 * 1024 * 1024, /* More than a socket's buffers take. */
    PATIENCE_MS = 120000,
};

/* Produces and heartbeats are answered at once. Fetches park, or else get many records. */
struct fixture {
    struct live_host live;
    struct fake_api api;
    struct server *server;
    int port;
    bool is_running;
    atomic_bool does_fetch_park;
    atomic_int parked_count, throttle_ms;
    _Atomic(char *) advertised;
};

#define await(condition)                                                                           \
    for (int waited_ms = 0; !(condition); waited_ms++) {                                           \
        if (waited_ms == PATIENCE_MS) test_fail("never saw %s", #condition);                       \
        poll(NULL, 0, 1);                                                                          \
    }

static void end_parked(void *request) {
    fake_api_reply(request);
}

static void handle(const struct services *services, struct request *request) {
    struct fixture *fixture = CONTAINER_OF(services, struct fixture, api.services);
    const struct peer *peer = request->peer;
    char *advertised = mem_strdup(SOCKET_TEXT(peer->advertised_host, peer->advertised_port));
    mem_free(atomic_exchange(&fixture->advertised, advertised));
    if (request->key != API_FETCH) {
        request_throttle(request, fixture->throttle_ms);
        fake_api_reply(request);
    } else if (fixture->does_fetch_park) {
        request_on_cancel(request, end_parked, request);
        fixture->parked_count++;
    } else {
        fake_api_reply_with_records(&fixture->api, request, RECORDS_BYTES);
    }
}

static int set_up(void **state) {
    struct fixture *fixture = MEM_NEW(struct fixture);
    live_host_init(&fixture->live);
    fake_api_init(&fixture->api, fixture->live.host, MEMORY_BYTES, handle);
    assert_ok(broker_settings_assign(&fixture->api.settings, "listeners=127.0.0.1:0", &err));
    *state = fixture;
    return 0;
}

static struct fixture *start_as_set(struct fixture *fixture) {
    const struct broker_settings *settings = &fixture->api.settings;
    assert_ok(server_open(settings, &fixture->server, &err));
    server_start(fixture->server, &fixture->api.dispatcher, (size_t)settings->max_connections);
    fixture->is_running = true;
    AUTO(writer) address = {0};
    server_write_addresses(fixture->server, &address);
    writer_u8(&address, 0);
    fixture->port = (int)strtol(strrchr((char *)address.data, ':') + 1, NULL, 10);
    return fixture;
}

static struct fixture *start(void **state, const char *assignment) {
    struct broker_settings *settings = &((struct fixture *)*state)->api.settings;
    if (assignment != NULL) assert_ok(broker_settings_assign(settings, assignment, &err));
    assert_ok(broker_settings_finish(settings, &err));
    return start_as_set(*state);
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    if (fixture->is_running) server_stop(fixture->server, 0);
    live_host_deinit(&fixture->live);
    server_close(fixture->server);
    fake_api_deinit(&fixture->api);
    mem_free(fixture->advertised);
    mem_free(fixture);
    return 0;
}

static long metric(struct fixture *fixture, const char *name) {
    AUTO(writer) page = {0};
    server_write_metrics(fixture->server, &page);
    writer_u8(&page, 0);
    AUTO_FREE char *start_of_line = mem_format("\nvarve_%s ", name);
    const char *line = strstr((char *)page.data, start_of_line);
    require(line != NULL);
    return strtol(line + strlen(start_of_line), NULL, 10);
}

static int connect_to(const struct fixture *fixture) {
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)fixture->port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    require(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    require(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static void send_bytes(int fd, struct bytes bytes) {
    require(send(fd, bytes.data, bytes.size, MSG_NOSIGNAL) == (ssize_t)bytes.size);
}

static void send_request(int fd, enum api_key key, int32_t id, size_t padding_bytes) {
    AUTO(writer) frame = {0};
    fake_api_write_request(&frame, key, id, padding_bytes);
    send_bytes(fd, writer_result(&frame));
}

/* Returns the reply's size. */
static size_t assert_reply(int fd, int32_t id) {
    uint32_t size = 0;
    require(recv(fd, &size, sizeof size, MSG_WAITALL) == sizeof size);
    size = be32toh(size);
    AUTO_FREE uint8_t *body = mem_alloc_raw(size);
    require(recv(fd, body, size, MSG_WAITALL) == (ssize_t)size);
    struct reader in = reader_of(bytes_at(body, size));
    assert_int_equal(reader_i32(&in), id);
    return size;
}

/* Enough of a produce of 2 MiB to have its memory reserved. That is 2 of the pool's 3 MiB. */
static void begin_large_frame(int fd) {
    static const uint8_t start[FRAMER_PREFIX_BYTES + FRAMER_HEAD_BYTES] = {0, 0x20, [7] = 4};
    send_bytes(fd, bytes_at(start, sizeof start));
}

static void assert_served(int fd) {
    send_request(fd, API_HEARTBEAT, 77, 0);
    assert_reply(fd, 77);
}

static void assert_closed(int fd) {
    char byte = 0;
    ssize_t result = recv(fd, &byte, 1, 0);
    require(result == 0 || (result < 0 && errno == ECONNRESET));
    close(fd);
}

static void frames_cut_anywhere_are_answered_in_order(void **state) {
    enum { REQUEST_COUNT = 400 };
    int fd = connect_to(start(state, NULL));
    struct prng prng = {test_seed()};
    AUTO(writer) stream = {0};
    for (int id = 0; id < REQUEST_COUNT; id++) {
        size_t padding = id == 200 ? MEMORY_BYTES / 2 : prng_index(&prng, id % 9 ? 9 : 200000);
        fake_api_write_request(&stream, prng_chance(&prng, 70) ? API_PRODUCE : API_HEARTBEAT, id,
                               padding);
    }
    for (struct bytes rest = writer_result(&stream); rest.size > 0;) {
        size_t size = 1 + prng_index(&prng, prng_chance(&prng, 80) ? 9 : 100000);
        size = MIN(size, rest.size);
        send_bytes(fd, bytes_slice(rest, 0, size));
        rest = bytes_from(rest, size);
    }
    shutdown(fd, SHUT_WR);
    for (int id = 0; id < REQUEST_COUNT; id++) assert_reply(fd, id);
    assert_closed(fd);
}

static void a_bad_frame_closes_only_its_connection_after_earlier_replies(void **state) {
    struct fixture *fixture = start(state, "socket.request.max.bytes=1000");
    const struct bytes frames[] = {
        BYTES_LITERAL("\0\0\0\0"),
        BYTES_LITERAL("\xff\xff\xff\xff"),
        BYTES_LITERAL("\0\0\x03\xe9"),
        BYTES_LITERAL("GET / HTTP/1.1\r\n\r\n"),
        BYTES_LITERAL("\x16\x03\x01\x02\x00\x01"),
        BYTES_LITERAL("\0\0\0\x40\x7f\0\0\0"),
        BYTES_LITERAL("\0\0\0\x40\0\x01\0\x63"),
        BYTES_LITERAL("\0\0\0\x0a\0\x01\0\x04\0\0\0\0\0\0"),
    };
    int bystander = connect_to(fixture);
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        int fd = connect_to(fixture);
        send_request(fd, API_PRODUCE, 1, 0);
        send_bytes(fd, frames[i]);
        assert_reply(fd, 1);
        assert_closed(fd);
        assert_served(bystander);
    }
    int fd = connect_to(fixture);
    send_bytes(fd, BYTES_LITERAL("\0\0\0\x40\0\x01\0\x04\0"));
    shutdown(fd, SHUT_WR);
    assert_closed(fd);
    assert_int_equal(metric(fixture, "connections_dropped_total{reason=\"request\"}"),
                     COUNT_OF(frames) + 1);
    close(bystander);
}

static void a_hang_up_or_reset_is_noticed_while_a_request_is_parked(void **state) {
    struct fixture *fixture = start(state, NULL);
    fixture->does_fetch_park = true;
    for (int round = 0; round < 4; round++) {
        int fd = connect_to(fixture);
        /* In the last two rounds the pipeline is full, so the server is not reading. */
        int count = round < 2 ? 1 : 50;
        int parked_count = fixture->parked_count;
        for (int id = 0; id < count; id++) send_request(fd, API_FETCH, id, 0);
        await(fixture->parked_count > parked_count);
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){round % 2, 0},
                   sizeof(struct linger));
        close(fd);
        await(metric(fixture, "connections") == 0);
    }
}

static void a_stalled_sender_loses_its_memory_while_heartbeats_go_on(void **state) {
    struct fixture *fixture = start(state, "socket.stall.timeout.ms=1000");
    int stalled = connect_to(fixture);
    begin_large_frame(stalled);
    await(budget_used_bytes(&fixture->api.pools.requests) > 0);

    int producer = connect_to(fixture);
    AUTO(writer) frame = {0};
    fake_api_write_request(&frame, API_PRODUCE, 5, 3 * MIB / 2);
    send_bytes(producer, bytes_at(frame.data, 100));
    int member = connect_to(fixture);
    assert_served(member);
    send_bytes(producer, bytes_from(writer_result(&frame), 100));
    assert_reply(producer, 5);
    assert_closed(stalled);
    assert_int_equal(metric(fixture, "connections_dropped_total{reason=\"stalled\"}"), 1);
    close(producer);
    close(member);
}

static void clients_that_wait_for_memory_may_leave_or_be_stopped(void **state) {
    struct fixture *fixture = start(state, "socket.stall.timeout.ms=600000");
    int fds[6];
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = connect_to(fixture);
        begin_large_frame(fds[i]);
    }
    await(metric(fixture, "network_received_bytes_total") ==
          (FRAMER_PREFIX_BYTES + FRAMER_HEAD_BYTES) * COUNT_OF(fds));
    await(budget_has_waiters(&fixture->api.pools.requests));
    require(budget_used_bytes(&fixture->api.pools.requests) < 3 * MIB);
    int member = connect_to(fixture);
    assert_served(member);
    close(member);
    close(fds[0]);
    close(fds[3]);
    server_stop(fixture->server, 0);
    fixture->is_running = false;
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (i % 3 != 0) assert_closed(fds[i]);
    }
}

static void a_reply_larger_than_the_socket_takes_arrives_whole(void **state) {
    int fd = connect_to(start(state, "socket.stall.timeout.ms=600000"));
    send_request(fd, API_FETCH, 1, 0);
    send_request(fd, API_HEARTBEAT, 2, 0);
    require(assert_reply(fd, 1) > RECORDS_BYTES);
    assert_reply(fd, 2);
    close(fd);
}

static void a_stalled_reader_is_dropped_when_memory_is_short(void **state) {
    struct fixture *fixture = start(state, "socket.stall.timeout.ms=100");
    int fd = connect_to(fixture);
    send_request(fd, API_FETCH, 1, 0);
    await(metric(fixture, "connections_dropped_total{reason=\"stalled\"}") == 1);
    await(budget_used_bytes(&fixture->api.pools.replies) == 0);
    close(fd);
}

static void an_idle_connection_is_closed(void **state) {
    struct fixture *fixture = start(state, "connections.max.idle.ms=50");
    assert_closed(connect_to(fixture));
    assert_int_equal(metric(fixture, "connections_dropped_total{reason=\"idle\"}"), 1);
}

static void a_client_past_the_limit_is_closed_until_there_is_a_place(void **state) {
    struct fixture *fixture = start(state, "max.connections=1");
    int first = connect_to(fixture);
    assert_closed(connect_to(fixture));
    assert_served(first);
    close(first);
    await(metric(fixture, "connections") == 0);
    int next = connect_to(fixture);
    assert_served(next);
    close(next);
}

static void a_throttled_client_is_answered_at_once_and_then_not_read(void **state) {
    struct fixture *fixture = start(state, NULL);
    int fd = connect_to(fixture);
    fixture->throttle_ms = 200;
    int64_t began_ms = clock_now_ms(fixture->live.host.clock);
    assert_served(fd);
    fixture->throttle_ms = INT32_MAX;
    assert_served(fd);
    require(clock_now_ms(fixture->live.host.clock) - began_ms >= 200);
    send_request(fd, API_HEARTBEAT, 1, 0);
    server_stop(fixture->server, 0);
    fixture->is_running = false;
    assert_closed(fd);
}

static void a_stop_answers_parked_requests_and_does_not_wait_for_readers(void **state) {
    struct fixture *fixture = start(state, "socket.stall.timeout.ms=600000");
    int stalled = connect_to(fixture);
    send_request(stalled, API_FETCH, 1, 0);
    await(budget_used_bytes(&fixture->api.pools.replies) > 0);
    fixture->does_fetch_park = true;
    int parked = connect_to(fixture);
    send_request(parked, API_FETCH, 2, 0);
    await(fixture->parked_count == 1);
    server_stop(fixture->server, 0);
    fixture->is_running = false;
    assert_reply(parked, 2);
    assert_closed(parked);
    close(stalled);
}

static void a_wildcard_name_becomes_the_address_that_the_client_used(void **state) {
    struct fixture *fixture = *state;
    assert_ok(broker_settings_finish(&fixture->api.settings, &err));
    fixture->api.settings.listeners.items[0].advertised.host = "0.0.0.0";
    int fd = connect_to(start_as_set(fixture));
    assert_served(fd);
    assert_string_equal(fixture->advertised, SOCKET_TEXT("127.0.0.1", fixture->port));
    close(fd);
}

static void a_port_in_use_is_named(void **state) {
    struct fixture *fixture = start(state, NULL);
    struct listener_setting listener = {.bound = {"127.0.0.1", (uint16_t)fixture->port}};
    struct broker_settings settings = {.listeners = {&listener, 1}};
    struct server *second = NULL;
    assert_fails(server_open(&settings, &second, &err), ERR_BUSY,
                 SOCKET_TEXT("127.0.0.1", fixture->port));
}

#define fixture_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        fixture_test(frames_cut_anywhere_are_answered_in_order),
        fixture_test(a_bad_frame_closes_only_its_connection_after_earlier_replies),
        fixture_test(a_hang_up_or_reset_is_noticed_while_a_request_is_parked),
        fixture_test(a_stalled_sender_loses_its_memory_while_heartbeats_go_on),
        fixture_test(clients_that_wait_for_memory_may_leave_or_be_stopped),
        fixture_test(a_reply_larger_than_the_socket_takes_arrives_whole),
        fixture_test(a_stalled_reader_is_dropped_when_memory_is_short),
        fixture_test(an_idle_connection_is_closed),
        fixture_test(a_client_past_the_limit_is_closed_until_there_is_a_place),
        fixture_test(a_throttled_client_is_answered_at_once_and_then_not_read),
        fixture_test(a_stop_answers_parked_requests_and_does_not_wait_for_readers),
        fixture_test(a_wildcard_name_becomes_the_address_that_the_client_used),
        fixture_test(a_port_in_use_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
