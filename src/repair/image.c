#include "base/crc32c.h"
#include "base/envelope.h"
#include "blob/blob.h"
#include "repair/internal.h"
#include "repair/shadow_disk.h"
#include "store/store.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char *image_path(struct image *image, const char *name) {
    return arena_format(&image->arena, "%s%s%s", image->options.dir, name[0] == 0 ? "" : "/", name);
}

const char *image_blob_name(struct image *image, const struct image_blob *blob,
                            const char *suffix) {
    return arena_format(&image->arena, "blobs/%016" PRIx64 "%s", blob->handle.id, suffix);
}

const char *image_log_name(struct image *image, const struct image_log *log) {
    if (log->topic == NULL) return arena_format(&image->arena, "log %" PRIu64, log->id);
    return arena_format(&image->arena, "%s-%" PRId32 "%s%s", log->topic, log->partition,
                        log->snapshot == NULL ? "" : " in snapshot ", log->snapshot ?: "");
}

bool image_list(struct image *image, const char *folder, struct disk_names *out,
                struct error *err) {
    *out = (struct disk_names){0};
    return disk_list(image->options.host.disk, image_path(image, folder), &image->arena, out,
                     err) ||
           err->code == ERR_NOT_FOUND;
}

void image_add_damage(struct image *image, const char *place, int64_t pos, const char *format,
                      ...) {
    char cause[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    *ARRAY_PUSH(&image->damages) =
        (struct damage){place, pos, arena_format(&image->arena, "%s", cause)};
}

void image_add_refusal(struct image *image, const char *place, int64_t pos, const char *rest) {
    image_add_damage(image, place, pos, "%s%s", rest[0] == ' ' ? "it" : "",
                     rest + (rest[0] == ':' ? 2 : 0));
}

void image_add_note(struct image *image, const char *format, ...) {
    char note[2 * ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    *ARRAY_PUSH(&image->notes) = arena_format(&image->arena, "%s", note);
}

void image_add_loss(struct image *image, const struct image_log *log, struct offset_range offsets) {
    if (offsets.start < offsets.end) *ARRAY_PUSH(&image->losses) = (struct loss){log, offsets};
}

void image_note_id(struct image *image, uint64_t id) {
    CHECK(image->new_id_count == 0);
    uint32_t incarnation = (uint32_t)(id >> IMAGE_ID_COUNTER_BITS);
    /* A file that someone has put there must not use up the rest. */
    if (incarnation < 1 << 22) image->incarnation = MAX(image->incarnation, incarnation);
}

uint64_t image_new_id(struct image *image) {
    return ((uint64_t)(image->incarnation + 1) << IMAGE_ID_COUNTER_BITS) + ++image->new_id_count;
}

struct image_blob *image_find_blob(const struct image *image, uint64_t id) {
    struct image_blob *blob = NULL;
    MAP_FIND(image->blobs, &id, blob);
    return blob;
}

static void free_blob(struct blob_handle *handle) {
    struct image_blob *blob = image_blob_of(handle);
    for (size_t i = 0; i < COUNT_OF(blob->tails); i++) ARRAY_DEINIT(&blob->tails[i]);
    ARRAY_DEINIT(&blob->uses);
    ARRAY_DEINIT(&blob->runs);
    mem_free(blob);
}

struct image_blob *image_blob(struct image *image, uint64_t id) {
    struct image_blob *blob = image_find_blob(image, id);
    if (blob != NULL) return blob;
    blob = MEM_NEW(struct image_blob);
    refcount_init(&blob->handle.refs);
    blob->handle.id = id;
    blob->handle.release = free_blob;
    MAP_ADD(image->blobs, handle.id, blob);
    return blob;
}

static struct blob_handle *resolve(struct blob_resolver *resolver, uint64_t id) {
    return blob_handle_ref(&image_blob(CONTAINER_OF(resolver, struct image, resolver), id)->handle);
}

struct image_log *image_find_log(const struct image *image, uint64_t id) {
    struct image_log *log = NULL;
    MAP_FIND(image->logs, &id, log);
    return log;
}

struct image_log *image_put_log(struct image *image, struct log_state *state) {
    struct image_log *log = image_find_log(image, state->id);
    if (log == NULL) {
        log = ARENA_NEW(&image->arena, struct image_log);
        log->id = state->id;
        MAP_ADD(image->logs, id, log);
    }
    log_state_deinit(&log->state);
    log->state = TAKE(*state);
    return log;
}

struct image_log *image_add_empty_log(struct image *image, uint64_t id) {
    struct log_state state;
    log_state_init(&state, id, 0);
    return image_put_log(image, &state);
}

void image_drop_log(struct image *image, struct image_log *log) {
    CHECK(image->logs != NULL);
    HASH_DEL(image->logs, log);
    log_state_deinit(&log->state);
}

struct placement image_apply(struct image_log *log, struct change *change) {
    uint64_t seq = log->state.applied_seq;
    change->log_id = log->id;
    struct placement placement = log_state_apply(&log->state, change, seq + 1);
    log->state.applied_seq = seq;
    return placement;
}

bool envelope_has_good_crc(struct bytes envelope) {
    if (envelope.size < ENVELOPE_BYTES) return false;
    struct bytes covered = bytes_slice(envelope, 0, envelope.size - sizeof(uint32_t));
    struct reader trailer = reader_of(bytes_from(envelope, covered.size));
    return reader_u32(&trailer) == crc32c(covered);
}

static bool has_name(const struct disk_names *names, const char *wanted) {
    ARRAY_EACH(name, names) {
        if (strcmp(*name, wanted) == 0) return true;
    }
    return false;
}

static bool lock_dir(struct image *image, struct error *err) {
    const char *dir = image->options.dir;
    struct disk_names names;
    if (!image_list(image, "", &names, err)) return false;
    if (!has_name(&names, "checkpoint.db") && !has_name(&names, "catalog.db") &&
        !(has_name(&names, "journal") && has_name(&names, "blobs"))) {
        return error_set(err, ERR_NOT_FOUND, "%s is not a broker's data directory", dir);
    }
    if (!disk_open(image->options.host.disk, image_path(image, "lock"), FILE_CREATE | FILE_LOCKED,
                   &image->lock, err)) {
        return err->code == ERR_BUSY &&
               error_set(err, ERR_BUSY, "%s is in use: stop its broker first", dir);
    }
    if (!image_list(image, "", &names, err)) return false;
    if (has_name(&names, "restoring")) {
        return error_set(err, ERR_CONFLICT,
                         "a restore into %s was interrupted: run varved --restore again", dir);
    }
    image->has_unfinished_repair = has_name(&names, STORE_REPAIR_MARKER);
    return true;
}

static bool list_blobs(struct image *image, struct error *err) {
    struct disk_names names;
    if (!image_list(image, "blobs", &names, err)) return false;
    ARRAY_EACH(name, &names) {
        uint64_t id = 0;
        enum spool_kind kind;
        char *suffix = NULL;
        if (spool_parse_name(*name, &id, &kind)) {
            image_blob(image, id)->has_file[kind] = true;
        } else if ((id = strtoull(*name, &suffix, 16)) != 0 &&
                   strcmp(suffix, BLOB_KEYS_SUFFIX) == 0) {
            image_blob(image, id)->has_keys = true;
        }
    }
    return true;
}

bool image_open(const struct image_options *options, struct image **out, struct error *err) {
    AUTO(image) *image = MEM_NEW(struct image);
    image->options = *options;
    image->shadow = options->host;
    image->shadow.disk = shadow_disk_new(options->host.disk);
    image->resolver.resolve = resolve;
    if (!lock_dir(image, err)) return false;
    if (!image->has_unfinished_repair &&
        !(list_blobs(image, err) && image_load_catalog(image, err) &&
          image_load_checkpoint(image, err) && image_meet_bucket(image, err) &&
          image_replay_journal(image, err) && image_bind_logs(image, err))) {
        return false;
    }
    *out = TAKE(image);
    return true;
}

void image_close(struct image *image) {
    if (image == NULL) return;
    MAP_EACH(log, image->logs) log_state_deinit(&log->state);
    HASH_CLEAR(hh, image->logs);
    MAP_EACH(blob, image->blobs) {
        ARRAY_EACH(use, &blob->uses) extent_deinit(&use->extent);
    }
    struct image_blob *blobs = image->blobs;
    HASH_CLEAR(hh, image->blobs);
    MAP_EACH(blob, blobs) blob_handle_unref(&blob->handle);
    salvaged_records_cleanup(&image->records);
    ARRAY_DEINIT(&image->damages);
    ARRAY_DEINIT(&image->losses);
    ARRAY_DEINIT(&image->notes);
    shadow_disk_free(image->shadow.disk);
    file_close(image->lock);
    arena_deinit(&image->arena);
    mem_free(image);
}
