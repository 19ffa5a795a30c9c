/* token_producer BOOTSTRAP AUTHORITY TOPIC TOKEN
 *
 * Writes one record with the system's librdkafka, over TLS and with OAUTHBEARER. It exits with 0
 * once that is acknowledged. */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TIMEOUT_MS = 100000 };

static char cause[512];

static void require(int is_good) {
    if (is_good) return;
    (void)fprintf(stderr, "token_producer: %s\n", cause);
    exit(EXIT_FAILURE);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value) {
    require(rd_kafka_conf_set(conf, name, value, cause, sizeof cause) == RD_KAFKA_CONF_OK);
}

static void check_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *unused) {
    require(message->err == RD_KAFKA_RESP_ERR_NO_ERROR);
}

int main(int argc, char **argv) {
    require(argc == 5);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set(conf, "bootstrap.servers", argv[1]);
    set(conf, "security.protocol", "SASL_SSL");
    set(conf, "ssl.ca.location", argv[2]);
    set(conf, "sasl.mechanisms", "OAUTHBEARER");
    rd_kafka_conf_set_dr_msg_cb(conf, check_delivery);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, cause, sizeof cause);
    require(client != NULL);
    int64_t expiry_ms = ((int64_t)time(NULL) + 3000) * 1000;
    require(!rd_kafka_oauthbearer_set_token(client, argv[4], expiry_ms, "service", NULL, 0, cause,
                                            sizeof cause));
    require(!rd_kafka_producev(client, RD_KAFKA_V_TOPIC(argv[3]), RD_KAFKA_V_VALUE("token", 5),
                               RD_KAFKA_V_END));
    require(!rd_kafka_flush(client, TIMEOUT_MS));
    rd_kafka_destroy(client);
    return EXIT_SUCCESS;
}
