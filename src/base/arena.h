/* Memory that is freed all at once. A zeroed arena is empty. One thread at a time may use it. */
#pragma once

#include "base/bytes.h"

struct arena {
    struct arena_block *blocks;
    uint8_t *free;
    size_t free_bytes;
    size_t held_bytes; /* Taken from the heap so far. */
};

void arena_deinit(struct arena *arena);
static inline void arena_cleanup(struct arena *arena) {
    arena_deinit(arena);
}

/* Moves all that `other` holds into `arena`, where it stays in place. */
void arena_absorb(struct arena *arena, struct arena *other);

#define ARENA_FRESH __attribute__((returns_nonnull))

ARENA_FRESH void *arena_alloc(struct arena *arena, size_t count, size_t item_bytes); /* Zeroed. */
ARENA_FRESH void *arena_alloc_raw(struct arena *arena, size_t size);
ARENA_FRESH PRINTF_LIKE(2) char *arena_format(struct arena *arena, const char *format, ...);

/* The copy has a NUL after its end. Null stays null. */
struct bytes arena_copy(struct arena *arena, struct bytes bytes);

// NOLINTNEXTLINE(bugprone-macro-parentheses,bugprone-sizeof-expression): a type.
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
#define ARENA_NEW(arena, type) ARENA_ARRAY(arena, type, 1)
