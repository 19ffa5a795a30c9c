#include "cli/data_report.h"

#include "cli/quantity.h"
#include "cli/terminal.h"

static void write_loss(struct image *image, const struct loss *loss, struct writer *out) {
    struct offset_range offsets = loss->offsets;
    writer_format(out, "  %s: ", image_log_name(image, loss->log));
    if (offsets.end == INT64_MAX) {
        writer_format(out, "from %" PRId64 " on, if there were any\n", offsets.start);
    } else if (offsets.end - offsets.start == 1) {
        writer_format(out, "%" PRId64 "\n", offsets.start);
    } else {
        writer_format(out, "%" PRId64 " to %" PRId64 " (%s offsets)\n", offsets.start,
                      offsets.end - 1, COUNT_TEXT(offsets.end - offsets.start));
    }
}

void data_report_write(struct image *image, struct writer *out) {
    if (image->damages.count == 0) return;
    writer_format(out, "Damage:\n");
    ARRAY_EACH(damage, &image->damages) {
        writer_format(out, "  %s", damage->place);
        if (damage->pos >= 0) writer_format(out, " at pos %" PRId64, damage->pos);
        writer_format(out, ": %s\n", damage->cause);
    }
    if (image->losses.count > 0) writer_format(out, "\nLost offsets:\n");
    ARRAY_EACH(loss, &image->losses) write_loss(image, loss, out);
    if (image->losses.count == 0) writer_format(out, "\nNo offsets are lost.\n");
    ARRAY_EACH(note, &image->notes) writer_format(out, "\n%s\n", *note);
}

void data_report_print(struct image *image) {
    AUTO(writer) text = {0};
    data_report_write(image, &text);
    if (text.size > 0) terminal_print("%.*s", (int)text.size, (const char *)text.data);
}

json_t *data_log_json(const struct image_log *log) {
    return json_pack("{s:o, s:i, s:o}", "topic", terminal_json_text(bytes_of(log->topic)),
                     "partition", log->partition, "snapshot",
                     terminal_json_text(bytes_of(log->snapshot)));
}

json_t *data_report_json(struct image *image) {
    json_t *damages = json_array();
    ARRAY_EACH(damage, &image->damages) {
        json_array_append_new(damages,
                              json_pack("{s:o, s:o, s:o}", "file",
                                        terminal_json_text(bytes_of(damage->place)), "pos",
                                        damage->pos < 0 ? json_null() : json_integer(damage->pos),
                                        "cause", terminal_json_text(bytes_of(damage->cause))));
    }
    json_t *losses = json_array();
    ARRAY_EACH(loss, &image->losses) {
        json_t *item = data_log_json(loss->log);
        int64_t end = loss->offsets.end;
        json_object_set_new(item, "first_offset", json_integer(loss->offsets.start));
        json_object_set_new(item, "last_offset",
                            end == INT64_MAX ? json_null() : json_integer(end - 1));
        json_array_append_new(losses, item);
    }
    json_t *notes = json_array();
    ARRAY_EACH(note, &image->notes) {
        json_array_append_new(notes, terminal_json_text(bytes_of(*note)));
    }
    return json_pack("{s:o, s:o, s:o, s:I, s:I, s:I}", "damage", damages, "lost", losses, "notes",
                     notes, "checked_blob_count", (json_int_t)image->checked_blob_count,
                     "checked_bytes", (json_int_t)image->checked_bytes, "unchecked_object_count",
                     (json_int_t)image->unchecked_object_count);
}
