/* Prints records to standard output, in the form that --json, --format or --key-separator asks. */
#pragma once

#include "cli/command.h"
#include "cli/plain_record.h"

struct printer {
    struct record_template template; /* Without text, it prints JSON. */
    struct writer pending;
    bool has_lost_reader;
};

#define PARAMETER_TEMPLATE                                                                         \
    { "--format", "TEMPLATE", "How to print a record. Default: '%v\\n'." }

/* `out` must be zeroed. Fails with ERR_INVALID. */
MUST_USE bool printer_init(struct invocation *call, struct printer *out, struct error *err);

/* The record waits in `pending` until the next flush. */
void printer_add(struct printer *printer, const struct plain_record *record);

/* A reader that has had enough, such as `head`, is no failure. */
MUST_USE bool printer_flush(struct printer *printer, struct error *err);

static inline void printer_cleanup(struct printer *printer) {
    writer_deinit(&printer->pending);
}
