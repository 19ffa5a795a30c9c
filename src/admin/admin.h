/* The admin port: /ready and /metrics over HTTP. It needs a real host. The functions block, and are
 * for the thread of `main`. A process has at most one. */
#pragma once

#include "catalog/settings.h"
#include "os/host.h"

struct admin;

/* Until admin_begin_serving, both pages answer 503. `host` must outlive it. */
MUST_USE bool admin_open(const struct host *host, struct endpoint endpoint, struct admin **out,
                         struct error *err);
void admin_close(struct admin *admin); /* It must not be serving. */

const char *admin_url(const struct admin *admin);

/* `write_metrics` is called on a worker, one call at a time. */
void admin_begin_serving(struct admin *admin, void (*write_metrics)(void *, struct writer *),
                         void *context);

/* Returns once no call of `write_metrics` is running. The pages answer 503 again. */
void admin_end_serving(struct admin *admin);
