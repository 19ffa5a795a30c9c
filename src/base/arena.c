#include "base/arena.h"

#include "base/mem.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    BLOCK_BYTES_MIN = 992, /* With its header, still served by the allocator's per-thread cache. */
    BLOCK_BYTES_MAX = 64 * 1024,
};

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) uint8_t data[];
};

void arena_deinit(struct arena *arena) {
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        mem_free(block);
    }
    *arena = (struct arena){0};
}

void arena_absorb(struct arena *arena, struct arena *other) {
    struct arena_block **end = &other->blocks;
    while (*end != NULL) end = &(*end)->next;
    *end = arena->blocks;
    arena->blocks = other->blocks;
    arena->held_bytes += other->held_bytes;
    *other = (struct arena){0};
}

static uint8_t *add_block(struct arena *arena, size_t size) {
    struct arena_block *block = mem_alloc_raw(sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->held_bytes += size;
    return block->data;
}

void *arena_alloc_raw(struct arena *arena, size_t size) {
    CHECK(size < SIZE_MAX / 2);
    size_t taken = (MAX(size, 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (taken > arena->free_bytes) {
        size_t block_bytes = MIN(MAX(arena->held_bytes, BLOCK_BYTES_MIN), BLOCK_BYTES_MAX);
        if (taken > block_bytes / 2) return add_block(arena, size);
        arena->free = add_block(arena, block_bytes);
        arena->free_bytes = block_bytes;
        ASAN_POISON_MEMORY_REGION(arena->free, block_bytes);
    }
    uint8_t *memory = arena->free;
    arena->free += taken;
    arena->free_bytes -= taken;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_alloc(struct arena *arena, size_t count, size_t item_bytes) {
    size_t size = 0;
    CHECK(!__builtin_mul_overflow(count, item_bytes, &size));
    return memset(arena_alloc_raw(arena, size), 0, size);
}

char *arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    CHECK(size >= 0);
    char *text = arena_alloc_raw(arena, (size_t)size + 1);
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return text;
}

struct bytes arena_copy(struct arena *arena, struct bytes bytes) {
    if (bytes_is_null(bytes)) return bytes;
    uint8_t *data = arena_alloc_raw(arena, bytes.size + 1);
    mem_copy(data, bytes.data, bytes.size);
    data[bytes.size] = 0;
    return bytes_at(data, bytes.size);
}
