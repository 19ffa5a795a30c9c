/* Puts finished blobs in the bucket, a few at a time. Only the tier's job may call. */
#pragma once

#include "blob/object_source.h"
#include "tier/aged_blobs.h"
#include "tier/backoff.h"
#include "tier/claims.h"

enum { UPLOAD_COUNT_MAX = 4 };

struct upload {
    struct call call;
    struct object_source source; /* Owns a reference to its blob. */
    struct object_key key;
};

struct uploads {
    struct aged_blobs waiting; /* Sorted. May hold a blob twice, or one that is under way. */
    uint64_t uploaded_bytes, uploaded_count;
    struct backoff backoff;
    struct upload slots[UPLOAD_COUNT_MAX];
};

/* Records those that have worked. Gives the highest generation of those that failed, or 0. */
uint64_t uploads_collect(struct uploads *uploads, const struct tier_context *context,
                         const struct claims *claims);
void uploads_begin(struct uploads *uploads, const struct tier_context *context,
                   struct claims *claims);

bool uploads_include(const struct uploads *uploads, uint64_t blob_id, uint64_t generation);
bool uploads_are_idle(const struct uploads *uploads);
