/* The admin port: the JSON API, the console, /metrics and /ready. It needs a real host. The
 * functions block, and are for the thread of `main`. A process has at most one.
 *
 * Requests are served on threads of its own, so that none waits on a loop or takes a worker from
 * the store. They start when first needed. */
#pragma once

#include "api/dispatcher.h"
#include "catalog/settings.h"
#include "os/host.h"

struct admin;
struct tls_context;

/* All outlive it. */
struct admin_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct tls_context *tls; /* NULL if there is no certificate. */
};

/* Until admin_begin_serving, every route answers 503. */
MUST_USE bool admin_open(const struct admin_options *options, struct admin **out,
                         struct error *err);
void admin_close(struct admin *admin); /* It must not be serving. */

const char *admin_url(const struct admin *admin);

/* The running broker. The functions are called from any thread, and may block. */
struct admin_sources {
    struct dispatcher *dispatcher;
    int64_t began_us;
    void *context;
    void (*write_metrics)(void *context, struct writer *page); /* One call at a time. */
    size_t (*count_connections)(void *context);
    int (*find_port)(void *context, size_t listener_index); /* The one that is bound. */
};

void admin_begin_serving(struct admin *admin, const struct admin_sources *sources);

/* Returns once every request has its answer. New ones get 503 again. */
void admin_end_serving(struct admin *admin);
