/* The primitives that generated codecs call. Nothing else should need them. They are not inline,
 * which keeps the generated code small and quick to compile. */
#pragma once

#include "base/uuid.h"
#include "wire/message.h"

struct decoder {
    struct reader *reader;
    struct arena *arena;
    size_t arena_bytes_left;
    size_t item_count_left;
    int version;
    bool is_flexible;
    bool is_over_limit;
    const char *failed_field; /* NULL if not known. */
};

struct encoder {
    struct writer *writer;
    int version;
    bool is_flexible;
};

struct field_array {
    void *items; /* Not initialised. */
    size_t count;
    bool is_null;
};

struct field_tag {
    uint32_t number;
    size_t outer_size;
};

struct field_tag_value {
    struct writer content;
    struct writer *outer;
};

static inline struct bytes field_empty(void) {
    return BYTES_LITERAL("");
}

bool field_read_bool(struct decoder *in);
int8_t field_read_int8(struct decoder *in);
int16_t field_read_int16(struct decoder *in);
int32_t field_read_int32(struct decoder *in);
int64_t field_read_int64(struct decoder *in);
double field_read_float64(struct decoder *in);
struct uuid field_read_uuid(struct decoder *in);
struct bytes field_read_string(struct decoder *in, const char *name, bool may_be_null);
struct bytes field_read_classic_string(struct decoder *in, const char *name, bool may_be_null);
struct bytes field_read_bytes(struct decoder *in, const char *name, bool may_be_null);
struct bytes field_read_records(struct decoder *in, const char *name, bool may_be_null);

/* An item takes at least `wire_bytes_min` of the input, and `item_bytes` of the arena. */
struct field_array field_read_array(struct decoder *in, const char *name, bool may_be_null,
                                    size_t wire_bytes_min, size_t item_bytes);

/* Between entering and leaving, reads cannot pass the end of the tagged field. */
size_t field_read_tag_count(struct decoder *in);
struct field_tag field_enter_tag(struct decoder *in);
void field_leave_tag(struct decoder *in, const struct field_tag *tag);
void field_skip_tags(struct decoder *in);

void field_write_bool(struct encoder *out, bool value);
void field_write_int8(struct encoder *out, int8_t value);
void field_write_int16(struct encoder *out, int16_t value);
void field_write_int32(struct encoder *out, int32_t value);
void field_write_int64(struct encoder *out, int64_t value);
void field_write_float64(struct encoder *out, double value);
void field_write_uuid(struct encoder *out, struct uuid value);
void field_write_string(struct encoder *out, struct bytes value, bool may_be_null);
void field_write_classic_string(struct encoder *out, struct bytes value, bool may_be_null);
void field_write_bytes(struct encoder *out, struct bytes value, bool may_be_null);
void field_write_records(struct encoder *out, struct bytes value, bool may_be_null);
void field_write_count(struct encoder *out, size_t count);
void field_write_null_array(struct encoder *out, bool may_be_null);

/* A tagged field's size comes first, so its value is set aside between beginning and ending. */
void field_write_tag_count(struct encoder *out, size_t count);
void field_begin_tag(struct encoder *out, struct field_tag_value *value);
void field_end_tag(struct encoder *out, struct field_tag_value *value, uint32_t number);
