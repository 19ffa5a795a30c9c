/* Tells a supervisor, such as systemd, how far the process is. This is the protocol of
 * sd_notify(3): one datagram to the socket that NOTIFY_SOCKET names. */
#pragma once

#include "base/error.h"

/* `state` is such as "READY=1". Without a supervisor it does nothing, and succeeds. It blocks for
 * at most a few seconds. */
MUST_USE bool supervisor_notify(const char *state, struct error *err);
