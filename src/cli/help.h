/* A command's help page, made from its entry in the table. */
#pragma once

#include "base/writer.h"
#include "cli/command.h"

/* One line, without its newline. */
void help_write_usage(struct invocation *call, struct writer *out);

void help_write(struct invocation *call, struct writer *out);
