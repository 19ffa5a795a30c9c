#include "bucket/memory_source.h"

static bool read_memory(struct bucket_source *source, uint64_t pos, uint8_t *out, size_t size,
                        struct error *err) {
    memcpy(out, CONTAINER_OF(source, struct memory_source, source)->bytes.data + pos, size);
    return true;
}

struct memory_source memory_source_of(struct bytes bytes) {
    return (struct memory_source){{bytes.size, read_memory}, bytes};
}
