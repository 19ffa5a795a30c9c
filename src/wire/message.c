#include "wire/message.h"

#include "wire/field.h"

static bool has_version(const struct message_type *type, int version) {
    return version >= type->version_min && version <= type->version_max;
}

bool message_decode(const struct message_type *type, int version, struct reader *in,
                    struct arena *arena, void *out, struct error *err) {
    return message_decode_within(type, version, SIZE_MAX, in, arena, out, err);
}

bool message_decode_within(const struct message_type *type, int version, size_t item_count_max,
                           struct reader *in, struct arena *arena, void *out, struct error *err) {
    if (!has_version(type, version)) {
        return error_set(err, ERR_UNSUPPORTED, "%s has no version %d", type->name, version);
    }
    size_t allowance = MESSAGE_ARENA_BYTES_BASE + MESSAGE_ARENA_RATIO * reader_left(in);
    struct decoder decoder = {
        .reader = in,
        .arena = arena,
        .arena_bytes_left = MIN(allowance, (size_t)MESSAGE_ARENA_BYTES_MAX),
        .item_count_left = item_count_max,
        .version = version,
        .is_flexible = version >= type->first_flexible_version,
    };
    type->decode(&decoder, out);
    if (reader_check(in, err)) return true;
    if (decoder.is_over_limit) err->code = ERR_LIMIT;
    if (decoder.failed_field != NULL) error_prefix(err, "%s", decoder.failed_field);
    return error_wrap(err, "%s v%d", type->name, version);
}

void message_encode(const struct message_type *type, int version, const void *message,
                    struct writer *out) {
    CHECK(has_version(type, version));
    struct encoder encoder = {
        .writer = out,
        .version = version,
        .is_flexible = version >= type->first_flexible_version,
    };
    type->encode(&encoder, message);
}
