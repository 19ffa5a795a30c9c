#include "wire/field.h"

bool field_read_bool(struct decoder *in) {
    return reader_u8(in->reader) != 0;
}

int8_t field_read_int8(struct decoder *in) {
    return reader_i8(in->reader);
}

int16_t field_read_int16(struct decoder *in) {
    return reader_i16(in->reader);
}

int32_t field_read_int32(struct decoder *in) {
    return reader_i32(in->reader);
}

int64_t field_read_int64(struct decoder *in) {
    return reader_i64(in->reader);
}

double field_read_float64(struct decoder *in) {
    uint64_t bits = reader_u64(in->reader);
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

struct uuid field_read_uuid(struct decoder *in) {
    struct uuid value;
    reader_copy(in->reader, value.bytes, sizeof value.bytes);
    return value;
}

static void fail_field(struct decoder *in, const char *name, const char *reason) {
    if (reader_ok(in->reader)) in->failed_field = name;
    reader_fail(in->reader, reason);
}

static int64_t read_compact_length(struct decoder *in) {
    return (int64_t)reader_uvarint(in->reader) - 1;
}

static int64_t read_length(struct decoder *in) {
    return in->is_flexible ? read_compact_length(in) : reader_i32(in->reader);
}

static struct bytes read_content(struct decoder *in, const char *name, bool may_be_null,
                                 int64_t length) {
    if (length < 0) {
        if (!may_be_null) fail_field(in, name, "a null is not allowed");
        return (struct bytes){0};
    }
    if ((size_t)length > reader_left(in->reader)) fail_field(in, name, "the data ends early");
    return reader_bytes(in->reader, (size_t)length);
}

/* The size of the UTF-8 character at `pos`, or 0 if none starts there. */
static size_t character_bytes(struct bytes text, size_t pos) {
    uint8_t first = text.data[pos];
    if (first < 0x80) return 1;
    size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc2 || first > 0xf4 || size > text.size - pos) return 0;
    /* The second byte rules out overlong forms, surrogates, and what lies past U+10FFFF. */
    uint8_t least = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    uint8_t most = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    if (text.data[pos + 1] < least || text.data[pos + 1] > most) return 0;
    for (size_t i = 2; i < size; i++) {
        if ((text.data[pos + i] & 0xc0) != 0x80) return 0;
    }
    return size;
}

/* Names are shown to other clients, and some of those fail on a whole reply that is not UTF-8. */
static struct bytes mend_text(struct decoder *in, struct bytes text) {
    uint8_t *copy = NULL;
    for (size_t pos = 0; pos < text.size;) {
        size_t size = character_bytes(text, pos);
        pos += size;
        if (size > 0) continue;
        if (copy == NULL) {
            copy = memcpy(arena_alloc_raw(in->arena, text.size), text.data, text.size);
        }
        copy[pos++] = '?';
    }
    return copy == NULL ? text : bytes_at(copy, text.size);
}

struct bytes field_read_classic_string(struct decoder *in, const char *name, bool may_be_null) {
    return mend_text(in, read_content(in, name, may_be_null, reader_i16(in->reader)));
}

struct bytes field_read_string(struct decoder *in, const char *name, bool may_be_null) {
    if (!in->is_flexible) return field_read_classic_string(in, name, may_be_null);
    int64_t length = read_compact_length(in);
    if (length > MESSAGE_STRING_BYTES_MAX) fail_field(in, name, "a string is too long");
    return mend_text(in, read_content(in, name, may_be_null, length));
}

struct bytes field_read_bytes(struct decoder *in, const char *name, bool may_be_null) {
    return read_content(in, name, may_be_null, read_length(in));
}

struct bytes field_read_records(struct decoder *in, const char *name, bool may_be_null) {
    return field_read_bytes(in, name, may_be_null);
}

struct field_array field_read_array(struct decoder *in, const char *name, bool may_be_null,
                                    size_t wire_bytes_min, size_t item_bytes) {
    int64_t length = read_length(in);
    if (length < 0 && !may_be_null) fail_field(in, name, "a null is not allowed");
    if (length <= 0) return (struct field_array){.is_null = length < 0};
    size_t count = (size_t)length;
    if (count * wire_bytes_min > reader_left(in->reader)) {
        fail_field(in, name, "a count is larger than the data");
        return (struct field_array){0};
    }
    if (count > in->item_count_left) {
        in->is_over_limit = true;
        fail_field(in, name, "the lists have more entries than max.request.items");
        return (struct field_array){0};
    }
    in->item_count_left -= count;
    size_t size = count * item_bytes;
    size_t charge = MAX(size, _Alignof(max_align_t));
    if (charge > in->arena_bytes_left) {
        in->is_over_limit = true;
        fail_field(in, name, "too many items for a message of this size");
        return (struct field_array){0};
    }
    in->arena_bytes_left -= charge;
    return (struct field_array){.items = arena_alloc_raw(in->arena, size), .count = count};
}

size_t field_read_tag_count(struct decoder *in) {
    if (!in->is_flexible) return 0;
    size_t count = reader_uvarint(in->reader);
    if (count <= reader_left(in->reader) / 2) return count;
    reader_fail(in->reader, "a count of tagged fields is larger than the data");
    return 0;
}

struct field_tag field_enter_tag(struct decoder *in) {
    struct reader *reader = in->reader;
    struct field_tag tag = {.number = reader_uvarint(reader), .outer_size = reader->size};
    size_t size = reader_uvarint(reader);
    if (size > reader_left(reader)) reader_fail(reader, "a tagged field is larger than the data");
    if (reader_ok(reader)) reader->size = reader->pos + size;
    return tag;
}

void field_leave_tag(struct decoder *in, const struct field_tag *tag) {
    struct reader *reader = in->reader;
    reader->pos = reader_ok(reader) ? reader->size : tag->outer_size;
    reader->size = tag->outer_size;
}

void field_skip_tags(struct decoder *in) {
    for (size_t left = field_read_tag_count(in); left > 0; left--) {
        struct field_tag tag = field_enter_tag(in);
        field_leave_tag(in, &tag);
    }
}

void field_write_bool(struct encoder *out, bool value) {
    writer_u8(out->writer, value);
}

void field_write_int8(struct encoder *out, int8_t value) {
    writer_i8(out->writer, value);
}

void field_write_int16(struct encoder *out, int16_t value) {
    writer_i16(out->writer, value);
}

void field_write_int32(struct encoder *out, int32_t value) {
    writer_i32(out->writer, value);
}

void field_write_int64(struct encoder *out, int64_t value) {
    writer_i64(out->writer, value);
}

void field_write_float64(struct encoder *out, double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    writer_u64(out->writer, bits);
}

void field_write_uuid(struct encoder *out, struct uuid value) {
    writer_bytes(out->writer, bytes_at(value.bytes, sizeof value.bytes));
}

static void write_length(struct encoder *out, int64_t length) {
    CHECK(length <= INT32_MAX);
    if (out->is_flexible) {
        writer_uvarint(out->writer, (uint64_t)(length + 1));
    } else {
        writer_i32(out->writer, (int32_t)length);
    }
}

static int64_t length_of(struct bytes value, bool may_be_null) {
    return bytes_is_null(value) && may_be_null ? -1 : (int64_t)value.size;
}

static struct bytes cut_string(struct bytes value) {
    return bytes_at(value.data, MIN(value.size, (size_t)MESSAGE_STRING_BYTES_MAX));
}

void field_write_classic_string(struct encoder *out, struct bytes value, bool may_be_null) {
    value = cut_string(value);
    writer_i16(out->writer, (int16_t)length_of(value, may_be_null));
    writer_bytes(out->writer, value);
}

void field_write_string(struct encoder *out, struct bytes value, bool may_be_null) {
    if (out->is_flexible) {
        field_write_bytes(out, cut_string(value), may_be_null);
    } else {
        field_write_classic_string(out, value, may_be_null);
    }
}

void field_write_bytes(struct encoder *out, struct bytes value, bool may_be_null) {
    write_length(out, length_of(value, may_be_null));
    writer_bytes(out->writer, value);
}

void field_write_records(struct encoder *out, struct bytes value, bool may_be_null) {
    write_length(out, length_of(value, may_be_null));
    writer_borrow(out->writer, value);
}

void field_write_count(struct encoder *out, size_t count) {
    write_length(out, (int64_t)count);
}

void field_write_null_array(struct encoder *out, bool may_be_null) {
    write_length(out, may_be_null ? -1 : 0);
}

void field_write_tag_count(struct encoder *out, size_t count) {
    if (out->is_flexible) writer_uvarint(out->writer, count);
}

void field_begin_tag(struct encoder *out, struct field_tag_value *value) {
    *value = (struct field_tag_value){.outer = out->writer};
    out->writer = &value->content;
}

void field_end_tag(struct encoder *out, struct field_tag_value *value, uint32_t number) {
    struct bytes content = writer_result(&value->content);
    out->writer = value->outer;
    writer_uvarint(out->writer, number);
    writer_uvarint(out->writer, content.size);
    writer_bytes(out->writer, content);
    writer_deinit(&value->content);
}
