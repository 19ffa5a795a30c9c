#include "admin/admin.h"

#include "admin/proxy.h"
#include "admin/visit.h"
#include "base/logger.h"
#include "clean/lookup.h"
#include "history/history.h"
#include "os/latch.h"
#include "tier/requests.h"

#include <unistd.h>

enum {
    THREAD_COUNT_MAX = 8,
    STALL_COUNT_MAX = 3, /* As on the Kafka listeners. */
};

struct admin {
    struct admin_options options;
    char *url;
    struct listening_sockets sockets;
    struct visits visits; /* ADMIN_LOOP's. */
    struct latch ended;
};

static bool is_loopback(const struct listening_sockets *sockets) {
    ARRAY_EACH(fd, sockets) {
        struct socket_address address;
        socket_local_address(*fd, &address);
        if (strncmp(address.host, "127.", 4) != 0 && strcmp(address.host, "::1") != 0) return false;
    }
    return true;
}

static bool open_sockets(const struct broker_settings *settings, struct listening_sockets *sockets,
                         struct error *err) {
    struct error cause;
    if (!listening_sockets_open(settings->admin.host, settings->admin.port, sockets, &cause)) {
        return error_set(err, cause.code,
                         "%s. Choose another with --admin HOST:PORT, or none with --admin off",
                         cause.text);
    }
    if (is_loopback(sockets)) return true;
    if (settings->needs_login && !settings->is_admin_tls) {
        logger_warn("logins cross the network in the clear on the admin port. Put https:// before "
                    "its address");
    }
    if (settings->needs_login || settings->is_admin_open_to_all) return true;
    listening_sockets_close(sockets);
    return error_set(err, ERR_INVALID,
                     "the admin port %s is not on loopback and no listener needs a login, so "
                     "whoever reaches it could read and delete all data. Turn on logins, keep it "
                     "on 127.0.0.1, or set admin.allow.anonymous=true",
                     SOCKET_TEXT(settings->admin.host, settings->admin.port));
}

static void open_port(void *context) {
    struct admin *admin = context;
    const struct broker_settings *settings = admin->options.settings;
    /* A certificate is never required here, so that probes and passwords work without one. */
    bool takes_certificates = settings->tls_client_auth != TLS_CLIENT_AUTH_NONE;
    admin->visits.port = admin_port_open(&(struct admin_port_options){
        .host = admin->options.host,
        .sockets = &admin->sockets,
        .tls = settings->is_admin_tls ? admin->options.tls : NULL,
        .client_auth = takes_certificates ? TLS_CLIENT_AUTH_REQUESTED : TLS_CLIENT_AUTH_NONE,
        .timeout_ms = (int64_t)settings->socket_stall_timeout_ms * STALL_COUNT_MAX,
        .on_request = visit_begin,
        .context = &admin->visits,
    });
}

bool admin_open(const struct admin_options *options, struct admin **out, struct error *err) {
    const struct broker_settings *settings = options->settings;
    CHECK(!settings->is_admin_tls || options->tls != NULL);
    struct listening_sockets sockets;
    if (settings->is_admin_tls && !admin_port_load_tls(err)) return false;
    if (!open_sockets(settings, &sockets, err)) return false;

    struct admin *admin = MEM_NEW(struct admin);
    admin->options = *options;
    admin->sockets = sockets;
    const char *name = settings->admin.host[0] == 0 ? "localhost" : settings->admin.host;
    admin->url = mem_format("%s://%s", settings->is_admin_tls ? "https" : "http",
                            SOCKET_TEXT(name, sockets.port));
    struct visits *visits = &admin->visits;
    visits->host = options->host;
    visits->screen = (struct screen){settings, is_loopback(&sockets)};
    gethostname(visits->screen.machine_name, sizeof visits->screen.machine_name - 1);
    visits->threads = worker_pool_new(THREAD_COUNT_MAX);
    visits->metrics_thread = worker_pool_new(1);
    visits->is_shut = true;
    latch_call(options->host->executor, ADMIN_LOOP, open_port, admin);
    *out = admin;
    return true;
}

static void close_port(void *context) {
    struct admin *admin = context;
    CHECK(admin->visits.is_shut && admin->visits.open.count == 0);
    admin_port_close(admin->visits.port);
}

static void close_threads(struct worker_pool *threads) {
    worker_pool_stop(threads);
    worker_pool_free(threads);
}

void admin_close(struct admin *admin) {
    if (admin == NULL) return;
    latch_call(admin->options.host->executor, ADMIN_LOOP, close_port, admin);
    close_threads(admin->visits.threads);
    close_threads(admin->visits.metrics_thread);
    listening_sockets_close(&admin->sockets);
    mem_free(admin->url);
    mem_free(admin);
}

const char *admin_url(const struct admin *admin) {
    return admin->url;
}

static void begin_serving(void *context) {
    ((struct admin *)context)->visits.is_shut = false;
}

void admin_begin_serving(struct admin *admin, const struct admin_sources *sources) {
    admin->visits.sources = *sources;
    latch_call(admin->options.host->executor, ADMIN_LOOP, begin_serving, admin);
    proxy_serve(&admin->visits);
}

static void end_serving(void *context) {
    struct admin *admin = context;
    visits_end(&admin->visits, &admin->ended.task);
    /* A call may be reading from a bucket that hangs. */
    struct tier *tier = admin->visits.sources.dispatcher->services->tier;
    if (tier != NULL && admin->visits.open.count > 0) tier_dismiss_reads(tier);
}

void admin_end_serving(struct admin *admin) {
    latch_init(&admin->ended);
    latch_call(admin->options.host->executor, ADMIN_LOOP, end_serving, admin);
    /* A purge, a rewind, a look-up or a restore point could hold up the stop for minutes. */
    const struct services *services = admin->visits.sources.dispatcher->services;
    history_interrupt(services->history);
    lookups_interrupt(services->lookups);
    if (services->tier != NULL) tier_dismiss_requests(services->tier);
    latch_wait(&admin->ended);
}
