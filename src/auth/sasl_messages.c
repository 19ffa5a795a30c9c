#include "auth/sasl_messages.h"

#include "base/base64.h"

#include <strings.h>

/* Takes what comes before `separator`, and the separator. False if there is none. */
static bool take_until(struct bytes *rest, uint8_t separator, struct bytes *out) {
    const uint8_t *found = rest->size == 0 ? NULL : memchr(rest->data, separator, rest->size);
    if (found == NULL) return false;
    *out = bytes_slice(*rest, 0, (size_t)(found - rest->data));
    *rest = bytes_from(*rest, out->size + 1);
    return true;
}

static bool take_prefix(struct bytes *rest, const char *prefix) {
    size_t size = strlen(prefix);
    if (rest->size < size || memcmp(rest->data, prefix, size) != 0) return false;
    *rest = bytes_from(*rest, size);
    return true;
}

/* A value, never empty, that follows `prefix` and ends at a comma or with the message. */
static bool take_attribute(struct bytes *rest, const char *prefix, struct bytes *out) {
    if (!take_prefix(rest, prefix)) return false;
    if (!take_until(rest, ',', out)) *out = TAKE(*rest);
    return out->size > 0;
}

static bool has_nul(struct bytes text) {
    return text.size > 0 && memchr(text.data, 0, text.size) != NULL;
}

static bool check_identity(struct bytes wanted, struct bytes name, struct error *err) {
    return wanted.size == 0 || bytes_equal(wanted, name) ||
           error_set(err, ERR_INVALID, "the authorization id must be empty or the user's name");
}

bool sasl_parse_plain(struct bytes message, struct plain_message *out, struct error *err) {
    struct bytes wanted;
    if (!take_until(&message, 0, &wanted) || !take_until(&message, 0, &out->name) ||
        has_nul(message)) {
        return error_set(err, ERR_INVALID, "a PLAIN message must have three parts");
    }
    out->password = message;
    if (out->name.size == 0 || out->password.size == 0) {
        return error_set(err, ERR_INVALID, "the user's name or the password is empty");
    }
    return check_identity(wanted, out->name, err);
}

static bool unescape_name(struct bytes text, struct arena *arena, struct bytes *out,
                          struct error *err) {
    uint8_t *name = arena_alloc(arena, text.size + 1, 1);
    size_t size = 0;
    while (text.size > 0) {
        uint8_t byte = text.data[0];
        if (take_prefix(&text, "=2C")) {
            byte = ',';
        } else if (!take_prefix(&text, "=3D")) {
            if (byte == '=' || byte == 0) {
                return error_set(err, ERR_INVALID, "a name has a NUL, or = without 2C or 3D");
            }
            text = bytes_from(text, 1);
        }
        name[size++] = byte;
    }
    *out = bytes_at(name, size);
    return true;
}

/* The start that SCRAM and OAUTHBEARER share: "n,," or "n,a=NAME,". */
static bool take_header(struct bytes *rest, struct arena *arena, struct bytes *wanted,
                        struct error *err) {
    if (take_prefix(rest, "p=")) {
        return error_set(err, ERR_INVALID, "channel binding is not supported");
    }
    struct bytes identity;
    if ((!take_prefix(rest, "n,") && !take_prefix(rest, "y,")) ||
        !take_until(rest, ',', &identity) || (identity.size > 0 && !take_prefix(&identity, "a="))) {
        return error_set(err, ERR_INVALID, "the message does not start as this mechanism's do");
    }
    return unescape_name(identity, arena, wanted, err);
}

static bool check_scram_size(struct bytes message, struct error *err) {
    return message.size <= SCRAM_MESSAGE_BYTES_MAX ||
           error_set(err, ERR_INVALID, "a SCRAM message may have at most %d bytes",
                     SCRAM_MESSAGE_BYTES_MAX);
}

static bool is_visible(struct bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] <= ' ' || text.data[i] > '~') return false;
    }
    return true;
}

bool sasl_parse_scram_first(struct bytes message, struct arena *arena, struct scram_first *out,
                            struct error *err) {
    struct bytes rest = message;
    struct bytes wanted;
    if (!check_scram_size(message, err) || !take_header(&rest, arena, &wanted, err)) return false;
    out->header = bytes_slice(message, 0, message.size - rest.size);
    out->bare = rest;
    struct bytes name;
    if (!take_attribute(&rest, "n=", &name) || !take_attribute(&rest, "r=", &out->nonce) ||
        !is_visible(out->nonce)) {
        return error_set(err, ERR_INVALID, "SCRAM's first message must have a name, then a nonce");
    }
    return unescape_name(name, arena, &out->name, err) && check_identity(wanted, out->name, err);
}

static bool decode(struct bytes text, struct arena *arena, struct bytes *out) {
    AUTO(writer) decoded = {0};
    if (!base64_decode(text, &decoded) || decoded.size == 0) return false;
    *out = arena_copy(arena, writer_result(&decoded));
    return true;
}

bool sasl_parse_scram_final(struct bytes message, struct arena *arena, struct scram_final *out,
                            struct error *err) {
    if (!check_scram_size(message, err)) return false;
    const uint8_t *comma = message.size == 0 ? NULL : memrchr(message.data, ',', message.size);
    out->unproved = bytes_slice(message, 0, comma == NULL ? 0 : (size_t)(comma - message.data));
    struct bytes rest = out->unproved;
    struct bytes proof = bytes_from(message, rest.size);
    struct bytes binding;
    if (!take_attribute(&rest, "c=", &binding) || !decode(binding, arena, &out->binding) ||
        !take_attribute(&rest, "r=", &out->nonce) || !take_prefix(&proof, ",p=") ||
        !decode(proof, arena, &out->proof)) {
        return error_set(err, ERR_INVALID,
                         "SCRAM's final message must have a binding, a nonce and a proof");
    }
    return true;
}

static bool take_token(struct bytes value, struct bytes *out) {
    static const char scheme[] = "Bearer ";
    size_t size = strlen(scheme);
    if (value.size < size || strncasecmp((const char *)value.data, scheme, size) != 0) return false;
    while (size < value.size && value.data[size] == ' ') size++;
    *out = bytes_from(value, size);
    return out->size > 0 && is_visible(*out);
}

/* Pairs other than `auth` are extensions, which no one has signed. They are ignored. */
bool sasl_parse_bearer(struct bytes message, struct arena *arena, struct bearer_message *out,
                       struct error *err) {
    if (!take_header(&message, arena, &out->name, err)) return false;
    out->token = (struct bytes){0};
    bool is_good = take_prefix(&message, "\x01");
    while (is_good && !bytes_equal(message, BYTES_LITERAL("\x01"))) {
        struct bytes pair;
        is_good = take_until(&message, 1, &pair) && pair.size > 0;
        if (is_good && take_prefix(&pair, "auth=")) {
            is_good = bytes_is_null(out->token) && take_token(pair, &out->token);
        }
    }
    return (is_good && !bytes_is_null(out->token)) ||
           error_set(err, ERR_INVALID, "an OAUTHBEARER message must have one auth=Bearer TOKEN");
}
