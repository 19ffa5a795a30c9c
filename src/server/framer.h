/* Cuts a connection's bytes into frames, and pushes them into its pipeline. Only the connection's
 * loop may call.
 *
 * F1: A frame's size, key and version are checked, and its whole size reserved, before its body is
 *     taken. So a frame that has begun can always finish. */
#pragma once

#include "api/dispatcher.h"
#include "api/pipeline.h"

enum { FRAMER_PREFIX_BYTES = 8 }; /* Size, key and version. */

struct framer {
    /* Set these, and zero the rest. */
    struct dispatcher *dispatcher;
    struct pipeline *pipeline;
    size_t frame_bytes_max;
    struct task *granted; /* Posted when reserved memory has come. It must call framer_resume. */

    uint8_t prefix[FRAMER_PREFIX_BYTES];
    size_t prefix_bytes;
    struct budget *awaited; /* Where `claim` waits, or NULL. */
    struct budget_claim claim;
    struct chunk *frame; /* The one being received, or NULL. */
    size_t filled_bytes;
    uint64_t frame_count; /* Admitted so far. */
    bool is_stopped;
};

/* False while it waits for memory or for room in the pipeline, and once it has stopped. */
bool framer_wants_bytes(const struct framer *framer);

/* Returns how many of the bytes it took. It takes all unless it stops wanting them. */
size_t framer_feed(struct framer *framer, struct bytes bytes);

/* The unfilled part of the frame, to receive into without a copy. Empty between frames. */
struct iovec framer_space(const struct framer *framer);
void framer_fill(struct framer *framer, size_t bytes);

void framer_resume(struct framer *framer);

/* No more bytes will come. Stops, and fails the pipeline if that cuts a frame short. */
void framer_end(struct framer *framer);

/* Drops any partial frame. `granted` may still run, if it has been posted. */
void framer_stop(struct framer *framer);
