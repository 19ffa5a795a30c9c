#include "os/digest.h"

#include "os/library.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <pthread.h>

#define FUNCTIONS(X)                                                                               \
    X(CRYPTO_memcmp)                                                                               \
    X(EVP_DigestFinal_ex)                                                                          \
    X(EVP_DigestInit_ex)                                                                           \
    X(EVP_DigestUpdate)                                                                            \
    X(EVP_Digest)                                                                                  \
    X(EVP_EncodeBlock)                                                                             \
    X(EVP_MD_CTX_free)                                                                             \
    X(EVP_MD_CTX_new)                                                                              \
    X(EVP_md5)                                                                                     \
    X(EVP_sha256)                                                                                  \
    X(EVP_sha512)                                                                                  \
    X(HMAC)                                                                                        \
    X(PKCS5_PBKDF2_HMAC)
#define POINTER(name) __typeof__(name) *(name);
#define SYMBOL(name) {#name, &crypto.name},

static struct { FUNCTIONS(POINTER) } crypto;
static struct error load_error;

static void load(void) {
    const struct library_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    const char *name = "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION);
    if (!library_load(name, symbols, COUNT_OF(symbols), &load_error)) return;
    struct sha256 digest;
    if (crypto.EVP_Digest("", 0, digest.bytes, NULL, crypto.EVP_sha256(), NULL) != 1) {
        error_fill(&load_error, ERR_UNSUPPORTED, "OpenSSL offers no SHA-256: see its openssl.cnf");
    }
}

bool digest_load(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(pthread_once(&once, load) == 0);
    if (load_error.code != ERR_NONE) *err = load_error;
    return load_error.code == ERR_NONE;
}

struct sha256 digest_sha256(struct bytes bytes) {
    struct sha256 out;
    CHECK(crypto.EVP_Digest(bytes.data, bytes.size, out.bytes, NULL, crypto.EVP_sha256(), NULL));
    return out;
}

struct sha256 digest_hmac_sha256(struct bytes key, struct bytes message) {
    struct sha256 out;
    CHECK(crypto.HMAC(crypto.EVP_sha256(), key.data, (int)key.size, message.data, message.size,
                      out.bytes, NULL) != NULL);
    return out;
}

struct sha256_text digest_hex(struct sha256 digest) {
    static const char digits[] = "0123456789abcdef";
    struct sha256_text out = {{0}};
    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        out.text[2 * i] = digits[digest.bytes[i] >> 4];
        out.text[2 * i + 1] = digits[digest.bytes[i] & 15];
    }
    return out;
}

static const EVP_MD *algorithm_of(enum digest_kind kind) {
    return kind == DIGEST_SHA256 ? crypto.EVP_sha256() : crypto.EVP_sha512();
}

struct digest digest_of(enum digest_kind kind, struct bytes bytes) {
    struct digest out = {.size = digest_size(kind)};
    CHECK(crypto.EVP_Digest(bytes.data, bytes.size, out.bytes, NULL, algorithm_of(kind), NULL));
    return out;
}

struct digest digest_hmac(enum digest_kind kind, struct bytes key, struct bytes message) {
    struct digest out = {.size = digest_size(kind)};
    CHECK(crypto.HMAC(algorithm_of(kind), key.data, (int)key.size, message.data, message.size,
                      out.bytes, NULL) != NULL);
    return out;
}

struct digest digest_stretch(enum digest_kind kind, struct bytes password, struct bytes salt,
                             int32_t iterations) {
    struct digest out = {.size = digest_size(kind)};
    CHECK(crypto.PKCS5_PBKDF2_HMAC((const char *)password.data, (int)password.size, salt.data,
                                   (int)salt.size, iterations, algorithm_of(kind), (int)out.size,
                                   out.bytes));
    return out;
}

bool digest_equal(const struct digest *a, const struct digest *b) {
    return a->size == b->size && crypto.CRYPTO_memcmp(a->bytes, b->bytes, a->size) == 0;
}

bool digest_md5(struct bytes bytes, struct md5_text *out) {
    uint8_t digest[16];
    if (!crypto.EVP_Digest(bytes.data, bytes.size, digest, NULL, crypto.EVP_md5(), NULL)) {
        return false;
    }
    return crypto.EVP_EncodeBlock((uint8_t *)out->text, digest, sizeof digest) > 0;
}

struct hasher *hasher_new(void) {
    EVP_MD_CTX *context = crypto.EVP_MD_CTX_new();
    CHECK(context != NULL && crypto.EVP_DigestInit_ex(context, crypto.EVP_sha256(), NULL));
    return (struct hasher *)context;
}

void hasher_add(struct hasher *hasher, struct bytes bytes) {
    CHECK(crypto.EVP_DigestUpdate((EVP_MD_CTX *)hasher, bytes.data, bytes.size));
}

struct sha256 hasher_finish(struct hasher *hasher) {
    struct sha256 out;
    CHECK(crypto.EVP_DigestFinal_ex((EVP_MD_CTX *)hasher, out.bytes, NULL));
    return out;
}

void hasher_cleanup(struct hasher **hasher) {
    if (*hasher != NULL) crypto.EVP_MD_CTX_free((EVP_MD_CTX *)*hasher);
}
