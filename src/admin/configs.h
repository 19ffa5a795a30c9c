/* A topic's configuration, as the body of a request gives it. */
#pragma once

#include "admin/call.h"

/* Reads the body's `config`, and checks each key and value by itself, so that a failure names
 * it. */
struct config_edits admin_read_config(struct admin_call *call);
