#include "clean/workspace.h"

#include "base/mem.h"

enum {
    BUFFER_BYTES_MIN = 16 * KIB,
    BUFFER_BYTES_MAX = 256 * KIB,
    USEFUL_BYTES_MAX = GIB,
    ENTRY_BYTES = RUN_WIDE_WORDS * 8,
};

struct workspace workspace_new(int64_t budget_bytes, uint64_t record_count_max) {
    CHECK(budget_bytes >= WORKSPACE_BYTES_MIN);
    size_t size = (size_t)MIN(budget_bytes, USEFUL_BYTES_MAX);
    size_t buffer_bytes = MIN(MAX(size / 32, BUFFER_BYTES_MIN), BUFFER_BYTES_MAX);
    /* Two more buffers' worth is left for lists, open files and batches in the making. */
    size -= 4 * buffer_bytes;
    if (record_count_max < size / ENTRY_BYTES) {
        size = MIN(size, record_count_max * ENTRY_BYTES + WORKSPACE_BYTES_MIN);
    }
    struct words memory = {mem_alloc_raw(size), size / 8};
    struct words block = words_take(&memory, 4 * RUN_BLOCK_WORDS);
    return (struct workspace){buffer_bytes, block, memory, 2};
}

void workspace_cleanup(struct workspace *workspace) {
    mem_free(TAKE(workspace->block).items);
}
