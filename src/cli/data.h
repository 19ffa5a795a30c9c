/* `varve data`: the commands that work on a stopped broker's directory, and not through its API. */
#pragma once

#include "cli/command.h"

extern const struct command data_command;
