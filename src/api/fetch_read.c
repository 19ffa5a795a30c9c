#include "api/fetch_read.h"

#include "api/records.h"

static size_t left_of(size_t limit, size_t used) {
    return limit - MIN(used, limit);
}

size_t fetch_allot(struct fetch_allowance *allowance, const struct read_plan *plan,
                   int32_t partition_max_bytes) {
    size_t least = plan->least_bytes;
    if (least == 0) return 0;
    bool is_first = allowance->allotted_bytes == 0;
    size_t available = (size_t)MIN(plan->most_bytes, (uint64_t)MAX(partition_max_bytes, 0));
    allowance->available_bytes += is_first ? MAX(available, least) : available;

    size_t wanted = MIN(available, left_of(allowance->client_bytes, allowance->allotted_bytes));
    if (wanted < least && !is_first) return 0;
    size_t size = MIN(wanted, left_of(allowance->share_bytes, allowance->allotted_bytes));
    if (size < least) size = is_first ? least : 0;
    if (size < wanted) allowance->is_cut = true;
    allowance->allotted_bytes += size;
    return size;
}

bool fetch_allowance_is_spent(const struct fetch_allowance *allowance) {
    return allowance->is_cut ||
           (allowance->allotted_bytes > 0 &&
            left_of(allowance->client_bytes, allowance->allotted_bytes) < BATCH_HEADER_BYTES);
}

/* For the log. A new reference, or NULL. */
static struct topic *find_topic(const struct services *services, struct bytes topic,
                                enum topic_naming naming) {
    if (naming == TOPICS_BY_NAME) return topics_find(services->topics, topic);
    struct uuid id;
    memcpy(id.bytes, topic.data, sizeof id.bytes);
    return topics_find_id(services->topics, id);
}

static void fail(struct fetch_reads *reads, struct fetch_read *read, const struct error *err) {
    struct fetch_slot *slot = read->slot;
    AUTO(topic) *topic = find_topic(reads->services, slot->topic, reads->naming);
    struct bytes name = topic != NULL ? bytes_of(topic->name) : slot->topic;
    slot->error = records_report_failure(reads->services, name, slot->asked.partition, err);
    read->plan = (struct read_plan){0};
    reads->has_failure = true;
    remote_reader_finish(&read->reader);
}

static struct read_mode mode_for(struct fetch_reads *reads, struct fetch_read *read,
                                 struct read_mode mode) {
    read->reader.client = &reads->client;
    read->reader.place = read->slot->asked.fetch_offset;
    return (struct read_mode){mode.may_block, &read->reader};
}

static bool plan_from(struct fetch_reads *reads, size_t first, struct read_mode mode) {
    struct fetch_allowance *allowance = &reads->allowance;
    *allowance = (struct fetch_allowance){allowance->client_bytes, allowance->share_bytes};
    ARRAY_EACH(read, reads) read->capacity = 0;
    for (size_t i = 0; i < reads->count && !fetch_allowance_is_spent(allowance); i++) {
        struct fetch_read *read = &reads->items[(first + i) % reads->count];
        const struct fetch_request_partition *asked = &read->slot->asked;
        struct offset_range offsets = {asked->fetch_offset,
                                       log_visible_end(read->view.bounds, reads->isolation)};
        struct error err;
        if (!read->is_planned &&
            !log_read_plan(&read->view, offsets, mode_for(reads, read, mode), &read->plan, &err)) {
            if (err.code == ERR_WOULD_BLOCK && !mode.may_block) return false;
            if (err.code != ERR_PENDING) fail(reads, read, &err);
        }
        read->is_planned = true;
        read->capacity = fetch_allot(allowance, &read->plan, asked->partition_max_bytes);
        reads->has_cold_data |= read->reader.ticket != NULL && read->plan.least_bytes > 0;
    }
    return true;
}

bool fetch_reads_plan(struct fetch_reads *reads, struct read_mode mode) {
    if (!plan_from(reads, 0, mode)) return false;
    bool leaves_some_out = reads->allowance.is_cut && reads->items[reads->count - 1].capacity == 0;
    if (!leaves_some_out || reads->order == FETCH_IN_ORDER) return true;
    return plan_from(reads, random_u64(reads->services->host.random) % reads->count, mode);
}

/* Leaves one of each run of empty batches, the last, and returns the new size. The others tell a
 * consumer nothing, and kafka-go cannot read two in a row. */
static size_t join_empty_batches(uint8_t *batches, size_t size) {
    size_t kept_bytes = 0;
    size_t empty_bytes = 0; /* Of the last batch that was kept, if it is empty. */
    struct batch_header header;
    for (size_t pos = 0; pos < size; pos += header.size) {
        struct error err;
        CHECK(batch_header_parse(bytes_at(batches + pos, size - pos), &header, &err));
        if (header.record_count == 0) kept_bytes -= empty_bytes;
        if (kept_bytes != pos) memmove(batches + kept_bytes, batches + pos, header.size);
        kept_bytes += header.size;
        empty_bytes = header.record_count == 0 ? header.size : 0;
    }
    return kept_bytes;
}

bool fetch_reads_fill(struct fetch_reads *reads, struct read_mode mode, uint8_t *buffer) {
    for (; reads->filled_count < reads->count; reads->filled_count++) {
        struct fetch_read *read = &reads->items[reads->filled_count];
        if (read->capacity == 0) continue;
        uint8_t *out = buffer + reads->filled_bytes;
        struct read_result result;
        struct error err;
        if (log_read(&read->view, &read->plan, mode_for(reads, read, mode), out, read->capacity,
                     &result, &err)) {
            struct compaction_mark mark = version_compaction(read->view.version);
            if (read->slot->asked.fetch_offset < mark.offset || mark.cut_count > 0) {
                result.size = join_empty_batches(out, result.size);
            }
            read->records = bytes_at(out, result.size);
            read->end_offset = result.end_offset;
            reads->filled_bytes += result.size;
            if (result.size > 0) remote_reader_finish(&read->reader);
        } else if (err.code == ERR_WOULD_BLOCK && !mode.may_block) {
            return false;
        } else {
            fail(reads, read, &err);
        }
    }
    return true;
}

void fetch_reads_clear(struct fetch_reads *reads) {
    ARRAY_EACH(read, reads) {
        read->slot->read = NULL;
        view_deinit(&read->view);
    }
    reads->count = reads->filled_count = reads->filled_bytes = 0;
    reads->has_failure = reads->has_cold_data = false;
    reads->allowance = (struct fetch_allowance){.client_bytes = reads->allowance.client_bytes};
}
