#include "base/uuid.h"

const char *uuid_format(struct uuid id, struct uuid_text *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const size_t length = sizeof out->text - 1;
    for (size_t i = 0; i < length; i++) {
        size_t byte = i * 6 / 8;
        unsigned pair = (unsigned)id.bytes[byte] << 8;
        if (byte + 1 < sizeof id.bytes) pair |= id.bytes[byte + 1];
        out->text[i] = digits[(pair >> (10 - i * 6 % 8)) & 63];
    }
    out->text[length] = 0;
    return out->text;
}
