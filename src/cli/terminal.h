/* What the command says to people. Results go to standard output. Questions, warnings and errors
 * go to standard error. Every function here escapes what a terminal would act on. */
#pragma once

#include "base/writer.h"
#include "cli/command.h"

#include <jansson.h>

/* Appends `text` as one line. Printable UTF-8 stays. Controls, marks that reorder text and invalid
 * bytes become \n, \x1b or \u202e. */
void terminal_escape(struct bytes text, struct writer *out);

/* The same, as a string in `arena`. Pass users' text through it before terminal_print, which lets
 * line breaks through and stops at a NUL. */
const char *terminal_safe(struct bytes text, struct arena *arena);

/* The columns that escaped text takes. */
size_t terminal_width(const char *text);

/* Each writes one line, or several, and adds the last newline. */
PRINTF_LIKE(1) void terminal_print(const char *format, ...); /* To standard output. */
PRINTF_LIKE(1) void terminal_note(const char *format, ...);  /* To standard error. */
PRINTF_LIKE(1) void terminal_warn(const char *format, ...);  /* The same, after "Warning: ". */

/* Where terminal_print writes from now on. */
void terminal_print_to(FILE *stream);

/* Writes one document to standard output: indented on a terminal, and else on one line. */
void terminal_print_json(const json_t *value);

bool terminal_is_utf8(struct bytes text);

/* Appends a JSON string. Each invalid byte becomes U+FFFD. */
void terminal_quote_json(struct bytes text, struct writer *out);

/* A new JSON string, in which each invalid byte has become U+FFFD. Null gives null. */
json_t *terminal_json_text(struct bytes text);

/* Passes if --yes was given, or if the person at the terminal answers "y" or "yes". Otherwise it
 * sets EXIT_NOT_CONFIRMED and fails. It never reads an answer from a pipe or file. */
MUST_USE bool terminal_confirm(struct invocation *call, const char *question, struct error *err);

/* Reads a line from the controlling terminal without showing it. */
MUST_USE bool terminal_ask_secret(const char *prompt, struct arena *arena, const char **out,
                                  struct error *err);

/* `AUTO_JSON json_t *value` is released at the end of its scope. */
#define AUTO_JSON __attribute__((cleanup(json_decrefp)))
