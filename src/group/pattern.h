/* A regular expression that a consumer subscribes with. Clients write RE2's syntax, and PCRE2 does
 * the matching. What only PCRE2 has, such as look-around and back-references, is refused. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { PATTERN_BYTES_MAX = 16 * KIB };

enum pattern_result { PATTERN_MISS, PATTERN_MATCH, PATTERN_TOO_COSTLY };

struct pattern;

/* Fails with ERR_INVALID and the reason. */
MUST_USE bool pattern_new(struct bytes text, struct pattern **out, struct error *err);
void pattern_free(struct pattern *pattern);
static inline void pattern_cleanup(struct pattern **pattern) {
    pattern_free(*pattern);
}

/* Matches the whole name, in bounded work. Costly names also share one allowance, so that many
 * of them together take no more than some tens of milliseconds. */
enum pattern_result pattern_match(struct pattern *pattern, struct bytes name);
