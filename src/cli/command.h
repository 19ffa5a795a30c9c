/* The table of commands. Parsing, help, hints for typos and shell completion all come from it.
 *
 *     static const struct parameter parameters[] = {
 *         {"DIR", .help = "The data directory.", .completes = COMPLETE_DIRECTORY},
 *         {"--blob", "ID", "Check only this blob.", .type = VALUE_NUMBER},
 *         {0},
 *     };
 *     static const struct command verify = {
 *         "verify", "Check every checksum", .parameters = parameters, .run = run_verify,
 *         .examples = "# Check a stopped broker\n" "varve data verify ./varve-data\n"};
 *     const struct command data_command = {"data", "...", .children = COMMANDS(&verify)};
 *
 * Values are checked against their types before `run` is called. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/error.h"

/* A failed command exits with the status of its error's code, unless it has set one. */
enum exit_status {
    EXIT_DONE,
    EXIT_ANSWER_IS_NO,  /* It ran, but found damage, or no value for a key. ERR_DAMAGED. */
    EXIT_BAD_INPUT,     /* ERR_INVALID, ERR_LIMIT. */
    EXIT_UNREACHABLE,   /* ERR_UNAVAILABLE, ERR_STOPPING. */
    EXIT_NOT_FOUND,     /* ERR_NOT_FOUND. */
    EXIT_DENIED,        /* ERR_DENIED. */
    EXIT_CONFLICT,      /* ERR_EXISTS, ERR_CONFLICT, ERR_BUSY. */
    EXIT_NOT_CONFIRMED, /* The question got no "yes". */
    EXIT_FAILED,        /* Anything else. */
    EXIT_INTERRUPTED = 130,
};

enum value_type {
    VALUE_TEXT,
    VALUE_NUMBER,   /* Whole, from `least` to `most`. A `most` of 0 means no limit. */
    VALUE_SIZE,     /* Bytes, such as 10GiB. Bounded as a number is. */
    VALUE_DURATION, /* Milliseconds, such as 7d. Bounded as a number is. */
    VALUE_TIME,     /* Milliseconds since the epoch. See time_parse. */
    VALUE_CHOICE,   /* The index of one of `choices`. */
};

enum completion {
    COMPLETE_NOTHING,
    COMPLETE_FILE,
    COMPLETE_DIRECTORY,
    COMPLETE_TOPIC,
    COMPLETE_GROUP,
    COMPLETE_TRANSACTION,
    COMPLETE_SNAPSHOT,
    COMPLETE_USER,
};

/* A flag if its name starts with "--", and otherwise an operand, such as "TOPIC". */
struct parameter {
    const char *name;
    const char *value_name; /* NULL for an operand, and for a flag that takes no value. */
    const char *help;
    char letter; /* A flag's short form. */
    enum value_type type;
    int64_t least, most;
    const char *const *choices; /* Ends with NULL. */
    enum completion completes;
    bool is_required; /* For a flag. */
    bool is_optional; /* For an operand. */
    bool is_binary;   /* Need not be UTF-8. Nor need the names of files, groups and transactions. */
    bool is_repeated; /* Of operands, only the last may be. */
};

#define PARAMETER_YES                                                                              \
    { "--yes", NULL, "Do not ask first.", 'y' }
#define PARAMETER_DRY_RUN                                                                          \
    { "--dry-run", NULL, "Show what would change, and change nothing." }

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define COMMANDS(...) ((const struct command *const[]){__VA_ARGS__, NULL})

struct invocation;

/* It has either `run` or `children`. */
struct command {
    const char *name;
    const char *summary;  /* One line, with no full stop. */
    const char *details;  /* Paragraphs, each on one line: help wraps them. May be NULL. */
    const char *examples; /* Whole lines. Those that start with "#" explain the next. */
    const struct parameter *parameters;    /* Ends with {0}. Children inherit them. May be NULL. */
    const struct command *const *children; /* Ends with NULL. */
    /* main prints the error of a failure, unless its text is empty. */
    bool (*run)(struct invocation *call, struct error *err);
};

struct argument {
    const struct parameter *parameter;
    const char *text; /* As typed, or a choice as listed. "" for a flag without a value. */
    int64_t number;   /* For every type but VALUE_TEXT. */
};

enum { COMMAND_DEPTH_MAX = 4 };

/* One run of a command. */
struct invocation {
    const struct command *path[COMMAND_DEPTH_MAX]; /* From the root to the command. */
    size_t depth;
    ARRAY(struct argument) arguments; /* In the order typed. */
    bool is_json;                     /* Standard output must then hold nothing but JSON. */
    int64_t wall_ms;                  /* When it began. Relative times count from here. */
    enum exit_status status;          /* A command may set it, whether or not it fails. */
    struct client *client;            /* Of the admin API. NULL until the first request. */
    struct arena arena;               /* Lives until the command has ended. */
};

static inline const struct command *invocation_command(const struct invocation *call) {
    return call->path[call->depth - 1];
}

/* Such as "varve topic list". */
const char *invocation_title(struct invocation *call);

static inline bool parameter_is_flag(const struct parameter *parameter) {
    return parameter->name[0] == '-';
}

/* A flag that takes no value. */
static inline bool parameter_is_switch(const struct parameter *parameter) {
    return parameter_is_flag(parameter) && parameter->value_name == NULL;
}

// NOLINTBEGIN(bugprone-macro-parentheses): declarations.
#define COMMAND_EACH_PARAMETER(each, owner)                                                        \
    for (const struct parameter *each = (owner)->parameters; each != NULL && each->name != NULL;   \
         each++)
#define COMMAND_EACH_CHILD(each, owner)                                                            \
    for (const struct command *const *each = (owner)->children; each != NULL && *each != NULL;     \
         each++)
// NOLINTEND(bugprone-macro-parentheses)

/* `name` is a parameter's: "--blob" or "DIR". One that the command lacks counts as not given. */
bool invocation_has(const struct invocation *call, const char *name);
const char *invocation_text(const struct invocation *call, const char *name); /* Or NULL. */
int64_t invocation_number(const struct invocation *call, const char *name, int64_t otherwise);

/* The next argument of that name after `previous`, the first if that is NULL, or NULL. */
const struct argument *invocation_next(const struct invocation *call, const char *name,
                                       const struct argument *previous);

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration.
#define INVOCATION_EACH(each, call, name)                                                          \
    for (const struct argument *each = invocation_next(call, name, NULL); each != NULL;            \
         each = invocation_next(call, name, each))
// NOLINTEND(bugprone-macro-parentheses)

/* `names` is made with CHOICES. They fail with ERR_INVALID. */
MUST_USE bool invocation_at_most_one(const struct invocation *call, const char *const *names,
                                     struct error *err);
MUST_USE bool invocation_exactly_one(const struct invocation *call, const char *const *names,
                                     struct error *err);

enum exit_status exit_status_of(enum error_code code);
