/* The header of a record batch, in Kafka's format 2. The same bytes travel and are stored. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum {
    BATCH_HEADER_BYTES = 61,
    BATCH_LENGTH_END = 12, /* The length field counts the bytes after this many. */
    BATCH_CRC_START = 21,  /* The CRC covers the bytes from here on. */
    BATCH_MAGIC = 2,
};

enum batch_attribute {
    BATCH_CODEC_MASK = 0x07,
    BATCH_LOG_APPEND_TIME = 0x08,
    BATCH_TRANSACTIONAL = 0x10,
    BATCH_CONTROL = 0x20,
    BATCH_DELETE_HORIZON = 0x40,
};

struct batch_header {
    int64_t base_offset;
    size_t size; /* Of the whole batch. At least BATCH_HEADER_BYTES. */
    int32_t leader_epoch;
    uint32_t crc;
    uint16_t attributes;
    int32_t last_offset_delta; /* Not negative. */
    int64_t base_timestamp;
    int64_t max_timestamp;
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
    int32_t record_count;
};

/* Needs only the header's bytes. Fails with ERR_INVALID if they are no header of format 2. */
MUST_USE bool batch_header_parse(struct bytes bytes, struct batch_header *out, struct error *err);

/* The offset after the batch. Wraps rather than overflows on a header from outside. */
static inline int64_t batch_end_offset(const struct batch_header *header) {
    return (int64_t)((uint64_t)header->base_offset + (uint64_t)header->last_offset_delta + 1);
}

/* `batch` is the whole batch. */
bool batch_crc_matches(struct bytes batch, const struct batch_header *header);

/* Sets the two fields that the CRC does not cover. */
void batch_stamp(uint8_t *batch, int64_t base_offset, int32_t leader_epoch);
