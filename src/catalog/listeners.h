/* Reads the addresses in the broker's settings. Private to settings.c. */
#pragma once

#include "catalog/settings.h"

/* Fills in `listeners`, `has_admin`, `admin`, `is_admin_tls` and `peer_listener` from the texts. */
MUST_USE bool listeners_derive(struct broker_settings *settings, struct error *err);
