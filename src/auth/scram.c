#include "auth/scram.h"

#include "base/mem.h"

const char *scram_mechanism_name(enum scram_hash hash) {
    return hash == SCRAM_SHA_256 ? "SCRAM-SHA-256" : "SCRAM-SHA-512";
}

struct verifier verifier_of_salted(enum scram_hash hash, struct bytes salted_password,
                                   struct bytes salt, int32_t iterations) {
    CHECK(salt.size <= SCRAM_SALT_BYTES_MAX);
    enum digest_kind kind = scram_digest_kind(hash);
    struct digest client_key = digest_hmac(kind, salted_password, BYTES_LITERAL("Client Key"));
    struct verifier verifier = {
        .iterations = iterations,
        .salt_bytes = salt.size,
        .stored_key = digest_of(kind, digest_bytes(&client_key)),
        .server_key = digest_hmac(kind, salted_password, BYTES_LITERAL("Server Key")),
    };
    mem_copy(verifier.salt, salt.data, salt.size);
    return verifier;
}

struct verifier verifier_of_password(enum scram_hash hash, struct bytes password, struct bytes salt,
                                     int32_t iterations) {
    struct digest salted = digest_stretch(scram_digest_kind(hash), password, salt, iterations);
    return verifier_of_salted(hash, digest_bytes(&salted), salt, iterations);
}

bool verifier_accepts_password(const struct verifier *verifier, enum scram_hash hash,
                               struct bytes password) {
    if (verifier->iterations == 0) return false;
    struct verifier given =
        verifier_of_password(hash, password, verifier_salt(verifier), verifier->iterations);
    return digest_equal(&given.stored_key, &verifier->stored_key);
}

bool verifier_accepts_proof(const struct verifier *verifier, enum scram_hash hash,
                            struct bytes transcript, struct bytes proof, struct digest *signature) {
    enum digest_kind kind = scram_digest_kind(hash);
    if (proof.size != digest_size(kind)) return false;
    struct digest client_key = digest_hmac(kind, digest_bytes(&verifier->stored_key), transcript);
    for (size_t i = 0; i < proof.size; i++) client_key.bytes[i] ^= proof.data[i];
    struct digest stored_key = digest_of(kind, digest_bytes(&client_key));
    *signature = digest_hmac(kind, digest_bytes(&verifier->server_key), transcript);
    return digest_equal(&stored_key, &verifier->stored_key);
}
