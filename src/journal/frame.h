/* A frame: one aligned write to a journal file. Its payload is a run of fragments, each of which is
 * a record or a piece of one. */
#pragma once

#include "base/reader.h"
#include "base/writer.h"
#include "os/disk.h"

enum {
    FRAME_HEADER_BYTES = 44,
    FRAME_BYTES_MAX = 2 * 1024 * 1024,
    FRAGMENT_HEADER_BYTES = 20,
};

struct frame_header {
    uint64_t use;          /* Of its file. No two fillings of any file have the same. */
    uint64_t number;       /* How many frames came before it, in all files. */
    uint64_t synced_count; /* How many of those had been synced when it was written. */
    uint32_t payload_bytes;
    uint32_t payload_crc;
};

struct fragment {
    uint64_t seq;
    uint32_t record_bytes;
    uint32_t pos; /* In the record. */
    uint32_t size;
};

/* With the header and the padding. */
static inline size_t frame_size_bytes(const struct frame_header *header) {
    size_t size = (size_t)FRAME_HEADER_BYTES + header->payload_bytes + DISK_BLOCK_BYTES - 1;
    return size - size % DISK_BLOCK_BYTES;
}

/* Writes the header and the padding around a payload that is in place. The header's CRC starts from
 * `secret`, so that no record's content can pass for a frame. */
void frame_seal(uint8_t *frame, struct frame_header *header, uint32_t secret);

/* False unless `block` begins with an intact header. */
bool frame_parse_header(struct bytes block, uint32_t secret, struct frame_header *out);

/* The one secret under which `block` begins with a header whose CRC is right. */
uint32_t frame_solve_secret(struct bytes block);

/* Null unless it matches its CRC. */
struct bytes frame_payload(struct bytes frame, const struct frame_header *header);

void fragment_write_header(const struct fragment *fragment, struct writer *out);
struct fragment fragment_read_header(struct reader *in);
