/* Where an s3:// bucket is, and how text is spelled in its URLs. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "bucket/s3/options.h"

struct s3_endpoint {
    const char *scheme;
    const char *host; /* With its port, unless that is the scheme's own. */
    const char *path; /* Empty, or from a "/" on. Never ends in one. */
};

struct s3_address {
    const char *bucket;
    const char *prefix; /* Empty, or ends in "/". */
    const char *region;
    struct s3_endpoint root; /* An object's path is this one's, a "/", and its encoded name. */
};

/* Both fail with ERR_INVALID, and never quote a URL that may hold a password. */
MUST_USE bool s3_endpoint_parse(const char *url, struct arena *arena, struct s3_endpoint *out,
                                struct error *err);
MUST_USE bool s3_address_parse(const char *url, const struct s3_options *options,
                               struct arena *arena, struct s3_address *out, struct error *err);

/* The URL of one of AWS's own services. */
const char *s3_aws_endpoint(const char *service, const char *region, struct arena *arena);

/* Percent-encoding as a signature needs it. Only _path leaves "/" as it is. */
const char *s3_encode_path(const char *text, struct arena *arena);
const char *s3_encode_value(const char *text, struct arena *arena);

/* Undoes the encoding of a key in a listing, where "+" is a space. */
const char *s3_decode_key(const char *text, struct arena *arena);
