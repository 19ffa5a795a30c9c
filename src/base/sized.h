/* Bytes after a u32 of their size, as stored formats have them. */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/writer.h"

static inline void sized_write(struct writer *out, struct bytes bytes) {
    writer_u32(out, (uint32_t)bytes.size);
    writer_bytes(out, bytes);
}

/* Borrows them. Null after a failure. */
static inline struct bytes sized_read(struct reader *in) {
    return reader_bytes(in, reader_count(in, 1));
}

/* Never null, and with a NUL after its end. */
static inline struct bytes sized_read_copy(struct reader *in, struct arena *arena) {
    struct bytes bytes = sized_read(in);
    return arena_copy(arena, bytes.size > 0 ? bytes : BYTES_LITERAL(""));
}

static inline const char *sized_read_text(struct reader *in, struct arena *arena) {
    return (const char *)sized_read_copy(in, arena).data;
}
