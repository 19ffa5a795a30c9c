#include "bucket/s3/key_formats.h"

#include "base/setting.h"
#include "bucket/s3/options.h"
#include "bucket/s3/xml.h"

#include <ini.h>
#include <jansson.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

static const char *copy_trimmed(const char *text, struct arena *arena) {
    struct bytes trimmed = setting_trim(bytes_of(text));
    return trimmed.size == 0 ? NULL : (const char *)arena_copy(arena, trimmed).data;
}

bool s3_keys_adopt(struct s3_keys given, struct arena *arena, struct s3_keys *out,
                   struct error *err) {
    struct s3_keys keys = {copy_trimmed(given.id, arena), copy_trimmed(given.secret, arena),
                           copy_trimmed(given.token, arena)};
    if (keys.id == NULL) return error_set(err, ERR_DENIED, "the access key id is missing");
    if (keys.secret == NULL) return error_set(err, ERR_DENIED, "the secret access key is missing");
    if (!s3_is_token(keys.id) || (keys.token != NULL && !s3_is_token(keys.token))) {
        return error_set(err, ERR_DENIED, "the %s holds a space, a line break or other than ASCII",
                         s3_is_token(keys.id) ? "session token" : "access key id");
    }
    *out = keys;
    return true;
}

struct profile_search {
    const char *profile;
    struct arena *arena;
    bool is_found;
    const char *unsupported; /* A way to get keys that the profile asks for. */
    struct s3_keys keys;
};

/* "[profile NAME]" belongs in AWS's other file, but people write it in this one too. */
static bool names_profile(const char *section, const char *profile) {
    struct bytes name = setting_trim(bytes_of(section));
    if (name.size > 8 && memcmp(name.data, "profile ", 8) == 0) {
        name = setting_trim(bytes_from(name, 8));
    }
    return bytes_equal(name, bytes_of(profile));
}

static int take_pair(void *context, const char *section, const char *name, const char *text) {
    static const char *const unsupported[] = {"role_arn", "credential_process", "sso_session"};
    struct profile_search *search = context;
    if (!names_profile(section, search->profile)) return 1;
    search->is_found = true;
    struct bytes value;
    if (!setting_unwrap(text, &value)) value = bytes_of(text);
    const char *copy = (const char *)arena_copy(search->arena, value).data;
    if (strcasecmp(name, "aws_access_key_id") == 0) search->keys.id = copy;
    if (strcasecmp(name, "aws_secret_access_key") == 0) search->keys.secret = copy;
    if (strcasecmp(name, "aws_session_token") == 0) search->keys.token = copy;
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        if (strcasecmp(name, unsupported[i]) == 0) search->unsupported = unsupported[i];
    }
    return 1;
}

bool s3_keys_from_profile(const char *text, const char *profile, struct arena *arena,
                          struct s3_keys *out, struct error *err) {
    /* By default inih splits a line at 200 bytes, and joins an indented one to the one before. */
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = (int)strlen(text) + 8;
    ini_allow_inline_comments = false;
    ini_allow_multiline = false;
    struct profile_search search = {profile, arena};
    int bad_line = ini_parse_string(text, take_pair, &search);
    if (search.unsupported != NULL) {
        return error_set(err, ERR_DENIED, "profile %s uses %s, but only keys are supported",
                         QUOTED(bytes_of(profile)), search.unsupported);
    }
    if (s3_keys_adopt(search.keys, arena, out, err)) return true;
    if (bad_line > 0) return error_set(err, ERR_DENIED, "line %d is not KEY = VALUE", bad_line);
    if (search.is_found) return error_wrap(err, "profile %s", QUOTED(bytes_of(profile)));
    return error_set(err, ERR_DENIED, "it has no profile %s", QUOTED(bytes_of(profile)));
}

/* RFC 3339, such as 2026-01-31T12:00:00.5Z. */
static bool parse_time(const char *text, int64_t *wall_ms) {
    struct tm calendar = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &calendar);
    if (rest == NULL) return false;
    if (*rest == '.') rest += 1 + strspn(rest + 1, "0123456789");
    struct tm zone = {0};
    rest = strptime(rest, "%z", &zone);
    *wall_ms = (timegm(&calendar) - zone.tm_gmtoff) * 1000;
    return rest != NULL && *rest == '\0';
}

static bool make_lease(struct s3_keys keys, const char *expiry, struct arena *arena,
                       struct s3_lease *out, struct error *err) {
    out->expiry_wall_ms = INT64_MAX;
    if (expiry != NULL && !parse_time(expiry, &out->expiry_wall_ms)) {
        return error_set(err, ERR_DENIED, "the Expiration in the reply is not a time");
    }
    return s3_keys_adopt(keys, arena, &out->keys, err) || error_wrap(err, "the reply");
}

bool s3_lease_from_xml(struct bytes document, struct arena *arena, struct s3_lease *out,
                       struct error *err) {
    const struct xml *root = NULL;
    if (!xml_parse(document, arena, &root, err)) return false;
    const struct xml *found =
        xml_child(xml_child(root, "AssumeRoleWithWebIdentityResult"), "Credentials");
    struct s3_keys keys = {xml_child_text(found, "AccessKeyId"),
                           xml_child_text(found, "SecretAccessKey"),
                           xml_child_text(found, "SessionToken")};
    return make_lease(keys, xml_child_text(found, "Expiration"), arena, out, err);
}

static const char *json_text(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

bool s3_lease_from_json(struct bytes document, struct arena *arena, struct s3_lease *out,
                        struct error *err) {
    json_t *root = json_loadb((const char *)document.data, document.size, 0, NULL);
    if (root == NULL) return error_set(err, ERR_UNAVAILABLE, "the reply is not JSON");
    struct s3_keys keys = {json_text(root, "AccessKeyId"), json_text(root, "SecretAccessKey"),
                           json_text(root, "Token")};
    bool is_made = make_lease(keys, json_text(root, "Expiration"), arena, out, err);
    json_decref(root);
    return is_made;
}

const char *s3_redact(const char *text, const char *secret, struct arena *arena) {
    if (!s3_is_set(secret)) return text;
    AUTO(writer) out = {0};
    for (const char *found; (found = strstr(text, secret)) != NULL; text = found + strlen(secret)) {
        writer_format(&out, "%.*s[hidden]", (int)(found - text), text);
    }
    writer_bytes(&out, bytes_at(text, strlen(text) + 1));
    return (const char *)arena_copy(arena, writer_result(&out)).data;
}
