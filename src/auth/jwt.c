#include "auth/jwt.h"

#include "base/base64.h"
#include "base/refcount.h"
#include "base/utf8.h"
#include "os/library.h"

#include <cjose/cjose.h>
#include <jansson.h>
#include <pthread.h>

enum { RSA_BITS_MIN = 2048, RSA_BITS_MAX = 16384 };

#define FUNCTIONS(X)                                                                               \
    X(jwk_import)                                                                                  \
    X(jwk_release)                                                                                 \
    X(jws_import)                                                                                  \
    X(jws_release)                                                                                 \
    X(jws_verify)
#define POINTER(name) __typeof__(cjose_##name) *(name);
#define SYMBOL(name) {"cjose_" #name, &cjose.name},

static struct { FUNCTIONS(POINTER) } cjose;
static struct error load_error;

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

struct algorithm {
    const char *name;
    const char *family; /* "RSA", or the curve. */
};

static const struct algorithm algorithms[] = {
    {"RS256", "RSA"}, {"RS384", "RSA"},   {"RS512", "RSA"},   {"PS256", "RSA"},   {"PS384", "RSA"},
    {"PS512", "RSA"}, {"ES256", "P-256"}, {"ES384", "P-384"}, {"ES512", "P-521"},
};

/* The texts belong to the set's `json`. */
struct key {
    const char *id, *algorithm; /* Either may be NULL. */
    const char *family;
    cjose_jwk_t *jwk;
};

struct key_set {
    struct refcount refs;
    json_t *json;
    ARRAY(struct key) keys;
};

static void load(void) {
    const struct library_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    if (library_load("libcjose.so.0", symbols, COUNT_OF(symbols), &load_error)) {
        load_error.code = ERR_NONE;
    }
}

bool jwt_load(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(pthread_once(&once, load) == 0);
    if (load_error.code != ERR_NONE) *err = load_error;
    return load_error.code == ERR_NONE;
}

/* NULL unless the member is a string. */
static const char *text_of(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static bool is_text(const char *text, const char *wanted) {
    return text != NULL && strcmp(text, wanted) == 0;
}

/* NULL unless it is a JSON object. */
static json_t *parse_object(struct bytes text) {
    if (text.size == 0) return NULL;
    AUTO_JSON json_t *json =
        json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    return json_is_object(json) ? TAKE(json) : NULL;
}

/* The size of a member in base64, or 0. */
static size_t decoded_bytes(const json_t *object, const char *name) {
    AUTO(writer) decoded = {0};
    return base64_decode(bytes_of(text_of(object, name) ?: ""), &decoded) ? decoded.size : 0;
}

/* Only the public members, so that cjose sees nothing that has not been looked at. */
static json_t *public_part(const json_t *key) {
    if (is_text(text_of(key, "kty"), "RSA")) {
        size_t bits = decoded_bytes(key, "n") * 8;
        if (bits < RSA_BITS_MIN || bits > RSA_BITS_MAX || decoded_bytes(key, "e") == 0) return NULL;
        return json_pack("{ssssss}", "kty", "RSA", "n", text_of(key, "n"), "e", text_of(key, "e"));
    }
    const char *curve = text_of(key, "crv");
    if (!is_text(text_of(key, "kty"), "EC") || curve == NULL || strncmp(curve, "P-", 2) != 0 ||
        decoded_bytes(key, "x") == 0 || decoded_bytes(key, "y") == 0) {
        return NULL;
    }
    return json_pack("{ssssssss}", "kty", "EC", "crv", curve, "x", text_of(key, "x"), "y",
                     text_of(key, "y"));
}

/* Issuers list keys for other purposes too, so one that is of no use is no error. */
static void add_key(struct key_set *set, const json_t *key) {
    if (!is_text(text_of(key, "use") ?: "sig", "sig")) return;
    AUTO_JSON json_t *part = public_part(key);
    AUTO_FREE char *text = part == NULL ? NULL : json_dumps(part, JSON_COMPACT);
    cjose_jwk_t *jwk = text == NULL ? NULL : cjose.jwk_import(text, strlen(text), &(cjose_err){0});
    if (jwk == NULL) return;
    const char *family = is_text(text_of(key, "kty"), "RSA") ? "RSA" : text_of(key, "crv");
    *ARRAY_PUSH(&set->keys) = (struct key){text_of(key, "kid"), text_of(key, "alg"), family, jwk};
}

bool key_set_parse(struct bytes json, struct key_set **out, struct error *err) {
    AUTO(key_set) *set = MEM_NEW(struct key_set);
    refcount_init(&set->refs);
    set->json = parse_object(json);
    const json_t *keys = json_object_get(set->json, "keys");
    if (!json_is_array(keys)) {
        return error_set(err, ERR_INVALID, "it is not a JWKS: a JSON object with a list of keys");
    }
    if (json_array_size(keys) > KEY_SET_KEY_COUNT_MAX) {
        return error_set(err, ERR_LIMIT, "it has more than %d keys", KEY_SET_KEY_COUNT_MAX);
    }
    for (size_t i = 0; i < json_array_size(keys); i++) add_key(set, json_array_get(keys, i));
    *out = TAKE(set);
    return true;
}

size_t key_set_count(const struct key_set *keys) {
    return keys == NULL ? 0 : keys->keys.count;
}

struct key_set *key_set_ref(struct key_set *keys) {
    if (keys != NULL) refcount_add(&keys->refs);
    return keys;
}

void key_set_unref(struct key_set *keys) {
    if (keys == NULL || !refcount_drop(&keys->refs)) return;
    ARRAY_EACH(key, &keys->keys) cjose.jwk_release(key->jwk);
    ARRAY_DEINIT(&keys->keys);
    json_decref(keys->json);
    mem_free(keys);
}

struct token_parts {
    struct writer header, claims, signature;
};

static void token_parts_cleanup(struct token_parts *parts) {
    writer_deinit(&parts->header);
    writer_deinit(&parts->claims);
    writer_deinit(&parts->signature);
}

static bool split(struct bytes token, struct token_parts *out, struct error *err) {
    if (token.size > JWT_BYTES_MAX) {
        return error_set(err, ERR_DENIED, "the token is larger than %d bytes", JWT_BYTES_MAX);
    }
    struct writer *parts[] = {&out->header, &out->claims, &out->signature};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const uint8_t *dot = token.size == 0 ? NULL : memchr(token.data, '.', token.size);
        size_t size = dot == NULL ? token.size : (size_t)(dot - token.data);
        if ((dot == NULL) != (parts[i] == &out->signature) || size == 0 ||
            !base64_decode(bytes_slice(token, 0, size), parts[i])) {
            return error_set(err, ERR_DENIED, "the token is not a signed JWT");
        }
        if (dot != NULL) token = bytes_from(token, size + 1);
    }
    return true;
}

static bool is_signed_by(struct bytes token, const struct key *key) {
    cjose_err ignored = {0};
    cjose_jws_t *jws = cjose.jws_import((const char *)token.data, token.size, &ignored);
    if (jws == NULL) return false;
    bool is_signed = cjose.jws_verify(jws, key->jwk, &ignored);
    cjose.jws_release(jws);
    return is_signed;
}

static bool check_signature(struct bytes token, const json_t *header, const struct key_set *keys,
                            struct error *err) {
    const char *name = text_of(header, "alg") ?: "";
    const struct algorithm *algorithm = NULL;
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (is_text(name, algorithms[i].name)) algorithm = &algorithms[i];
    }
    if (algorithm == NULL) {
        return error_set(err, ERR_DENIED, "the token's algorithm %s is not one of RS, PS or ES",
                         QUOTED(bytes_of(name)));
    }
    if (json_object_get(header, "crit") != NULL) {
        return error_set(err, ERR_DENIED, "the token has critical extensions");
    }
    const char *id = text_of(header, "kid");
    bool was_tried = false;
    for (size_t i = 0; i < key_set_count(keys); i++) {
        const struct key *key = &keys->keys.items[i];
        if ((id != NULL && !is_text(key->id, id)) || !is_text(key->family, algorithm->family) ||
            !is_text(key->algorithm ?: name, name)) {
            continue;
        }
        if (is_signed_by(token, key)) return true;
        was_tried = true;
    }
    if (was_tried) {
        return error_set(err, id == NULL ? ERR_NOT_FOUND : ERR_DENIED,
                         "the token's signature is wrong");
    }
    return error_set(err, ERR_NOT_FOUND, "the key set has no key %s for %s",
                     QUOTED(bytes_of(id ?: "")), name);
}

/* A date in seconds, which may have a fraction. */
static bool read_date(const json_t *date, int64_t *out_ms) {
    const double seconds_max = 1e12;
    double seconds = json_number_value(date);
    *out_ms = (int64_t)(MAX(MIN(seconds, seconds_max), 0) * 1000);
    return json_is_number(date);
}

static bool check_dates(const json_t *claims, int64_t skew_ms, int64_t wall_ms,
                        int64_t *expiry_wall_ms, struct error *err) {
    int64_t end_ms = 0;
    if (!read_date(json_object_get(claims, "exp"), &end_ms)) {
        return error_set(err, ERR_DENIED, "the token has no exp");
    }
    *expiry_wall_ms = end_ms + skew_ms;
    if (wall_ms >= *expiry_wall_ms) {
        return error_set(err, ERR_DENIED, "the token expired %" PRId64 " s ago",
                         (wall_ms - end_ms) / 1000);
    }
    const json_t *start = json_object_get(claims, "nbf");
    int64_t start_ms = 0;
    if (start != NULL && (!read_date(start, &start_ms) || wall_ms + skew_ms < start_ms)) {
        return error_set(err, ERR_DENIED, "the token is not valid yet");
    }
    return true;
}

static bool is_listed(const json_t *audience, const char *list) {
    if (!json_is_string(audience) || json_string_length(audience) == 0) return false;
    struct setting_items items = setting_items_of(bytes_of(list));
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (bytes_equal(item, bytes_of(json_string_value(audience)))) return true;
    }
    return false;
}

/* A token for someone else is refused, also by a broker that has been given no name. */
static bool check_audience(const json_t *audience, const char *expected, struct error *err) {
    if (audience == NULL ? expected == NULL : is_listed(audience, expected)) return true;
    for (size_t i = 0; i < json_array_size(audience); i++) {
        if (is_listed(json_array_get(audience, i), expected)) return true;
    }
    const char *first = json_string_value(json_array_get(audience, 0) ?: audience);
    return error_set(err, ERR_DENIED,
                     "the token's audience %s is not in sasl.oauthbearer.expected.audience",
                     QUOTED(bytes_of(first ?: "")));
}

static bool read_subject(const json_t *claims, const char *claim, struct jwt_claims *out,
                         struct error *err) {
    struct bytes subject = bytes_of(text_of(claims, claim));
    struct bytes rest = subject;
    while (rest.size > 0 && utf8_printable_bytes(rest) > 0) {
        rest = bytes_from(rest, utf8_printable_bytes(rest));
    }
    if (subject.size == 0 || subject.size > PRINCIPAL_NAME_BYTES_MAX || rest.size > 0) {
        return error_set(err, ERR_DENIED, "the token's %s is not printable text of 1 to %d bytes",
                         claim, PRINCIPAL_NAME_BYTES_MAX);
    }
    memcpy(out->subject, subject.data, subject.size + 1);
    return true;
}

bool jwt_verify(struct bytes token, const struct key_set *keys,
                const struct token_settings *settings, int64_t wall_ms, struct jwt_claims *out,
                struct error *err) {
    AUTO(token_parts) parts = {0};
    if (!split(token, &parts, err)) return false;
    AUTO_JSON json_t *header = parse_object(writer_result(&parts.header));
    if (header == NULL) return error_set(err, ERR_DENIED, "the token's header is not an object");
    if (!check_signature(token, header, keys, err)) return false;

    AUTO_JSON json_t *claims = parse_object(writer_result(&parts.claims));
    if (claims == NULL) return error_set(err, ERR_DENIED, "the token's claims are not an object");
    const char *issuer = text_of(claims, "iss");
    if (settings->issuer != NULL && !is_text(issuer, settings->issuer)) {
        return error_set(err, ERR_DENIED,
                         "the token's issuer %s is not sasl.oauthbearer.expected.issuer",
                         QUOTED(bytes_of(issuer ?: "")));
    }
    return check_dates(claims, (int64_t)settings->clock_skew_s * 1000, wall_ms,
                       &out->expiry_wall_ms, err) &&
           check_audience(json_object_get(claims, "aud"), settings->audiences, err) &&
           read_subject(claims, settings->subject_claim, out, err);
}
