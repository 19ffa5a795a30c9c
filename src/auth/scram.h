/* The arithmetic of SCRAM (RFC 5802). Any thread may call, once digest_load has succeeded. */
#pragma once

#include "os/digest.h"

enum scram_hash { SCRAM_SHA_256, SCRAM_SHA_512, SCRAM_HASH_COUNT };

enum {
    SCRAM_ITERATIONS_MIN = 4096,
    SCRAM_ITERATIONS_MAX = 16384,
    SCRAM_SALT_BYTES_MAX = 128,
};

/* What checks a password or a proof, but serves as neither. Zeroed is none. */
struct verifier {
    int32_t iterations;
    uint8_t salt[SCRAM_SALT_BYTES_MAX];
    size_t salt_bytes;
    struct digest stored_key, server_key;
};

/* "SCRAM-SHA-256" or "SCRAM-SHA-512". */
const char *scram_mechanism_name(enum scram_hash hash);

static inline enum digest_kind scram_digest_kind(enum scram_hash hash) {
    return hash == SCRAM_SHA_256 ? DIGEST_SHA256 : DIGEST_SHA512;
}

static inline struct bytes verifier_salt(const struct verifier *verifier) {
    return bytes_at(verifier->salt, verifier->salt_bytes);
}

struct verifier verifier_of_salted(enum scram_hash hash, struct bytes salted_password,
                                   struct bytes salt, int32_t iterations);

/* These two take milliseconds, so they are for workers. */
struct verifier verifier_of_password(enum scram_hash hash, struct bytes password, struct bytes salt,
                                     int32_t iterations);
bool verifier_accepts_password(const struct verifier *verifier, enum scram_hash hash,
                               struct bytes password);

/* `transcript` is the RFC's AuthMessage. `signature` is what proves the server to the client. */
bool verifier_accepts_proof(const struct verifier *verifier, enum scram_hash hash,
                            struct bytes transcript, struct bytes proof, struct digest *signature);
