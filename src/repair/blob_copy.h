/* One copy of a blob, on the disk or in the bucket, read whatever state it is in. What it lacks
 * reads as zeros. The copy on the disk includes what only the journal has.
 *
 * A failure to reach it is sticky: reads then give zeros, so check once, before acting on them. */
#pragma once

#include "repair/image.h"

enum { COPY_WINDOW_COUNT = 3 };

struct blob_copy {
    struct image *image;
    struct image_blob *blob;
    enum blob_place_kind place;
    uint64_t sizes[2]; /* By enum spool_kind. */
    struct error flaw; /* The first fault in an object's own checks. */
    uint64_t flaw_pos;

    struct error failure; /* The rest is private. */
    struct file *files[2];
    struct copy_window {
        size_t file;
        uint64_t number;
        size_t size;
        uint8_t *data;
    } windows[COPY_WINDOW_COUNT];
    size_t load_count;
    bool *is_window_checked;
};

struct blob_copy blob_copy_open(struct image *image, struct image_blob *blob,
                                enum blob_place_kind place);
void blob_copy_cleanup(struct blob_copy *copy);
MUST_USE bool blob_copy_check(const struct blob_copy *copy, struct error *err);

/* Whether the broker would look for the blob there. */
bool blob_is_at(const struct image_blob *blob, enum blob_place_kind place);

void blob_copy_read(struct blob_copy *copy, enum spool_kind kind, uint64_t pos, uint8_t *out,
                    size_t size);

/* Checks the blocks of an object that no read has touched. */
void blob_copy_read_rest(struct blob_copy *copy);

/* False if it is missing or has a bad CRC. */
MUST_USE bool blob_copy_read_entry(struct blob_copy *copy, uint32_t number,
                                   struct index_entry *out);

/* False unless a header is there, and its batch ends by `end_pos`. */
MUST_USE bool blob_copy_read_header(struct blob_copy *copy, uint64_t pos, uint64_t end_pos,
                                    struct batch_header *out);
bool blob_copy_crc_matches(struct blob_copy *copy, uint64_t pos, const struct batch_header *header);

/* Gives the batches of a verified blob's runs, each once and in order. */
struct salvage_scan {
    uint64_t pos;
    struct batch_header header;
    struct blob_copy *copy; /* That has it. */

    struct blob_copy copies[PLACE_KIND_COUNT]; /* The rest is private. */
    size_t run_index;
};

struct salvage_scan salvage_scan_open(struct image *image, struct image_blob *blob);
void salvage_scan_cleanup(struct salvage_scan *scan);
MUST_USE bool salvage_scan_next(struct salvage_scan *scan);
MUST_USE bool salvage_scan_check(const struct salvage_scan *scan, struct error *err);
