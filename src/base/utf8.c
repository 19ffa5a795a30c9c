#include "base/utf8.h"

static bool is_printable(uint32_t code) {
    if (code < ' ' || (code >= 0x7f && code <= 0x9f)) return false;
    if ((code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069)) return false;
    return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

size_t utf8_printable_bytes(struct bytes text) {
    static const uint32_t least_codes[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text.size == 0) return 0;
    uint8_t first = text.data[0];
    if (first < 0x80) return is_printable(first);
    if (first < 0xc0 || first >= 0xf8) return 0;
    size_t size = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (size > text.size) return 0;
    uint32_t code = first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text.data[i] & 0x3f);
    }
    return code >= least_codes[size] && is_printable(code) ? size : 0;
}
