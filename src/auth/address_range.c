#include "auth/address_range.h"

#include <arpa/inet.h>

enum { V4_POS = 12 };

static const uint8_t v4_prefix[V4_POS] = {[10] = 0xff, [11] = 0xff};

static bool parse_bit_count(const char *digits, int most, int *out) {
    size_t size = strlen(digits);
    if (size == 0 || size > 3 || strspn(digits, "0123456789") != size) return false;
    for (*out = 0; *digits != 0; digits++) *out = *out * 10 + (*digits - '0');
    return *out <= most;
}

bool address_range_parse(struct bytes text, struct address_range *out) {
    char copy[INET6_ADDRSTRLEN + sizeof "/128"] = {0};
    *out = (struct address_range){0};
    if (text.size == 0 || text.size >= sizeof copy || memchr(text.data, 0, text.size)) return false;
    memcpy(copy, text.data, text.size);
    char *slash = strchr(copy, '/');
    if (slash != NULL) *slash = 0;

    int most = 32;
    memcpy(out->bytes, v4_prefix, V4_POS);
    if (inet_pton(AF_INET, copy, out->bytes + V4_POS) != 1) {
        most = 128;
        if (inet_pton(AF_INET6, copy, out->bytes) != 1) return false;
    }
    int bit_count = most;
    if (slash != NULL && !parse_bit_count(slash + 1, most, &bit_count)) return false;
    out->bit_count = (uint8_t)(bit_count + 128 - most);
    out->is_v4 = out->bit_count >= 8 * V4_POS && memcmp(out->bytes, v4_prefix, V4_POS) == 0;
    return true;
}

bool address_range_holds(const struct address_range *range, const struct address_range *address) {
    size_t whole = range->bit_count / 8;
    unsigned rest = range->bit_count % 8;
    if (range->is_v4 != address->is_v4 || memcmp(range->bytes, address->bytes, whole) != 0) {
        return false;
    }
    return rest == 0 || (range->bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}
