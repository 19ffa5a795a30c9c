/* A bucket in S3, or in a store that speaks its protocol. It has threads of its own, so it needs
 * the real host. */
#pragma once

#include "bucket/bucket.h"
#include "bucket/s3/options.h"
#include "os/host.h"

/* `url` is s3://BUCKET or s3://BUCKET/PREFIX. Borrows the texts of `options`. Checks what it can
 * without the network, and loads libcurl and OpenSSL. */
MUST_USE bool s3_bucket_open(struct host host, const char *url, const struct s3_options *options,
                             struct bucket **out, struct error *err);
