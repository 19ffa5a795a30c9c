#include "cli/consume_range.h"

#include "cli/change.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

enum { PAGE_RECORDS_MAX = 1000 };

/* Where --from points: `offset` itself, or that many before the end. */
struct origin {
    int64_t offset;
    bool is_from_end;
};

static bool read_origin(const struct invocation *call, struct origin *out, struct error *err) {
    const char *text = invocation_text(call, "--from");
    *out = (struct origin){.is_from_end =
                               text != NULL && (text[0] == '-' || strcmp(text, "end") == 0)};
    if (text == NULL || strcmp(text, "start") == 0 || strcmp(text, "end") == 0) return true;
    if (number_parse(text + out->is_from_end, &out->offset, err) && out->offset >= 0) return true;
    return error_set(
        err, ERR_INVALID,
        "--from takes start, end, an offset or -N, and not %s. For a time, use --since",
        QUOTED(bytes_of(text)));
}

bool consume_range_check(const struct invocation *call, struct error *err) {
    struct origin origin;
    if (!invocation_at_most_one(call, CHOICES("--group", "--from", "--since", "--last"), err) ||
        !invocation_at_most_one(call, CHOICES("--group", "--to", "--until", "--last"), err) ||
        !invocation_at_most_one(call, CHOICES("--group", "--partition"), err) ||
        !invocation_at_most_one(call, CHOICES("--follow", "--until"), err) ||
        !read_origin(call, &origin, err)) {
        return false;
    }
    if (invocation_has(call, "--last") && invocation_has(call, "--brokers")) {
        return error_set(err, ERR_INVALID,
                         "--last needs the admin port. With --brokers, use --from -N");
    }
    if (!origin.is_from_end && invocation_number(call, "--to", INT64_MAX) < origin.offset) {
        return error_set(err, ERR_INVALID, "--to is below --from");
    }
    if (invocation_number(call, "--until", INT64_MAX) < invocation_number(call, "--since", 0)) {
        return error_set(err, ERR_INVALID, "--until is before --since");
    }
    return true;
}

/* Counting back from the end would not do: markers, compaction and cuts leave offsets empty. */
static bool find_last(struct invocation *call, struct consumer *consumer, struct error *err) {
    int32_t count = consumer->kafka.partition_count;
    bool *is_seen = ARENA_ARRAY(&call->arena, bool, (size_t)count);
    for (int32_t i = 0; i < count; i++) consumer->readings[i].start = consumer->readings[i].end;
    const char *isolation =
        invocation_has(call, "--uncommitted") ? "read_uncommitted" : "read_committed";
    json_t *query = client_keep(call, json_pack("{ss si ss}", "direction", "backward",
                                                "field_bytes_max", 0, "isolation", isolation));
    body_add_list(query, "partitions", call, "--partition");
    const char *path = client_path(call, "topics", "TOPIC", "/records/query");
    for (int64_t left = invocation_number(call, "--last", 0); left > 0;) {
        json_object_set_new(query, "limit", json_integer(MIN(left, PAGE_RECORDS_MAX)));
        json_t *page = NULL;
        if (!client_send(call, "POST", path, query, &page, err)) return false;
        FIELD_EACH(record, page, "items") {
            int64_t partition = field_number(record, "partition");
            left--;
            if (partition < 0 || partition >= count) continue;
            struct reading *reading = &consumer->readings[partition];
            reading->start = field_number(record, "offset");
            if (!is_seen[partition]) reading->end = reading->start + 1;
            is_seen[partition] = true;
        }
        if (field_is_true(page, "done")) break;
        json_object_set(query, "cursor", json_object_get(page, "next"));
        json_object_clear(page);
    }
    return true;
}

static bool choose_partitions(struct invocation *call, const struct kafka *kafka, bool **out,
                              struct error *err) {
    *out = ARENA_ARRAY(&call->arena, bool, (size_t)kafka->partition_count);
    for (int32_t i = 0; i < kafka->partition_count; i++) {
        (*out)[i] = !invocation_has(call, "--partition");
    }
    INVOCATION_EACH(each, call, "--partition") {
        if (!kafka_check_partition(kafka, each->number, err)) return false;
        (*out)[each->number] = true;
    }
    return true;
}

static bool apply_origin(struct invocation *call, struct consumer *consumer, const bool *is_chosen,
                         struct error *err) {
    struct origin origin;
    if (!read_origin(call, &origin, err)) return false;
    int64_t highest_end = 0;
    for (int32_t i = 0; i < consumer->kafka.partition_count; i++) {
        struct reading *reading = &consumer->readings[i];
        if (!is_chosen[i]) continue;
        highest_end = MAX(highest_end, reading->end);
        int64_t start = origin.is_from_end ? reading->end - origin.offset : origin.offset;
        if (!origin.is_from_end && start > 0 && start < reading->start) {
            terminal_warn("Partition %d starts at offset %" PRId64 ".", i, reading->start);
        }
        reading->start = MIN(MAX(start, reading->start), reading->end);
    }
    return origin.is_from_end || origin.offset <= highest_end ||
           error_set(err, ERR_INVALID,
                     "--from %" PRId64 " is past the end, which is at offset %" PRId64,
                     origin.offset, highest_end);
}

/* Where no record is as late as the flag's time, the offset is the end. */
static bool find_by_time(struct invocation *call, struct consumer *consumer, const char *flag,
                         int64_t **out, struct error *err) {
    if (!invocation_has(call, flag)) return true;
    note_time(call, flag);
    if (!consumer_find_offsets(call, consumer, invocation_number(call, flag, 0), out, err)) {
        return false;
    }
    for (int32_t i = 0; i < consumer->kafka.partition_count; i++) {
        if ((*out)[i] < 0) (*out)[i] = consumer->readings[i].end;
    }
    return true;
}

bool consume_range_find(struct invocation *call, struct consumer *consumer, struct error *err) {
    bool *is_chosen = NULL;
    int64_t *starts = NULL;
    int64_t *ends = NULL;
    if (!choose_partitions(call, &consumer->kafka, &is_chosen, err) ||
        !consumer_find_offsets(call, consumer, RD_KAFKA_OFFSET_BEGINNING, &starts, err) ||
        !consumer_find_offsets(call, consumer, RD_KAFKA_OFFSET_END, &ends, err)) {
        return false;
    }
    int32_t count = consumer->kafka.partition_count;
    for (int32_t i = 0; i < count; i++) {
        consumer->readings[i] = (struct reading){starts[i], ends[i]};
    }

    int64_t *since = NULL;
    int64_t *until = NULL;
    if (!apply_origin(call, consumer, is_chosen, err) ||
        !find_by_time(call, consumer, "--since", &since, err) ||
        !find_by_time(call, consumer, "--until", &until, err) ||
        (invocation_has(call, "--last") && !find_last(call, consumer, err))) {
        return false;
    }
    int64_t last = MIN(invocation_number(call, "--to", INT64_MAX), INT64_MAX - 1);
    for (int32_t i = 0; i < count; i++) {
        struct reading *reading = &consumer->readings[i];
        if (since != NULL) reading->start = since[i];
        if (until != NULL) reading->end = until[i];
        reading->end = consumer->follows ? last + 1 : MIN(reading->end, last + 1);
        if (!is_chosen[i]) reading->end = 0;
    }
    return true;
}
