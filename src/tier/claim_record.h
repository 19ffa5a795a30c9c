/* The names of claims, and what a data directory remembers of its own. No I/O. */
#pragma once

#include "base/array.h"
#include "blob/object.h"

#define CLAIM_FOLDER "claims/"

struct claim {
    uint64_t generation; /* 0 for none. */
    uint64_t token;      /* Random, so that two who draw one generation write two objects. */
};

struct claim_list {
    ARRAY_FIELDS(struct claim);
};

/* The high half of a generation is its era. A restore begins a new one, with a claim whose low half
 * is 0, so no broker of an earlier era can overtake it. */
enum { CLAIM_ERA_SHIFT = 32 };

static inline uint32_t generation_era(uint64_t generation) {
    return (uint32_t)(generation >> CLAIM_ERA_SHIFT);
}

static inline bool generation_begins_era(uint64_t generation) {
    return (uint32_t)generation == 0;
}

static inline bool claim_equal(struct claim a, struct claim b) {
    return a.generation == b.generation && a.token == b.token;
}

struct object_key claim_key(struct claim claim);
bool claim_parse_key(const char *key, struct claim *out); /* False unless claim_key gives it. */

/* The content of a claim's object. */
void claim_encode(struct claim claim, struct uuid cluster_id, uint32_t incarnation,
                  struct writer *out);

struct claim_record {
    char *url;      /* Of the bucket that the claims are in. Owned. NULL before the first. */
    uint64_t drawn; /* The highest generation ever. 0, with a URL, after a read-only restore. */
    struct claim won;
    struct claim_list tried; /* Since then. Each may be in the bucket. */
};

void claim_record_deinit(struct claim_record *record);
bool claim_record_knows(const struct claim_record *record, struct claim claim);
void claim_record_encode(const struct claim_record *record, struct writer *out);

/* Null bytes give an empty record. Release it even after a failure. */
MUST_USE bool claim_record_decode(struct bytes bytes, struct claim_record *out, struct error *err);
