/* An accepted socket, and the set of one loop that it counts in. It goes through a TLS handshake if
 * its listener has one, then becomes a connection, and ends with client_release. */
#pragma once

#include "api/dispatcher.h"
#include "server/address_limits.h"

/* Why the server, and not the client, closed a connection. */
enum client_drop {
    DROP_BAD_REQUEST,
    DROP_STALLED,
    DROP_IDLE,
    DROP_TLS,
    DROP_LOGIN,
    DROP_LIMIT,
    DROP_KIND_COUNT,
};

/* What a listener means for its clients. Fixed while the server runs. */
struct entrance {
    const char *name;
    const char *advertised_host; /* NULL tells a client the address that it connected to. */
    int advertised_port;
    struct tls_context *tls; /* Or NULL. */
    enum tls_client_auth client_auth;
    bool has_sasl;
};

/* The clients of one loop. Only that loop may use it, but any thread may read the counters. */
struct client_set {
    struct dispatcher *dispatcher;
    int loop;
    struct address_limits *limits;
    struct budget *handshake_turns; /* Bounds the workers that compute handshakes. */
    struct transport_buffers *buffers;
    struct list handshakes, connections;
    struct task *drained; /* Posted once the count is 0. Set while the server stops. */
    atomic_size_t count;  /* With those on their way to the loop. */
    atomic_uint_fast64_t received_bytes, sent_bytes;
    atomic_uint_fast64_t drop_counts[DROP_KIND_COUNT];
};

struct client {
    struct client_set *set;
    const struct entrance *entrance;
    int fd;
    struct socket_address address;
    int64_t login_end_us; /* By when it must have finished its handshake and its login. */
};

static inline const struct services *client_services(const struct client *client) {
    return client->set->dispatcher->services;
}

/* Counts and logs why it is being closed. A NULL reason has been logged already. */
void client_report_drop(const struct client *client, enum client_drop kind, const char *reason);

/* Watches the socket for every edge. NULL if the system refuses, which it logs. */
struct event *client_watch(const struct client *client,
                           void (*on_socket)(int fd, short events, void *context), void *context);

/* Gives up its place in the counts. Its socket must have been closed. */
void client_release(const struct client *client);

void client_set_report_if_drained(struct client_set *set);
