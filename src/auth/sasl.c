#include "auth/sasl.h"

#include "auth/sasl_messages.h"
#include "base/base64.h"

enum { NONCE_BYTES = 24 };

struct sasl_dialog {
    enum sasl_mechanism mechanism;
    struct users *users;
    struct random *random;
    struct arena arena;
    struct writer answer;

    struct bytes wanted_name; /* OAUTHBEARER's authorization id. */

    /* SCRAM's, from its first message on. */
    struct scram_first first;
    struct bytes nonce; /* The client's part, then ours. */
    struct writer transcript;
};

struct sasl_dialog *sasl_dialog_new(enum sasl_mechanism mechanism, struct users *users,
                                    struct random *random) {
    struct sasl_dialog *dialog = MEM_NEW(struct sasl_dialog);
    *dialog = (struct sasl_dialog){mechanism, users, random};
    return dialog;
}

void sasl_dialog_free(struct sasl_dialog *dialog) {
    if (dialog == NULL) return;
    arena_deinit(&dialog->arena);
    writer_deinit(&dialog->answer);
    writer_deinit(&dialog->transcript);
    mem_free(dialog);
}

static enum scram_hash hash_of(const struct sasl_dialog *dialog) {
    return dialog->mechanism == SASL_SCRAM_SHA_256 ? SCRAM_SHA_256 : SCRAM_SHA_512;
}

static bool take_scram_first(struct sasl_dialog *dialog, struct bytes message, struct error *err) {
    /* One byte past the limit is enough for the parser to refuse it. */
    size_t size = MIN(message.size, (size_t)SCRAM_MESSAGE_BYTES_MAX + 1);
    message = arena_copy(&dialog->arena, bytes_slice(message, 0, size));
    if (!sasl_parse_scram_first(message, &dialog->arena, &dialog->first, err)) return false;

    uint8_t random[NONCE_BYTES];
    random_fill(dialog->random, random, sizeof random);
    struct writer *answer = &dialog->answer;
    writer_format(answer, "r=");
    writer_bytes(answer, dialog->first.nonce);
    base64_encode(bytes_at(random, sizeof random), answer);
    dialog->nonce = arena_copy(&dialog->arena, bytes_from(writer_result(answer), strlen("r=")));

    struct verifier verifier = users_challenge(dialog->users, dialog->first.name, hash_of(dialog));
    writer_format(answer, ",s=");
    base64_encode(verifier_salt(&verifier), answer);
    writer_format(answer, ",i=%" PRId32, verifier.iterations);

    writer_bytes(&dialog->transcript, dialog->first.bare);
    writer_u8(&dialog->transcript, ',');
    writer_bytes(&dialog->transcript, writer_result(answer));
    writer_u8(&dialog->transcript, ',');
    return true;
}

/* librdkafka before 2.6.1 repeats its own part in front. */
static bool is_our_nonce(const struct sasl_dialog *dialog, struct bytes nonce) {
    struct bytes own = dialog->first.nonce;
    if (nonce.size == own.size + dialog->nonce.size &&
        bytes_equal(bytes_slice(nonce, 0, own.size), own)) {
        nonce = bytes_from(nonce, own.size);
    }
    return bytes_equal(nonce, dialog->nonce);
}

static bool take_scram_final(struct sasl_dialog *dialog, struct bytes message, struct login *login,
                             struct error *err) {
    struct scram_final final;
    if (!sasl_parse_scram_final(message, &dialog->arena, &final, err)) return false;
    if (!bytes_equal(final.binding, dialog->first.header) || !is_our_nonce(dialog, final.nonce)) {
        return error_set(err, ERR_INVALID, "SCRAM's final message has another binding or nonce");
    }
    writer_bytes(&dialog->transcript, final.unproved);
    *login =
        (struct login){CREDENTIAL_PROOF, dialog->first.name, final.proof, .hash = hash_of(dialog),
                       .transcript = writer_result(&dialog->transcript)};
    return true;
}

static bool take_plain(struct bytes message, struct login *login, struct error *err) {
    struct plain_message plain;
    if (!sasl_parse_plain(message, &plain, err)) return false;
    *login = (struct login){CREDENTIAL_PASSWORD, plain.name, plain.password};
    return true;
}

static bool take_bearer(struct sasl_dialog *dialog, struct bytes message, struct login *login,
                        struct error *err) {
    struct bearer_message bearer;
    if (!sasl_parse_bearer(message, &dialog->arena, &bearer, err)) return false;
    dialog->wanted_name = bearer.name;
    *login = (struct login){CREDENTIAL_TOKEN, .secret = bearer.token};
    return true;
}

enum sasl_step sasl_dialog_take(struct sasl_dialog *dialog, struct bytes message,
                                struct login *login, struct error *err) {
    writer_clear(&dialog->answer);
    bool is_good = false;
    if (dialog->mechanism == SASL_PLAIN) {
        is_good = take_plain(message, login, err);
    } else if (dialog->mechanism == SASL_OAUTHBEARER) {
        is_good = take_bearer(dialog, message, login, err);
    } else if (!bytes_is_null(dialog->nonce)) {
        is_good = take_scram_final(dialog, message, login, err);
    } else if (take_scram_first(dialog, message, err)) {
        return SASL_STEP_ANSWER;
    }
    return is_good ? SASL_STEP_CHECK : SASL_STEP_MALFORMED;
}

bool sasl_dialog_finish(struct sasl_dialog *dialog, const struct login *login, struct error *err) {
    if (login->error.code != ERR_NONE) {
        *err = login->error;
        return false;
    }
    struct bytes name = bytes_of(principal_name(login->principal));
    if (dialog->wanted_name.size > 0 && !bytes_equal(dialog->wanted_name, name)) {
        return error_set(err, ERR_DENIED, "the authorization id is not the token's subject %s",
                         QUOTED(name));
    }
    if (login->kind == CREDENTIAL_PROOF) {
        writer_format(&dialog->answer, "v=");
        base64_encode(digest_bytes(&login->signature), &dialog->answer);
    }
    return true;
}

struct bytes sasl_dialog_answer(struct sasl_dialog *dialog) {
    return dialog->answer.size == 0 ? BYTES_LITERAL("") : writer_result(&dialog->answer);
}
