#include "bucket/s3/sigv4.h"

#include <stdlib.h>
#include <time.h>

enum { DAY_BYTES = 8 };

static int compare_headers(const void *a, const void *b) {
    return strcmp(((const struct http_header *)a)->name, ((const struct http_header *)b)->name);
}

static struct sha256 chain(struct sha256 key, const char *text) {
    return digest_hmac_sha256(bytes_at(key.bytes, sizeof key.bytes), bytes_of(text));
}

static struct sha256 signing_key(const char *secret, const char *stamp, const char *region) {
    AUTO_FREE char *first = mem_format("AWS4%s", secret);
    struct sha256 key = digest_hmac_sha256(bytes_of(first), bytes_at(stamp, DAY_BYTES));
    return chain(chain(chain(key, region), "s3"), "aws4_request");
}

void sigv4_sign(const struct sigv4_request *request, const struct s3_keys *keys,
                struct arena *arena, struct http_headers *headers) {
    enum { STAMP_BYTES = 32 };
    char *stamp = arena_alloc(arena, STAMP_BYTES, 1);
    struct tm calendar;
    CHECK(gmtime_r(&(time_t){request->wall_ms / 1000}, &calendar) != NULL);
    strftime(stamp, STAMP_BYTES, "%Y%m%dT%H%M%SZ", &calendar);
    struct sha256_text payload = digest_hex(request->payload);

    *ARRAY_PUSH(headers) = (struct http_header){"x-amz-date", stamp};
    *ARRAY_PUSH(headers) =
        (struct http_header){"x-amz-content-sha256", arena_format(arena, "%s", payload.text)};
    if (keys->token != NULL) {
        *ARRAY_PUSH(headers) = (struct http_header){"x-amz-security-token", keys->token};
    }
    qsort(headers->items, headers->count, sizeof *headers->items, compare_headers);

    AUTO(writer) canonical = {0};
    const char *names = NULL;
    writer_format(&canonical, "%s\n%s\n%s\n", request->method, request->path, request->query);
    ARRAY_EACH(header, headers) {
        writer_format(&canonical, "%s:%s\n", header->name, header->value);
        names = names == NULL ? header->name : arena_format(arena, "%s;%s", names, header->name);
    }
    writer_format(&canonical, "\n%s\n%s", names, payload.text);

    struct sha256_text summary = digest_hex(digest_sha256(writer_result(&canonical)));
    const char *scope =
        arena_format(arena, "%.*s/%s/s3/aws4_request", DAY_BYTES, stamp, request->region);
    const char *to_sign =
        arena_format(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", stamp, scope, summary.text);
    struct sha256_text signature =
        digest_hex(chain(signing_key(keys->secret, stamp, request->region), to_sign));
    *ARRAY_PUSH(headers) = (struct http_header){
        "authorization",
        arena_format(arena, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                     keys->id, scope, names, signature.text)};
}
