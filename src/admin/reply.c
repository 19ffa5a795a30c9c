#include "admin/reply.h"

#include "base/base64.h"
#include "base/writer.h"

#include <ctype.h>

enum { UTF8_CONTINUATION_COUNT_MAX = 3 };

json_t *reply_object(const struct reply_field *fields) {
    json_t *object = json_object();
    for (; fields->name != NULL; fields++) reply_set(object, fields->name, fields->value);
    return object;
}

void reply_set(json_t *object, const char *name, json_t *value) {
    CHECK(json_object_set_new_nocheck(object, name, value) == 0);
}

void reply_append(json_t *array, json_t *value) {
    CHECK(json_array_append_new(array, value) == 0);
}

/* NULL unless it is UTF-8. */
static json_t *string_of(struct bytes text) {
    return json_stringn(text.size == 0 ? "" : (const char *)text.data, text.size);
}

json_t *reply_text(struct bytes text) {
    if (bytes_is_null(text)) return json_null();
    json_t *string = string_of(text);
    if (string != NULL) return string;
    AUTO(writer) mended = {0};
    for (size_t i = 0; i < text.size; i++) {
        bool is_ascii = text.data[i] < 0x80;
        writer_bytes(&mended, is_ascii ? bytes_slice(text, i, 1) : BYTES_LITERAL("\xef\xbf\xbd"));
    }
    return string_of(writer_result(&mended));
}

/* Text must not turn into base64 because it was cut inside a character. */
static size_t back_to_character(struct bytes bytes, size_t pos) {
    for (int i = 0; i < UTF8_CONTINUATION_COUNT_MAX; i++) {
        if (pos > 0 && pos < bytes.size && (bytes.data[pos] & 0xc0) == 0x80) pos--;
    }
    return pos;
}

json_t *reply_bytes(struct bytes bytes, size_t size_max) {
    if (bytes_is_null(bytes)) return json_null();
    struct bytes shown = bytes_slice(bytes, 0, MIN(bytes.size, size_max));
    const char *form = "text";
    json_t *content = NULL;
    if (memchr(shown.data, 0, shown.size) == NULL) {
        content = string_of(bytes_slice(bytes, 0, back_to_character(bytes, shown.size)));
    }
    if (content == NULL) {
        AUTO(writer) encoded = {0};
        base64_encode(shown, &encoded);
        form = "base64";
        content = string_of(writer_result(&encoded));
    }
    return REPLY_OBJECT({form, content}, {"size_bytes", reply_size(bytes.size)},
                        {"truncated", json_boolean(shown.size < bytes.size)});
}

json_t *reply_ref(struct bytes name) {
    AUTO(writer) ref = {0};
    if (name.size <= 2 && bytes_equal(name, bytes_at("..", name.size))) writer_u8(&ref, '@');
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = name.data[i];
        if (isalnum(byte) || byte == '-' || byte == '.' || byte == '_') {
            writer_u8(&ref, byte);
        } else {
            writer_format(&ref, "%%%02X", byte);
        }
    }
    return string_of(writer_result(&ref));
}
