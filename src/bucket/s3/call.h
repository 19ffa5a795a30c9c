/* What the parts of the S3 bucket share. An operation carries out one bucket_request, by one or
 * more calls. A call is one request to the store, signed afresh for each try. An operation and its
 * calls live on one HTTP client's thread. */
#pragma once

#include "bucket/request_stats.h"
#include "bucket/s3/address.h"
#include "bucket/s3/keyring.h"
#include "bucket/s3/xml.h"
#include "os/host.h"

struct s3_store {
    struct host host;
    struct s3_options options;
    struct s3_address address;
    struct key_source key_source;
    struct keyring *keyring;
    struct request_stats stats;
    bool lacks_bulk_delete; /* Only on the thread that deletes. */
};

struct s3_operation {
    struct s3_store *store;
    struct http_client *client;
    struct bucket_request *request;
    struct arena arena;

    /* Call it once, with the request's error set, when no call is running. Frees the arena. */
    void (*finish)(struct s3_operation *operation);
};

/* Each verb's first step. */
void s3_get_start(struct s3_operation *operation);
void s3_put_start(struct s3_operation *operation);
void s3_list_start(struct s3_operation *operation);
void s3_delete_start(struct s3_operation *operation);

struct s3_call {
    struct s3_operation *operation;
    enum bucket_verb kind; /* For the metrics. */
    const char *key;       /* Below the prefix. NULL for the bucket itself. */
    const char *query;     /* As sigv4_request's, or NULL. */
    struct http_header headers[2];
    struct sha256 streamed_hash; /* If `http.read` is set. */
    struct http_call http;       /* Fill in its method, and its body or `out`. */

    /* Checks a 2xx or 416 reply, and takes what it needs. ERR_UNAVAILABLE brings another try. */
    bool (*accept)(struct s3_call *call, struct error *err);
    void (*ended)(struct s3_call *call); /* The call owns nothing by then. */
    struct error error;                  /* Out. */
    int status;                          /* Out. 0 if no reply came. */

    struct arena arena; /* Of one try. The rest is private. */
    struct http_headers signed_headers;
    struct http_step step;
    struct keyring_waiter waiter;
    int try_count;
    bool has_discarded_keys;
    int64_t began_us;
};

/* `ended` never runs in place. */
void s3_call_start(struct s3_call *call);

/* For `accept`. Parses the reply, which must be a `name`. It may be an error despite its status. */
MUST_USE bool s3_call_parse(struct s3_call *call, const char *name, const struct xml **out,
                            struct error *err);

/* For `accept`. Explains the element `error`, or else the reply's status. Always false. */
bool s3_call_explain(struct s3_call *call, const struct xml *error, struct error *err);

/* An `ended` for an operation's last call. */
void s3_call_finish_operation(struct s3_call *call);
