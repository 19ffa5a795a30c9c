#include "cli/producer.h"

#include "cli/progress.h"

enum { WAIT_MS = 100, POLL_INTERVAL_RECORDS = 64 };

static void note_refusal(struct producer *producer, rd_kafka_resp_err_t code, int64_t label) {
    if (producer->refusal.code != ERR_NONE && producer->refused_label <= label) return;
    kafka_fail(&producer->kafka, code, &producer->refusal);
    producer->refused_label = label;
}

static void on_answer(rd_kafka_t *handle, const rd_kafka_message_t *message, void *context) {
    struct producer *producer = CONTAINER_OF(context, struct producer, kafka);
    producer->waiting_since_us = 0;
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
        producer->kafka.is_down = false;
        producer->delivered_count++;
        producer->delivered_bytes += (int64_t)(message->key_len + message->len);
        producer->last_partition = message->partition;
        producer->last_offset = message->offset;
        if (producer->on_delivered != NULL) producer->on_delivered(producer, message);
        return;
    }
    /* The broker's own codes are refusals. librdkafka's, which are negative, leave it open. */
    bool may_be_stored = rd_kafka_message_status(message) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
    producer->unsure_count += may_be_stored && message->err < 0;
    bool is_given_up = message->err == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
                       message->err == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;
    if (is_given_up && producer->kafka.failure.code != ERR_NONE) return;
    note_refusal(producer, is_given_up ? RD_KAFKA_RESP_ERR__TIMED_OUT : message->err,
                 (int64_t)(intptr_t)message->_private);
}

/* The timeout is on the broker's silence. One on each record would fail a long queue that a quota
 * only slows. */
static void take_answers(struct producer *producer, int wait_ms) {
    rd_kafka_t *handle = producer->kafka.handle;
    rd_kafka_poll(handle, wait_ms);
    int64_t now_us = progress_now_us();
    if (producer->waiting_since_us == 0 || rd_kafka_outq_len(handle) == 0) {
        producer->waiting_since_us = now_us;
    }
    if ((now_us - producer->waiting_since_us) / 1000 <= producer->kafka.timeout_ms) return;
    rd_kafka_purge(handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(handle, 0);
}

bool producer_configure(struct invocation *call, struct producer *producer, struct error *err) {
    struct kafka *kafka = &producer->kafka;
    if (!kafka_configure(call, kafka, err)) return false;
    rd_kafka_conf_set_dr_msg_cb(kafka->config, on_answer);
    kafka_set(kafka, "enable.idempotence", "true");
    kafka_set(kafka, "partitioner", "murmur2_random"); /* Where Java's producer puts a key. */
    kafka_set(kafka, "compression.type", invocation_text(call, "--compression"));
    kafka_set(kafka, "message.timeout.ms", "0");
    /* The topic's own limit decides. */
    kafka_set(kafka, "message.max.bytes",
              arena_format(&call->arena, "%d", PRODUCER_RECORD_BYTES_MAX));
    kafka_set(kafka, "queue.buffering.max.kbytes",
              arena_format(&call->arena, "%d", PRODUCER_RECORD_BYTES_MAX / 1024 + 1));
    return true;
}

bool producer_poll(struct producer *producer, int wait_ms, struct error *err) {
    take_answers(producer, wait_ms);
    if (producer->refusal.code == ERR_NONE) return kafka_check(&producer->kafka, err);
    *err = producer->refusal;
    return false;
}

static rd_kafka_headers_t *headers_of(const struct plain_record *record) {
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->headers.count);
    ARRAY_EACH(each, &record->headers) {
        rd_kafka_header_add(headers, (const char *)each->key.data, (ssize_t)each->key.size,
                            each->value.data, (ssize_t)each->value.size);
    }
    return headers;
}

static rd_kafka_resp_err_t try_send(struct producer *producer, const struct plain_record *record,
                                    int64_t label) {
    rd_kafka_headers_t *headers = record->headers.count == 0 ? NULL : headers_of(record);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer->kafka.handle, RD_KAFKA_V_RKT(producer->kafka.topic),
        RD_KAFKA_V_PARTITION(record->partition), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
        RD_KAFKA_V_TIMESTAMP(MAX(record->timestamp_ms, 0)), RD_KAFKA_V_HEADERS(headers),
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it only carries the label.
        RD_KAFKA_V_OPAQUE((void *)(intptr_t)label), RD_KAFKA_V_END);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && headers != NULL) rd_kafka_headers_destroy(headers);
    return code;
}

bool producer_send(struct producer *producer, const struct plain_record *record, int64_t label,
                   struct error *err) {
    if (record->timestamp_ms == 0) {
        return error_set(err, ERR_INVALID,
                         "a timestamp of 0 cannot be sent, as the Kafka client takes it for now");
    }
    rd_kafka_resp_err_t code;
    while ((code = try_send(producer, record, label)) == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        /* With nothing in the queue, it is this record that can never fit. */
        if (rd_kafka_outq_len(producer->kafka.handle) == 0) {
            code = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
            break;
        }
        if (!producer_poll(producer, WAIT_MS, err)) return false;
    }
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        if (++producer->sent_count % POLL_INTERVAL_RECORDS != 0) return true;
    } else if (code != RD_KAFKA_RESP_ERR__FATAL) {
        note_refusal(producer, code, label);
    } else {
        kafka_fail(&producer->kafka, rd_kafka_fatal_error(producer->kafka.handle, NULL, 0),
                   &producer->kafka.failure);
    }
    return producer_poll(producer, 0, err);
}

bool producer_flush(struct producer *producer, struct error *err) {
    AUTO(progress) progress = {"Waiting for the broker", PROGRESS_RECORDS,
                               producer->sent_count - producer->delivered_count};
    int64_t earlier_count = producer->delivered_count;
    while (rd_kafka_flush(producer->kafka.handle, WAIT_MS) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        take_answers(producer, 0);
        progress_show(&progress, producer->delivered_count - earlier_count);
    }
    if (!producer_poll(producer, 0, err)) return false;
    return producer->delivered_count == producer->sent_count ||
           error_set(err, ERR_IO, "some records were not delivered");
}
