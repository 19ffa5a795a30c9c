#include "bucket/s3/refusal.h"

#include "bucket/s3/key_formats.h"

#include <time.h>

static const struct {
    const char *name;
    enum error_code code;
    const char *advice;
    bool blames_keys;
} causes[] = {
    {"NoSuchKey", ERR_NOT_FOUND, "the object is missing"},
    {"NoSuchBucket", ERR_INVALID, "the bucket does not exist: create it, or correct bucket.url"},
    {"InvalidBucketName", ERR_INVALID, "the bucket's name is not valid: correct bucket.url"},
    {"AccessDenied", ERR_DENIED, "access is denied: see the policy for the keys"},
    {"InvalidAccessKeyId", ERR_DENIED, "the store does not know the access key id", true},
    {"SignatureDoesNotMatch", ERR_DENIED, "the secret access key is wrong", true},
    {"ExpiredToken", ERR_DENIED, "the session token has expired", true},
    {"TokenRefreshRequired", ERR_DENIED, "the session token has expired", true},
    {"InvalidToken", ERR_DENIED, "the session token is wrong", true},
    {"InvalidTokenId", ERR_DENIED, "the session token is wrong", true},
    {"SlowDown", ERR_UNAVAILABLE, "the store is throttling requests"},
    {"InternalError", ERR_UNAVAILABLE, "the store is failing"},
    {"ServiceUnavailable", ERR_UNAVAILABLE, "the store is failing"},
    {"RequestTimeout", ERR_UNAVAILABLE, "the request was too slow"},
    {"OperationAborted", ERR_UNAVAILABLE, "the store is busy"},
    {"ClientDisconnected", ERR_UNAVAILABLE, "the request was cut on its way"},
    {"NoSuchUpload", ERR_UNAVAILABLE, "the store has dropped the upload"},
    {"IncompleteBody", ERR_UNAVAILABLE, "the request was cut on its way"},
    {"BadDigest", ERR_UNAVAILABLE, "the request was changed on its way"},
    {"XAmzContentSHA256Mismatch", ERR_UNAVAILABLE, "the request was changed on its way"},
};

static const char *describe_skew(const struct s3_refusal *refusal, struct arena *arena) {
    const char *date = http_reply_header(refusal->reply, "date");
    struct tm calendar = {0};
    if (date == NULL || strptime(date, "%a, %d %b %Y %H:%M:%S GMT", &calendar) == NULL) {
        return "this machine's clock differs from the store's: set it right";
    }
    int64_t ahead_s = refusal->wall_ms / 1000 - timegm(&calendar);
    return arena_format(arena, "this machine's clock is %" PRId64 " s %s the store's: set it right",
                        ahead_s < 0 ? -ahead_s : ahead_s, ahead_s < 0 ? "behind" : "ahead of");
}

/* NULL unless the region is the cause. */
static const char *describe_region(const struct s3_refusal *refusal, const char *name,
                                   struct arena *arena) {
    bool is_redirect = refusal->reply->status / 100 == 3;
    if (!is_redirect && strcmp(name, "AuthorizationHeaderMalformed") != 0 &&
        strcmp(name, "IllegalLocationConstraintException") != 0 &&
        strcmp(name, "InvalidRegion") != 0) {
        return NULL;
    }
    const char *region = xml_child_text(refusal->error, "Region");
    if (!s3_is_set(region)) region = http_reply_header(refusal->reply, "x-amz-bucket-region");
    if (s3_is_set(region) && strcmp(region, refusal->address->region) != 0) {
        return arena_format(arena, "the bucket is in region %s, not %s: set bucket.region",
                            QUOTED(bytes_of(region)), refusal->address->region);
    }
    return "the bucket is not served here: see bucket.region and bucket.endpoint";
}

static enum error_code code_of_status(int status, const char *name) {
    if (status == 401 || status == 403) return ERR_DENIED;
    if (status == 501 || strcmp(name, "NotImplemented") == 0) return ERR_INVALID;
    bool may_pass = status >= 500 || status == 408 || status == 429 || status / 100 == 2;
    return may_pass ? ERR_UNAVAILABLE : ERR_INVALID;
}

static const char *quote_reply(const struct s3_refusal *refusal, const char *name,
                               struct arena *arena) {
    if (refusal->error == NULL) return arena_format(arena, "HTTP %d", refusal->reply->status);
    const char *text =
        arena_format(arena, "%s: %s", name, xml_child_text(refusal->error, "Message") ?: "");
    text = s3_redact(s3_redact(text, refusal->keys->secret, arena), refusal->keys->token, arena);
    return arena_format(arena, "HTTP %d, %s", refusal->reply->status, QUOTED(bytes_of(text)));
}

bool s3_refusal_explain(const struct s3_refusal *refusal, struct arena *arena, struct error *err) {
    const char *name = xml_child_text(refusal->error, "Code") ?: "";
    const char *reply = quote_reply(refusal, name, arena);
    const char *advice = strcmp(name, "RequestTimeTooSkewed") == 0
                             ? describe_skew(refusal, arena)
                             : describe_region(refusal, name, arena);
    if (advice != NULL) return error_set(err, ERR_INVALID, "%s (%s)", advice, reply);

    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (strcmp(name, causes[i].name) != 0) continue;
        bool is_denied = causes[i].code == ERR_DENIED;
        error_fill(err, causes[i].code, "%s%s%s (%s)", causes[i].advice, is_denied ? " from " : "",
                   is_denied ? refusal->key_source : "", reply);
        return causes[i].blames_keys;
    }
    enum error_code code = code_of_status(refusal->reply->status, name);
    advice = code == ERR_UNAVAILABLE  ? "the store is failing"
             : refusal->error == NULL ? "the reply is not S3's: see bucket.endpoint"
                                      : "the store refuses the request";
    return error_set(err, code, "%s (%s)", advice, reply);
}
