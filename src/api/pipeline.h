/* The requests of one connection: frames in, frames out. It knows nothing of sockets, so the
 * server and the simulator drive the same code. Call it only on its loop.
 *
 * P1: Replies keep the order of the requests.
 * P2: A produce begins once all earlier requests have ended or, if they are produces, appended.
 * P3: Any other request begins once all earlier replies are sent.
 * P4: A frame that cannot be served closes the connection, after the replies before it.
 * P5: So does a request that login_gate.h does not admit, and a refused login after its answer. */
#pragma once

#include "api/request.h"

#include <sys/uio.h>

enum { PIPELINE_DEPTH_MAX = 32 };

struct dispatcher; /* What all pipelines share. See broker_dispatcher. */
struct pipeline;

struct pipeline_options {
    struct dispatcher *dispatcher;
    int loop;
    /* Its strings must outlive the pipeline. A caller that has checked a login itself, such as the
     * admin port, gives the principal. NULL is PRINCIPAL_ANONYMOUS. */
    struct peer peer;
    /* Called from a task of its own when there may be output, room for a frame, or an end. It may
     * call any function here. Never called after pipeline_close. */
    void (*on_change)(void *context);
    void *context;
    bool needs_login; /* By SASL, which then gives the principal. */
};

struct pipeline *pipeline_new(const struct pipeline_options *options);

/* Cancels requests that have begun, and drops the rest and all output. Once the last has ended,
 * frees the pipeline and posts `closed`. */
void pipeline_close(struct pipeline *pipeline, struct task *closed);

/* False while PIPELINE_DEPTH_MAX requests are unanswered, or one before a login; while the
 * client is throttled; and once no more will be served. */
bool pipeline_has_room(const struct pipeline *pipeline);

/* Also true if it needs no login. */
bool pipeline_is_logged_in(const struct pipeline *pipeline);

/* True if the next frame is a SASL token, without a header. */
bool pipeline_awaits_bare_token(const struct pipeline *pipeline);

/* Fails if the next frame, of a known API, is sure to be refused for want of a login. */
MUST_USE bool pipeline_check_key(const struct pipeline *pipeline, int key, struct error *err);

/* Takes `frame`: a header and a body, without the size before them. Needs room, but may ignore a
 * throttle. The handler may run in place. */
void pipeline_push(struct pipeline *pipeline, struct chunk *frame);

/* The same for a caller that has reserved no memory. */
void pipeline_push_copy(struct pipeline *pipeline, struct bytes frame);

/* Stands for a frame that could not be received: see P4. Needs no room. */
void pipeline_push_failure(struct pipeline *pipeline, const char *reason);

/* The client has hung up, or the broker is stopping. Frames still run, since a produce may need no
 * reply, but any request that parks is cancelled. */
void pipeline_hurry(struct pipeline *pipeline);

/* Describes the bytes that are ready to send, sizes included. Returns how many pieces it filled. */
size_t pipeline_gather(const struct pipeline *pipeline, struct iovec *pieces, size_t count_max);

/* Reports that the first `bytes` of them have been sent. */
void pipeline_consume(struct pipeline *pipeline, size_t bytes);

/* True if every request has ended and its reply is sent. */
bool pipeline_is_idle(const struct pipeline *pipeline);

/* True if unsent output holds memory that others wait for. */
bool pipeline_blocks_others(const struct pipeline *pipeline);

/* Cancels a parked request if it, or one behind it, holds memory that a frame has been waiting for
 * since `since_us`. That frame may be the very produce or join that the request waits for. */
void pipeline_give_way(struct pipeline *pipeline, int64_t since_us);

/* Why the connection must now be closed, or NULL. The caller logs it. */
const char *pipeline_failure(const struct pipeline *pipeline);

/* True if the connection must now be closed because its login failed. That has been logged. */
bool pipeline_has_refused_login(const struct pipeline *pipeline);
