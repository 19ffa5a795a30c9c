/* Frames form one chain of consecutive numbers, through the files in order of use. Where the chain
 * ends is the torn tail, unless some frame, anywhere, says that more had been synced. */
#include "journal/replay.h"

#include "journal/frame.h"

enum { WINDOW_BYTES = 2 * FRAME_BYTES_MAX, READ_AHEAD_BYTES = 256 * 1024 };

struct replay {
    struct pool *pool;
    uint32_t secret;
    struct journal_reader *reader;
    struct journal_position at;
    uint64_t first_numbers[POOL_FILE_COUNT_MAX];
    uint64_t synced_count; /* The most that any frame has claimed. */
    struct writer record;  /* The pieces so far of the record after `at.seq`. */

    size_t index; /* Of `file`. */
    struct file *file;
    uint8_t *window;
    uint64_t window_pos;
    size_t window_bytes;
};

static void replay_cleanup(struct replay *replay) {
    file_close(replay->file);
    writer_deinit(&replay->record);
    mem_free(replay->window);
}

static bool open_file(struct replay *replay, size_t index, struct error *err) {
    file_close(TAKE(replay->file));
    replay->index = index;
    replay->window_pos = replay->window_bytes = 0;
    AUTO_FREE char *path = pool_path(replay->pool, index);
    uint64_t size = 0;
    if (!disk_open(replay->pool->host.disk, path, FILE_DIRECT, &replay->file, err)) {
        return err->code == ERR_NOT_FOUND && error_set(err, ERR_DAMAGED, "%s is missing", path);
    }
    if (!file_size(replay->file, &size, err)) return false;
    uint32_t expected = replay->pool->files[index].size_bytes;
    return size >= expected ||
           error_set(err, ERR_DAMAGED, "%s has %" PRIu64 " of its %" PRIu32 " bytes", path, size,
                     expected);
}

/* Gives `size` bytes from `pos`, or as many as the file has. Positions must not go back. */
static bool read_at(struct replay *replay, uint64_t pos, size_t size, size_t ahead_bytes,
                    struct bytes *out, struct error *err) {
    uint64_t file_bytes = replay->pool->files[replay->index].size_bytes;
    size = MIN(size, file_bytes - MIN(pos, file_bytes));
    uint64_t window_end = replay->window_pos + replay->window_bytes;
    if (size > 0 && pos + size > window_end) {
        size_t kept = pos < window_end ? window_end - pos : 0;
        memmove(replay->window, replay->window + replay->window_bytes - kept, kept);
        size_t wanted = MIN(size + ahead_bytes, file_bytes - pos) - kept;
        size_t got = 0;
        if (!file_read(replay->file, pos + kept, replay->window + kept, wanted, &got, err)) {
            return false;
        }
        replay->window_pos = pos;
        replay->window_bytes = kept + got;
        size = MIN(size, replay->window_bytes);
    }
    *out = bytes_at(size == 0 ? replay->window : replay->window + (pos - replay->window_pos), size);
    return true;
}

static bool note_header(struct replay *replay, struct bytes block, struct frame_header *out) {
    if (!frame_parse_header(block, replay->secret, out)) return false;
    replay->synced_count = MAX(replay->synced_count, out->synced_count);
    return true;
}

/* Looks for frames where the chain does not lead. */
static bool scan_rest(struct replay *replay, uint64_t pos, struct error *err) {
    for (; pos < replay->pool->files[replay->index].size_bytes; pos += DISK_BLOCK_BYTES) {
        struct bytes block;
        struct frame_header header;
        if (!read_at(replay, pos, DISK_BLOCK_BYTES, FRAME_BYTES_MAX / 2, &block, err)) return false;
        note_header(replay, block, &header);
    }
    return true;
}

static bool survey(struct replay *replay, struct error *err) {
    for (size_t i = 0; i < replay->pool->count; i++) {
        struct bytes block;
        struct frame_header header;
        if (!open_file(replay, i, err)) return false;
        if (!read_at(replay, 0, DISK_BLOCK_BYTES, 0, &block, err)) return false;
        if (note_header(replay, block, &header)) {
            replay->pool->files[i].use = header.use;
            replay->first_numbers[i] = header.number;
        } else if (!scan_rest(replay, DISK_BLOCK_BYTES, err)) {
            return false;
        }
    }
    return true;
}

/* The file with the lowest use from `use` on, or the count. */
static size_t find_use(const struct pool *pool, uint64_t use) {
    size_t found = pool->count;
    for (size_t i = 0; i < pool->count; i++) {
        if (pool->files[i].use < MAX(use, 1)) continue;
        if (found == pool->count || pool->files[i].use < pool->files[found].use) found = i;
    }
    return found;
}

static bool take_fragment(struct replay *replay, const struct fragment *fragment,
                          struct bytes bytes, struct error *err) {
    if (fragment->seq <= replay->at.seq) return true; /* The checkpoint holds it. */
    /* A record that a crash cut short is followed by another with the same number. */
    if (fragment->pos == 0) writer_clear(&replay->record);
    if (fragment->seq != replay->at.seq + 1 || fragment->pos != replay->record.size ||
        (uint64_t)fragment->pos + fragment->size > fragment->record_bytes) {
        return error_set(err, ERR_DAMAGED, "record %" PRIu64 " does not follow record %" PRIu64,
                         fragment->seq, replay->at.seq);
    }
    if (fragment->size < fragment->record_bytes) {
        writer_bytes(&replay->record, bytes);
        if (replay->record.size < fragment->record_bytes) return true;
        bytes = writer_result(&replay->record);
    }
    if (!replay->reader->read(replay->reader, fragment->seq, bytes, err)) return false;
    replay->at.seq = fragment->seq;
    writer_clear(&replay->record);
    return true;
}

static bool take_payload(struct replay *replay, struct bytes payload, struct error *err) {
    for (struct reader in = reader_of(payload); reader_left(&in) > 0;) {
        struct fragment fragment = fragment_read_header(&in);
        struct bytes bytes = reader_bytes(&in, fragment.size);
        if (!reader_ok(&in)) return error_set(err, ERR_DAMAGED, "a fragment is cut short");
        if (!take_fragment(replay, &fragment, bytes, err)) return false;
    }
    return true;
}

/* Follows the chain through the open file, up to frame `end_number`. */
static bool read_frames(struct replay *replay, uint64_t end_number, struct error *err) {
    struct journal_position *at = &replay->at;
    while (at->frame_count < end_number) {
        struct bytes frame;
        struct frame_header header;
        if (!read_at(replay, at->pos, DISK_BLOCK_BYTES, READ_AHEAD_BYTES, &frame, err)) {
            return false;
        }
        if (!note_header(replay, frame, &header)) break;
        if (header.use != at->use || header.number != at->frame_count) break;
        size_t size = frame_size_bytes(&header);
        if (!read_at(replay, at->pos, size, READ_AHEAD_BYTES, &frame, err)) return false;
        struct bytes payload = frame_payload(frame, &header);
        if (bytes_is_null(payload)) break;
        if (!take_payload(replay, payload, err)) {
            return error_wrap(err, "%s at pos %" PRIu64, replay->file->path, at->pos);
        }
        at->pos += size;
        at->frame_count++;
    }
    return file_sync(replay->file, err);
}

static bool report_break(const struct replay *replay, size_t index, struct error *err) {
    const struct pool *pool = replay->pool;
    uint64_t pos = replay->at.pos;
    if (index == pool->count || pos == pool->files[index].size_bytes) {
        /* The chain leads to the start of a file, and the one without a first frame is that. */
        for (index = 0; index < pool->count && pool->files[index].use != 0;) index++;
        pos = 0;
    }
    AUTO_FREE char *path = index < pool->count ? pool_path(pool, index) : mem_strdup(pool->dir);
    return error_set(err, ERR_DAMAGED,
                     "%s at pos %" PRIu64 ": frame %" PRIu64 " was synced, but cannot be read",
                     path, pos, replay->at.frame_count);
}

static bool follow_chain(struct replay *replay, struct error *err) {
    struct pool *pool = replay->pool;
    struct journal_position *at = &replay->at;
    size_t index = find_use(pool, at->use);
    size_t last = pool->count;
    if (at->pos > 0 && (index == pool->count || pool->files[index].use != at->use)) {
        return report_break(replay, last, err);
    }
    for (bool is_resuming = at->pos > 0; index < pool->count; is_resuming = false) {
        if (!is_resuming) {
            if (replay->first_numbers[index] != at->frame_count) {
                return report_break(replay, last, err);
            }
            at->use = pool->files[index].use;
            at->pos = 0;
        }
        size_t next = find_use(pool, at->use + 1);
        uint64_t end_number = next < pool->count ? replay->first_numbers[next] : UINT64_MAX;
        if (!open_file(replay, index, err) || !read_frames(replay, end_number, err)) return false;
        last = index;
        index = next;
    }
    if (last < pool->count && !scan_rest(replay, at->pos + DISK_BLOCK_BYTES, err)) return false;
    return replay->synced_count <= at->frame_count || report_break(replay, last, err);
}

bool journal_replay(struct pool *pool, uint32_t secret, struct journal_reader *reader,
                    struct journal_position *position, struct error *err) {
    AUTO(replay) replay = {
        .pool = pool,
        .secret = secret,
        .reader = reader,
        .at = *position,
        .window = mem_alloc_aligned(DISK_BLOCK_BYTES, WINDOW_BYTES),
    };
    if (!survey(&replay, err) || !follow_chain(&replay, err)) return false;
    *position = replay.at;
    return true;
}
