/* The requests that the tables describe. Which of them a broker serves is decided elsewhere. */
#pragma once

#include "wire/api_keys.h" /* Generated: `enum api_key`, with API_PRODUCE and so on. */
#include "wire/message.h"

struct api_type {
    enum api_key key;
    const char *name;
    int16_t version_min, version_max; /* Both included. */
    int16_t first_flexible_version;
    const struct message_type *request;
    const struct message_type *response;
};

/* NULL for a key that has no table. */
const struct api_type *api_type_find(int key);

/* The version of `request_header_type` that goes with a version of a request. */
static inline int api_request_header_version(const struct api_type *api, int version) {
    return version >= api->first_flexible_version ? 2 : 1;
}

/* A client must read the ApiVersions response before it knows what the broker has, so that one
 * keeps the oldest header. */
static inline int api_response_header_version(const struct api_type *api, int version) {
    return version >= api->first_flexible_version && api->key != API_API_VERSIONS ? 1 : 0;
}
