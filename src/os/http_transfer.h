/* One call of the HTTP client as a libcurl handle. Used only on the client's thread. */
#pragma once

#include "os/curl.h"
#include "os/http_client.h"

struct http_transfer {
    struct http_call *call;
    struct clock *clock;
    CURL *handle; /* Its private pointer is the transfer. */
    struct curl_slist *header_lines;
    int64_t moved_ms; /* When a byte last came or went. */
    char cause[CURL_ERROR_SIZE];
    struct link link; /* The client's. */
};

struct http_transfer *http_transfer_new(const struct http_client_options *options,
                                        struct http_call *call);

/* Sets the call's error from `result`, unless it has one, and frees the transfer. */
void http_transfer_end(struct http_transfer *transfer, CURLcode result);
