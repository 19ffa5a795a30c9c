/* Gives the bucket that a URL names. */
#pragma once

#include "bucket/bucket.h"
#include "bucket/s3/options.h"
#include "os/host.h"

struct bucket_options {
    const char *url;
    const struct s3_options *s3; /* Must outlive the bucket. */
};

/* Asks nothing of the bucket yet. Fails with ERR_INVALID. */
MUST_USE bool bucket_open(struct host host, const struct bucket_options *options,
                          struct bucket **out, struct error *err);
