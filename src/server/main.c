/* varved: reads the settings, starts the broker and its ports, and stops them on a signal. */
#include "admin/admin.h"
#include "api/broker.h"
#include "api/offset_metrics.h"
#include "clean/cleaner.h"
#include "os/event_loop.h"
#include "os/latch.h"
#include "os/process.h"
#include "os/real_host.h"
#include "os/supervisor.h"
#include "server/command_line.h"
#include "server/first_topics.h"
#include "server/server.h"

#include <event2/event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    OTHER_DESCRIPTOR_COUNT = 64,    /* For the journal, databases, listeners and the admin port. */
    CLUSTER_DESCRIPTOR_COUNT = 384, /* For etcd, the bucket and a hundred brokers. */
    SHARED_DESCRIPTOR_COUNT_MIN = 32,
    BLOB_DESCRIPTOR_COUNT_MAX = 16384,
    QUIET_CHECK_INTERVAL_S = 2,
    QUIET_CPU_US_MAX = 60000, /* In one interval. Idle consumers still poll. */
    STOP_TIMEOUT_S = 60,      /* The supervisors in packaging/ must wait longer. */
};

struct daemon {
    const struct broker_settings *settings;
    int64_t began_us;
    sigset_t signals;
    size_t blob_files_max, connection_count_max;
    struct host host;
    struct server *server;
    struct admin *admin; /* Or NULL. */
    struct broker *broker;
    struct timer stop_deadline;
    char **restart_arguments;
};

/* Splits the descriptors, so that no number of clients can keep the store from opening a file. */
static bool share_descriptors(struct daemon *daemon, size_t limit, struct error *err) {
    size_t fixed = OTHER_DESCRIPTOR_COUNT + CLEANER_FILE_COUNT +
                   (size_t)daemon->settings->io_thread_count +
                   (size_t)daemon->host.executor->loop_count * EVENT_LOOP_DESCRIPTOR_COUNT;
    if (settings_have_cluster(daemon->settings)) fixed += CLUSTER_DESCRIPTOR_COUNT;
    if (limit < fixed + SHARED_DESCRIPTOR_COUNT_MIN) {
        return error_set(err, ERR_LIMIT,
                         "only %zu files may be open, and at least %zu are needed. Raise `ulimit "
                         "-n`, or lower num.network.threads and num.io.threads",
                         limit, fixed + SHARED_DESCRIPTOR_COUNT_MIN);
    }
    size_t shared = limit - fixed;
    daemon->blob_files_max = MIN(shared / 4, (size_t)BLOB_DESCRIPTOR_COUNT_MAX);
    daemon->connection_count_max =
        MIN(shared - daemon->blob_files_max, (size_t)daemon->settings->max_connections);
    return true;
}

static void write_metrics(void *context, struct writer *page) {
    struct daemon *daemon = context;
    metrics_describe(page, "varve_build_info", METRIC_GAUGE, "Always 1. The label is the version.");
    metrics_sample(page, "varve_build_info", METRIC_LABEL("version", VARVE_VERSION), 1);
    process_write_metrics(page);
    logger_write_metrics(page);
    server_write_metrics(daemon->server, page);
    broker_write_metrics(daemon->broker, page);
    offset_metrics_write(broker_services(daemon->broker), page);
}

static void log_ready(const struct daemon *daemon) {
    AUTO(writer) text = {0};
    server_write_addresses(daemon->server, &text);
    if (daemon->admin != NULL) writer_format(&text, ", admin on %s", admin_url(daemon->admin));
    struct bytes addresses = writer_result(&text);
    logger_info("varved %s is ready after %" PRId64 " ms: clients on %.*s, data in %s",
                VARVE_VERSION, (clock_now_us(daemon->host.clock) - daemon->began_us) / 1000,
                (int)addresses.size, (const char *)addresses.data, daemon->settings->data_dir);
}

static void tell_supervisor(const char *state) {
    struct error err;
    if (supervisor_notify(state, &err)) return;
    logger_warn("cannot tell the supervisor %s: %s", state, err.text);
}

/* Meanwhile gives memory back to the system whenever the broker is quiet. */
static int wait_for_stop_signal(struct daemon *daemon) {
    int64_t earlier_cpu_us = 0;
    for (;;) {
        struct timespec interval = {.tv_sec = QUIET_CHECK_INTERVAL_S};
        int number = sigtimedwait(&daemon->signals, NULL, &interval);
        logger_report_dropped();
        if (number == SIGHUP) {
            server_reload(daemon->server);
        } else if (number > 0) {
            return number;
        }
        if (process_cpu_us() - earlier_cpu_us <= QUIET_CPU_US_MAX) process_release_memory();
        earlier_cpu_us = process_cpu_us();
    }
}

static void give_up_stopping(struct task *task) {
    struct daemon *daemon = CONTAINER_OF(task, struct daemon, stop_deadline.task);
    struct error cause;
    error_fill(&cause, ERR_IO, "could not stop in %d s: check %sthe disk of %s", STOP_TIMEOUT_S,
               settings_have_cluster(daemon->settings) ? "etcd, the bucket and " : "",
               daemon->settings->data_dir);
    executor_halt(daemon->host.executor, &cause);
}

/* On a disk that takes no more writes, the store would wait for ever. */
static void set_stop_deadline(void *context) {
    struct daemon *daemon = context;
    daemon->stop_deadline.task = task_on(0, give_up_stopping);
    executor_set_timer(daemon->host.executor, &daemon->stop_deadline,
                       clock_now_us(daemon->host.clock) + (int64_t)STOP_TIMEOUT_S * 1000000);
}

static size_t count_connections(void *context) {
    return server_connection_count(((struct daemon *)context)->server);
}

static int find_port(void *context, size_t listener_index) {
    return server_port(((struct daemon *)context)->server, listener_index);
}

static void serve(struct daemon *daemon) {
    server_start(daemon->server, broker_dispatcher(daemon->broker), daemon->connection_count_max);
    struct admin_sources sources = {
        .dispatcher = broker_dispatcher(daemon->broker),
        .began_us = daemon->began_us,
        .context = daemon,
        .write_metrics = write_metrics,
        .count_connections = count_connections,
        .find_port = find_port,
    };
    if (daemon->admin != NULL) admin_begin_serving(daemon->admin, &sources);
    log_ready(daemon);
    tell_supervisor("READY=1");
    int number = wait_for_stop_signal(daemon);
    logger_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    latch_call(daemon->host.executor, 0, set_stop_deadline, daemon);
    tell_supervisor("STOPPING=1");
    real_host_restart_with(&daemon->host, NULL);
    struct latch latch;
    broker_leave(daemon->broker, latch_init(&latch));
    latch_wait(&latch);
    if (daemon->admin != NULL) admin_end_serving(daemon->admin);
    server_stop(daemon->server,
                broker_is_relieved(daemon->broker) ? daemon->settings->cluster_stop_linger_ms : 0);
}

static void exit_at_once(int number) {
    _exit(EXIT_SUCCESS);
}

/* Joining a cluster may take any time. Until then there is nothing to save, so a signal just ends
 * the process. */
static void start_broker(struct daemon *daemon) {
    sigset_t impatient;
    sigemptyset(&impatient);
    if (settings_have_cluster(daemon->settings)) {
        real_host_restart_with(&daemon->host, daemon->restart_arguments);
        signal(SIGTERM, exit_at_once);
        signal(SIGINT, exit_at_once);
        sigaddset(&impatient, SIGTERM);
        sigaddset(&impatient, SIGINT);
    }
    struct latch latch;
    broker_start(daemon->broker, latch_init(&latch)); /* First, as new threads inherit the mask. */
    CHECK(pthread_sigmask(SIG_UNBLOCK, &impatient, NULL) == 0);
    latch_wait(&latch);
    CHECK(pthread_sigmask(SIG_BLOCK, &impatient, NULL) == 0);
}

static bool run_broker(struct daemon *daemon, struct error *err) {
    size_t listener_count = daemon->settings->listeners.count;
    AUTO_FREE int *ports = mem_alloc_array(listener_count, sizeof *ports);
    for (size_t i = 0; i < listener_count; i++) ports[i] = find_port(daemon, i);
    daemon->broker = broker_new(&(struct broker_options){
        .host = daemon->host,
        .settings = daemon->settings,
        .open_files_max = daemon->blob_files_max,
        .listener_ports = ports,
        .admin_url = daemon->admin == NULL ? NULL : admin_url(daemon->admin),
    });
    start_broker(daemon);
    bool has_started =
        broker_check_started(daemon->broker, err) &&
        first_topics_create(daemon->settings, broker_services(daemon->broker)->topics, err);
    if (has_started) serve(daemon);
    struct latch latch;
    broker_stop(daemon->broker, latch_init(&latch));
    latch_wait(&latch);
    return has_started;
}

static void log_from_libevent(int severity, const char *message) {
    logger_write(severity == EVENT_LOG_ERR ? LOGGER_ERROR : LOGGER_DEBUG, "libevent: %s", message);
}

/* Before any thread starts, since threads inherit the mask. */
static void prepare_process(struct daemon *daemon) {
    sigemptyset(&daemon->signals);
    sigaddset(&daemon->signals, SIGTERM);
    sigaddset(&daemon->signals, SIGINT);
    sigaddset(&daemon->signals, SIGHUP);
    CHECK(pthread_sigmask(SIG_BLOCK, &daemon->signals, NULL) == 0);
    /* The calls that would raise these return errors instead. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    process_tune_allocator();
    event_set_log_callback(log_from_libevent);
}

static bool open_admin(struct daemon *daemon, struct error *err) {
    struct admin_options options = {&daemon->host, daemon->settings, server_tls(daemon->server)};
    return !daemon->settings->has_admin || admin_open(&options, &daemon->admin, err);
}

/* A broker that the cluster has shut out starts afresh, and then waits for etcd without end. */
static char **make_restart_arguments(char **argv) {
    static char patience[] = "--set=cluster.join.timeout.ms=-1";
    size_t count = 0;
    while (argv[count] != NULL) count++;
    char **arguments = mem_alloc_array(count + 2, sizeof(char *));
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(argv[i], patience) != 0) arguments[kept_count++] = argv[i];
    }
    arguments[kept_count] = patience;
    return arguments;
}

/* The ports come first, so that a clash is reported before the data directory is touched. */
static bool run(const struct broker_settings *settings, char **argv, struct error *err) {
    struct daemon daemon = {.settings = settings, .began_us = clock_now_us(real_clock())};
    daemon.restart_arguments = make_restart_arguments(argv);
    prepare_process(&daemon);
    size_t open_files_max = process_raise_open_files_max();
    struct real_host_options options = {.loop_count = settings->network_thread_count,
                                        .worker_count_max = settings->io_thread_count};
    bool has_run = server_open(settings, &daemon.server, err) &&
                   real_host_open(&options, &daemon.host, err) &&
                   share_descriptors(&daemon, open_files_max, err) && open_admin(&daemon, err) &&
                   run_broker(&daemon, err);
    admin_close(daemon.admin);
    real_host_close(&daemon.host);
    broker_free(daemon.broker);
    server_close(daemon.server);
    mem_free(daemon.restart_arguments);
    return has_run;
}

static int print(enum command command) {
    AUTO(writer) out = {0};
    if (command == COMMAND_HELP) {
        command_line_write_help(&out);
    } else {
        writer_format(&out, "varved %s\n", VARVE_VERSION);
    }
    struct bytes text = writer_result(&out);
    bool is_written = fwrite(text.data, 1, text.size, stdout) == text.size && fflush(stdout) == 0;
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    AUTO(broker_settings) settings;
    broker_settings_init(&settings);
    enum command command = COMMAND_RUN;
    struct error err;
    logger_hold();
    bool is_read = command_line_read(argv, environ, &settings, &command, &err) &&
                   first_topics_check(&settings, &err);
    logger_configure(&(struct logger_options){is_read ? settings.log_level : LOGGER_INFO,
                                              settings.log_format,
                                              settings.log_lines_per_minute_max});
    if (!is_read) {
        logger_error("cannot start: %s", err.text);
        return EXIT_USAGE;
    }
    if (command != COMMAND_RUN) return print(command);

    bool has_run = run(&settings, argv, &err);
    logger_report_dropped();
    if (!has_run) {
        logger_set_level(LOGGER_ERROR); /* Even if logging is off. */
        logger_error("cannot start: %s", err.text);
        return EXIT_FAILURE;
    }
    logger_info("stopped");
    return EXIT_SUCCESS;
}
