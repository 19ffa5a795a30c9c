/* One connection of tls_network.c, which carries numbered messages both ways. Only that network's
 * thread may call. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

struct addrinfo;
struct ssl_ctx_st;
struct ssl_st;

struct tls_channel_key {
    struct ssl_ctx_st *context;
    struct bytes secret; /* Owned. */
};

/* The key must stay in place while it is open. */
MUST_USE bool tls_channel_key_open(struct tls_channel_key *key, struct bytes secret,
                                   struct error *err);
void tls_channel_key_close(struct tls_channel_key *key);

struct tls_channel {
    int fd;
    struct ssl_st *ssl;
    bool is_established; /* The other end has shown that it knows the secret. */
    bool wants_write;
    struct writer in, out;
    size_t in_pos, out_pos;
};

/* The first takes `fd`. Neither blocks. */
void tls_channel_accept(struct tls_channel *channel, struct tls_channel_key *key, int fd);
MUST_USE bool tls_channel_connect(struct tls_channel *channel, struct tls_channel_key *key,
                                  const struct addrinfo *address, struct error *err);
void tls_channel_close(struct tls_channel *channel);

void tls_channel_send(struct tls_channel *channel, uint64_t id, struct bytes message);

/* Moves what the socket allows, both ways. After a failure, close the channel. */
MUST_USE bool tls_channel_pump(struct tls_channel *channel, struct error *err);

/* The next whole message, if there is one. It is valid until the next pump. */
bool tls_channel_receive(struct tls_channel *channel, uint64_t *id, struct bytes *message);
