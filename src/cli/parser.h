/* Matches the words of a command line to the table of commands, one word at a time. Flags may come
 * before, between or after operands, and "--" ends them. Everything fails with ERR_INVALID. */
#pragma once

#include "cli/command.h"

struct parser {
    struct invocation *call;         /* Its path starts with the root. */
    const struct parameter *pending; /* The flag that the next word belongs to. */
    bool is_past_flags;
};

MUST_USE bool parser_take(struct parser *parser, const char *word, struct error *err);

/* Checks that nothing is missing. */
MUST_USE bool parser_finish(const struct parser *parser, struct error *err);

/* The operand that the next word would be, or NULL. */
const struct parameter *parser_next_operand(const struct parser *parser);
