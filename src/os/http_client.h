/* An HTTP and HTTPS client: one thread that drives any number of calls over kept-alive connections.
 * It follows no redirect. Its user's code runs on that thread too, so it needs no locks.
 *
 * H1: Steps and `ended` run on the client's thread, one at a time, and never in place.
 * H2: Every posted step runs, and every started call ends, also after a stop. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/list.h"
#include "base/scatter.h"
#include "base/writer.h"
#include "os/clock.h"

enum { HTTP_REPLY_BYTES_MAX = 8 * MIB };

struct http_header {
    const char *name;
    const char *value; /* Without control characters. */
};

struct http_headers {
    ARRAY_FIELDS(struct http_header);
};

struct http_reply {
    int status;
    struct http_headers headers;
    struct writer body; /* Unless it went to the call's `out`. */
    uint64_t body_bytes;
    uint64_t sent_bytes; /* Of the call's body. */
    struct arena arena;
};

/* It and all that it borrows must stay where they are until `ended` runs. */
struct http_call {
    const char *method;
    const char *url; /* Encoded already. */
    const struct http_headers *headers;

    /* The body of a PUT or POST: `body`, or else `streamed_bytes` from `read`, which may block. */
    struct bytes body;
    uint64_t streamed_bytes;
    bool (*read)(struct http_call *call, uint64_t pos, uint8_t *out, size_t size,
                 struct error *err);

    struct scatter out; /* If set, takes the body of a 2xx reply. */
    size_t out_bytes;

    /* If set, takes the body of a 2xx reply as it comes. A failure ends the call. */
    bool (*take)(struct http_call *call, struct bytes bytes, struct error *err);

    bool is_direct;     /* Ignores the proxy variables. */
    bool outlives_stop; /* By up to a second, to clean up. */
    void (*ended)(struct http_call *call);

    /* ERR_NONE if a whole reply came, whatever its status. Else ERR_UNAVAILABLE, ERR_INVALID (a bad
     * certificate or URL), ERR_LIMIT (the reply does not fit), ERR_STOPPING, or that of `read`. */
    struct error error;
    struct http_reply reply; /* Zero it at first. Each start empties it. */
};

struct http_step {
    void (*run)(struct http_step *step);
    int64_t due_ms; /* The rest is the client's. */
    struct link link;
};

struct http_client_options {
    const char *name; /* Of the thread. */
    struct clock *clock;
    const char *ca_file;                     /* NULL for the system's authorities. */
    const char *certificate_file, *key_file; /* The client's own, or NULL. */
    int64_t stall_ms;                        /* A call that moves no byte for this long fails. */
    bool is_background;                      /* Its thread gives way to the others. */
};

struct http_client;

/* Loads libcurl. The options' texts are borrowed. */
MUST_USE bool http_client_open(const struct http_client_options *options, struct http_client **out,
                               struct error *err);

/* Stops, and waits until the thread has ended. */
void http_client_close(struct http_client *client);

/* From any thread. Calls end with ERR_STOPPING, later ones too, and delays are cut short. */
void http_client_stop(struct http_client *client);
bool http_client_is_stopping(struct http_client *client);

/* From any thread. Steps that are due run in the order posted. */
void http_client_post(struct http_client *client, struct http_step *step, int64_t delay_ms);

/* Only on the client's thread. The second is for a step: it ends a call that has started, with
 * ERR_STOPPING, and runs its `ended` in place. */
void http_client_start(struct http_client *client, struct http_call *call);
void http_client_abort(struct http_client *client, struct http_call *call);

/* A header's value, or NULL. Case does not matter. */
const char *http_reply_header(const struct http_reply *reply, const char *name);
void http_reply_deinit(struct http_reply *reply);
