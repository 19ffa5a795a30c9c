/* A dispatcher whose only routes are Produce, Fetch and Heartbeat, all with a test's own handler,
 * and frames to send to it. */
#pragma once

#include "api/dispatcher.h"

struct fake_api {
    struct broker_settings settings; /* The defaults, not yet finished. */
    struct services services;
    struct memory_pools pools;
    struct route routes[3];
    struct dispatcher dispatcher;
};

void fake_api_init(struct fake_api *api, struct host host, size_t memory_bytes,
                   void (*handle)(const struct services *services, struct request *request));

/* Aborts if any memory is still counted. */
void fake_api_deinit(struct fake_api *api);

/* Appends a request with default fields, with its size before it and `padding_bytes` after it. */
void fake_api_write_request(struct writer *out, enum api_key key, int32_t correlation_id,
                            size_t padding_bytes);

/* Replies with default fields. */
void fake_api_reply(struct request *request);

/* Replies to a fetch with `size` bytes of records that count against the pool for replies. The byte
 * at position N of them is N % 251. They are followed by nothing. */
void fake_api_reply_with_records(struct fake_api *api, struct request *request, size_t size);
