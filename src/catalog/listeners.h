/* Reads the addresses in the broker's settings. Private to settings.c. */
#pragma once

#include "catalog/settings.h"

/* Fills in `listeners`, `has_admin` and `admin` from their texts, and what follows from their
 * protocols. */
MUST_USE bool listeners_derive(struct broker_settings *settings, struct error *err);
