#include "cli/kafka.h"

#include "base/nearest_name.h"
#include "cli/client.h"
#include "cli/field.h"
#include "cli/progress.h"
#include "cli/terminal.h"

#include <syslog.h>
#include <time.h>

enum { DEFAULT_TIMEOUT_MS = 60 * 1000, FIRST_WAIT_MS = 200, CREATION_WAIT_MS = 50 };

void kafka_set(struct kafka *kafka, const char *name, const char *value) {
    char text[256];
    if (value == NULL || kafka->failure.code != ERR_NONE) return;
    if (rd_kafka_conf_set(kafka->config, name, value, text, sizeof text) != RD_KAFKA_CONF_OK) {
        error_fill(&kafka->failure, ERR_INVALID, "%s", text);
    }
}

bool kafka_check(const struct kafka *kafka, struct error *err) {
    if (kafka->failure.code == ERR_NONE) return true;
    *err = kafka->failure;
    return false;
}

bool kafka_check_partition(const struct kafka *kafka, int64_t partition, struct error *err) {
    return partition < kafka->partition_count ||
           error_set(err, ERR_NOT_FOUND, "topic %s has no partition %" PRId64 ": its last is %d",
                     kafka->topic_name, partition, kafka->partition_count - 1);
}

bool kafka_fail(const struct kafka *kafka, rd_kafka_resp_err_t code, struct error *err) {
    const char *topic = QUOTED(bytes_of(kafka->topic_name));
    const char *cause =
        kafka->last_complaint[0] != '\0' ? kafka->last_complaint : "no answer in time";
    switch (code) {
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__MSG_TIMED_OUT:
        return error_set(
            err, ERR_UNAVAILABLE,
            "cannot reach the broker at %s: %s.\nIf it is running, check its "
            "advertised.listeners, or choose another address with --listener or --brokers.",
            kafka->address, cause);
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return error_set(err, ERR_NOT_FOUND, "there is no topic %s", topic);
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return error_set(err, ERR_INVALID, "%s is not a topic that clients can use", topic);
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return error_set(err, ERR_DENIED, "no ACL allows this on topic %s", topic);
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        return error_set(err, ERR_DENIED, "no ACL allows reading as that group");
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return error_set(err, ERR_LIMIT, "it is larger than the topic's max.message.bytes allows");
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return error_set(
            err, ERR_INVALID,
            "the broker refused it as invalid. A compacted topic needs a key on each record");
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        return error_set(err, ERR_INVALID, "its timestamp is outside what the topic allows");
    default: return error_set(err, ERR_IO, "%s", rd_kafka_err2str(code));
    }
}

static void on_error(rd_kafka_t *handle, int code, const char *reason, void *context) {
    struct kafka *kafka = context;
    if (kafka->failure.code != ERR_NONE) return;
    const char *cause = strstr(reason, ": "); /* After the name of the connection. */
    cause = cause == NULL ? reason : cause + 2;
    const char *timing = strstr(cause, " (after ");
    int size = (int)(timing == NULL ? strlen(cause) : (size_t)(timing - cause));

    if (code == RD_KAFKA_RESP_ERR__FATAL) {
        kafka_fail(kafka, rd_kafka_fatal_error(handle, NULL, 0), &kafka->failure);
    } else if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !kafka->is_open) {
        error_fill(&kafka->failure, ERR_DENIED, "cannot log in at %s: %.*s", kafka->address, size,
                   cause);
    } else if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        snprintf(kafka->last_complaint, sizeof kafka->last_complaint, "%.*s", size, cause);
    } else if (!kafka->is_down) {
        kafka->is_down = true;
        if (kafka->is_open) terminal_warn("Lost the broker at %s. Trying again.", kafka->address);
    }
}

/* librdkafka's threads call this, and only if the user has set `debug`. */
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text) {
    if (level < LOG_DEBUG) return; /* on_error gets what matters of the rest. */
    AUTO(arena) arena = {0};
    fprintf(stderr, "%s %s\n", facility, terminal_safe(bytes_of(text), &arena));
}

static void on_token_wanted(rd_kafka_t *handle, const char *config, void *context) {
    struct kafka *kafka = context;
    char text[256];
    /* The broker reads the token's true lifetime and subject from the token. */
    int64_t until_ms = ((int64_t)time(NULL) + 3600) * 1000;
    if (rd_kafka_oauthbearer_set_token(handle, kafka->token, until_ms, "varve", NULL, 0, text,
                                       sizeof text) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        error_fill(&kafka->failure, ERR_INVALID, "the token is not a JWT");
    }
}

static bool offers(const json_t *listener, const char *mechanism) {
    FIELD_EACH(each, listener, "sasl_mechanisms") {
        if (json_is_string(each) && strcmp(json_string_value(each), mechanism) == 0) return true;
    }
    return false;
}

/* NULL if the listener offers none that the login can use. */
static const char *choose_mechanism(const struct access *access, const json_t *listener) {
    if (access->token != NULL) return offers(listener, "OAUTHBEARER") ? "OAUTHBEARER" : NULL;
    if (access->user == NULL) return NULL;
    /* PLAIN works whichever hashes the user has, but it sends the password. */
    bool has_tls = strstr(field_text(listener, "protocol"), "SSL") != NULL;
    if (has_tls && offers(listener, "PLAIN")) return "PLAIN";
    static const char *const others[] = {"SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (offers(listener, others[i])) return others[i];
    }
    return NULL;
}

/* First it must take the login, then be on the admin port's host, and then match its use of TLS. */
static int rank_listener(struct invocation *call, const struct access *access,
                         const json_t *listener) {
    const char *protocol = field_text(listener, "protocol");
    const char *address = field_text(listener, "address");
    const char *colon = strrchr(address, ':');
    const char *host =
        arena_format(&call->arena, "%.*s", colon == NULL ? 0 : (int)(colon - address), address);
    bool has_login = access->user != NULL || access->token != NULL;
    int fit = has_login || (access->cert_file != NULL && strcmp(protocol, "SSL") != 0) ? 1 : 2;
    if (strncmp(protocol, "SASL", 4) == 0) fit = choose_mechanism(access, listener) != NULL ? 2 : 0;
    bool is_near = strcasecmp(host, access->host) == 0 ||
                   (access_is_loopback(host) && access_is_loopback(access->host));
    bool wants_tls = strncmp(access->url, "https:", 6) == 0 || access->ca_file != NULL;
    return fit * 4 + is_near * 2 + (wants_tls == (strstr(protocol, "SSL") != NULL));
}

static bool choose_listener(struct invocation *call, const struct access *access,
                            const json_t **out, struct error *err) {
    json_t *broker = NULL;
    if (!client_get(call, "/v1/broker", &broker, err)) return false;
    const char *wanted = invocation_text(call, "--listener");
    struct nearest_name nearest = {.wanted = bytes_of(wanted)};
    int best_rank = -1;
    FIELD_EACH(listener, broker, "listeners") {
        nearest_name_offer(&nearest, field_text(listener, "name"));
        if (wanted != NULL && strcasecmp(wanted, field_text(listener, "name")) != 0) continue;
        int rank = rank_listener(call, access, listener);
        if (rank > best_rank) *out = listener;
        best_rank = MAX(rank, best_rank);
    }
    if (nearest.name == NULL) return error_set(err, ERR_UNAVAILABLE, "the broker has no listener");
    return best_rank >= 0 ||
           error_set(err, ERR_NOT_FOUND, "there is no listener %s. Did you mean %s?",
                     QUOTED(nearest.wanted), nearest.name);
}

/* With --brokers nobody says what the listener speaks, so it follows from the login. */
static const json_t *imagine_listener(struct invocation *call, const struct access *access) {
    bool has_tls = access->ca_file != NULL || access->cert_file != NULL;
    const char *protocol = has_tls ? "SSL" : "PLAINTEXT";
    if (access->user != NULL || access->token != NULL) {
        protocol = has_tls ? "SASL_SSL" : "SASL_PLAINTEXT";
    }
    return client_keep(call, json_pack("{ss ss s[ss]}", "address",
                                       invocation_text(call, "--brokers"), "protocol", protocol,
                                       "sasl_mechanisms", "SCRAM-SHA-256", "OAUTHBEARER"));
}

static bool set_login(struct kafka *kafka, const struct access *access, const json_t *listener,
                      struct error *err) {
    const char *mechanism = choose_mechanism(access, listener);
    if (mechanism == NULL) {
        AUTO(arena) arena = {0};
        return error_set(err, ERR_DENIED,
                         "the listener at %s needs a login by %s. Give --user or --token-file",
                         kafka->address, field_join(listener, "sasl_mechanisms", &arena));
    }
    kafka_set(kafka, "sasl.mechanism", mechanism);
    kafka_set(kafka, "sasl.username", access->user);
    kafka_set(kafka, "sasl.password", access->password);
    kafka->token = access->token;
    if (kafka->token != NULL) {
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(kafka->config, on_token_wanted);
    }
    return true;
}

bool kafka_configure(struct invocation *call, struct kafka *kafka, struct error *err) {
    const struct access *access = NULL;
    if (!invocation_at_most_one(call, CHOICES("--listener", "--brokers"), err) ||
        !client_access(call, &access, err)) {
        return false;
    }
    const json_t *listener =
        invocation_has(call, "--brokers") ? imagine_listener(call, access) : NULL;
    if (listener == NULL && !choose_listener(call, access, &listener, err)) return false;
    const char *protocol = field_text(listener, "protocol");
    kafka->address = field_text(listener, "address");
    kafka->timeout_ms = (int)invocation_number(call, "--timeout", DEFAULT_TIMEOUT_MS);

    kafka->config = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(kafka->config, kafka);
    rd_kafka_conf_set_error_cb(kafka->config, on_error);
    rd_kafka_conf_set_log_cb(kafka->config, on_log);
    kafka_set(kafka, "client.id", "varve");
    kafka_set(kafka, "bootstrap.servers", kafka->address);
    kafka_set(kafka, "socket.nagle.disable", "true");
    kafka_set(kafka, "reconnect.backoff.max.ms", "1000");
    kafka_set(kafka, "security.protocol", protocol);
    if (strstr(protocol, "SSL") != NULL) {
        kafka_set(kafka, "ssl.endpoint.identification.algorithm", "https");
        kafka_set(kafka, "ssl.ca.location", access->ca_file);
        kafka_set(kafka, "ssl.certificate.location", access->cert_file);
        kafka_set(kafka, "ssl.key.location", access->key_file);
    }
    return strncmp(protocol, "SASL", 4) != 0 || set_login(kafka, access, listener, err);
}

static bool set_properties(struct invocation *call, struct kafka *kafka, struct error *err) {
    INVOCATION_EACH(each, call, "--property") {
        const char *equals = strchr(each->text, '=');
        if (equals == NULL) {
            return error_set(err, ERR_INVALID, "--property: %s is not KEY=VALUE",
                             QUOTED(bytes_of(each->text)));
        }
        kafka_set(kafka, arena_format(&call->arena, "%.*s", (int)(equals - each->text), each->text),
                  equals + 1);
    }
    return kafka_check(kafka, err);
}

static rd_kafka_resp_err_t count_partitions(struct kafka *kafka, int wait_ms) {
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(kafka->handle, 0, kafka->topic, &metadata, wait_ms);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return code;
    code = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        kafka->partition_count = metadata->topics[0].partition_cnt;
    }
    rd_kafka_metadata_destroy(metadata);
    return code;
}

/* librdkafka retries in silence, so this waits in growing steps and looks for errors between. */
static bool await_topic(struct kafka *kafka, struct error *err) {
    int64_t end_us = progress_now_us() + (int64_t)kafka->timeout_ms * 1000;
    for (int64_t wait_ms = FIRST_WAIT_MS;;) {
        int64_t left_ms = (end_us - progress_now_us()) / 1000;
        if (left_ms <= 0) return kafka_fail(kafka, RD_KAFKA_RESP_ERR__TIMED_OUT, err);
        rd_kafka_resp_err_t code = count_partitions(kafka, (int)MIN(wait_ms, left_ms));
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
        bool is_being_created = code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
        rd_kafka_poll(kafka->handle, is_being_created ? CREATION_WAIT_MS : 0);
        if (!kafka_check(kafka, err)) return false;
        if (is_being_created) continue;
        bool is_slow = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT;
        /* A name can have several addresses, so one refusal is not the last word. */
        bool is_hopeless = kafka->is_down && wait_ms >= 4 * FIRST_WAIT_MS;
        if (!is_slow || is_hopeless) return kafka_fail(kafka, code, err);
        wait_ms *= 2;
    }
}

bool kafka_open(struct invocation *call, struct kafka *kafka, rd_kafka_type_t type,
                const char *topic, struct error *err) {
    if (!set_properties(call, kafka, err)) return false;
    char text[ERROR_TEXT_BYTES];
    kafka->handle = rd_kafka_new(type, kafka->config, text, sizeof text);
    if (kafka->handle == NULL) return error_set(err, ERR_INVALID, "%s", text);
    kafka->config = NULL;
    if (kafka->token != NULL) on_token_wanted(kafka->handle, NULL, kafka);
    kafka->topic_name = topic;
    kafka->topic = rd_kafka_topic_new(kafka->handle, topic, NULL);
    if (kafka->topic == NULL) return kafka_fail(kafka, RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION, err);
    if (!await_topic(kafka, err)) return false;
    rd_kafka_poll(kafka->handle, 0); /* Errors from before the connection are of no interest now. */
    kafka->is_open = true;
    kafka->is_down = false;
    return kafka_check(kafka, err);
}

void kafka_cleanup(struct kafka *kafka) {
    if (kafka->config != NULL) rd_kafka_conf_destroy(kafka->config);
    if (kafka->topic != NULL) rd_kafka_topic_destroy(kafka->topic);
    if (kafka->handle != NULL) {
        rd_kafka_destroy_flags(kafka->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    }
}
