/* What the generated printers.c defines and calls. Text and bytes are printed in hex. */
#pragma once

#include "base/uuid.h"
#include "wire/message.h"

#include <stdio.h>

struct printer {
    const struct message_type *type;
    void (*print)(FILE *out, const void *message);
};

extern const struct printer printers[];
extern const size_t printer_count;

void print_bool(FILE *out, bool value);
void print_int64(FILE *out, int64_t value);
void print_float64(FILE *out, double value);
void print_uuid(FILE *out, struct uuid value);
void print_bytes(FILE *out, struct bytes value);

#define print_int8 print_int64
#define print_int16 print_int64
#define print_int32 print_int64
#define print_string print_bytes
#define print_records print_bytes
