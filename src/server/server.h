/* The Kafka listeners and their connections. The functions block, and are for the thread of `main`.
 * Any thread may call those from server_tls on. */
#pragma once

#include "api/dispatcher.h"

struct server;

/* Reads the certificate, and binds every listener. Clients may connect from now on, and wait until
 * the start. */
MUST_USE bool server_open(const struct broker_settings *settings, struct server **out,
                          struct error *err);

/* Accepts clients, up to `connection_count_max` at once. Further ones are closed. */
void server_start(struct server *server, struct dispatcher *dispatcher,
                  size_t connection_count_max);

/* Reads the certificates and the keys of tokens again, and logs the outcome. */
void server_reload(struct server *server);

/* Stops accepting, and serves the clients that it has for up to `linger_ms`. Returns once every
 * connection has closed and every request has ended. */
void server_stop(struct server *server, int linger_ms);

void server_close(struct server *server); /* After the stop, if it was started. */
static inline void server_cleanup(struct server **server) {
    server_close(*server);
}

/* NULL unless a listener or the admin port has TLS. */
struct tls_context *server_tls(const struct server *server);

int server_port(const struct server *server, size_t listener_index); /* The bound one. */

/* The bound addresses, with commas between them. */
void server_write_addresses(const struct server *server, struct writer *out);

/* These need a server that has started. */
size_t server_connection_count(const struct server *server);
void server_write_metrics(const struct server *server, struct writer *page);
