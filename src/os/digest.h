/* Cryptographic hashes, by OpenSSL. Any thread may call, once digest_load has succeeded. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct sha256 {
    uint8_t bytes[32];
};

struct sha256_text {
    char text[65];
};

struct md5_text {
    char text[25];
};

/* Loads OpenSSL, unless that has been done. */
MUST_USE bool digest_load(struct error *err);

struct sha256 digest_sha256(struct bytes bytes);
struct sha256 digest_hmac_sha256(struct bytes key, struct bytes message);
struct sha256_text digest_hex(struct sha256 digest);

enum digest_kind { DIGEST_SHA256, DIGEST_SHA512 };

/* A hash of either kind. */
struct digest {
    uint8_t bytes[64];
    size_t size;
};

static inline struct bytes digest_bytes(const struct digest *digest) {
    return bytes_at(digest->bytes, digest->size);
}

static inline size_t digest_size(enum digest_kind kind) {
    return kind == DIGEST_SHA256 ? 32 : 64;
}

struct digest digest_of(enum digest_kind kind, struct bytes bytes);
struct digest digest_hmac(enum digest_kind kind, struct bytes key, struct bytes message);

/* PBKDF2. It takes milliseconds, so it is for workers. */
struct digest digest_stretch(enum digest_kind kind, struct bytes password, struct bytes salt,
                             int32_t iterations);

/* Takes the same time wherever they differ. */
bool digest_equal(const struct digest *a, const struct digest *b);

/* In base64. False where the system's policy forbids MD5. */
MUST_USE bool digest_md5(struct bytes bytes, struct md5_text *out);

/* SHA-256 of content that comes in pieces. */
struct hasher;

struct hasher *hasher_new(void);
void hasher_add(struct hasher *hasher, struct bytes bytes);
struct sha256 hasher_finish(struct hasher *hasher);
void hasher_cleanup(struct hasher **hasher);
