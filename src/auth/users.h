/* Who may log in: the stored users, and the checks of passwords and bearer tokens that the Kafka
 * listeners and the admin port share. Nothing here blocks, apart from open and close.
 *
 * U1: Only salted SCRAM verifiers are stored. An edit takes effect once it is durable.
 * U2: Neither a failure's answer nor its time tells whether the user exists.
 * U3: The verdicts for one name and address are given in turn, and each failure takes
 *     connection.failed.authentication.delay.ms. So guessing in parallel is no faster. */
#pragma once

#include "auth/token_keys.h"
#include "auth/user_record.h"
#include "catalog/catalog.h"

enum { USER_COUNT_MAX = 10000 };

struct users;

/* All outlive the users. */
struct users_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct catalog *catalog;
    struct bytes decoy_secret; /* The 32 bytes that a cluster's brokers share, or null. */
};

/* For the broker's start. Loads the users, and creates the one of bootstrap.user. */
MUST_USE bool users_open(const struct users_options *options, struct users **out,
                         struct error *err);

/* Every edit and check must be done. Posts `stopped`, after which a worker may close it. */
void users_stop(struct users *users, struct task *stopped);
void users_close(struct users *users);

/* Reads the keys of tokens again soon. Any thread may call. */
void users_refresh_keys(struct users *users);

/* Within the catalog's turn: takes in another broker's write of a record, if it is of a user. */
MUST_USE bool users_follow(struct users *users, const struct catalog_write *write,
                           struct error *err);
void users_write_metrics(struct users *users, struct writer *page);

struct user_info {
    const char *name;
    int32_t iterations[SCRAM_HASH_COUNT]; /* 0 where it has no verifier. */
    bool is_super;                        /* It was made by bootstrap.user. */
};

struct user_infos {
    struct user_info *items;
    size_t count;
};

/* Any thread may call these three. The list is sorted by name. */
struct user_infos users_list(struct users *users, struct arena *arena);
MUST_USE bool users_find(struct users *users, struct bytes name, struct arena *arena,
                         struct user_info *out);
bool users_is_super(struct users *users, const char *principal);

enum user_edit_kind {
    USER_SET_PASSWORD, /* Creates the user if need be. The password then serves every mechanism. */
    USER_DELETE,
    USER_CHANGE_VERIFIERS, /* As AlterUserScramCredentials does. A user left with none goes. */
};

struct verifier_change {
    enum { VERIFIER_KEEP, VERIFIER_SET, VERIFIER_DROP } action;
    int32_t iterations;
    struct bytes salt, salted_password;
};

/* It and what it borrows must stay where they are until `done` runs. */
struct user_edit {
    enum user_edit_kind kind;
    struct bytes name;
    struct bytes password;
    struct verifier_change verifiers[SCRAM_HASH_COUNT];
    struct task *done;

    /* ERR_NONE, or why nothing changed: ERR_INVALID, ERR_NOT_FOUND, ERR_LIMIT or the catalog's. */
    struct error error;

    /* Private. */
    struct users *users;
    struct task work;
    struct budget_claim turn;
};

/* From any thread. Posts `done`. */
void users_edit(struct users *users, struct user_edit *edit);

enum credential_kind {
    CREDENTIAL_PASSWORD, /* `name` and `secret`. A password that was right before is quick. */
    CREDENTIAL_TOKEN,    /* `secret` is a JWT. Always refused unless OAUTHBEARER is enabled. */
    CREDENTIAL_PROOF,    /* SCRAM's: `name`, the proof as `secret`, `hash` and `transcript`. */
};

/* Zero it, and set the first five. It and what it borrows must stay until `done` runs. */
struct login {
    enum credential_kind kind;
    struct bytes name, secret;
    const char *host;  /* The client's address. */
    struct task *done; /* On the loop that calls users_check. */
    enum scram_hash hash;
    struct bytes transcript;

    /* ERR_NONE or ERR_DENIED. The text is for the log, never for the client: see U2. */
    struct error error;
    char principal[PRINCIPAL_PREFIX_BYTES + PRINCIPAL_NAME_BYTES_MAX + 1];
    int64_t expiry_wall_ms;  /* Of a token. 0 for a password. */
    struct digest signature; /* The answer to a proof. */

    /* Private. */
    struct users *users;
    struct task work;
    struct budget_claim turn;
    struct key_waiter keys;
    struct timer delay;
    int64_t began_us;
    bool is_cancelled;
};

/* The salt and iterations that SCRAM tells a client, without the keys. They are made up for a name
 * that has none. */
struct verifier users_challenge(struct users *users, struct bytes name, enum scram_hash hash);

/* On a loop. Stretches a password or checks a signature on a worker, and posts `done`. Every check
 * fails unless the settings have `needs_login`. */
void users_check(struct users *users, struct login *login);

/* On the same loop, before `done` has run. Makes it come soon, perhaps with a failure. */
void users_cancel_check(struct login *login);
