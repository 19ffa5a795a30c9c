#include "os/chunk.h"

#include "base/mem.h"

/* What a part keeps alive beside its own bytes is not counted, so that must be little. */
enum { PART_BYTES_MIN = 64 * KIB, UNCOUNTED_BYTES_MAX = KIB };

struct chunk *chunk_new(struct budget *budget, size_t size) {
    CHECK(size <= UINT32_MAX);
    struct chunk *chunk = mem_alloc_raw(sizeof *chunk + size);
    *chunk = (struct chunk){
        .size = (uint32_t)size, .budget = budget, .data = (uint8_t *)(chunk + 1), .keeper = chunk};
    refcount_init(&chunk->refs);
    refcount_init(&chunk->users);
    return chunk;
}

static bool is_nearly_all(const struct chunk *source, struct bytes bytes) {
    uintptr_t pos = (uintptr_t)bytes.data - (uintptr_t)source->data;
    return bytes.size >= PART_BYTES_MIN && bytes.size <= source->size &&
           pos <= source->size - bytes.size && source->size - bytes.size <= UNCOUNTED_BYTES_MAX;
}

struct chunk *chunk_take(struct budget *budget, struct chunk *source, struct bytes bytes) {
    if (!is_nearly_all(source, bytes)) {
        struct chunk *copy = chunk_new(budget, bytes.size);
        mem_copy(copy->data, bytes.data, bytes.size);
        return copy;
    }
    struct chunk *part = chunk_new(budget, 0);
    part->size = (uint32_t)bytes.size;
    part->data = source->data + (bytes.data - source->data);
    part->keeper = source->keeper;
    refcount_add(&part->keeper->users);
    return part;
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
    struct chunk *keeper = chunk->keeper;
    if (keeper != chunk) mem_free(chunk);
    if (refcount_drop(&keeper->users)) mem_free(keeper);
}
