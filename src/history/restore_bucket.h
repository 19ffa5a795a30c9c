/* What a restore asks of the bucket. Each function blocks, on a worker, and its errors name the
 * bucket. */
#pragma once

#include "bucket/bucket.h"
#include "os/host.h"
#include "tier/claim_record.h"
#include "tier/point_record.h"

struct restore_bucket {
    struct host host;
    struct bucket *bucket;
};

/* What the bucket's prefix holds. The claims are listed before the points. */
struct restore_listing {
    bool has_claims;
    uint32_t served_era;       /* The latest in which a broker may have served clients. */
    uint64_t point_generation; /* Of the latest point, or 0. */
};

MUST_USE bool restore_bucket_list(const struct restore_bucket *from, struct restore_listing *out,
                                  struct error *err);

/* Replaces the content of `out`. ERR_NOT_FOUND if it is not there. */
MUST_USE bool restore_bucket_get(const struct restore_bucket *from, const char *key,
                                 struct writer *out, struct error *err);

MUST_USE bool restore_bucket_put(const struct restore_bucket *to, const char *key,
                                 struct bytes content, struct error *err);

/* Writes the files of each object's blob into `dir`, and syncs them. */
MUST_USE bool restore_bucket_download(const struct restore_bucket *from, struct uuid cluster_id,
                                      const struct blob_objects *objects, const char *dir,
                                      struct error *err);
