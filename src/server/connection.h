/* A client's socket, which carries frames to and from its pipeline. It stays on one loop, and only
 * that loop may call. */
#pragma once

#include "api/dispatcher.h"

/* Why the server, and not the client, closed a connection. */
enum connection_drop { DROP_BAD_REQUEST, DROP_STALLED, DROP_IDLE, DROP_KIND_COUNT };

/* The connections of one loop. Any thread may read the counters. */
struct connection_set {
    struct dispatcher *dispatcher;
    int loop;
    struct list connections;
    struct task *drained; /* Set while the server stops. */
    atomic_size_t count;  /* With those on their way to the loop. */
    atomic_uint_fast64_t received_bytes, sent_bytes;
    atomic_uint_fast64_t drop_counts[DROP_KIND_COUNT];
};

/* Takes `fd`, and serves it on the set's loop. Any thread may call. If `advertised_host` is NULL,
 * the client is told the address that it connected to. Otherwise it must outlive the connection. */
void connection_set_add(struct connection_set *set, int fd, const char *advertised_host,
                        int advertised_port);

/* Stops reading, and gives the requests that were read a short time to be answered. Posts `drained`
 * once every connection has closed and every request ended. None may be added afterwards. */
void connection_set_drain(struct connection_set *set, struct task *drained);
