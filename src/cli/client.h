/* Requests to the broker's admin API. A reply belongs to the invocation, and lives as long. A
 * refusal fails with the broker's own message, under the nearest error code. */
#pragma once

#include "cli/access.h"

#include <jansson.h>

/* `path` starts with "/v1", and may have a query. `body` may be NULL. */
MUST_USE bool client_send(struct invocation *call, const char *method, const char *path,
                          const json_t *body, json_t **out, struct error *err);

MUST_USE bool client_get(struct invocation *call, const char *path, json_t **out,
                         struct error *err);

/* The items of all pages, as one array. */
MUST_USE bool client_list(struct invocation *call, const char *path, json_t **out,
                          struct error *err);

/* Such as "/v1/groups/a%20b/seek", from "groups", the operand "GROUP" and "/seek". */
const char *client_path(struct invocation *call, const char *collection, const char *operand,
                        const char *rest);
const char *client_path_of(struct invocation *call, const char *collection, const char *name,
                           const char *rest);

/* `path` with one more query parameter, unless `value` is NULL. */
const char *client_query(struct invocation *call, const char *path, const char *name,
                         const char *value);

/* Takes `value`, which then lives as long as a reply. */
json_t *client_keep(struct invocation *call, json_t *value);

/* Lets go of the newest reply, so that a command which polls does not grow. */
void client_release_last(struct invocation *call);

/* The address and login in use. It asks for a missing password only once. */
MUST_USE bool client_access(struct invocation *call, const struct access **out, struct error *err);

/* For completion: later requests ask nothing, say nothing, and give up soon. */
void client_hurry(struct invocation *call);

void client_close(struct invocation *call);
