/* Cuts a connection's bytes into frames, and pushes them into its pipeline. Only the connection's
 * loop may call.
 *
 * F1: A frame's size, key and version are checked, and its whole size reserved, before its body is
 *     taken. So a frame that has begun can always finish.
 * F2: Nothing is reserved before the frame's head has come, so a mere claim holds no memory.
 * F3: Before a login, frames are few and small, and count in a pool of their own. */
#pragma once

#include "api/dispatcher.h"
#include "api/pipeline.h"

enum {
    FRAMER_PREFIX_BYTES = 8,  /* Size, key and version. */
    FRAMER_HEAD_BYTES = 1024, /* What follows them, unless the frame ends sooner. */
};

struct framer {
    /* Set these, and zero the rest. */
    struct dispatcher *dispatcher;
    struct pipeline *pipeline;
    struct task *granted; /* Posted when reserved memory has come. It must call framer_resume. */

    uint8_t prefix[FRAMER_PREFIX_BYTES];
    size_t prefix_bytes;
    uint8_t *head;          /* Holds `filled_bytes` of a head that comes in parts, or is NULL. */
    struct budget *awaited; /* Where `claim` waits, or NULL. */
    struct budget_claim claim;
    struct chunk *frame; /* The one being received, or NULL. */
    size_t filled_bytes;
    int64_t reserved_us;  /* When `frame` got its memory. */
    uint64_t frame_count; /* Begun so far. */
    bool is_stopped;
};

/* False while it waits for memory or for room in the pipeline, and once it has stopped. */
bool framer_wants_bytes(const struct framer *framer);

bool framer_is_within_frame(const struct framer *framer);

/* Returns how many of the bytes it took. It takes all unless it stops wanting them. */
size_t framer_feed(struct framer *framer, struct bytes bytes);

/* The unfilled part of the frame, to receive into without a copy. Empty between frames. */
struct iovec framer_space(const struct framer *framer);
void framer_fill(struct framer *framer, size_t bytes);

void framer_resume(struct framer *framer);

/* No more bytes will come. Stops, and fails the pipeline if that cuts a frame short. */
void framer_end(struct framer *framer);

/* Stops, and fails the pipeline. */
void framer_fail(struct framer *framer, const char *reason);

/* Drops any partial frame. `granted` may still run, if it has been posted. */
void framer_stop(struct framer *framer);

bool framer_starts_like_http(struct bytes start);
