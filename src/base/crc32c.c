#include "base/crc32c.h"

#include <isa-l/crc.h>

uint32_t crc32c_extend(uint32_t crc, struct bytes bytes) {
    while (bytes.size > 0) {
        size_t size = MIN(bytes.size, (size_t)GIB); /* ISA-L takes an int. */
        crc = ~crc32_iscsi((unsigned char *)bytes.data, (int)size, ~crc);
        bytes = bytes_from(bytes, size);
    }
    return crc;
}
