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

static inline const struct command *invocation_command(const struct invocation *call) {
    return call->path[call->depth - 1];
}

/* Such as "varve topic list". */
const char *invocation_title(struct invocation *call);

static inline bool parameter_is_flag(const struct parameter *parameter) {
    return parameter->name[0] == '-';
}

// NOLINTBEGIN(bugprone-macro-parentheses): declarations.
#define COMMAND_EACH_PARAMETER(each, owner)                                                        \
    for (const struct parameter *each = (owner)->parameters; each != NULL && each->name != NULL;   \
         each++)
#define COMMAND_EACH_CHILD(each, owner)                                                            \
    for (const struct command *const *each = (owner)->children; each != NULL && *each != NULL;     \
         each++)
// NOLINTEND(bugprone-macro-parentheses)
