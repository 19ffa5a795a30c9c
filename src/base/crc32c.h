/* CRC-32C (Castagnoli), by ISA-L, which picks the code for this CPU when it runs. */
#pragma once

#include "base/bytes.h"

/* Continues `crc`, the checksum of the bytes before. That of no bytes is 0. */
uint32_t crc32c_extend(uint32_t crc, struct bytes bytes);

static inline uint32_t crc32c(struct bytes bytes) {
    return crc32c_extend(0, bytes);
}
