/* A blob's form in the bucket. Its content is a header, the data file and the index file. That is
 * stored in blocks, each with a CRC that also covers which object and block it is, so any range
 * can be checked by itself. No I/O. */
#pragma once

#include "base/error.h"
#include "base/uuid.h"
#include "base/writer.h"

enum {
    OBJECT_HEADER_BYTES = 40,
    OBJECT_BLOCK_BYTES = 4096, /* Of content. */
    OBJECT_CRC_BYTES = 4,
    OBJECT_STORED_BLOCK_BYTES = OBJECT_BLOCK_BYTES + OBJECT_CRC_BYTES,
};

struct blob_object {
    uint64_t blob_id;
    uint64_t generation; /* Of its writer. Never 0. */
    uint64_t data_bytes, index_bytes;
};

struct object_key {
    char text[96];
};

/* The folder of one cluster's blobs, and an object in it. */
struct object_key object_folder(struct uuid cluster_id);
struct object_key object_key(struct uuid cluster_id, uint64_t blob_id, uint64_t generation);

/* False unless object_key gives `key`. */
bool object_parse_key(struct uuid cluster_id, const char *key, uint64_t *blob_id,
                      uint64_t *generation);

static inline uint64_t object_content_bytes(const struct blob_object *object) {
    return OBJECT_HEADER_BYTES + object->data_bytes + object->index_bytes;
}

uint64_t object_stored_bytes(const struct blob_object *object);

void object_write_header(const struct blob_object *object, uint8_t out[OBJECT_HEADER_BYTES]);

/* Spreads `size` bytes of content, which begin at block `first_block` and lie at the start of
 * `buffer`, into stored blocks. The buffer must have room for their CRCs. */
void object_seal_blocks(const struct blob_object *object, uint64_t first_block, uint8_t *buffer,
                        size_t size);

/* Fails with ERR_DAMAGED. */
MUST_USE bool object_check_blocks(const struct blob_object *object, uint64_t first_block,
                                  struct bytes stored, struct error *err);

/* Copies content out of stored blocks. `pos` counts from the content of the first. */
void object_copy_content(const uint8_t *stored, size_t pos, uint8_t *out, size_t size);
