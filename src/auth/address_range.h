/* An IP address or a CIDR range, as an ACL's host names it. */
#pragma once

#include "base/bytes.h"

struct address_range {
    uint8_t bytes[16]; /* IPv4 is mapped into IPv6. */
    uint8_t bit_count; /* That must match. */
    bool is_v4;
};

/* Reads "10.1.2.3", "10.0.0.0/8" or their IPv6 forms. */
MUST_USE bool address_range_parse(struct bytes text, struct address_range *out);

/* A range holds only addresses of its own family. */
bool address_range_holds(const struct address_range *range, const struct address_range *address);
