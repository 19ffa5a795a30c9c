#include "os/chunk.h"

#include "base/mem.h"

struct chunk *chunk_new(struct budget *budget, size_t size) {
    CHECK(size <= UINT32_MAX);
    struct chunk *chunk = mem_alloc_raw(sizeof *chunk + size);
    refcount_init(&chunk->refs);
    chunk->size = (uint32_t)size;
    chunk->budget = budget;
    return chunk;
}

struct chunk *chunk_copy(struct budget *budget, struct bytes bytes) {
    budget_charge(budget, chunk_cost_bytes(bytes.size));
    struct chunk *chunk = chunk_new(budget, bytes.size);
    mem_copy(chunk->data, bytes.data, bytes.size);
    return chunk;
}

struct chunk *chunk_ref(struct chunk *chunk) {
    refcount_add(&chunk->refs);
    return chunk;
}

void chunk_unref(struct chunk *chunk) {
    if (chunk == NULL || !refcount_drop(&chunk->refs)) return;
    budget_release(chunk->budget, chunk_cost_bytes(chunk->size));
    mem_free(chunk);
}
