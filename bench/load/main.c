/* The benchmark's client. It sets a workload up, prints one line of JSON, and then runs a step for
 * each line "VERB AMOUNT" of its input. At the end of the input it reads back whatever is unread.
 * Its caller samples the broker between steps, so set-up is never measured. */
#include "client.h"
#include "ledger.h"
#include "load.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: varve-load --bootstrap HOST:PORT --topic NAME [--partitions N] [--producers N]\n"
    "    [--consumers N] [--record-bytes N] [--write-records N] [--rate N] [--compressible]\n"
    "    [--client-setting KEY=VALUE]... [--topic-setting KEY=VALUE]... [--delete-topic]\n"
    "    bulk|paced|waiting|transaction|keyed|groups";

static const struct load_pattern *const patterns[] = {
    &bulk_pattern,   &paced_pattern, &waiting_pattern, &transaction_pattern, &keyed_pattern,
    &groups_pattern, NULL,
};

static const struct option options[] = {
    {"bootstrap", required_argument, NULL, 'b'},
    {"topic", required_argument, NULL, 't'},
    {"partitions", required_argument, NULL, 'p'},
    {"producers", required_argument, NULL, 'n'},
    {"consumers", required_argument, NULL, 'c'},
    {"record-bytes", required_argument, NULL, 's'},
    {"write-records", required_argument, NULL, 'w'},
    {"rate", required_argument, NULL, 'r'},
    {"client-setting", required_argument, NULL, 'C'},
    {"topic-setting", required_argument, NULL, 'T'},
    {"compressible", no_argument, NULL, 'Z'},
    {"delete-topic", no_argument, NULL, 'D'},
    {0},
};

static uint32_t parse_count(const char *name, const char *text, uint32_t min, uint32_t max) {
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || value < min || value > max) {
        load_fail("%s must be a number from %" PRIu32 " to %" PRIu32 ", not \"%s\"", name, min, max,
                  text);
    }
    return (uint32_t)value;
}

static void add_setting(struct load_settings *settings, const char *setting) {
    if (settings->count == LOAD_SETTING_COUNT_MAX) {
        load_fail("more than %d settings of one kind", LOAD_SETTING_COUNT_MAX);
    }
    settings->items[settings->count++] = setting;
}

static void apply_option(struct load_shape *shape, int option, const char *text) {
    switch (option) {
    case 'b': shape->bootstrap = text; break;
    case 't': shape->topic = text; break;
    case 'p': shape->partition_count = parse_count("--partitions", text, 1, 100000); break;
    case 'n': shape->producer_count = parse_count("--producers", text, 1, 1000); break;
    case 'c': shape->consumer_count = parse_count("--consumers", text, 1, 10000); break;
    case 'w': shape->write_record_count = parse_count("--write-records", text, 1, 100000); break;
    case 'r': shape->records_per_second = parse_count("--rate", text, 1, 1000000); break;
    case 's':
        shape->record_bytes =
            parse_count("--record-bytes", text, LEDGER_RECORD_BYTES_MIN, LEDGER_RECORD_BYTES_MAX);
        break;
    case 'C': add_setting(&shape->client_settings, text); break;
    case 'T': add_setting(&shape->topic_settings, text); break;
    case 'Z': shape->compressible = true; break;
    case 'D': shape->delete_topic = true; break;
    default: load_fail("%s", usage);
    }
}

static const struct load_pattern *find_pattern(const char *name) {
    for (size_t i = 0; patterns[i] != NULL; i++) {
        if (strcmp(patterns[i]->name, name) == 0) return patterns[i];
    }
    load_fail("no pattern is named \"%s\"\n%s", name, usage);
}

/* Reusing memory spares the client a page fault for each 4 KiB that it sends or fetches. */
static void keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_TOP_PAD, 64 << 20);
}

static void run_steps(const struct load_pattern *pattern, void *state) {
    char line[128];
    while (fgets(line, sizeof(line), stdin) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        char *space = strchr(line, ' ');
        if (space == NULL) load_fail("the step \"%s\" is not VERB AMOUNT", line);
        *space = '\0';
        pattern->step(state, line, parse_count("a step's amount", space + 1, 0, UINT32_MAX));
    }
}

int main(int argc, char **argv) {
    struct load_shape shape = {.partition_count = 1,
                               .producer_count = 1,
                               .consumer_count = 1,
                               .record_bytes = 1000,
                               .write_record_count = 1,
                               .records_per_second = 1000};
    int option = 0;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        apply_option(&shape, option, optarg);
    }
    if (optind != argc - 1 || shape.bootstrap == NULL || shape.topic == NULL) {
        load_fail("%s", usage);
    }
    const struct load_pattern *pattern = find_pattern(argv[optind]);
    keep_freed_memory();
    (void)setvbuf(stdout, NULL, _IOLBF, 0);

    void *state = pattern->open(&shape);
    printf("{\"ready\": 1}\n");
    run_steps(pattern, state);
    pattern->close(state);
    if (shape.delete_topic) client_delete_topic(&shape);
    return 0;
}
