/* The server's side of TLS 1.2 and 1.3, by OpenSSL, which is loaded when a context opens.
 *
 * T1: A reload changes what later connections get, and nothing if it fails.
 * T2: A session is never resumed, so each client's certificate is checked against today's files. */
#pragma once

#include "base/error.h"

enum tls_client_auth { TLS_CLIENT_AUTH_NONE, TLS_CLIENT_AUTH_REQUESTED, TLS_CLIENT_AUTH_REQUIRED };

/* The files are PEM. The texts must outlive the context. */
struct tls_options {
    const char *certificate_file; /* The broker's certificate, then any intermediate ones. */
    const char *key_file;
    const char *key_password; /* Or NULL. */
    const char *ca_file;      /* Who may sign clients' certificates, or NULL. */
};

struct tls_context;
struct ssl_st; /* OpenSSL's SSL. */

/* These two block. They fail on a certificate that has expired, or a key that is not its own. */
MUST_USE bool tls_context_open(const struct tls_options *options, struct tls_context **out,
                               struct error *err);
MUST_USE bool tls_context_reload(struct tls_context *context, struct error *err);

void tls_context_close(struct tls_context *context); /* Connections may outlive it. */

/* Any thread may call the rest. */
int64_t tls_context_expiry_wall_ms(struct tls_context *context);

/* The state of one new connection, for tls_free or for whoever takes it, such as libevent's
 * bufferevent_openssl_socket_new. It has no socket yet. */
struct ssl_st *tls_context_accept(struct tls_context *context, enum tls_client_auth client_auth);
void tls_free(struct ssl_st *ssl);

/* After the handshake: the subject of the client's verified certificate as RFC 2253 writes it, for
 * mem_free. NULL if it sent none. */
char *tls_client_subject(const struct ssl_st *ssl);

/* Puts in words why a connection failed. `code` is from OpenSSL's queue of errors. */
void tls_explain(const struct ssl_st *ssl, unsigned long code, struct error *out);
