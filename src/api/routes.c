#include "api/routes.h"

#include "api/api_versions.h"
#include "wire/api_keys.h"

static const struct route routes[] = {
    /* Connecting */
    {API_API_VERSIONS, 0, 5, PERMIT_ANYONE, handle_api_versions},

    /* Records */

    /* Topics, configs and the cluster */

    /* Groups and their offsets */

    /* Transactions */
};

struct routes routes_all(void) {
    return (struct routes){routes, COUNT_OF(routes)};
}
