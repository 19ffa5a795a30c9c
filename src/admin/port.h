/* The admin port's connections, over libevent's HTTP server. Only ADMIN_LOOP may call, unless a
 * function says otherwise.
 *
 * H1: Connections are limited in number. At the limit, the one that has kept the broker waiting
 *     longest makes room, and none is kept after its reply. So nobody can shut out a probe.
 * H2: A client that does not send a whole request in time is dropped, however it spaces its bytes.
 * H3: A connection whose request is being served is never dropped. */
#pragma once

#include "os/host.h"
#include "os/socket.h"
#include "os/tls.h"

#include <event2/http.h>

enum { ADMIN_LOOP = 0, ADMIN_BODY_BYTES_MAX = 2 * 1024 * 1024 };

struct admin_port;

struct admin_port_options {
    const struct host *host;
    const struct listening_sockets *sockets; /* Borrowed. */
    struct tls_context *tls;                 /* NULL for plain HTTP. Needs admin_port_load_tls. */
    enum tls_client_auth client_auth;
    int64_t timeout_ms; /* For H2, from the connection's start or its last reply. */
    /* Each request must get one admin_port_reply, at once or later. */
    void (*on_request)(void *context, struct evhttp_request *request);
    void *context;
};

/* Blocks, so it is not for a loop. */
MUST_USE bool admin_port_load_tls(struct error *err);

/* A process has at most one. Every request must have its reply before the close. */
struct admin_port *admin_port_open(const struct admin_port_options *options);
void admin_port_close(struct admin_port *port);

struct admin_client {
    struct socket_address address, local_address;
    char *subject; /* Of its verified certificate, for mem_free. Or NULL. */
};

/* Only during on_request. */
struct admin_client admin_port_client(const struct admin_port *port,
                                      struct evhttp_request *request);

/* Sends the request's output headers, and a copy of `body`. */
void admin_port_reply(struct admin_port *port, struct evhttp_request *request, int status,
                      struct bytes body);
