#include "group/pattern.h"

#include "base/mem.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    CHEAP_STEPS = 1000, /* Enough for nearly every pattern and name. */
    FIRST_RETRY_STEPS = 4000,
    ALLOWANCE_STEPS = 4000000,
    HEAP_KIB_MAX = 4096,
};

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    uint32_t steps_left;
};

static bool has_at(struct bytes text, size_t pos, const char *word) {
    size_t size = strlen(word);
    return size <= text.size - pos && memcmp(text.data + pos, word, size) == 0;
}

/* After "(?", RE2 allows only flags, a plain group and a named group. */
static bool is_foreign_group(struct bytes text, size_t pos) {
    if (has_at(text, pos, "(*")) return true;
    if (!has_at(text, pos, "(?") || has_at(text, pos, "(?P<")) return false;
    if (has_at(text, pos, "(?<")) return has_at(text, pos, "(?<=") || has_at(text, pos, "(?<!");
    for (pos += 2; pos < text.size && text.data[pos] != ':' && text.data[pos] != ')'; pos++) {
        if (strchr("imsU-", text.data[pos]) == NULL) return true;
    }
    return false;
}

static bool has_foreign_group(struct bytes text) {
    bool is_in_class = false;
    for (size_t pos = 0; pos < text.size; pos++) {
        if (has_at(text, pos, "\\Q")) {
            while (pos < text.size && !has_at(text, pos, "\\E")) pos++;
        } else if (text.data[pos] == '\\') {
            pos++;
        } else if (text.data[pos] == '[' || text.data[pos] == ']') {
            is_in_class = text.data[pos] == '[';
        } else if (!is_in_class && is_foreign_group(text, pos)) {
            return true;
        }
    }
    return false;
}

bool pattern_new(struct bytes text, struct pattern **out, struct error *err) {
    if (text.size > PATTERN_BYTES_MAX) {
        return error_set(err, ERR_INVALID, "it is longer than %d bytes", PATTERN_BYTES_MAX);
    }
    if (has_foreign_group(text)) {
        return error_set(err, ERR_INVALID, "it has a kind of group that RE2 lacks");
    }
    int failure = 0;
    size_t pos = 0;
    AUTO(pattern) *pattern = MEM_NEW(struct pattern);
    pattern->code = pcre2_compile(
        text.data, text.size, PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_UTF, &failure, &pos, NULL);
    if (pattern->code == NULL) {
        PCRE2_UCHAR reason[160] = {0};
        pcre2_get_error_message(failure, reason, sizeof reason);
        return error_set(err, ERR_INVALID, "%s at byte %zu", (const char *)reason, pos);
    }
    uint32_t reference_count = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_BACKREFMAX, &reference_count);
    if (reference_count > 0) return error_set(err, ERR_INVALID, "RE2 has no back-references");
    pattern->match = pcre2_match_data_create(1, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    CHECK(pattern->match != NULL && pattern->limits != NULL);
    pcre2_set_heap_limit(pattern->limits, HEAP_KIB_MAX);
    pattern->steps_left = ALLOWANCE_STEPS;
    *out = TAKE(pattern);
    return true;
}

void pattern_free(struct pattern *pattern) {
    if (pattern == NULL) return;
    pcre2_match_context_free(pattern->limits);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    mem_free(pattern);
}

static int match_within(struct pattern *pattern, struct bytes name, uint32_t steps) {
    pcre2_set_match_limit(pattern->limits, steps);
    return pcre2_match(pattern->code, name.data, name.size, 0, 0, pattern->match, pattern->limits);
}

/* PCRE2 does not tell how many steps a match took, so the allowance is spent in growing bids. */
enum pattern_result pattern_match(struct pattern *pattern, struct bytes name) {
    int result = match_within(pattern, name, CHEAP_STEPS);
    for (uint32_t bid = FIRST_RETRY_STEPS;
         result == PCRE2_ERROR_MATCHLIMIT && bid <= pattern->steps_left; bid *= 4) {
        pattern->steps_left -= bid;
        result = match_within(pattern, name, bid);
    }
    if (result >= 0) return PATTERN_MATCH;
    return result == PCRE2_ERROR_NOMATCH ? PATTERN_MISS : PATTERN_TOO_COSTLY;
}
