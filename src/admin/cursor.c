#include "admin/cursor.h"

#include "base/base64.h"

json_t *admin_cursor_json(struct bytes content) {
    AUTO(writer) text = {0};
    base64_encode(content, &text);
    while (text.size > 0 && text.data[text.size - 1] == '=') text.size--;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '+') text.data[i] = '-';
        if (text.data[i] == '/') text.data[i] = '_';
    }
    return reply_text(writer_result(&text));
}

struct bytes admin_cursor_read(struct input *in) {
    json_t *value = input_value(in, "cursor");
    if (value == NULL) return (struct bytes){0};
    AUTO(writer) content = {0};
    if (!json_is_string(value) ||
        !base64_decode(bytes_at(json_string_value(value), json_string_length(value)), &content)) {
        admin_cursor_refuse(in->call);
        return (struct bytes){0};
    }
    return arena_copy(&in->call->arena, writer_result(&content));
}

bool admin_cursor_refuse(struct admin_call *call) {
    return admin_fail(call, FAULT_INVALID, "cursor", "cursor is not one that this route has given");
}
