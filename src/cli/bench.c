/* `varve bench`: produces to a topic of its own, reads it back, and deletes it. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/configs.h"
#include "cli/consumer.h"
#include "cli/interrupt.h"
#include "cli/producer.h"
#include "cli/progress.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

#include <math.h>
#include <unistd.h>

enum {
    DEFAULT_PARTITIONS = 4,
    DEFAULT_RECORD_BYTES = KIB,
    DEFAULT_DURATION_MS = 10 * 1000,
    RECORD_BYTES_MAX = 16 * MIB,
    NOISE_BYTES = 4 * MIB, /* More than any codec looks back in a batch. */
    UNANSWERED_BYTES_MAX = 8 * MIB,
    BUCKETS_PER_DOUBLING = 32, /* Keeps a percentile within about 2%. */
    BUCKET_COUNT = 40 * BUCKETS_PER_DOUBLING,
};

struct phase {
    int64_t record_count, size_bytes, elapsed_us;
};

struct bench {
    const char *topic;
    int64_t record_bytes;
    struct producer producer;
    int64_t latency_counts[BUCKET_COUNT];
    int64_t latency_us_max;
    struct phase produced, consumed;
};

static void on_delivered(struct producer *producer, const rd_kafka_message_t *message) {
    struct bench *bench = CONTAINER_OF(producer, struct bench, producer);
    int64_t latency_us = MAX(rd_kafka_message_latency(message), 1);
    size_t bucket = (size_t)(log2((double)latency_us) * BUCKETS_PER_DOUBLING);
    bench->latency_counts[MIN(bucket, BUCKET_COUNT - 1)]++;
    bench->latency_us_max = MAX(bench->latency_us_max, latency_us);
}

static double latency_ms(const struct bench *bench, double share) {
    int64_t left = (int64_t)ceil(share * (double)bench->produced.record_count);
    size_t bucket = 0;
    while (bucket + 1 < BUCKET_COUNT && (left -= bench->latency_counts[bucket]) > 0) bucket++;
    double bound_us = exp2((double)(bucket + 1) / BUCKETS_PER_DOUBLING);
    return round(MIN(bound_us, (double)bench->latency_us_max)) / 1000;
}

/* Random letters and digits, which compress by about a third. */
static const uint8_t *make_noise(size_t size, struct arena *arena) {
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    uint8_t *noise = arena_alloc_raw(arena, size);
    uint64_t state = 1;
    for (size_t i = 0; i < size; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        noise[i] = (uint8_t)alphabet[(state >> 33) % (sizeof alphabet - 1)];
    }
    return noise;
}

static bool send_records(struct invocation *call, struct bench *bench, struct error *err) {
    struct producer *producer = &bench->producer;
    bool is_sized = invocation_has(call, "--size") || invocation_has(call, "--records");
    bool has_limit = is_sized || invocation_has(call, "--duration");
    int64_t size_max = invocation_number(call, "--size", has_limit ? INT64_MAX : GIB);
    int64_t count_max = MIN(invocation_number(call, "--records", INT64_MAX),
                            MAX(size_max / bench->record_bytes, 1));
    int64_t duration_ms =
        invocation_number(call, "--duration", is_sized ? INT64_MAX : DEFAULT_DURATION_MS);
    double rate = (double)invocation_number(call, "--rate", 0);
    /* With a longer queue, latency would measure nothing but the wait in it. */
    int64_t unanswered_max = MAX(MIN(UNANSWERED_BYTES_MAX / bench->record_bytes, 50000), 2);
    const uint8_t *noise = make_noise((size_t)(NOISE_BYTES + bench->record_bytes), &call->arena);

    AUTO(progress) progress = {"Producing", PROGRESS_RECORDS, is_sized ? count_max : 0};
    int64_t began_us = progress_now_us();
    while (producer->sent_count < count_max && !interrupt_has_come()) {
        int64_t elapsed_us = progress_now_us() - began_us;
        if (producer->sent_count > 0 && elapsed_us / 1000 >= duration_ms) break;
        progress_show(&progress, producer->delivered_count);
        bool is_ahead = rate > 0 && (double)producer->sent_count > rate * (double)elapsed_us / 1e6;
        if (is_ahead || producer->sent_count - producer->delivered_count >= unanswered_max) {
            if (!producer_poll(producer, 1, err)) return false;
            continue;
        }
        struct plain_record record = {.partition = -1, .timestamp_ms = -1};
        record.value = bytes_at(noise + producer->sent_count * bench->record_bytes % NOISE_BYTES,
                                (size_t)bench->record_bytes);
        if (!producer_send(producer, &record, 0, err)) return false;
    }
    if (!producer_flush(producer, err)) return false;
    bench->produced = (struct phase){producer->delivered_count, producer->delivered_bytes,
                                     progress_now_us() - began_us};
    return true;
}

static bool produce(struct invocation *call, struct bench *bench, struct error *err) {
    struct producer *producer = &bench->producer;
    producer->on_delivered = on_delivered;
    bool is_done = producer_configure(call, producer, err);
    if (is_done && invocation_has(call, "--rate")) kafka_set(&producer->kafka, "linger.ms", "0");
    is_done = is_done && kafka_open(call, &producer->kafka, RD_KAFKA_PRODUCER, bench->topic, err) &&
              send_records(call, bench, err);
    producer_cleanup(producer);
    return is_done || error_wrap(err, "produce");
}

static bool consume(struct invocation *call, struct bench *bench, struct error *err) {
    AUTO(consumer) consumer = {0};
    if (!kafka_configure(call, &consumer.kafka, err)) return false;
    consumer_configure(&consumer);
    kafka_set(&consumer.kafka, "check.crcs", "false"); /* As librdkafka has it by default. */
    kafka_set(&consumer.kafka, "queued.max.messages.kbytes", "262144");
    int64_t *ends = NULL;
    if (!consumer_open(call, &consumer, bench->topic, err) ||
        !consumer_find_offsets(call, &consumer, RD_KAFKA_OFFSET_END, &ends, err)) {
        return false;
    }
    for (int32_t i = 0; i < consumer.kafka.partition_count; i++) consumer.readings[i].end = ends[i];
    AUTO(progress) progress = {"Consuming", PROGRESS_RECORDS, bench->produced.record_count};
    int64_t began_us = progress_now_us();
    if (!consumer_start(&consumer, err)) return false;
    while (!consumer_is_done(&consumer) && !interrupt_has_come()) {
        rd_kafka_message_t *message = NULL;
        if (!consumer_next(&consumer, 100, &message, err)) return error_wrap(err, "consume");
        progress_show(&progress, bench->consumed.record_count);
        if (message == NULL) continue;
        bench->consumed.record_count++;
        bench->consumed.size_bytes += (int64_t)message->len;
        rd_kafka_message_destroy(message);
    }
    bench->consumed.elapsed_us = progress_now_us() - began_us;
    return interrupt_has_come() || bench->consumed.size_bytes == bench->produced.size_bytes ||
           error_set(err, ERR_DAMAGED, "%s records were produced, but %s came back",
                     COUNT_TEXT(bench->produced.record_count),
                     COUNT_TEXT(bench->consumed.record_count));
}

static int64_t per_second(int64_t amount, const struct phase *phase) {
    return (int64_t)((double)amount * 1e6 / (double)MAX(phase->elapsed_us, 1));
}

static json_t *phase_json(const struct phase *phase) {
    return json_pack("{sI sI sf sI sI}", "record_count", (json_int_t)phase->record_count,
                     "size_bytes", (json_int_t)phase->size_bytes, "elapsed_ms",
                     (double)phase->elapsed_us / 1000, "records_per_second",
                     (json_int_t)per_second(phase->record_count, phase), "bytes_per_second",
                     (json_int_t)per_second(phase->size_bytes, phase));
}

static void add_phase(struct table *table, const char *name, const struct phase *phase) {
    table_text(table, name);
    table_text(table, COUNT_TEXT(phase->record_count));
    table_size(table, phase->size_bytes);
    table_duration(table, phase->elapsed_us / 1000);
    table_text(table, COUNT_TEXT(per_second(phase->record_count, phase)));
    table_format(table, "%s/s", SIZE_TEXT(per_second(phase->size_bytes, phase)));
}

static void print_results(const struct invocation *call, const struct bench *bench) {
    if (call->is_json) {
        AUTO_JSON json_t *results = json_pack(
            "{so so s{sf sf sf}}", "produce", phase_json(&bench->produced), "consume",
            phase_json(&bench->consumed), "acknowledgement_ms", "p50", latency_ms(bench, 0.5),
            "p99", latency_ms(bench, 0.99), "max", latency_ms(bench, 1));
        terminal_print_json(results);
        return;
    }
    AUTO(table) table =
        table_of("PHASE", ">RECORDS", ">SIZE", ">TIME", ">RECORDS/S", ">THROUGHPUT");
    add_phase(&table, "produce", &bench->produced);
    if (bench->consumed.record_count > 0) add_phase(&table, "consume", &bench->consumed);
    table_print(&table);
    terminal_print("\nFrom send to acknowledgement: p50 %.1f ms, p99 %.1f ms, max %.1f ms.",
                   latency_ms(bench, 0.5), latency_ms(bench, 0.99), latency_ms(bench, 1));
    if (!invocation_has(call, "--rate")) {
        terminal_print("At full speed that is mostly queueing. Use --rate to measure latency.");
    }
}

static bool create_topic(struct invocation *call, const struct bench *bench, struct error *err) {
    json_t *config = body_new(call);
    if (!configs_read(call, "--config", config, err)) return false;
    json_t *needed =
        client_keep(call, json_pack("{ss sI}", "cleanup.policy", "delete", "max.message.bytes",
                                    (json_int_t)bench->record_bytes + MIB));
    json_object_update_missing(config, needed);
    AUTO_JSON json_t *body = json_pack(
        "{ss sI sO}", "name", bench->topic, "partition_count",
        (json_int_t)invocation_number(call, "--partitions", DEFAULT_PARTITIONS), "config", config);
    json_t *reply = NULL;
    return client_send(call, "POST", "/v1/topics", body, &reply, err);
}

static void delete_topic(struct invocation *call, const char *topic) {
    const char *path = client_path_of(call, "topics", topic, "");
    json_t *reply = NULL;
    struct error err;
    /* A purge frees the space now. It is refused if a snapshot was taken meanwhile. */
    if (client_send(call, "DELETE", client_query(call, path, "purge", "true"), NULL, &reply,
                    &err) ||
        client_send(call, "DELETE", path, NULL, &reply, &err)) {
        return;
    }
    terminal_warn("Topic %s was left behind: %s", topic, err.text);
}

static bool run_bench(struct invocation *call, struct error *err) {
    struct bench *bench = ARENA_NEW(&call->arena, struct bench);
    bench->topic = invocation_text(call, "--topic");
    if (bench->topic == NULL) {
        bench->topic =
            arena_format(&call->arena, "varve-bench-%" PRId64 "-%d", call->wall_ms, getpid());
    }
    bench->record_bytes = invocation_number(call, "--record-size", DEFAULT_RECORD_BYTES);
    if (!create_topic(call, bench, err)) return false;
    interrupt_watch();
    bool is_done = produce(call, bench, err) && (interrupt_has_come() || consume(call, bench, err));
    if (is_done) print_results(call, bench);
    fflush(stdout);
    delete_topic(call, bench->topic);
    if (interrupt_has_come()) call->status = EXIT_INTERRUPTED;
    return is_done;
}

static const struct parameter parameters[] = {
    {"--duration", "DURATION", "Stop producing after this long.", 'd', VALUE_DURATION, 1},
    {"--size", "SIZE", "Stop producing after this much.", .type = VALUE_SIZE, .least = 1},
    {"--records", "N", "Stop producing after this many.", 'n', VALUE_NUMBER, 1},
    {"--record-size", "SIZE", "Default: 1KiB.", 's', VALUE_SIZE, 1, RECORD_BYTES_MAX},
    {"--rate", "N", "Records a second. Default: as many as it can.", 'r', VALUE_NUMBER, 1},
    {"--partitions", "N", "Default: 4.", 'p', VALUE_NUMBER, 1, INT32_MAX},
    {"--topic", "NAME", "The name for its topic, which must not exist.", 't'},
    {"--config", "KEY=VALUE", "A setting of its topic.", 'c', .is_repeated = true},
    PARAMETER_COMPRESSION,
    PARAMETER_LISTENER,
    PARAMETER_PROPERTY,
    {0},
};

const struct command bench_command = {
    "bench",
    "Measure throughput and latency from this machine",
    .details =
        "It produces to a new topic, reads all of it back, and deletes it. With no limit "
        "given, it stops producing after 10s or 1GiB. The broker's other clients share the load.",
    .examples = "varve bench\n"
                "# Latency at a steady load\n"
                "varve bench --rate 5000 --record-size 200 --duration 30s\n"
                "varve bench --size 10GiB --record-size 64KiB --partitions 16\n",
    .parameters = parameters,
    .run = run_bench,
};
