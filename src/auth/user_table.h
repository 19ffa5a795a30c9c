/* The inside of `struct users`, which users.c, user_edit.c and login.c share. */
#pragma once

#include "auth/user_record.h"
#include "auth/users.h"

#include <stdatomic.h>

#define USER_RECORD_KIND "user"

enum { USER_SALT_BYTES = 32, LOGIN_PACE_COUNT = 16384 };

struct user_entry {
    struct user user;
    uint64_t edit_seq;            /* Differs after every edit. */
    struct digest known_password; /* Keyed by `memory_secret`. Empty until one has been right. */
};

struct users {
    const struct host *host;
    const struct broker_settings *settings;
    struct catalog *catalog;
    struct token_keys *token_keys; /* NULL without OAUTHBEARER. */
    struct budget turns;           /* Bounds the workers that hash at once. */
    uint8_t decoy_secret[32];      /* Stored, so that decoys stay the same across starts. */
    uint8_t memory_secret[32];
    atomic_uint_fast64_t success_count, failure_count;

    struct mutex mutex;                 /* RANK_LEAF. Guards the fields below. */
    ARRAY(struct user_entry *) entries; /* By name. */
    uint64_t edit_seq;
    int64_t *paces_us; /* By a hash of name and address: when the last failure ends. */
};

/* These take the lock themselves. */
MUST_USE bool user_table_get(struct users *users, struct bytes name, struct user_entry *out);
size_t user_table_count(struct users *users);
void user_table_put(struct users *users, const struct user *user);
void user_table_remove(struct users *users, struct bytes name);

/* Does nothing if the user has been edited since `entry` was got. */
void user_table_remember(struct users *users, const struct user_entry *entry,
                         const struct digest *password);

/* A made-up user for `name` that no password fits. It looks like the stored ones, and is the same
 * each time. It has the verifiers that its model has, and that of `hash` unless that is COUNT. */
void user_table_decoy(struct users *users, struct bytes name, enum scram_hash hash,
                      struct user *out);

/* Within the catalog's turn. Blocks. */
MUST_USE bool user_edit_apply(struct users *users, struct user_edit *edit, struct error *err);
MUST_USE bool user_store(struct users *users, const struct user *user, struct error *err);
