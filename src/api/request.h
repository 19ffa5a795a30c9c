/* One request, as its handler sees it. Every function here must be called on the request's loop.
 * Its arena and body may be lent to one other thread at a time, until the handler ends it.
 *
 * R1: A handler ends its request exactly once, at once or from a later task: with request_reply,
 *     request_skip_reply or request_disconnect. After that it must not touch the request.
 * R2: Until then the request stays valid, even if its connection has closed. The broker does not
 *     stop any module before every request has ended.
 * R3: Nothing here calls a handler or a hook in place. */
#pragma once

#include "auth/principal.h"
#include "base/arena.h"
#include "base/error.h"
#include "os/chunk.h"
#include "wire/kafka_error.h"

/* The two ends of a connection. Fixed while any request but those of a login runs. */
struct peer {
    const char *host; /* The client's address, as text. */
    int port;
    const char *advertised_host; /* What this client should be told to connect to. */
    int advertised_port;
    /* Who asks, as ACLs name it: "User:alice". Never NULL for a handler: on a listener without
     * logins it is PRINCIPAL_ANONYMOUS. It is a client's text, so quote it in logs. */
    const char *principal;
    const char *listener_name; /* NULL for the first. */
    bool is_forwarded;         /* By another broker of the cluster. */
};

struct request {
    struct arena arena; /* Freed once the reply is sent. */
    int16_t key;
    int16_t version;
    struct bytes client_id; /* Empty if the client sent null. */
    void *body;             /* The decoded message, such as a struct fetch_request. */
    struct chunk *frame;    /* What the body's strings and records point into. Not shared, so the
                             * handler may change those bytes. */
    const struct peer *peer;
    const struct route *route;
    const struct rights *rights; /* NULL without an authorizer. See api/access.h. */
    int loop;                    /* Post here to come back to the request. */
    int64_t received_us;         /* By clock_now_us. */
};

/* Encodes `response`, the response struct of this request's API, at the request's version. Fields
 * of type `records` are not copied: they must lie in the arena, in the frame, or in something that
 * the request holds. */
void request_reply(struct request *request, const void *response);

/* For a reply that another broker has made, with its size. */
void request_reply_frame(struct request *request, struct bytes frame);

/* For a produce with acks=0. */
void request_skip_reply(struct request *request);

/* Sends the replies to earlier requests, then closes the connection and logs the reason. Requests
 * that have not begun are dropped. */
PRINTF_LIKE(2) void request_disconnect(struct request *request, const char *format, ...);

/* For a client past its quota: its connection takes no further frame for `throttle_ms` from now.
 * Call it before the request ends, and put the same number in the reply, which is not delayed. */
void request_throttle(struct request *request, int32_t throttle_ms);

/* Produce only. Lets the connection's next produce begin while this one waits to be durable. Until
 * this call, or the end of the request, later produces are held back, which keeps their order. */
void request_mark_appended(struct request *request);

/* For a request that may wait long, such as a parked fetch or join. `cancel` is called at most
 * once, from a task on the request's loop, when the client has hung up or the broker is stopping,
 * also if that happened earlier, or when others have long waited for the connection's memory. The
 * handler must then end the request soon, in `cancel` or later, and in any of the three ways. NULL
 * removes the hook, and so does ending the request. */
void request_on_cancel(struct request *request, void (*cancel)(void *context), void *context);

/* True once the client has hung up or the broker is stopping. */
bool request_is_cancelled(const struct request *request);

/* These keep something while the reply may need it: bytes already acquired from a budget, or
 * anything else. They are released in reverse order, before the arena. Like the arena, they may be
 * used by the thread that the request is lent to. */
void request_hold_bytes(struct request *request, struct budget *budget, size_t bytes);
void request_hold(struct request *request, void (*release)(void *context), void *context);

/* Counts an error in the reply for the metrics page. KAFKA_NONE is ignored. Returns `code`. Any
 * thread that the request is lent to may call. In a cluster, an error that a client would act on
 * makes the reply wait until the broker's session is confirmed. */
enum kafka_error request_count_error(struct request *request, enum kafka_error code);

/* The answer for a failure that changed nothing. If the outcome is unknown, disconnect instead. */
enum kafka_error kafka_error_of(const struct error *err);
