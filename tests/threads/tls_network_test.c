#include "os/tls_network.h"
#include "support/live_host.h"
#include "support/test.h"

#include <netdb.h>
#include <signal.h>

#define SLOW_NAME "slow.invalid"
#define UNKNOWN_NAME "unknown.invalid"

enum { PATIENCE_MS = 60000 };

static sem_t lookup_has_begun, lookup_may_end;

/* The linker puts this resolver in place of the system's, so no name leaves the process. */
int real_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                     struct addrinfo **out) __asm__("__real_getaddrinfo");
int test_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                     struct addrinfo **out) __asm__("__wrap_getaddrinfo");

int test_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                     struct addrinfo **out) {
    if (strcmp(host, UNKNOWN_NAME) == 0) return EAI_NONAME;
    if (strcmp(host, SLOW_NAME) == 0) {
        sem_post(&lookup_has_begun);
        sem_wait(&lookup_may_end);
    }
    return real_getaddrinfo("127.0.0.1", service, hints, out);
}

/* A network that calls itself, and answers with what it was sent. */
struct echo {
    struct network_receiver receiver;
    struct network *network;
};

static void answer(struct network_receiver *receiver, struct network_visit *visit) {
    writer_bytes(&visit->reply, visit->request);
    network_answer(CONTAINER_OF(receiver, struct echo, receiver)->network, visit);
}

static void echo_open(struct echo *echo, void **state) {
    *echo = (struct echo){{answer}};
    struct host host = ((struct live_host *)*state)->host;
    assert_ok(tls_network_open(host, "127.0.0.1", 0, &echo->network, &err));
    struct bytes secret = BYTES_LITERAL("0123456789abcdef0123456789abcdef");
    assert_ok(network_start(echo->network, secret, &echo->receiver, &err));
}

struct attempt {
    struct network_call call;
    struct latch done;
};

static void begin(struct attempt *attempt, struct echo *echo, const char *host,
                  int64_t timeout_ms) {
    attempt->call = (struct network_call){host, echo->network->port, BYTES_LITERAL("hello"),
                                          timeout_ms, latch_init(&attempt->done)};
    network_call(echo->network, &attempt->call);
}

static void expect_reply(struct attempt *attempt) {
    latch_wait(&attempt->done);
    if (attempt->call.error.code != ERR_NONE) test_fail("%s", attempt->call.error.text);
    assert_bytes_equal(writer_result(&attempt->call.reply), attempt->call.request);
    writer_deinit(&attempt->call.reply);
}

static void expect_failure(struct attempt *attempt, const char *cause) {
    latch_wait(&attempt->done);
    assert_int_equal(attempt->call.error.code, ERR_UNAVAILABLE);
    require(strstr(attempt->call.error.text, cause) != NULL);
}

static void a_slow_lookup_holds_up_no_other_peer(void **state) {
    struct echo echo;
    echo_open(&echo, state);
    struct attempt slow;
    begin(&slow, &echo, SLOW_NAME, PATIENCE_MS);
    sem_wait(&lookup_has_begun);
    struct attempt other;
    begin(&other, &echo, "127.0.0.1", PATIENCE_MS);
    expect_reply(&other);
    sem_post(&lookup_may_end);
    expect_reply(&slow);
    network_close(echo.network);
}

static void a_lookup_outlasts_a_call_and_serves_the_next(void **state) {
    struct echo echo;
    echo_open(&echo, state);
    struct attempt first;
    begin(&first, &echo, SLOW_NAME, 1);
    expect_failure(&first, "its name");
    struct attempt second;
    begin(&second, &echo, SLOW_NAME, PATIENCE_MS);
    sem_wait(&lookup_has_begun);
    sem_post(&lookup_may_end);
    expect_reply(&second);
    assert_int_equal(sem_trywait(&lookup_has_begun), -1);
    network_close(echo.network);
}

static void an_unknown_name_fails_its_calls(void **state) {
    struct echo echo;
    echo_open(&echo, state);
    for (int round = 0; round < 2; round++) {
        struct attempt attempt;
        begin(&attempt, &echo, UNKNOWN_NAME, PATIENCE_MS);
        expect_failure(&attempt, gai_strerror(EAI_NONAME));
    }
    network_close(echo.network);
}

static void neither_a_cut_nor_a_close_waits_for_a_lookup(void **state) {
    struct echo echo;
    echo_open(&echo, state);
    struct attempt attempt;
    begin(&attempt, &echo, SLOW_NAME, PATIENCE_MS);
    sem_wait(&lookup_has_begun);
    network_cut(echo.network, SLOW_NAME, echo.network->port);
    expect_failure(&attempt, "has left");
    begin(&attempt, &echo, SLOW_NAME, 1);
    sem_wait(&lookup_has_begun);
    expect_failure(&attempt, "its name");
    network_close(echo.network);
    for (int i = 0; i < 2; i++) sem_post(&lookup_may_end);
}

int main(void) {
    (void)signal(SIGPIPE, SIG_IGN);
    CHECK(sem_init(&lookup_has_begun, 0, 0) == 0 && sem_init(&lookup_may_end, 0, 0) == 0);
    const struct CMUnitTest tests[] = {
        live_host_test(a_slow_lookup_holds_up_no_other_peer),
        live_host_test(a_lookup_outlasts_a_call_and_serves_the_next),
        live_host_test(an_unknown_name_fails_its_calls),
        live_host_test(neither_a_cut_nor_a_close_waits_for_a_lookup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
