#include "cli/consumer.h"

#include "cli/progress.h"
#include "cli/terminal.h"

static void partitions_cleanup(rd_kafka_topic_partition_list_t **list) {
    if (*list != NULL) rd_kafka_topic_partition_list_destroy(*list);
}
#define AUTO_PARTITIONS __attribute__((cleanup(partitions_cleanup))) rd_kafka_topic_partition_list_t

static void set_active(struct consumer *consumer, int32_t partition, bool is_active) {
    if (partition < 0 || partition >= consumer->kafka.partition_count) return;
    struct reading *reading = &consumer->readings[partition];
    consumer->active_count += is_active - reading->is_active;
    reading->is_active = is_active;
}

static void on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event,
                         rd_kafka_topic_partition_list_t *partitions, void *context) {
    struct consumer *consumer = CONTAINER_OF(context, struct consumer, kafka);
    bool is_gain = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    if (strcmp(rd_kafka_rebalance_protocol(handle), "COOPERATIVE") == 0) {
        rd_kafka_error_destroy(is_gain ? rd_kafka_incremental_assign(handle, partitions)
                                       : rd_kafka_incremental_unassign(handle, partitions));
    } else {
        rd_kafka_assign(handle, is_gain ? partitions : NULL);
    }
    for (int i = 0; i < partitions->cnt; i++) {
        set_active(consumer, partitions->elems[i].partition, is_gain);
    }
    consumer->is_assigned = is_gain;
    consumer->waiting_since_us = 0;
}

void consumer_configure(struct consumer *consumer) {
    struct kafka *kafka = &consumer->kafka;
    kafka_set(kafka, "enable.partition.eof", "true");
    kafka_set(kafka, "auto.offset.reset", "earliest");
    kafka_set(kafka, "check.crcs", "true");
    kafka_set(kafka, "fetch.wait.max.ms", "100"); /* An end shows only once a fetch has waited. */
    kafka_set(kafka, "receive.message.max.bytes", "1000000000");
    kafka_set(kafka, "queued.min.messages", "500000"); /* A full queue pauses it for a second. */
    kafka_set(kafka, "enable.auto.offset.store", "false");
    if (consumer->group == NULL) {
        kafka_set(kafka, "enable.auto.commit", "false");
        return;
    }
    kafka_set(kafka, "group.id", consumer->group);
    rd_kafka_conf_set_rebalance_cb(kafka->config, on_rebalance);
}

bool consumer_open(struct invocation *call, struct consumer *consumer, const char *topic,
                   struct error *err) {
    if (!kafka_open(call, &consumer->kafka, RD_KAFKA_CONSUMER, topic, err)) return false;
    size_t count = (size_t)consumer->kafka.partition_count;
    consumer->readings = ARENA_ARRAY(&call->arena, struct reading, count);
    return true;
}

bool consumer_find_offsets(struct invocation *call, struct consumer *consumer, int64_t timestamp_ms,
                           int64_t **out, struct error *err) {
    struct kafka *kafka = &consumer->kafka;
    AUTO_PARTITIONS *list = rd_kafka_topic_partition_list_new(kafka->partition_count);
    for (int32_t i = 0; i < kafka->partition_count; i++) {
        rd_kafka_topic_partition_list_add(list, kafka->topic_name, i)->offset = timestamp_ms;
    }
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(kafka->handle, list, kafka->timeout_ms);
    *out = ARENA_ARRAY(&call->arena, int64_t, (size_t)kafka->partition_count);
    for (int i = 0; i < list->cnt && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++) {
        code = list->elems[i].err;
        (*out)[list->elems[i].partition] = list->elems[i].offset;
    }
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return true;
    rd_kafka_poll(kafka->handle, 0); /* It may hold the cause. */
    return kafka_fail(kafka, code, err);
}

bool consumer_start(struct consumer *consumer, struct error *err) {
    struct kafka *kafka = &consumer->kafka;
    if (consumer->group != NULL) {
        AUTO_PARTITIONS *topics = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(topics, kafka->topic_name, RD_KAFKA_PARTITION_UA);
        rd_kafka_poll_set_consumer(kafka->handle);
        rd_kafka_resp_err_t code = rd_kafka_subscribe(kafka->handle, topics);
        return code == RD_KAFKA_RESP_ERR_NO_ERROR || kafka_fail(kafka, code, err);
    }
    /* The newer calls want a group id even for a fixed assignment, and so an ACL for it. */
    consumer->queue = rd_kafka_queue_new(kafka->handle);
    consumer->is_assigned = true;
    for (int32_t i = 0; i < kafka->partition_count; i++) {
        struct reading *reading = &consumer->readings[i];
        if (reading->start >= reading->end) continue;
        if (rd_kafka_consume_start_queue(kafka->topic, i, reading->start, consumer->queue) != 0) {
            return kafka_fail(kafka, rd_kafka_last_error(), err);
        }
        reading->is_started = true;
        set_active(consumer, i, true);
    }
    return true;
}

/* Notes how far a partition has come, and tells whether `message` is a record to hand on. */
static bool take_message(struct consumer *consumer, const rd_kafka_message_t *message) {
    bool is_record = message->err == RD_KAFKA_RESP_ERR_NO_ERROR;
    bool is_at_end = !is_record && !consumer->follows;
    if (consumer->group != NULL) {
        if (is_at_end) set_active(consumer, message->partition, false);
        return is_record;
    }
    const struct reading *reading = &consumer->readings[message->partition];
    if (!reading->is_active) return false;
    if (is_at_end || message->offset + is_record >= reading->end) {
        set_active(consumer, message->partition, false);
        AUTO_PARTITIONS *list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(list, consumer->kafka.topic_name, message->partition);
        rd_kafka_pause_partitions(consumer->kafka.handle, list);
    }
    return is_record && message->offset < reading->end;
}

static bool check_silence(struct consumer *consumer, struct error *err) {
    struct kafka *kafka = &consumer->kafka;
    if (consumer->group == NULL) rd_kafka_poll(kafka->handle, 0);
    int64_t now_us = progress_now_us();
    if (consumer->waiting_since_us == 0) consumer->waiting_since_us = now_us;
    if (!consumer->follows && (now_us - consumer->waiting_since_us) / 1000 > kafka->timeout_ms) {
        return kafka_fail(kafka, RD_KAFKA_RESP_ERR__TIMED_OUT, err);
    }
    return kafka_check(kafka, err);
}

static bool take_error(struct consumer *consumer, const rd_kafka_message_t *message,
                       struct error *err) {
    if (message->err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) {
        terminal_warn("The output was blocked for so long that the group went on without us.");
        return true;
    }
    kafka_fail(&consumer->kafka, message->err, err);
    if (err->code != ERR_IO) return false;
    if (message->rkt == NULL) return error_set(err, ERR_IO, "%s", rd_kafka_message_errstr(message));
    return error_set(err, ERR_IO, "partition %d: %s", message->partition,
                     rd_kafka_message_errstr(message));
}

bool consumer_next(struct consumer *consumer, int wait_ms, rd_kafka_message_t **out,
                   struct error *err) {
    *out = NULL;
    rd_kafka_message_t *message = consumer->group != NULL
                                      ? rd_kafka_consumer_poll(consumer->kafka.handle, wait_ms)
                                      : rd_kafka_consume_queue(consumer->queue, wait_ms);
    if (message == NULL) return check_silence(consumer, err);
    consumer->waiting_since_us = 0;
    consumer->kafka.is_down = false;
    bool is_error = message->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
                    message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF;
    bool can_go_on = !is_error || take_error(consumer, message, err);
    if (!is_error && take_message(consumer, message)) {
        *out = message;
    } else {
        rd_kafka_message_destroy(message);
    }
    return can_go_on;
}

void consumer_mark(struct consumer *consumer, rd_kafka_message_t *message) {
    /* It fails if the partition has been taken away. Its next owner reads the record again. */
    rd_kafka_offset_store(message->rkt, message->partition, message->offset);
}

bool consumer_commit(struct consumer *consumer, struct error *err) {
    if (!consumer->is_assigned) return true;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TRANSPORT;
    if (!consumer->kafka.is_down) code = rd_kafka_commit(consumer->kafka.handle, NULL, 0);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR || code == RD_KAFKA_RESP_ERR__NO_OFFSET) return true;
    kafka_fail(&consumer->kafka, code, err);
    return error_wrap(err, "commit the group's offsets");
}

void consumer_cleanup(struct consumer *consumer) {
    struct kafka *kafka = &consumer->kafka;
    if (consumer->group != NULL && kafka->is_open && !kafka->is_down) {
        rd_kafka_consumer_close(kafka->handle);
    }
    for (int32_t i = 0; consumer->queue != NULL && i < kafka->partition_count; i++) {
        if (consumer->readings[i].is_started) rd_kafka_consume_stop(kafka->topic, i);
    }
    if (consumer->queue != NULL) rd_kafka_queue_destroy(consumer->queue);
    kafka_cleanup(kafka);
}
