#include "support/log_content.h"

#include "base/crc32c.h"
#include "blob/log_read.h"
#include "wire/batch_marker.h"
#include "wire/record.h"

/* It follows the Java consumer: a producer's batches are hidden from the first offset of one of its
 * aborted ranges until any abort marker of that producer. */
struct consumer {
    struct log_content *content;
    struct aborted_ranges aborted;
    size_t next_range;
    ARRAY(int64_t) hidden;
};

static void consumer_cleanup(struct consumer *consumer) {
    ARRAY_DEINIT(&consumer->aborted);
    ARRAY_DEINIT(&consumer->hidden);
}

void log_content_cleanup(struct log_content *content) {
    ARRAY_DEINIT(content);
}

static bool pass_marker(struct consumer *consumer, const struct log_scan *scan, struct error *err) {
    struct marker marker;
    if (!batch_marker_read(scan->batch, &scan->header, &marker, err)) return false;
    for (size_t i = consumer->hidden.count; marker.kind == MARKER_ABORT && i-- > 0;) {
        if (consumer->hidden.items[i] == marker.producer_id) ARRAY_REMOVE(&consumer->hidden, i, 1);
    }
    return true;
}

static bool add_records(struct consumer *consumer, const struct log_scan *scan, struct error *err) {
    struct log_content *content = consumer->content;
    struct found found = {.producer_id = scan->header.producer_id};
    if (scan->header.attributes & BATCH_TRANSACTIONAL) {
        ARRAY_EACH(id, &consumer->hidden) {
            if (*id == found.producer_id) found.fate = FATE_ABORTED;
        }
        if (found.fate != FATE_ABORTED) found.fate = FATE_OPEN;
    }
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, &scan->header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        if (record.offset < content->bounds.start) continue;
        struct reader headers = reader_of(record.headers);
        struct bytes value =
            bytes_is_null(record.value) ? record_header_read(&headers).value : record.value;
        found.offset = record.offset;
        mem_copy(&found.number, value.data, MIN(value.size, sizeof found.number));
        *ARRAY_PUSH(content) = found;
        content->crc = crc32c_extend(crc32c_extend(content->crc, record.key), value);
    }
    return record_cursor_check(&cursor, err);
}

static void close_txn(struct log_content *content, int64_t producer_id) {
    for (size_t i = content->count; i-- > 0;) {
        struct found *found = &content->items[i];
        if (found->producer_id != producer_id) continue;
        if (found->fate != FATE_OPEN) break;
        found->fate = FATE_VISIBLE;
    }
}

static bool pass_batch(struct consumer *consumer, const struct log_scan *scan, struct error *err) {
    struct log_content *content = consumer->content;
    content->reached_offset = batch_end_offset(&scan->header);
    content->ends_in_empty_batch = scan->header.record_count == 0;
    for (; consumer->next_range < consumer->aborted.count; consumer->next_range++) {
        const struct aborted_range *range = &consumer->aborted.items[consumer->next_range];
        if (range->first_offset >= content->reached_offset) break;
        *ARRAY_PUSH(&consumer->hidden) = range->producer_id;
    }
    if (scan->header.record_count == 0) return true;
    if (!(scan->header.attributes & BATCH_CONTROL)) return add_records(consumer, scan, err);
    close_txn(content, scan->header.producer_id);
    return pass_marker(consumer, scan, err);
}

bool log_content_read(const struct view *view, struct log_content *out, struct error *err) {
    struct offset_range offsets = {view->bounds.start, view->bounds.end};
    out->bounds = view->bounds;
    out->reached_offset = offsets.start;
    AUTO(consumer) consumer = {out};
    view_aborted(view, offsets, &consumer.aborted);
    AUTO(log_scan) scan = log_scan_of(view, offsets);
    while (log_scan_next(&scan, err)) {
        if (!pass_batch(&consumer, &scan, err)) return false;
    }
    out->crc = crc32c_extend(out->crc, bytes_at(&offsets, sizeof offsets));
    ARRAY_EACH(found, out) {
        int64_t facts[] = {found->offset, found->fate};
        out->crc = crc32c_extend(out->crc, bytes_at(facts, sizeof facts));
    }
    return !scan.has_failed;
}

const struct found *log_content_find(const struct log_content *content, int64_t offset) {
    for (size_t low = 0, high = content->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (content->items[middle].offset == offset) return &content->items[middle];
        if (content->items[middle].offset > offset) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return NULL;
}

static void read_on_worker(struct task *task) {
    struct content_read *read = CONTAINER_OF(task, struct content_read, task);
    struct error err;
    if (!log_content_read(&read->view, &read->content, &err)) read->outcome = err;
    view_deinit(&read->view);
    read->has_ended = true;
    if (read->done != NULL) executor_post(read->executor, read->done);
}

void content_read_begin(struct content_read *read) {
    read->task = (struct task){read_on_worker, TASK_ON_WORKER, .is_urgent = true};
    executor_post(read->executor, &read->task);
}
