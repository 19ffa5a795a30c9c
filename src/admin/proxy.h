/* Has the controller of a cluster serve a call for the caller, who has logged in here. */
#pragma once

#include "admin/routes.h"
#include "admin/visit.h"

/* Blocks. The call then has the controller's page and status, or a failure. */
void proxy_send(struct admin_call *call, const struct admin_route *route, const char *path,
                const char *query, struct bytes body);

/* Serves such calls on the port's threads, until the broker stops. */
void proxy_serve(struct visits *visits);
