/* The access keys that requests are signed with now. It gets new ones in the background before they
 * expire, so that a busy bucket never waits. Any thread may call. */
#pragma once

#include "bucket/s3/key_source.h"

struct keyring;

struct keyring_waiter {
    /* Runs on the keyring's thread. Without an error, `keys` has been filled. */
    void (*ready)(struct keyring_waiter *waiter, const struct error *error);
    struct arena *arena; /* For the text of the keys. */
    struct s3_keys keys;
    struct link link;
};

/* Borrows `source`, and does no I/O. */
MUST_USE bool keyring_open(const struct key_source *source, const struct http_client_options *http,
                           struct keyring **out, struct error *err);
void keyring_stop(struct keyring *keyring); /* Waiters get ERR_STOPPING. */
void keyring_close(struct keyring *keyring);

/* True if it has filled the waiter's keys at once. Otherwise `ready` will run. */
MUST_USE bool keyring_take(struct keyring *keyring, struct keyring_waiter *waiter);

/* The store has refused `keys`. True if there may be better ones, which _take then waits for. */
MUST_USE bool keyring_discard(struct keyring *keyring, const struct s3_keys *keys);
