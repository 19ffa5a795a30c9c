/* How `memory.bytes` is divided. Separate pools keep one kind of load from starving another. */
#pragma once

#include "base/writer.h"
#include "os/budget.h"

struct memory_pools {
    struct budget requests; /* Frames of produces, and any other large frame. */
    struct budget tails;    /* Batches that are not yet in their blobs' files. */
    struct budget replies;  /* What fetches read, and any other large reply. */
    struct budget control;  /* Small requests, such as heartbeats and commits, and their replies. */
    /* TLS handshakes, and frames before a login. It is of a fixed size, besides memory.bytes. */
    struct budget logins;
};

/* The largest frame or reply that counts as small. */
enum { MEMORY_CONTROL_ITEM_BYTES_MAX = 64 * 1024 };

/* How long a client that has not logged in may hold memory that others wait for. */
enum { LOGIN_GRACE_MS = 2000 };

void memory_pools_init(struct memory_pools *pools, struct executor *executor, size_t total_bytes);
void memory_pools_deinit(struct memory_pools *pools);

/* A frame that is larger than its pool is read alone. This bounds how far it passes the pool. */
size_t memory_pools_frame_bytes_max(const struct memory_pools *pools);

/* Where a frame of this size and API is counted. */
struct budget *memory_pools_for_frame(struct memory_pools *pools, int key, size_t size);

/* True if someone waits for the pool, or it is so full that those who take a share get little. */
bool memory_pool_is_short(struct budget *pool);

void memory_pools_write_metrics(struct memory_pools *pools, struct writer *page);
