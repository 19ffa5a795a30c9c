/* A real host and a directory to use it in, for a cmocka test. Wait for tasks with os/latch.h.
 * cmocka's assertions work only on the test's own thread: use CHECK in tasks. */
#pragma once

#include "os/latch.h"
#include "os/real_host.h"

struct live_host {
    struct host host; /* Has two loops. */
    char *dir;        /* Empty at first, and removed at the end. */
};

void live_host_init(struct live_host *live);
void live_host_deinit(struct live_host *live);

/* The same as cmocka's set-up and tear-down. The test's `*state` is the struct live_host. */
int live_host_setup(void **state);
int live_host_teardown(void **state);
#define live_host_test(test)                                                                       \
    cmocka_unit_test_setup_teardown(test, live_host_setup, live_host_teardown)
