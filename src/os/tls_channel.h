/* One connection of tls_network.c, which carries numbered messages both ways. Only that network's
 * thread may call. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

struct ssl_ctx_st;
struct ssl_st;

struct channel_key {
    struct ssl_ctx_st *context;
    struct bytes secret; /* Owned. */
};

/* The key must stay in place while it is open. */
MUST_USE bool channel_key_open(struct channel_key *key, struct bytes secret, struct error *err);
void channel_key_close(struct channel_key *key);

struct channel {
    int fd;
    struct ssl_st *ssl;
    bool is_established; /* The other end has shown that it knows the secret. */
    bool wants_write;
    struct writer in, out;
    size_t in_pos, out_pos;
};

/* The first takes `fd`. The second may block to resolve the name. */
void channel_accept(struct channel *channel, struct channel_key *key, int fd);
MUST_USE bool channel_connect(struct channel *channel, struct channel_key *key, const char *host,
                              int port, struct error *err);
void channel_close(struct channel *channel);

void channel_send(struct channel *channel, uint64_t id, struct bytes message);

/* Moves what the socket allows, both ways. After a failure, close the channel. */
MUST_USE bool channel_pump(struct channel *channel, struct error *err);

/* The next whole message, if there is one. It is valid until the next pump. */
bool channel_receive(struct channel *channel, uint64_t *id, struct bytes *message);
