/* Gets the journal's records: by the broker's own replay if that works, and else by salvage. */
#include "journal/replay.h"
#include "repair/internal.h"
#include "repair/shadow_disk.h"

#include <stdlib.h>

/* Starts that left no trace may still have given out producer ids. */
enum { UNSEEN_START_COUNT_MAX = 1000 };

struct collector {
    struct journal_reader reader;
    struct salvaged_records *records;
};

static bool collect(struct journal_reader *reader, uint64_t seq, struct bytes record,
                    struct error *err) {
    struct salvaged_records *records = CONTAINER_OF(reader, struct collector, reader)->records;
    *ARRAY_PUSH(records) = (struct salvaged_record){seq, arena_copy(&records->arena, record), true};
    return true;
}

static void pool_cleanup(struct pool *pool) {
    pool_deinit(pool);
}

/* The cause begins with the path of a file, and perhaps a position. */
static void add_journal_damage(struct image *image, const char *cause) {
    const char *dir = image_path(image, "journal");
    const char *name = "journal";
    int64_t pos = -1;
    if (strncmp(cause, dir, strlen(dir)) == 0) {
        cause += strlen(dir);
        size_t size = strcspn(cause, " :");
        name = arena_format(&image->arena, "journal%.*s", (int)size, cause);
        cause += size;
        char *end = NULL;
        if (strncmp(cause, " at pos ", 8) == 0) pos = strtoll(cause + 8, &end, 10);
        cause = end ?: cause;
    }
    image_add_refusal(image, name, pos, cause);
}

static bool measure(struct image *image, const struct pool *pool, size_t number, uint64_t *size,
                    struct error *err) {
    AUTO_FREE char *path = pool_path(pool, number);
    AUTO(file) *file = NULL;
    *size = 0;
    if (disk_open(image->shadow.disk, path, FILE_EXISTING, &file, err)) {
        return file_size(file, size, err);
    }
    return err->code == ERR_NOT_FOUND;
}

/* Whether frames may have followed the last one that was found. */
static bool check_end(struct image *image, const struct pool *pool,
                      const struct found_frames *frames, bool *may_lack_end, struct error *err) {
    const struct found_frame *last = frames->count == 0 ? NULL : &frames->items[frames->count - 1];
    *may_lack_end = last == NULL ? image->facts.position.frame_count > 0
                                 : !last->is_intact ||
                                       last->header.number + 1 < image->facts.position.frame_count;
    for (size_t number = 0; number < pool->count; number++) {
        uint64_t size = 0;
        if (!measure(image, pool, number, &size, err)) return false;
        if (size >= pool->files[number].size_bytes) continue;
        bool has_frame = false;
        ARRAY_EACH(frame, frames) has_frame |= frame->file_number == number;
        *may_lack_end |=
            !has_frame || (last != NULL && last->file_number == number &&
                           size < last->pos + frame_size_bytes(&last->header) + FRAME_HEADER_BYTES);
    }
    return true;
}

static bool is_newer_format(struct image *image) {
    struct bytes list;
    struct error err;
    shadow_disk_reset(image->shadow.disk);
    return shadow_disk_load(image->shadow.disk, image_path(image, "journal/pool"), &image->arena,
                            &list, &err) &&
           envelope_has_good_crc(list);
}

/* `*is_sound` is false if the broker would refuse the journal. */
static bool replay_strictly(struct image *image, struct pool *pool, bool *is_sound,
                            struct error *err) {
    struct journal_position position = image->facts.position;
    struct collector collector = {{collect}, &image->records};
    enum pool_origin origin = position.frame_count > 0 ? POOL_MUST_EXIST : POOL_MAY_BE_NEW;
    *is_sound = pool_open(pool, image->shadow, image_path(image, "journal"), origin, err) &&
                (!image->has_facts ||
                 journal_replay(pool, image->facts.secret, &collector.reader, &position, err));
    if (!*is_sound) {
        if (err->code == ERR_UNSUPPORTED ? is_newer_format(image) : err->code != ERR_DAMAGED) {
            return false;
        }
        add_journal_damage(image, err->text);
        return true;
    }
    for (size_t i = 0; i < pool->count && *is_sound; i++) {
        *is_sound = pool->files[i].use >> IMAGE_ID_COUNTER_BITS <= image->facts.incarnation;
    }
    if (!*is_sound) image_add_damage(image, "checkpoint.db", -1, "it is older than the journal");
    return true;
}

static void note_ids(struct image *image) {
    image->incarnation = MAX(image->incarnation, image->facts.incarnation);
    image_note_id(image, image->catalog.log_id_max);
    ARRAY_EACH(topic, &image->catalog.topics) {
        for (int32_t i = 0; i < topic->partition_count; i++) {
            image_note_id(image, topic->log_ids[i]);
        }
    }
    MAP_EACH(blob, image->blobs) image_note_id(image, blob->handle.id);
    MAP_EACH(log, image->logs) {
        image_note_id(image, log->id);
        if (image->has_facts) continue;
        image->facts.position.seq = MAX(image->facts.position.seq, log->state.applied_seq);
    }
}

bool image_read_journal(struct image *image, bool *may_lack_end, struct error *err) {
    AUTO(pool) pool = {0};
    bool is_sound = false;
    note_ids(image);
    if (!replay_strictly(image, &pool, &is_sound, err)) return false;
    if (is_sound && !image->is_checkpoint_damaged) return true;

    const char *dir = image_path(image, "journal");
    AUTO(found_frames) frames = {0};
    if (!journal_find_frames(image->shadow.disk, dir, image->facts.secret, &frames, err) ||
        (!is_sound && !check_end(image, &pool, &frames, may_lack_end, err))) {
        return false;
    }
    ARRAY_EACH(frame, &frames) image_note_id(image, frame->header.use);
    if (!image->has_facts || image->incarnation > image->facts.incarnation) {
        image->incarnation += UNSEEN_START_COUNT_MAX;
    }
    /* A log that the checkpoint has lost can use what is left of the records before it. */
    uint64_t seq = image->is_checkpoint_damaged ? 0 : image->facts.position.seq;
    salvaged_records_cleanup(&image->records);
    return journal_find_records(image->shadow.disk, dir, &frames, seq, &image->records, err);
}

bool image_find_frames(struct image *image, struct found_frames *out, struct error *err) {
    if (!journal_find_frames(image->shadow.disk, image_path(image, "journal"), image->facts.secret,
                             out, err)) {
        return false;
    }
    size_t old_count = 0;
    ARRAY_EACH(frame, out) old_count += frame->header.number < image->facts.position.frame_count;
    if (old_count > 0) ARRAY_REMOVE(out, 0, old_count);
    return true;
}
