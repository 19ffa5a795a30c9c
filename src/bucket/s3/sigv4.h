/* AWS Signature Version 4, as S3 applies it. Needs digest_load. */
#pragma once

#include "os/digest.h"
#include "os/http_client.h"

struct s3_keys {
    const char *id;
    const char *secret;
    const char *token; /* NULL unless they are temporary. */
};

struct sigv4_request {
    const char *method;
    const char *path;  /* Encoded. */
    const char *query; /* Encoded, in the order of its names, each with its "=". */
    const char *region;
    struct sha256 payload;
    int64_t wall_ms;
};

/* Signs all of `headers`, which must have lower-case names, trimmed values and a `host`. Adds the
 * date, the payload's hash, any token, and the authorization. */
void sigv4_sign(const struct sigv4_request *request, const struct s3_keys *keys,
                struct arena *arena, struct http_headers *headers);
