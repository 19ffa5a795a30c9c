/* Settings of topics and of the broker, with sizes and durations as people type and read them. */
#pragma once

#include "cli/command.h"

#include <jansson.h>

/* Adds each KEY=VALUE that was given for `parameter` to `config`. The value of a key that ends in
 * .ms or .bytes may have a unit. */
MUST_USE bool configs_read(struct invocation *call, const char *parameter, json_t *config,
                           struct error *err);

/* Such as "604800000 (7d)". */
const char *configs_value_text(const char *name, const char *value, struct arena *arena);

/* A table of the items of a Configs reply. */
void configs_print(struct invocation *call, const json_t *items);
