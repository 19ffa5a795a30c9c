/* Checks the settings of TLS and logins against the listeners. Private to settings.c. */
#pragma once

#include "catalog/settings.h"

/* Needs the listeners' protocols. Derives `has_sasl` and `needs_login`. */
MUST_USE bool security_settings_finish(struct broker_settings *settings, struct error *err);
