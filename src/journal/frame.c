#include "journal/frame.h"

#include "base/crc32c.h"

#define FRAME_MAGIC BYTES_LITERAL("VRVF")
enum { FRAME_VERSION = 1, HEADER_CRC_POS = FRAME_HEADER_BYTES - 4 };

void frame_seal(uint8_t *frame, struct frame_header *header, uint32_t secret) {
    size_t end = (size_t)FRAME_HEADER_BYTES + header->payload_bytes;
    memset(frame + end, 0, frame_size_bytes(header) - end);
    header->payload_crc = crc32c(bytes_at(frame + FRAME_HEADER_BYTES, header->payload_bytes));

    struct writer out = writer_over(frame, FRAME_HEADER_BYTES);
    writer_bytes(&out, FRAME_MAGIC);
    writer_u32(&out, FRAME_VERSION);
    writer_u64(&out, header->use);
    writer_u64(&out, header->number);
    writer_u64(&out, header->synced_count);
    writer_u32(&out, header->payload_bytes);
    writer_u32(&out, header->payload_crc);
    writer_u32(&out, crc32c_extend(secret, bytes_at(frame, HEADER_CRC_POS)));
}

bool frame_parse_header(struct bytes block, uint32_t secret, struct frame_header *out) {
    struct reader in = reader_of(block);
    if (!bytes_equal(reader_bytes(&in, FRAME_MAGIC.size), FRAME_MAGIC)) return false;
    uint32_t version = reader_u32(&in);
    out->use = reader_u64(&in);
    out->number = reader_u64(&in);
    out->synced_count = reader_u64(&in);
    out->payload_bytes = reader_u32(&in);
    out->payload_crc = reader_u32(&in);
    uint32_t crc = reader_u32(&in);
    return reader_ok(&in) && crc == crc32c_extend(secret, bytes_slice(block, 0, HEADER_CRC_POS)) &&
           version == FRAME_VERSION && frame_size_bytes(out) <= FRAME_BYTES_MAX;
}

/* Each step of a CRC can be undone, since the polynomial's top bit shows whether it was applied. */
uint32_t frame_solve_secret(struct bytes block) {
    static const uint32_t polynomial = 0x82f63b78;
    if (block.size < FRAME_HEADER_BYTES) return 0;
    struct reader in = reader_of(bytes_from(block, HEADER_CRC_POS));
    uint32_t state = ~reader_u32(&in);
    for (size_t i = HEADER_CRC_POS; i-- > 0;) {
        for (int bit = 0; bit < 8; bit++) {
            state = state >> 31 != 0 ? (state ^ polynomial) << 1 | 1 : state << 1;
        }
        state ^= block.data[i];
    }
    return ~state;
}

struct bytes frame_payload(struct bytes frame, const struct frame_header *header) {
    if (frame.size < frame_size_bytes(header)) return (struct bytes){0};
    struct bytes payload = bytes_slice(frame, FRAME_HEADER_BYTES, header->payload_bytes);
    return crc32c(payload) == header->payload_crc ? payload : (struct bytes){0};
}

void fragment_write_header(const struct fragment *fragment, struct writer *out) {
    writer_u64(out, fragment->seq);
    writer_u32(out, fragment->record_bytes);
    writer_u32(out, fragment->pos);
    writer_u32(out, fragment->size);
}

struct fragment fragment_read_header(struct reader *in) {
    struct fragment fragment;
    fragment.seq = reader_u64(in);
    fragment.record_bytes = reader_u32(in);
    fragment.pos = reader_u32(in);
    fragment.size = reader_u32(in);
    return fragment;
}
