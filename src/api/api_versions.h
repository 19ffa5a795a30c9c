/* ApiVersions: what the table of routes serves, and the cluster's features. */
#pragma once

#include "api/request.h"
#include "api/services.h"

/* The request has no body if its version is not served. */
void handle_api_versions(const struct services *services, struct request *request);
