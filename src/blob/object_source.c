#include "blob/object_source.h"

enum { STEP_BLOCK_COUNT = 16 }; /* Few enough that the buffer stays in the processor's cache. */

static bool read_content(struct object_source *source, uint64_t pos, uint8_t *out, size_t size,
                         struct error *err) {
    struct blob_files *files = blob_files(source->blob);
    uint64_t index_pos = OBJECT_HEADER_BYTES + source->object.data_bytes;
    bool is_from_file = false;
    for (uint64_t end = pos + size; pos < end; pos += size, out += size) {
        if (pos < OBJECT_HEADER_BYTES) {
            uint8_t header[OBJECT_HEADER_BYTES];
            object_write_header(&source->object, header);
            size = MIN(end, sizeof header) - pos;
            memcpy(out, header + pos, size);
            continue;
        }
        bool is_data = pos < index_pos;
        size = (is_data ? MIN(end, index_pos) : end) - pos;
        if (!spool_read(is_data ? &files->data : &files->index,
                        pos - (is_data ? OBJECT_HEADER_BYTES : index_pos), out, size, READ_BLOCKING,
                        &is_from_file, err)) {
            return false;
        }
    }
    return true;
}

static bool read_stored(struct bucket_source *base, uint64_t pos, uint8_t *out, size_t size,
                        struct error *err) {
    struct object_source *source = CONTAINER_OF(base, struct object_source, source);
    CHECK(pos + size <= base->size);
    const size_t step_bytes = (size_t)STEP_BLOCK_COUNT * OBJECT_STORED_BLOCK_BYTES;
    AUTO_FREE uint8_t *buffer = mem_alloc_raw(step_bytes);
    for (size_t done = 0; done < size;) {
        uint64_t block = (pos + done) / OBJECT_STORED_BLOCK_BYTES;
        size_t within = (pos + done) % OBJECT_STORED_BLOCK_BYTES;
        size_t count = MIN(size - done, step_bytes - within);
        size_t block_count = (within + count - 1) / OBJECT_STORED_BLOCK_BYTES + 1;
        uint64_t content_pos = block * OBJECT_BLOCK_BYTES;
        size_t content_bytes = MIN(block_count * OBJECT_BLOCK_BYTES,
                                   object_content_bytes(&source->object) - content_pos);
        if (!read_content(source, content_pos, buffer, content_bytes, err)) return false;
        object_seal_blocks(&source->object, block, buffer, content_bytes);
        memcpy(out + done, buffer + within, count);
        done += count;
    }
    return true;
}

bool object_source_init(struct object_source *source, struct blob *blob, uint64_t generation,
                        struct error *err) {
    CHECK(!blob_is_uploaded(blob));
    struct blob_files *files = blob_files(blob);
    struct blob_object object = {.blob_id = blob->handle.id, .generation = generation};
    if (!blob_flush(blob, err) || !spool_measure(&files->data, &object.data_bytes, err) ||
        !spool_measure(&files->index, &object.index_bytes, err)) {
        return false;
    }
    if (object.index_bytes > UINT32_MAX) {
        return spool_damaged(&files->index, UINT32_MAX, "the file is too long", err);
    }
    *source = (struct object_source){{object_stored_bytes(&object), read_stored}, object, blob};
    return true;
}
