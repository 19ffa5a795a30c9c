/* Turns an error reply of S3 into a cause that an operator can act on. */
#pragma once

#include "bucket/s3/address.h"
#include "bucket/s3/sigv4.h"
#include "bucket/s3/xml.h"

struct s3_refusal {
    const struct http_reply *reply;
    const struct xml *error; /* The element with Code and Message. NULL if the reply has none. */
    const struct s3_address *address;
    const struct s3_keys *keys; /* Never printed. */
    const char *key_source;
    int64_t wall_ms;
};

/* Fills `err` with one of bucket.h's codes. True if the fault lies with the keys themselves. */
bool s3_refusal_explain(const struct s3_refusal *refusal, struct arena *arena, struct error *err);
