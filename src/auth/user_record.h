/* A user, and its form in the catalog: a record of kind "user" whose key is the name. */
#pragma once

#include "auth/scram.h"
#include "base/writer.h"

enum { USER_NAME_BYTES_MAX = 255, USER_PASSWORD_BYTES_MAX = 1024 };

struct user {
    char name[USER_NAME_BYTES_MAX + 1];
    bool is_super;
    struct verifier verifiers[SCRAM_HASH_COUNT]; /* At least one is set. */
};

/* Fails with ERR_INVALID. */
MUST_USE bool user_check_name(struct bytes name, struct error *err);

/* Whether any user could have it. */
bool user_password_is_valid(struct bytes password);

/* By any of its verifiers. It takes milliseconds, so it is for workers. */
bool user_accepts_password(const struct user *user, struct bytes password);

void user_encode(const struct user *user, struct writer *out);
MUST_USE bool user_decode(struct bytes key, struct bytes value, struct user *out,
                          struct error *err);
