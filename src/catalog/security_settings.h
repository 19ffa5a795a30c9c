/* Checks the settings of TLS and logins against the listeners. Private to listeners.c. */
#pragma once

#include "catalog/settings.h"

/* An empty text stands for none, so that a variable can undo a line of the file. */
void security_settings_drop_empty(struct broker_settings *settings);

/* Needs the listeners' protocols. Derives `has_sasl` and `needs_login`. */
MUST_USE bool security_settings_finish(struct broker_settings *settings, struct error *err);
