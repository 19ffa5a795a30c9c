/* What the files of this folder share. Nothing outside it includes this. */
#pragma once

#include "repair/image.h"

enum { IMAGE_ID_COUNTER_BITS = 40 };

static inline const char *image_spool_suffix(enum spool_kind kind) {
    return kind == SPOOL_DATA ? ".data" : ".index";
}

/* In image.c. Texts live as long as the image. */

const char *image_path(struct image *image, const char *name);
const char *image_blob_name(struct image *image, const struct image_blob *blob, const char *suffix);

/* `folder` is "" for the directory itself. One that is missing has no names. */
MUST_USE bool image_list(struct image *image, const char *folder, struct disk_names *out,
                         struct error *err);

PRINTF_LIKE(4)
void image_add_damage(struct image *image, const char *place, int64_t pos, const char *format, ...);

/* The same, from what follows the path in an error's text: ": bad CRC", or " is missing". */
void image_add_refusal(struct image *image, const char *place, int64_t pos, const char *rest);

PRINTF_LIKE(2) void image_add_note(struct image *image, const char *format, ...);
void image_add_loss(struct image *image, const struct image_log *log, struct offset_range offsets);

/* Makes sure that new ids lie above this one. */
void image_note_id(struct image *image, uint64_t id);
uint64_t image_new_id(struct image *image);
static inline bool image_is_new_id(const struct image *image, uint64_t id) {
    return id >> IMAGE_ID_COUNTER_BITS == image->incarnation + 1;
}

struct image_blob *image_blob(struct image *image, uint64_t id); /* Adds it if need be. */
static inline struct image_blob *image_blob_of(struct blob_handle *handle) {
    return CONTAINER_OF(handle, struct image_blob, handle);
}

struct image_log *image_put_log(struct image *image, struct log_state *state); /* Takes it. */
struct image_log *image_add_empty_log(struct image *image, uint64_t id);
void image_drop_log(struct image *image, struct image_log *log);

/* Applies a change that the journal does not hold, and so has no number of its own. */
struct placement image_apply(struct image_log *log, struct change *change);

/* Looks at neither the magic nor the version. So it tells whether an envelope that is refused for
 * its version is a newer release's, or just damaged. */
bool envelope_has_good_crc(struct bytes envelope);

/* The steps of image_open, in order. */
MUST_USE bool image_load_catalog(struct image *image, struct error *err);
MUST_USE bool image_load_checkpoint(struct image *image, struct error *err);
MUST_USE bool image_meet_bucket(struct image *image, struct error *err);
MUST_USE bool image_replay_journal(struct image *image, struct error *err);
MUST_USE bool image_bind_logs(struct image *image, struct error *err);

/* In journal_records.c. Fills `records`. `*may_lack_end` is set if later ones may be lost. */
MUST_USE bool image_read_journal(struct image *image, bool *may_lack_end, struct error *err);

/* In replay.c. Makes an unbound log of the batches of a blob that no log refers to. */
MUST_USE bool image_adopt_blob(struct image *image, struct image_blob *blob, struct error *err);

/* In binding.c. Both must be bound. */
int image_compare_logs(const struct image_log *a, const struct image_log *b);

/* In keys_file.c. Damage is no failure. */
MUST_USE bool image_check_keys(struct image *image, struct image_blob *blob, struct error *err);

/* In losses.c. The first needs the blob's runs in order. The second follows the last blob. */
void image_add_losses_of(struct image *image, const struct image_blob *blob,
                         const struct blob_use *use);
void image_settle_losses(struct image *image);

/* In objects.c. A missing object reads as empty. */
const char *image_object_url(struct image *image, const struct blob_object *object);
MUST_USE bool image_read_object(struct image *image, const struct blob_object *object, uint64_t pos,
                                uint8_t *out, size_t size, size_t *read_bytes, struct error *err);

/* In rebuild.c. Writes what is left of a blob as a new one, staged, and moves the logs to it. */
MUST_USE bool image_rebuild_blob(struct image *image, struct image_blob *blob, struct error *err);
