/* Random bytes, from any thread. In production they cannot be predicted. */
#pragma once

#include "base/uuid.h"

struct random {
    const struct random_functions *functions;
};

struct random_functions {
    void (*fill)(struct random *random, void *out, size_t size);
};

static inline void random_fill(struct random *random, void *out, size_t size) {
    random->functions->fill(random, out, size);
}

static inline uint64_t random_u64(struct random *random) {
    uint64_t value = 0;
    random_fill(random, &value, sizeof value);
    return value;
}

/* A version 4 id, whose text never starts with "-" and so is never taken for a flag. */
static inline struct uuid random_uuid(struct random *random) {
    struct uuid id;
    random_fill(random, id.bytes, sizeof id.bytes);
    id.bytes[0] &= 0x7f;
    id.bytes[6] = (id.bytes[6] & 0x0f) | 0x40;
    id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80;
    return id;
}
