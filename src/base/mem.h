/* Heap memory. Allocation aborts when memory runs out, so callers never test for NULL, and check
 * any size that comes from outside against a limit first. */
#pragma once

#include "base/check.h"

#define MEM_FRESH __attribute__((malloc, returns_nonnull))

MEM_FRESH void *mem_alloc(size_t size); /* Zeroed. */
MEM_FRESH void *mem_alloc_array(size_t count, size_t item_bytes);
MEM_FRESH void *mem_alloc_raw(size_t size);                       /* Not zeroed. */
MEM_FRESH void *mem_alloc_aligned(size_t alignment, size_t size); /* Not zeroed. */
MEM_FRESH char *mem_strdup(const char *text);
MEM_FRESH PRINTF_LIKE(1) char *mem_format(const char *format, ...);
__attribute__((returns_nonnull)) void *mem_resize(void *memory, size_t count, size_t item_bytes);
void mem_free(const void *memory);

/* Like memcpy, but either pointer may be NULL when `size` is 0. */
static inline void mem_copy(void *to, const void *from, size_t size) {
    if (size > 0) __builtin_memcpy(to, from, size);
}

#define MEM_NEW(type) ((type *)mem_alloc(sizeof(type)))

/* `AUTO_FREE char *path = mem_format(...)` is freed at the end of its scope. */
#define AUTO_FREE __attribute__((cleanup(mem_cleanup)))
void mem_cleanup(void *variable);
