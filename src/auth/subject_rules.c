#include "auth/subject_rules.h"

#include "base/bytes.h"
#include "base/mem.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

struct rule {
    pcre2_code *pattern;
    struct bytes replacement;
    char letter_case; /* 'L', 'U' or 0. */
};

static void rule_cleanup(struct rule *rule) {
    pcre2_code_free(rule->pattern);
}

static bool skip(const char **text, const char *word) {
    if (strncmp(*text, word, strlen(word)) != 0) return false;
    *text += strlen(word);
    return true;
}

/* Takes the text up to a slash that no backslash escapes. */
static bool take_part(const char **text, struct bytes *out) {
    const char *end = *text;
    while (*end != '\0' && *end != '/') end += end[0] == '\\' && end[1] != '\0' ? 2 : 1;
    if (*end != '/') return false;
    *out = bytes_at(*text, (size_t)(end - *text));
    *text = end + 1;
    return true;
}

/* Moves `text` past one rule and its comma. */
static bool parse_rule(const char **text, struct rule *out, struct error *err) {
    struct bytes start = bytes_at(*text, strlen(*text));
    struct bytes pattern = BYTES_LITERAL("(?s).+");
    out->replacement = BYTES_LITERAL("$0");
    *text += strspn(*text, " \t");
    bool is_good = skip(text, "DEFAULT") || (skip(text, "RULE:") && take_part(text, &pattern) &&
                                             take_part(text, &out->replacement));
    if (is_good && (**text == 'L' || **text == 'U')) out->letter_case = *(*text)++;
    *text += strspn(*text, " \t");
    if (!is_good || (**text != '\0' && !skip(text, ","))) {
        return error_set(err, ERR_INVALID, "%s is neither DEFAULT nor RULE:PATTERN/REPLACEMENT/",
                         QUOTED(start));
    }
    int code = 0;
    size_t pos = 0;
    out->pattern = pcre2_compile(pattern.data, pattern.size,
                                 PCRE2_UTF | PCRE2_ANCHORED | PCRE2_ENDANCHORED, &code, &pos, NULL);
    if (out->pattern != NULL) return true;
    uint8_t reason[128] = "";
    pcre2_get_error_message(code, reason, sizeof reason);
    return error_set(err, ERR_INVALID, "the pattern %s is wrong: %s", QUOTED(pattern),
                     (const char *)reason);
}

bool subject_rules_check(const char *rules, struct error *err) {
    do {
        AUTO(rule) rule = {0};
        if (!parse_rule(&rules, &rule, err)) return false;
    } while (*rules != '\0');
    return true;
}

bool principal_of_subject(const char *rules, const char *subject, char **out, struct error *err) {
    while (*rules != '\0') {
        AUTO(rule) rule = {0};
        if (!parse_rule(&rules, &rule, err)) return false;
        uint8_t name[PRINCIPAL_NAME_BYTES_MAX + 1];
        size_t size = sizeof name;
        int count =
            pcre2_substitute(rule.pattern, (const uint8_t *)subject, strlen(subject), 0,
                             PCRE2_SUBSTITUTE_EXTENDED | PCRE2_SUBSTITUTE_UNSET_EMPTY, NULL, NULL,
                             rule.replacement.data, rule.replacement.size, name, &size);
        if (count == 0) continue;
        if (count < 0 || size == 0) break;
        for (size_t i = 0; i < size && rule.letter_case != 0; i++) {
            name[i] = (uint8_t)(rule.letter_case == 'L' ? tolower(name[i]) : toupper(name[i]));
        }
        *out = mem_format(PRINCIPAL_PREFIX "%s", (const char *)name);
        return true;
    }
    return error_set(err, ERR_DENIED,
                     "ssl.principal.mapping.rules give no name of 1 to %d bytes for its "
                     "certificate's subject %s",
                     PRINCIPAL_NAME_BYTES_MAX, QUOTED(bytes_of(subject)));
}
