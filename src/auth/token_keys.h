/* The keys that sign bearer tokens, kept fresh from a file or a URL. Any thread may call.
 *
 * K1: A read that fails leaves the keys as they were.
 * K2: Reads are at least a second apart, however many clients show unknown keys. */
#pragma once

#include "auth/jwt.h"
#include "os/host.h"

struct token_keys;

/* Blocks. A file must have a key now. A URL need not answer yet. Both arguments outlive it. */
MUST_USE bool token_keys_open(const struct host *host, const struct token_settings *settings,
                              struct token_keys **out, struct error *err);

/* No one may be waiting. Posts `stopped`, after which a worker may close it. */
void token_keys_stop(struct token_keys *keys, struct task *stopped);
void token_keys_close(struct token_keys *keys);

/* A new reference, or NULL before the first read. */
struct key_set *token_keys_current(struct token_keys *keys);

struct key_waiter {
    struct task *task;
    uint64_t read_seq; /* The rest is private. */
    struct link link;
};

/* Reads the keys again soon. Then posts the task of `waiter`, if there is one, whatever the
 * outcome. */
void token_keys_refresh(struct token_keys *keys, struct key_waiter *waiter);

/* False if it is not waiting, as when its task has been posted. */
MUST_USE bool token_keys_cancel(struct token_keys *keys, struct key_waiter *waiter);
