#include "journal/salvage.h"

#include "journal/pool.h"

#include <stdlib.h>

/* One file at a time is held whole. */
struct held_file {
    struct disk *disk;
    const char *dir;
    size_t number;
    struct bytes bytes; /* Null until one is loaded, and empty if it is missing. */
};

static void held_file_cleanup(struct held_file *held) {
    bytes_free(&held->bytes);
}

void found_frames_cleanup(struct found_frames *frames) {
    ARRAY_DEINIT(frames);
}

void salvaged_records_cleanup(struct salvaged_records *records) {
    ARRAY_DEINIT(records);
    arena_deinit(&records->arena);
}

static bool hold(struct held_file *held, size_t number, struct error *err) {
    if (held->number == number && !bytes_is_null(held->bytes)) return true;
    bytes_free(&held->bytes);
    held->number = number;
    AUTO_FREE char *path = pool_file_path(held->dir, number);
    AUTO(file) *file = NULL;
    uint64_t size = 0;
    if (!disk_open(held->disk, path, FILE_EXISTING, &file, err)) {
        if (err->code != ERR_NOT_FOUND) return false;
    } else if (!file_size(file, &size, err)) {
        return false;
    }
    size = MIN(size, (uint64_t)GIB); /* No journal file is larger. */
    uint8_t *data = mem_alloc_raw(size + 1);
    held->bytes = bytes_at(data, 0);
    return file == NULL || file_read(file, 0, data, size, &held->bytes.size, err);
}

static void find_in_file(const struct held_file *held, uint32_t secret, struct found_frames *out) {
    for (uint64_t pos = 0; pos < held->bytes.size; pos += DISK_BLOCK_BYTES) {
        struct found_frame frame = {.file_number = held->number, .pos = pos};
        struct bytes rest = bytes_from(held->bytes, pos);
        if (!frame_parse_header(rest, secret, &frame.header)) continue;
        struct bytes payload = frame_payload(rest, &frame.header);
        struct reader in = reader_of(payload);
        frame.is_intact = !bytes_is_null(payload);
        frame.first_seq = reader_u64(&in);
        *ARRAY_PUSH(out) = frame;
    }
}

static int compare_frames(const void *left, const void *right) {
    const struct frame_header *a = &((const struct found_frame *)left)->header;
    const struct frame_header *b = &((const struct found_frame *)right)->header;
    if (a->use != b->use) return a->use < b->use ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

bool journal_find_frames(struct disk *disk, const char *dir, uint32_t secret,
                         struct found_frames *out, struct error *err) {
    AUTO(held_file) held = {disk, dir};
    AUTO(found_frames) all = {0};
    for (size_t number = 0; number < POOL_FILE_COUNT_MAX; number++) {
        if (!hold(&held, number, err)) return false;
        find_in_file(&held, secret, &all);
    }
    if (all.count > 1) qsort(all.items, all.count, sizeof *all.items, compare_frames);
    /* After a crash, the next run numbers its frames on from the last that was whole. */
    ARRAY_EACH(frame, &all) {
        while (out->count > 0 && out->items[out->count - 1].header.number >= frame->header.number) {
            out->count--;
        }
        *ARRAY_PUSH(out) = *frame;
    }
    return true;
}

struct assembly {
    struct held_file held;
    struct salvaged_records *out;
    uint64_t done_seq;
    uint64_t seq; /* Of `record`, unless that is empty. */
    struct writer record;
    bool is_certain;
};

static void assembly_cleanup(struct assembly *assembly) {
    held_file_cleanup(&assembly->held);
    writer_deinit(&assembly->record);
}

static void end_record(struct assembly *assembly, bool is_certain) {
    struct bytes bytes = arena_copy(&assembly->out->arena, writer_result(&assembly->record));
    *ARRAY_PUSH(assembly->out) = (struct salvaged_record){assembly->seq, bytes, is_certain};
    assembly->done_seq = assembly->seq;
    writer_clear(&assembly->record);
}

static void take_fragment(struct assembly *assembly, const struct fragment *fragment,
                          struct bytes bytes, bool is_certain) {
    if (assembly->record.size > 0 && fragment->seq > assembly->seq) end_record(assembly, false);
    if (fragment->seq <= assembly->done_seq || bytes.size == 0) return;
    if (fragment->pos == 0) {
        writer_clear(&assembly->record);
        assembly->seq = fragment->seq;
        assembly->is_certain = true;
    }
    if (fragment->seq != assembly->seq || fragment->pos != assembly->record.size) return;
    assembly->is_certain &= is_certain;
    writer_bytes(&assembly->record, bytes);
    if (assembly->record.size >= fragment->record_bytes) end_record(assembly, assembly->is_certain);
}

static void take_payload(struct assembly *assembly, struct bytes payload) {
    for (struct reader in = reader_of(payload); reader_left(&in) > 0;) {
        struct fragment fragment = fragment_read_header(&in);
        take_fragment(assembly, &fragment, reader_bytes(&in, fragment.size), true);
    }
}

/* Looks at every position for a fragment whose number is one of those that are missing. */
static bool rummage(struct assembly *assembly, size_t file_number, uint64_t pos, uint64_t end_pos,
                    uint64_t last_seq, struct error *err) {
    if (last_seq <= assembly->done_seq) return true;
    if (!hold(&assembly->held, file_number, err)) return false;
    struct bytes file = assembly->held.bytes;
    end_pos = MIN(end_pos, file.size);
    while (pos + FRAGMENT_HEADER_BYTES < end_pos) {
        struct reader in = reader_of(bytes_slice(file, pos, end_pos - pos));
        struct fragment fragment = fragment_read_header(&in);
        struct bytes bytes = reader_bytes(&in, MIN(fragment.size, reader_left(&in)));
        bool is_whole = fragment.pos == 0 && fragment.size == fragment.record_bytes;
        bool is_part = (uint64_t)fragment.pos + fragment.size <= fragment.record_bytes &&
                       (fragment.pos > 0 ? fragment.seq == assembly->seq
                                         : (pos + in.pos) % DISK_BLOCK_BYTES == 0);
        if (fragment.seq > assembly->done_seq && fragment.seq <= last_seq && fragment.size > 0 &&
            (is_whole || is_part)) {
            take_fragment(assembly, &fragment, bytes, false);
            pos += in.pos;
        } else {
            pos++;
        }
    }
    return true;
}

static uint64_t end_of(const struct found_frame *frame) {
    return frame->pos + frame_size_bytes(&frame->header);
}

/* Where the frames between these two would be. `before` may be NULL. */
static bool rummage_between(struct assembly *assembly, const struct found_frame *before,
                            const struct found_frame *after, uint64_t last_seq, struct error *err) {
    if (before != NULL && before->header.number + 1 == after->header.number) return true;
    if (before != NULL && before->header.use == after->header.use) {
        return rummage(assembly, after->file_number, end_of(before), after->pos, last_seq, err);
    }
    return (before == NULL ||
            rummage(assembly, before->file_number, end_of(before), UINT64_MAX, last_seq, err)) &&
           rummage(assembly, after->file_number, 0, after->pos, last_seq, err);
}

bool journal_find_records(struct disk *disk, const char *dir, const struct found_frames *frames,
                          uint64_t seq, struct salvaged_records *out, struct error *err) {
    AUTO(assembly) assembly = {.held = {disk, dir}, .out = out, .done_seq = seq};
    size_t intact = 0; /* The next frame that is. */
    for (size_t i = 0; i < frames->count; i++) {
        const struct found_frame *frame = &frames->items[i];
        while (intact < frames->count && (intact < i || !frames->items[intact].is_intact)) intact++;
        uint64_t last_seq = intact < frames->count
                                ? frames->items[intact].first_seq
                                : assembly.done_seq + FRAME_BYTES_MAX / FRAGMENT_HEADER_BYTES;
        if (!rummage_between(&assembly, i == 0 ? NULL : frame - 1, frame, last_seq, err)) {
            return false;
        }
        if (!frame->is_intact) {
            if (!rummage(&assembly, frame->file_number, frame->pos + FRAME_HEADER_BYTES,
                         end_of(frame), last_seq, err)) {
                return false;
            }
            continue;
        }
        if (!hold(&assembly.held, frame->file_number, err)) return false;
        struct bytes file = assembly.held.bytes;
        take_payload(&assembly,
                     frame_payload(bytes_from(file, MIN(frame->pos, file.size)), &frame->header));
    }
    return true;
}

/* A record may hold what looks like a frame, so the secret that most frames agree on wins. */
bool journal_find_secret(struct disk *disk, const char *dir, uint32_t *secret, struct error *err) {
    AUTO(held_file) held = {disk, dir};
    size_t lead = 0;
    for (size_t number = 0; number < POOL_FILE_COUNT_MAX; number++) {
        if (!hold(&held, number, err)) return false;
        for (uint64_t pos = 0; pos < held.bytes.size; pos += DISK_BLOCK_BYTES) {
            struct bytes rest = bytes_from(held.bytes, pos);
            uint32_t candidate = frame_solve_secret(rest);
            struct frame_header header;
            if (!frame_parse_header(rest, candidate, &header)) continue;
            if (bytes_is_null(frame_payload(rest, &header))) continue;
            if (lead == 0) *secret = candidate;
            lead = candidate == *secret ? lead + 1 : lead - 1;
            pos += frame_size_bytes(&header) - DISK_BLOCK_BYTES;
        }
    }
    return true;
}
