#include "base/mem.h"

#include "base/logger.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *present(void *memory) {
    if (memory != NULL) return memory;
    logger_write_unlimited(LOGGER_ERROR,
                           "out of memory: lower memory.bytes or give the process more");
    abort();
}

void *mem_alloc(size_t size) {
    return mem_alloc_array(1, size);
}

void *mem_alloc_array(size_t count, size_t item_bytes) {
    size_t size = 0;
    CHECK(!__builtin_mul_overflow(count, item_bytes, &size));
    /* Not calloc, which in glibc bypasses the per-thread cache and takes a lock. */
    void *memory = mem_alloc_raw(size);
    __asm__ volatile("" : "+r"(memory)); /* Keeps the compiler from fusing the two into calloc. */
    return memset(memory, 0, size);
}

void *mem_alloc_raw(size_t size) {
    return present(malloc(MAX(size, 1)));
}

void *mem_alloc_aligned(size_t alignment, size_t size) {
    void *memory = NULL;
    return present(posix_memalign(&memory, alignment, MAX(size, 1)) == 0 ? memory : NULL);
}

char *mem_strdup(const char *text) {
    return present(strdup(text));
}

char *mem_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return present(size >= 0 ? text : NULL);
}

void *mem_resize(void *memory, size_t count, size_t item_bytes) {
    return present(reallocarray(memory, MAX(count, 1), item_bytes));
}

void mem_free(const void *memory) {
    free((void *)memory);
}

void mem_cleanup(void *variable) {
    void *memory = NULL;
    memcpy(&memory, variable, sizeof memory);
    free(memory);
}
