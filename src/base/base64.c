#include "base/base64.h"

void base64_encode(struct bytes bytes, struct writer *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t *next = writer_extend(out, (bytes.size + 2) / 3 * 4);
    for (size_t pos = 0; pos < bytes.size; pos += 3) {
        size_t count = MIN(bytes.size - pos, (size_t)3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++) group |= (uint32_t)bytes.data[pos + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++) {
            *next++ = i <= count ? (uint8_t)digits[group >> (18 - 6 * i) & 63] : '=';
        }
    }
}

static int value_of(uint8_t digit) {
    if (digit >= 'A' && digit <= 'Z') return digit - 'A';
    if (digit >= 'a' && digit <= 'z') return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9') return digit - '0' + 52;
    if (digit == '+' || digit == '-') return 62;
    return digit == '/' || digit == '_' ? 63 : -1;
}

bool base64_decode(struct bytes text, struct writer *out) {
    size_t size = text.size;
    if (size % 4 == 0) {
        while (size > 0 && size + 2 > text.size && text.data[size - 1] == '=') size--;
    }
    if (size % 4 == 1) return false;
    uint32_t bits = 0;
    int bit_count = 0;
    for (size_t i = 0; i < size; i++) {
        int value = value_of(text.data[i]);
        if (value < 0) return false;
        bits = (bits & 0xff) << 6 | (uint32_t)value;
        bit_count += 6;
        if (bit_count < 8) continue;
        bit_count -= 8;
        writer_u8(out, (uint8_t)(bits >> bit_count));
    }
    return true;
}
