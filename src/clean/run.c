#include "clean/run.h"

#include "base/crc32c.h"

struct words words_take(struct words *memory, size_t count) {
    CHECK(count <= memory->count);
    struct words taken = {memory->items, count};
    *memory = (struct words){memory->items + count, memory->count - count};
    return taken;
}

static uint64_t stored_words(uint64_t payload_words) {
    return payload_words + (payload_words + RUN_PAYLOAD_WORDS - 1) / RUN_PAYLOAD_WORDS;
}

uint64_t run_end_pos(const struct run *run) {
    return run->pos + stored_words(run->count * run->item_words) * 8;
}

static struct words whole_blocks(struct words buffer) {
    CHECK(buffer.count >= RUN_BLOCK_WORDS);
    buffer.count =
        MIN(buffer.count / RUN_BLOCK_WORDS, RUN_BUFFER_BLOCK_COUNT_MAX) * RUN_BLOCK_WORDS;
    return buffer;
}

static uint64_t check_of(const uint64_t *payload, size_t count, uint32_t salt, uint64_t pos) {
    uint32_t crc = crc32c_extend(salt ^ (uint32_t)pos, bytes_at(payload, count * 8));
    return htobe64((uint64_t)count << 32 | crc);
}

struct run_writer run_writer_of(struct run start, struct words buffer, struct pace *pace) {
    return (struct run_writer){
        .run = start, .pace = pace, .buffer = whole_blocks(buffer), .buffer_pos = start.pos};
}

static void end_block(struct run_writer *writer) {
    size_t start = writer->block_start;
    uint64_t check = check_of(writer->buffer.items + start, writer->used - start, writer->run.salt,
                              writer->buffer_pos + start * 8);
    writer->buffer.items[writer->used++] = check;
    writer->block_start = writer->used;
}

static bool flush(struct run_writer *writer, struct error *err) {
    struct bytes blocks = bytes_at(writer->buffer.items, writer->used * 8);
    uint64_t pos = writer->buffer_pos;
    writer->buffer_pos += blocks.size;
    writer->block_start = writer->used = 0;
    return pace_io(writer->pace, TRAFFIC_INDEX_WRITTEN, blocks.size, err) &&
           file_write(writer->run.file, pos, blocks, err);
}

bool run_writer_add(struct run_writer *writer, const uint64_t *item, struct error *err) {
    uint64_t *slot = writer->buffer.items + writer->used;
    size_t item_words = writer->run.item_words;
    for (size_t i = 0; i < item_words; i++) slot[i] = htobe64(item[i]);
    writer->used += item_words;
    writer->run.count++;
    if (writer->used - writer->block_start < RUN_PAYLOAD_WORDS) return true;
    end_block(writer);
    return writer->used < writer->buffer.count || flush(writer, err);
}

bool run_writer_finish(struct run_writer *writer, struct error *err) {
    if (writer->used > writer->block_start) end_block(writer);
    return writer->used == 0 || flush(writer, err);
}

struct run_reader run_reader_of(struct run run, struct words buffer, struct pace *pace) {
    return (struct run_reader){.rest = run, .pace = pace, .buffer = whole_blocks(buffer)};
}

static bool damaged(const struct run *run, uint64_t pos, const char *cause, struct error *err) {
    return error_set(err, ERR_DAMAGED, "%s at pos %" PRIu64 ": %s", run->file->path, pos, cause);
}

/* Leaves the items side by side, without the checks. */
static bool read_blocks(struct run_reader *reader, struct error *err) {
    struct run *rest = &reader->rest;
    uint64_t *words = reader->buffer.items;
    size_t payload_words = MIN(rest->count * rest->item_words,
                               reader->buffer.count / RUN_BLOCK_WORDS * RUN_PAYLOAD_WORDS);
    size_t size = stored_words(payload_words) * 8;
    size_t read_bytes = 0;
    if (!file_read(rest->file, rest->pos, words, size, &read_bytes, err)) return false;
    if (read_bytes < size) return damaged(rest, rest->pos + read_bytes, "the file ends early", err);
    for (size_t done = 0, start = 0; done < payload_words; start += RUN_BLOCK_WORDS) {
        size_t count = MIN(payload_words - done, RUN_PAYLOAD_WORDS);
        uint64_t pos = rest->pos + start * 8;
        if (words[start + count] != check_of(words + start, count, rest->salt, pos)) {
            return damaged(rest, pos, "bad CRC", err);
        }
        for (size_t i = 0; i < count; i++) words[done++] = be64toh(words[start + i]);
    }
    if (!pace_io(reader->pace, TRAFFIC_INDEX_READ, size, err)) return false;
    rest->pos += size;
    rest->count -= payload_words / rest->item_words;
    reader->next = words;
    reader->end = words + payload_words;
    return true;
}

bool run_reader_fill(struct run_reader *reader, struct error *err) {
    if (reader->has_failed || reader->rest.count == 0) return false;
    reader->has_failed = !read_blocks(reader, err);
    return !reader->has_failed;
}
