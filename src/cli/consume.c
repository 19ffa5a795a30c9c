/* `varve topic consume`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/consume_range.h"
#include "cli/interrupt.h"
#include "cli/printer.h"
#include "cli/progress.h"
#include "cli/terminal.h"

#include <sys/stat.h>
#include <unistd.h>

enum { WAIT_MS = 100, FLUSH_BYTES = 64 * KIB };

static void add_message(struct printer *printer, const char *topic,
                        const rd_kafka_message_t *message) {
    AUTO(plain_record) record = {
        topic,
        message->partition,
        message->offset,
        rd_kafka_message_timestamp(message, NULL),
        bytes_at(message->key, message->key_len),
        bytes_at(message->payload, message->len),
    };
    rd_kafka_headers_t *headers = NULL;
    if (rd_kafka_message_headers(message, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR) {
        const char *name = NULL;
        const void *value = NULL;
        size_t size = 0;
        while (rd_kafka_header_get_all(headers, record.headers.count, &name, &value, &size) ==
               RD_KAFKA_RESP_ERR_NO_ERROR) {
            *ARRAY_PUSH(&record.headers) =
                (struct plain_header){bytes_of(name), bytes_at(value, size)};
        }
    }
    printer_add(printer, &record);
}

/* A group's offset moves only past what has really been written. */
static bool print_message(struct printer *printer, struct consumer *consumer,
                          rd_kafka_message_t *message, struct error *err) {
    add_message(printer, consumer->kafka.topic_name, message);
    if (consumer->group == NULL) {
        return printer->pending.size < FLUSH_BYTES || printer_flush(printer, err);
    }
    if (!printer_flush(printer, err)) return false;
    if (!printer->has_lost_reader) consumer_mark(consumer, message);
    return true;
}

static int64_t offset_count(const struct consumer *consumer) {
    int64_t count = 0;
    for (int32_t i = 0; !consumer->follows && i < consumer->kafka.partition_count; i++) {
        count += MAX(consumer->readings[i].end - consumer->readings[i].start, 0);
    }
    return count;
}

static bool print_records(struct invocation *call, struct consumer *consumer,
                          struct printer *printer, struct error *err) {
    int64_t count_max = invocation_number(call, "--count", INT64_MAX);
    AUTO(progress) progress = {"Consuming", PROGRESS_RECORDS,
                               MIN(offset_count(consumer), count_max)};
    /* Through a pipe, records could reach the terminal and mix with the line of progress. */
    struct stat output;
    bool shows_progress = fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
    int64_t count = 0;
    while (count < count_max && !consumer_is_done(consumer) && !printer->has_lost_reader) {
        if (interrupt_has_come()) {
            if (!consumer->follows) call->status = EXIT_INTERRUPTED;
            return true;
        }
        rd_kafka_message_t *message = NULL;
        if (!consumer_next(consumer, printer->pending.size > 0 ? 0 : WAIT_MS, &message, err)) {
            return false;
        }
        if (shows_progress) progress_show(&progress, count);
        if (message == NULL) {
            if (!printer_flush(printer, err)) return false;
            continue;
        }
        count++;
        bool is_printed = print_message(printer, consumer, message, err);
        rd_kafka_message_destroy(message);
        if (!is_printed) return false;
    }
    if (count == 0 && isatty(STDOUT_FILENO)) {
        terminal_note("No records were found.%s",
                      consumer->follows ? "" : " --follow waits for new ones.");
    }
    return true;
}

static bool open_topic(struct invocation *call, struct consumer *consumer, struct error *err) {
    if (!kafka_configure(call, &consumer->kafka, err)) return false;
    consumer_configure(consumer);
    if (invocation_has(call, "--uncommitted")) {
        kafka_set(&consumer->kafka, "isolation.level", "read_uncommitted");
    }
    if (consumer_open(call, consumer, invocation_text(call, "TOPIC"), err)) return true;
    if (err->code != ERR_NOT_FOUND || invocation_has(call, "--brokers")) return false;
    /* The admin API also names the nearest topic. */
    json_t *topic = NULL;
    struct error absence = {0};
    if (!client_get(call, client_path(call, "topics", "TOPIC", ""), &topic, &absence) &&
        absence.code == ERR_NOT_FOUND) {
        *err = absence;
    }
    return false;
}

static bool run_consume(struct invocation *call, struct error *err) {
    AUTO(printer) printer = {0};
    AUTO(consumer) consumer = {.group = invocation_text(call, "--group"),
                               .follows = invocation_has(call, "--follow")};
    if (consumer.group != NULL && consumer.group[0] == '\0') {
        return error_set(err, ERR_INVALID, "--group is empty");
    }
    if (!printer_init(call, &printer, err) || !consume_range_check(call, err) ||
        !open_topic(call, &consumer, err) ||
        (consumer.group == NULL && !consume_range_find(call, &consumer, err)) ||
        !consumer_start(&consumer, err)) {
        return false;
    }
    interrupt_watch();
    bool is_read = print_records(call, &consumer, &printer, err);
    struct error later;
    bool is_flushed = printer_flush(&printer, is_read ? err : &later);
    return is_read && is_flushed && (consumer.group == NULL || consumer_commit(&consumer, err));
}

static const struct parameter consume_parameters[] = {
    PARAMETER_TOPIC,
    {"--follow", NULL, "Wait for new records, until Ctrl-C.", 'f'},
    {"--last", "N", "Start with the newest N records.", 'l', VALUE_NUMBER},
    {"--from", "OFFSET", "The first offset in each partition: start, end, N, or -N before the end.",
     'o'},
    {"--to", "OFFSET", "The last offset in each partition.", .type = VALUE_NUMBER},
    {"--since", "TIME", "Start at the first record with this timestamp or a later one.",
     .type = VALUE_TIME},
    {"--until", "TIME", "Stop before the first such record.", .type = VALUE_TIME},
    {"--count", "N", "Stop after N records.", 'n', VALUE_NUMBER, 1},
    PARAMETER_PARTITIONS,
    {"--group", "GROUP", "Join this group, go on from its offsets, and commit them.", 'g',
     .completes = COMPLETE_GROUP},
    {"--uncommitted", NULL, "Include the records of open and aborted transactions."},
    {"--key-separator", "TEXT", "Print the key and this text before each value.", 'K'},
    PARAMETER_TEMPLATE,
    PARAMETER_LISTENER,
    PARAMETER_BROKERS,
    PARAMETER_PROPERTY,
    {0},
};

const struct command topic_consume_command = {
    "consume",
    "Print a topic's records",
    .details = "It prints each value on a line, from the start of the topic to its present end. "
               "--json prints an object on each line, with the key, headers, offset and timestamp. "
               "A terminal gets control characters escaped; a pipe or a file gets the exact "
               "bytes.\n" TEMPLATE_HELP "\n" TIME_HELP,
    .examples = "varve topic consume orders --last 10 --follow\n"
                "varve topic consume orders --since -1h --until -30m --json\n"
                "varve topic consume orders -p 2 --from 100 --to 199\n"
                "varve topic consume orders --format '%p/%o %k: %v\\n'\n"
                "varve topic consume orders --group audit\n",
    .parameters = consume_parameters,
    .run = run_consume,
};
