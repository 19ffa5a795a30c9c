#include "base/bytes.h"

#include "base/mem.h"

#include <stdio.h>

int bytes_compare(struct bytes a, struct bytes b) {
    size_t shared = MIN(a.size, b.size);
    int order = shared == 0 ? 0 : memcmp(a.data, b.data, shared);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

struct bytes bytes_copy(struct bytes bytes) {
    if (bytes_is_null(bytes)) return bytes;
    uint8_t *data = mem_alloc_raw(bytes.size + 1);
    mem_copy(data, bytes.data, bytes.size);
    data[bytes.size] = 0;
    return bytes_at(data, bytes.size);
}

void bytes_free(struct bytes *bytes) {
    mem_free(bytes->data);
    *bytes = (struct bytes){0};
}

bool bytes_assign(struct bytes *owned, struct bytes value) {
    if (bytes_is_null(*owned) == bytes_is_null(value) && bytes_equal(*owned, value)) return false;
    struct bytes copy = bytes_copy(value);
    bytes_free(owned);
    *owned = copy;
    return true;
}

const char *bytes_quote(struct bytes bytes, struct quoted *out) {
    const size_t used_max = sizeof out->text - sizeof "\\x00\"...";
    size_t used = 0;
    size_t done = 0;
    out->text[used++] = '"';
    for (; done < bytes.size && used <= used_max; done++) {
        uint8_t byte = bytes.data[done];
        if (byte < ' ' || byte > '~') {
            used += (size_t)snprintf(out->text + used, sizeof "\\x00", "\\x%02x", byte);
            continue;
        }
        if (byte == '"' || byte == '\\') out->text[used++] = '\\';
        out->text[used++] = (char)byte;
    }
    (void)snprintf(out->text + used, sizeof out->text - used, done < bytes.size ? "\"..." : "\"");
    return out->text;
}
