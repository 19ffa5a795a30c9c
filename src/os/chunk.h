/* Bytes that several owners share, counted against a budget until the last lets go. Whoever made a
 * chunk fills it before sharing it; after that it never changes. */
#pragma once

#include "base/bytes.h"
#include "base/refcount.h"
#include "os/budget.h"

struct chunk {
    struct refcount refs;
    uint32_t size;
    struct budget *budget;
    uint8_t *data;         /* It follows the keeper in memory. */
    struct chunk *keeper;  /* Itself, unless it is a part of another. */
    struct refcount users; /* Of a keeper's memory: itself until its last unref, and its parts. */
};

/* What a chunk counts for, with the bookkeeping that travels with it. */
static inline size_t chunk_cost_bytes(size_t size) {
    return size + 128;
}

/* Takes chunk_cost_bytes(size), which the caller has acquired from `budget`. Not zeroed. */
struct chunk *chunk_new(struct budget *budget, size_t size);

/* The same, with `bytes` as its content. If they are nearly all of a large `source`, the two share
 * memory, and the caller gives those bytes up to the new one. Each leaves its budget by itself. */
struct chunk *chunk_take(struct budget *budget, struct chunk *source, struct bytes bytes);

/* Charges `budget` without waiting. */
struct chunk *chunk_copy(struct budget *budget, struct bytes bytes);

struct chunk *chunk_ref(struct chunk *chunk);
void chunk_unref(struct chunk *chunk);
static inline void chunk_cleanup(struct chunk **chunk) {
    chunk_unref(*chunk);
}

static inline struct bytes chunk_bytes(const struct chunk *chunk) {
    return bytes_at(chunk->data, chunk->size);
}
