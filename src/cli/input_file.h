/* Reads a file or standard input, by lines or whole. Lines come out the same whether the file has
 * CRLF, a byte order mark or no last newline. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

struct input_file {
    const char *name; /* For messages. NULL until it is open. */
    int descriptor;
    size_t piece_bytes_max;
    int64_t size;        /* Of a regular file, and else -1. */
    int64_t taken_bytes; /* So far. */
    int64_t line_number; /* Of the last line taken. */
    bool has_ended;      /* Nothing is left to take. */
    struct writer buffer;
    size_t start_pos, searched_pos;
    bool is_read; /* All of it is in the buffer, or has been. */
};

/* "-" is standard input. A line, or the whole, past `piece_bytes_max` fails with ERR_LIMIT. */
MUST_USE bool input_file_open(const char *path, size_t piece_bytes_max, struct input_file *out,
                              struct error *err);

/* `*out` lasts until the next call. It is null if there is nothing yet, after a short wait at most:
 * call again until `has_ended`. */
MUST_USE bool input_file_take_line(struct input_file *input, struct bytes *out, struct error *err);
MUST_USE bool input_file_take_whole(struct input_file *input, struct bytes *out, struct error *err);

void input_file_cleanup(struct input_file *input);
