/* The way of one HTTP request: screened and logged in on ADMIN_LOOP, served on a thread, and
 * answered on the loop again. Only that loop may call. */
#pragma once

#include "admin/port.h"
#include "admin/screen.h"
#include "os/worker_pool.h"

/* What all requests share. */
struct visits {
    const struct host *host;
    struct admin_port *port;
    struct screen screen;
    struct admin_sources sources;
    struct worker_pool *threads;
    struct worker_pool *metrics_thread; /* So that slow calls do not blind the monitoring. */
    atomic_bool is_shut;                /* The broker is starting or stopping. */
    struct list open;
    struct task *ended;
};

/* For admin_port_options. The context is a `struct visits`. */
void visit_begin(void *context, struct evhttp_request *request);

/* Shuts it, and posts `ended` once no request is open. */
void visits_end(struct visits *visits, struct task *ended);
