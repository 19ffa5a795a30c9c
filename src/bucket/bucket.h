/* An object store: a directory, S3, or the simulator's. A request is submitted, and its task is
 * posted when it has ended, so a slow one holds no loop and no worker. Any thread may call, under
 * no lock. Keys are relative to the bucket's prefix, of [a-z0-9./-] only, and never begin with "/".
 *
 * K1: An object appears whole or not at all, and is durable once its PUT has succeeded.
 * K2: A request that starts after another has succeeded sees its effect, in listings too.
 * K3: A PUT or DELETE that failed or was cancelled may take effect all the same, even later.
 * K4: A bucket tries a request again a few times by itself, and bounds the time that it can stall.
 *     Requests beyond its limit on concurrency wait, and a GET never waits behind PUTs.
 * K5: A request needs no ordinary worker, only urgent ones, so a worker may wait for it.
 *
 * A request fails with:
 *   ERR_NOT_FOUND    The object of a GET is missing. Nothing else: a missing bucket is ERR_INVALID.
 *   ERR_DENIED       The credentials are missing, wrong, or do not allow it.
 *   ERR_INVALID      The settings are wrong: no such bucket, another region, a bad certificate.
 *   ERR_UNAVAILABLE  It may work later: no connection, a timeout, a cut reply, throttling, a 5xx.
 *   ERR_STOPPING     It was cancelled.
 * or with the error of a PUT's source. The text names the cause, and never holds a secret. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/scatter.h"
#include "base/writer.h"
#include "os/executor.h"

enum bucket_verb { BUCKET_PUT, BUCKET_GET, BUCKET_LIST, BUCKET_DELETE };

enum { BUCKET_PAGE_KEYS_MAX = 1000 }; /* In one LIST or DELETE. */

/* The content of a PUT, which need not be in memory. */
struct bucket_source {
    uint64_t size; /* Above 0. */

    /* Fills `out` whole. It blocks, so it is called on a worker or on a thread of the bucket's own,
     * under no lock. Any range may be asked for, again, and several at once. */
    bool (*read)(struct bucket_source *source, uint64_t pos, uint8_t *out, size_t size,
                 struct error *err);
};

struct bucket_keys {
    ARRAY_FIELDS(const char *);
};

/* Zero it, and fill in the fields of its verb. It and all that it borrows must stay where they are
 * until `done` runs. From then on it may be freed or submitted again. */
struct bucket_request {
    enum bucket_verb verb;
    const char *key; /* For a LIST, the folder: "" or a prefix that ends in "/". */
    struct task *done;
    struct error error; /* Out. Its code is ERR_NONE after a success. */

    union {
        struct {
            struct bucket_source *source;
        } put;

        struct {
            uint64_t pos;
            size_t size; /* Above 0. */
            uint8_t *out;
            size_t read_bytes;     /* Out. Less than `size`, even 0, only where the object ends. */
            struct scatter pieces; /* If `out` is NULL, where the bytes go instead. */
        } get;

        /* Gives a page of all the keys that begin with `key`, at any depth, in byte order. */
        struct {
            const char *after;        /* Only keys above this one. NULL for the first page. */
            struct arena *arena;      /* For the text of the keys. */
            struct bucket_keys *keys; /* Out: pushed onto this, which is empty. */
            bool has_more;            /* Out. If so, the page is not empty. */
        } list;

        /* Ignores `key`. A missing object is no error. It fails if any one was not deleted. */
        struct {
            const struct bucket_keys *keys; /* At least one. */
        } delete;
    };

    struct link link; /* The rest is the bucket's. */
    void *state;
};

/* For buckets: where a GET's bytes go. The result may point to `whole`. */
static inline struct scatter bucket_get_target(const struct bucket_request *request,
                                               struct scatter_piece *whole) {
    *whole = (struct scatter_piece){request->get.out, request->get.size};
    return whole->data == NULL ? request->get.pieces : (struct scatter){whole, 1};
}

struct bucket {
    const struct bucket_functions *functions;
    const char *url;   /* For messages. Holds no secret. */
    bool is_read_only; /* May be set before the first request. It then changes nothing at all. */
};

struct bucket_functions {
    void (*submit)(struct bucket *bucket, struct bucket_request *request);
    void (*cancel_all)(struct bucket *bucket);
    void (*write_metrics)(struct bucket *bucket, struct writer *page);
    void (*close)(struct bucket *bucket);
};

/* Never blocks, and never runs `done` in place. */
static inline void bucket_submit(struct bucket *bucket, struct bucket_request *request) {
    CHECK(!bucket->is_read_only || request->verb == BUCKET_GET || request->verb == BUCKET_LIST);
    bucket->functions->submit(bucket, request);
}

/* For a stop. Ends every request promptly, later ones too: each one's task is still posted, with
 * ERR_STOPPING unless it has ended otherwise. Never blocks. */
static inline void bucket_cancel_all(struct bucket *bucket) {
    bucket->functions->cancel_all(bucket);
}

static inline void bucket_write_metrics(struct bucket *bucket, struct writer *page) {
    bucket->functions->write_metrics(bucket, page);
}

/* Once every request's task has run. May block, but needs no task to run. */
static inline void bucket_close(struct bucket *bucket) {
    if (bucket != NULL) bucket->functions->close(bucket);
}
