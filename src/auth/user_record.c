#include "auth/user_record.h"

#include "auth/principal.h"
#include "base/envelope.h"
#include "base/utf8.h"

static const struct envelope envelope = {"VUSR", 1};

bool user_check_name(struct bytes name, struct error *err) {
    if (name.size == 0 || name.size > USER_NAME_BYTES_MAX) {
        return error_set(err, ERR_INVALID, "a user's name must have 1 to %d bytes",
                         USER_NAME_BYTES_MAX);
    }
    for (struct bytes rest = name; rest.size > 0;) {
        size_t size = utf8_printable_bytes(rest);
        if (size == 0) return error_set(err, ERR_INVALID, "a user's name must be printable UTF-8");
        rest = bytes_from(rest, size);
    }
    if (bytes_equal(name, BYTES_LITERAL("*")) ||
        bytes_equal(name, bytes_of(principal_name(PRINCIPAL_ANONYMOUS)))) {
        return error_set(err, ERR_INVALID, "the name %s has a meaning in ACLs", QUOTED(name));
    }
    return true;
}

bool user_password_is_valid(struct bytes password) {
    return password.size > 0 && password.size <= USER_PASSWORD_BYTES_MAX &&
           memchr(password.data, 0, password.size) == NULL;
}

bool user_accepts_password(const struct user *user, struct bytes password) {
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        if (verifier_accepts_password(&user->verifiers[hash], hash, password)) return true;
    }
    return false;
}

void user_encode(const struct user *user, struct writer *out) {
    size_t start_pos = envelope_begin(&envelope, out);
    writer_u8(out, user->is_super);
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        const struct verifier *verifier = &user->verifiers[hash];
        writer_i32(out, verifier->iterations);
        if (verifier->iterations == 0) continue;
        writer_u8(out, (uint8_t)verifier->salt_bytes);
        writer_bytes(out, verifier_salt(verifier));
        writer_bytes(out, digest_bytes(&verifier->stored_key));
        writer_bytes(out, digest_bytes(&verifier->server_key));
    }
    envelope_end(start_pos, out);
}

static void decode_verifier(struct reader *in, enum scram_hash hash, struct verifier *out) {
    out->iterations = reader_i32(in);
    if (out->iterations == 0) return;
    out->salt_bytes = reader_u8(in);
    if (out->iterations < SCRAM_ITERATIONS_MIN || out->iterations > SCRAM_ITERATIONS_MAX ||
        out->salt_bytes == 0 || out->salt_bytes > SCRAM_SALT_BYTES_MAX) {
        reader_fail(in, "a verifier is out of range");
        return;
    }
    out->stored_key.size = out->server_key.size = digest_size(scram_digest_kind(hash));
    reader_copy(in, out->salt, out->salt_bytes);
    reader_copy(in, out->stored_key.bytes, out->stored_key.size);
    reader_copy(in, out->server_key.bytes, out->server_key.size);
}

bool user_decode(struct bytes key, struct bytes value, struct user *out, struct error *err) {
    struct reader in;
    if (!envelope_open(&envelope, value, &in, err)) return false;
    if (key.size == 0 || key.size > USER_NAME_BYTES_MAX || memchr(key.data, 0, key.size) != NULL) {
        return error_set(err, ERR_DAMAGED, "its name is not valid");
    }
    *out = (struct user){.is_super = reader_u8(&in) != 0};
    memcpy(out->name, key.data, key.size);
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        decode_verifier(&in, hash, &out->verifiers[hash]);
    }
    return envelope_close(&in, err);
}
