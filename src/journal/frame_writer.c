#include "journal/frame_writer.h"

#include "journal/frame.h"

/* A commit ends here, so that its first entries do not wait for a long queue. */
enum { COMMIT_BYTES_SOFT_MAX = 4 * FRAME_BYTES_MAX };

void frame_writer_deinit(struct frame_writer *writer) {
    CHECK(writer->unwritten.count == 0 && writer->written.count == 0);
    file_close(writer->file);
    mem_free(writer->buffer);
}

void frame_writer_begin_file(struct frame_writer *writer, struct file *file, uint64_t size_bytes) {
    CHECK(writer->file == NULL && writer->pos == 0);
    if (writer->buffer == NULL) {
        writer->buffer = mem_alloc_aligned(DISK_BLOCK_BYTES, FRAME_BYTES_MAX);
    }
    writer->file = file;
    writer->file_bytes = size_bytes;
}

static void sync_file(struct frame_writer *writer) {
    writer->needs_sync = false;
    if (writer->synced_count == writer->frame_count) return;
    CHECK(writer->file != NULL); /* A file is synced before it is closed. */
    int64_t start_us = clock_now_us(writer->host.clock);
    struct error err;
    if (!file_sync(writer->file, &err)) executor_halt(writer->host.executor, &err);
    histogram_add(&writer->sync_durations, clock_now_us(writer->host.clock) - start_us);
    writer->synced_count = writer->frame_count;
}

void frame_writer_end_file(struct frame_writer *writer) {
    if (writer->file == NULL) return;
    sync_file(writer);
    file_close(TAKE(writer->file));
    writer->use++;
    writer->pos = 0;
}

static struct journal_entry *next_entry(const struct frame_writer *writer) {
    struct link *link = writer->unwritten.first;
    return link == NULL ? NULL : CONTAINER_OF(link, struct journal_entry, link);
}

static void finish_entry(struct frame_writer *writer, struct journal_entry *entry) {
    writer->needs_sync |= entry->need == JOURNAL_SYNCED;
    writer->record_pos = 0;
    list_append(&writer->written, list_pop(&writer->unwritten));
}

static void copy_part(struct bytes part, size_t part_pos, const struct fragment *fragment,
                      struct writer *out) {
    size_t start = MAX(part_pos, fragment->pos);
    size_t end = MIN(part_pos + part.size, (size_t)fragment->pos + fragment->size);
    if (start < end) writer_bytes(out, bytes_slice(part, start - part_pos, end - start));
}

static void add_fragment(struct frame_writer *writer, struct journal_entry *entry,
                         struct writer *out) {
    struct bytes body = bytes_at(entry->body == NULL ? NULL : entry->body->data, entry->body_bytes);
    size_t record_bytes = entry->head_bytes + body.size;
    size_t room = out->capacity - out->size - FRAGMENT_HEADER_BYTES;
    struct fragment fragment = {
        .seq = entry->seq,
        .record_bytes = (uint32_t)record_bytes,
        .pos = (uint32_t)writer->record_pos,
        .size = (uint32_t)MIN(room, record_bytes - writer->record_pos),
    };
    fragment_write_header(&fragment, out);
    copy_part(bytes_at(entry->head, entry->head_bytes), 0, &fragment, out);
    copy_part(body, entry->head_bytes, &fragment, out);
    writer->record_pos += fragment.size;
    if (writer->record_pos == record_bytes) finish_entry(writer, entry);
}

/* The next entry that is a record, if its form is settled. Those before it only wait. */
static struct journal_entry *next_record(struct frame_writer *writer) {
    struct journal_entry *entry = NULL;
    while ((entry = next_entry(writer)) != NULL && entry->head_bytes == 0) {
        finish_entry(writer, entry);
    }
    return entry != NULL && entry->is_bulky ? NULL : entry;
}

static size_t write_frame(struct frame_writer *writer) {
    size_t capacity = MIN(FRAME_BYTES_MAX, writer->file_bytes - writer->pos) - FRAME_HEADER_BYTES;
    struct writer out = writer_over(writer->buffer + FRAME_HEADER_BYTES, capacity);
    struct journal_entry *entry = NULL;
    while (capacity - out.size > FRAGMENT_HEADER_BYTES && (entry = next_record(writer)) != NULL) {
        add_fragment(writer, entry, &out);
    }
    struct frame_header header = {
        .use = writer->use,
        .number = writer->frame_count++,
        .synced_count = writer->synced_count,
        .payload_bytes = (uint32_t)out.size,
    };
    frame_seal(writer->buffer, &header, writer->secret);
    size_t size = frame_size_bytes(&header);
    struct error err;
    if (!file_write(writer->file, writer->pos, bytes_at(writer->buffer, size), &err)) {
        executor_halt(writer->host.executor, &err);
    }
    /* Recovery finds a file by its first frame, and a checkpoint may point past that. */
    writer->needs_sync |= writer->pos == 0;
    writer->pos += size;
    writer->written_bytes += size;
    if (writer->pos == writer->file_bytes) frame_writer_end_file(writer);
    return size;
}

void frame_writer_commit(struct frame_writer *writer) {
    size_t size = 0;
    while (next_record(writer) != NULL && writer->file != NULL && size < COMMIT_BYTES_SOFT_MAX) {
        size += write_frame(writer);
    }
    if (writer->needs_sync) sync_file(writer);
}
