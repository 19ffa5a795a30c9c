/* 128-bit ids of topics and clusters. All zeros means none. */
#pragma once

#include "base/bytes.h"

struct uuid {
    uint8_t bytes[16];
};

/* Kafka's form: 22 characters of URL-safe base64. */
struct uuid_text {
    char text[23];
};

static inline bool uuid_equal(struct uuid a, struct uuid b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

static inline bool uuid_is_zero(struct uuid id) {
    return uuid_equal(id, (struct uuid){{0}});
}

const char *uuid_format(struct uuid id, struct uuid_text *out);
#define UUID_TEXT(id) uuid_format(id, &(struct uuid_text){{0}})
