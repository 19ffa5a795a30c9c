/* The Kafka listeners and their connections. The functions block, and are for the thread of `main`;
 * only server_write_metrics may be called from others. */
#pragma once

#include "api/dispatcher.h"

struct server;

/* Binds every listener. Clients may connect from now on, and wait until the start. */
MUST_USE bool server_open(const struct broker_settings *settings, struct server **out,
                          struct error *err);

/* Accepts clients, up to `connection_count_max` at once. Further ones wait. */
void server_start(struct server *server, struct dispatcher *dispatcher,
                  size_t connection_count_max);

/* Returns once every connection has closed and every request has ended. */
void server_stop(struct server *server);

void server_close(struct server *server); /* After the stop, if it was started. */
static inline void server_cleanup(struct server **server) {
    server_close(*server);
}

/* The bound addresses, with commas between them. */
void server_write_addresses(const struct server *server, struct writer *out);

/* Needs a server that has started. */
void server_write_metrics(const struct server *server, struct writer *page);
