/* The flags of `varved`. */
#pragma once

#include "catalog/settings.h"

enum command { COMMAND_RUN, COMMAND_HELP, COMMAND_VERSION };

/* For COMMAND_RUN, fills and finishes `settings` from the file, the environment and the flags.
 * `arguments` and `environment` are as `main` gets them. */
MUST_USE bool command_line_read(char *const *arguments, char *const *environment,
                                struct broker_settings *settings, enum command *out,
                                struct error *err);

void command_line_write_help(struct writer *out);
