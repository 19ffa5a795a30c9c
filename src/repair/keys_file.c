/* Checks a blob's key index by its CRCs alone, since clean/key_index.h needs an open store. */
#include "base/crc32c.h"
#include "blob/layout.h"
#include "clean/key_index.h"
#include "repair/internal.h"

static bool check_key_run(struct file *file, uint64_t *pos, uint64_t item_count, uint32_t salt,
                          struct error *err) {
    for (uint64_t left = item_count * RUN_WIDE_WORDS; left > 0;) {
        uint8_t block[RUN_BLOCK_WORDS * sizeof(uint64_t)];
        size_t word_count = MIN(left, RUN_PAYLOAD_WORDS);
        size_t size = 0;
        if (!file_read(file, *pos, block, (word_count + 1) * sizeof(uint64_t), &size, err)) {
            return false;
        }
        struct reader in = reader_of(bytes_at(block, size));
        struct bytes payload = reader_bytes(&in, word_count * sizeof(uint64_t));
        uint64_t expected =
            (uint64_t)word_count << 32 | crc32c_extend(salt ^ (uint32_t)*pos, payload);
        if (reader_u64(&in) != expected) {
            return error_set(err, ERR_DAMAGED, "a block has a bad CRC");
        }
        *pos += size;
        left -= word_count;
    }
    return true;
}

static bool check_keys(struct file *file, uint64_t *pos, struct error *err) {
    uint8_t header[KEY_INDEX_HEADER_BYTES];
    size_t size = 0;
    struct reader in;
    if (!file_read(file, 0, header, sizeof header, &size, err) ||
        !envelope_open(&key_index_envelope, bytes_at(header, size), &in, err)) {
        return false;
    }
    *pos = size;
    reader_bytes(&in, 2 * sizeof(uint64_t));
    uint32_t salt = reader_u32(&in);
    while (reader_left(&in) > 0) {
        if (!check_key_run(file, pos, reader_u64(&in), salt, err)) return false;
    }
    return true;
}

bool image_check_keys(struct image *image, struct image_blob *blob, struct error *err) {
    const char *name = image_blob_name(image, blob, BLOB_KEYS_SUFFIX);
    AUTO(file) *file = NULL;
    uint64_t pos = 0;
    if (!disk_open(image->shadow.disk, image_path(image, name), FILE_EXISTING, &file, err)) {
        return false;
    }
    if (check_keys(file, &pos, err)) return true;
    if (err->code != ERR_DAMAGED && err->code != ERR_UNSUPPORTED) return false;
    blob->has_damaged_keys = true;
    image_add_damage(image, name, (int64_t)pos,
                     "%s (the broker builds a key index again by itself)", err->text);
    return true;
}
