#include "blob/object.h"

#include "base/crc32c.h"
#include "base/reader.h"

#include <stdio.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1, NUMBER_DIGITS = 16 };

struct object_key object_folder(struct uuid cluster_id) {
    struct reader in = reader_of(bytes_at(cluster_id.bytes, sizeof cluster_id.bytes));
    uint64_t high = reader_u64(&in);
    uint64_t low = reader_u64(&in);
    struct object_key key;
    snprintf(key.text, sizeof key.text, "blobs/%016" PRIx64 "%016" PRIx64 "/", high, low);
    return key;
}

struct object_key object_key(struct uuid cluster_id, uint64_t blob_id, uint64_t generation) {
    struct object_key key = object_folder(cluster_id);
    size_t size = strlen(key.text);
    snprintf(key.text + size, sizeof key.text - size, "%016" PRIx64 "-%016" PRIx64 ".blob", blob_id,
             generation);
    return key;
}

bool object_parse_key(struct uuid cluster_id, const char *key, uint64_t *blob_id,
                      uint64_t *generation) {
    const char *name = strrchr(key, '/');
    if (name == NULL || strlen(++name) <= NUMBER_DIGITS) return false;
    *blob_id = strtoull(name, NULL, 16);
    *generation = strtoull(name + NUMBER_DIGITS + 1, NULL, 16);
    struct object_key expected = object_key(cluster_id, *blob_id, *generation);
    return strcmp(key, expected.text) == 0;
}

static uint64_t block_count_of(uint64_t content_bytes) {
    return (content_bytes + OBJECT_BLOCK_BYTES - 1) / OBJECT_BLOCK_BYTES;
}

uint64_t object_stored_bytes(const struct blob_object *object) {
    uint64_t size = object_content_bytes(object);
    return size + block_count_of(size) * OBJECT_CRC_BYTES;
}

void object_write_header(const struct blob_object *object, uint8_t out[OBJECT_HEADER_BYTES]) {
    struct writer header = writer_over(out, OBJECT_HEADER_BYTES);
    writer_bytes(&header, BYTES_LITERAL("VRVO"));
    writer_u32(&header, FORMAT_VERSION);
    writer_u64(&header, object->blob_id);
    writer_u64(&header, object->generation);
    writer_u64(&header, object->data_bytes);
    writer_u64(&header, object->index_bytes);
}

static uint32_t block_crc(const struct blob_object *object, uint64_t block, struct bytes content) {
    uint8_t place[3 * sizeof(uint64_t)];
    struct writer out = writer_over(place, sizeof place);
    writer_u64(&out, object->blob_id);
    writer_u64(&out, object->generation);
    writer_u64(&out, block);
    return crc32c_extend(crc32c(bytes_at(place, sizeof place)), content);
}

void object_seal_blocks(const struct blob_object *object, uint64_t first_block, uint8_t *buffer,
                        size_t size) {
    for (size_t i = block_count_of(size); i-- > 0;) {
        size_t block_bytes = MIN(size - i * OBJECT_BLOCK_BYTES, OBJECT_BLOCK_BYTES);
        uint8_t *block = buffer + i * OBJECT_STORED_BLOCK_BYTES;
        memmove(block, buffer + i * OBJECT_BLOCK_BYTES, block_bytes);
        struct writer out = writer_over(block + block_bytes, OBJECT_CRC_BYTES);
        writer_u32(&out, block_crc(object, first_block + i, bytes_at(block, block_bytes)));
    }
}

bool object_check_blocks(const struct blob_object *object, uint64_t first_block,
                         struct bytes stored, struct error *err) {
    for (uint64_t block = first_block; stored.size > 0; block++) {
        size_t size = MIN(stored.size, OBJECT_STORED_BLOCK_BYTES);
        CHECK(size > OBJECT_CRC_BYTES);
        struct bytes content = bytes_slice(stored, 0, size - OBJECT_CRC_BYTES);
        struct reader in = reader_of(bytes_slice(stored, content.size, OBJECT_CRC_BYTES));
        if (reader_u32(&in) != block_crc(object, block, content)) {
            return error_set(err, ERR_DAMAGED, "bad CRC of the block at pos %" PRIu64,
                             block * OBJECT_STORED_BLOCK_BYTES);
        }
        stored = bytes_from(stored, size);
    }
    return true;
}

void object_copy_content(const uint8_t *stored, size_t pos, uint8_t *out, size_t size) {
    for (size_t end = pos + size; pos < end;) {
        size_t within = pos % OBJECT_BLOCK_BYTES;
        size_t count = MIN(end - pos, OBJECT_BLOCK_BYTES - within);
        memcpy(out, stored + pos / OBJECT_BLOCK_BYTES * OBJECT_STORED_BLOCK_BYTES + within, count);
        out += count;
        pos += count;
    }
}
