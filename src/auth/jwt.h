/* Checks signed JSON Web Tokens (RFC 7519) against a key set (RFC 7517), by cjose. No I/O, and any
 * bytes are safe to pass. Any thread may call, once jwt_load has succeeded.
 *
 * W1: Only RS, PS and ES signatures count, each only with a key of its own type. A key that a token
 *     brings or points to is never used.
 * W2: No claim is read before the signature is found good. */
#pragma once

#include "auth/principal.h"
#include "base/bytes.h"
#include "catalog/settings.h"

enum { JWT_BYTES_MAX = 64 * 1024, KEY_SET_KEY_COUNT_MAX = 256 };

/* Loads cjose, unless that has been done. */
MUST_USE bool jwt_load(struct error *err);

/* Immutable. It has the keys of a JWKS that can check a signature, which may be none. */
struct key_set;

MUST_USE bool key_set_parse(struct bytes json, struct key_set **out, struct error *err);
size_t key_set_count(const struct key_set *keys);
struct key_set *key_set_ref(struct key_set *keys);
void key_set_unref(struct key_set *keys);
static inline void key_set_cleanup(struct key_set **keys) {
    key_set_unref(*keys);
}

struct jwt_claims {
    char subject[PRINCIPAL_NAME_BYTES_MAX + 1];
    int64_t expiry_wall_ms; /* With the allowed skew. */
};

/* `keys` may be NULL for none. Fails with ERR_NOT_FOUND if a newer key set might help, and
 * otherwise with ERR_DENIED. The text never has the token in it. It computes, so it is for
 * workers. */
MUST_USE bool jwt_verify(struct bytes token, const struct key_set *keys,
                         const struct token_settings *settings, int64_t wall_ms,
                         struct jwt_claims *out, struct error *err);
