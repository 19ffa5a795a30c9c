/* Each view is built as JSON, and the tables for people are drawn from that. */
#include "cli/data_inspect.h"

#include "base/nearest_name.h"
#include "cli/data_report.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "repair/blob_copy.h"

#include <ctype.h>
#include <stdlib.h>

enum { BLOB_ID_DIGITS = 16 };

static json_t *blob_id_json(const struct blob_handle *blob) {
    return json_sprintf("%016" PRIx64, blob->id);
}

static void set_number(json_t *object, const char *key, int64_t number) {
    json_object_set_new(object, key, json_integer(number));
}

static json_t *add_item(json_t *array, json_t *item) {
    json_array_append_new(array, item);
    return item;
}

static json_t *add_array(json_t *object, const char *key) {
    json_t *array = json_array();
    json_object_set_new(object, key, array);
    return array;
}

static void set_offsets(json_t *object, struct offset_range offsets) {
    set_number(object, "first_offset", offsets.start);
    set_number(object, "last_offset", offsets.end - 1);
}

static void set_span(json_t *object, uint64_t start_pos, uint64_t end_pos) {
    set_number(object, "pos", (int64_t)start_pos);
    set_number(object, "size_bytes", (int64_t)(end_pos - start_pos));
}

static void add_cell(struct table *table, const char *key, const json_t *value) {
    if (json_is_integer(value) && strstr(key, "_ms") != NULL) {
        table_time(table, json_integer_value(value));
    } else if (json_is_integer(value)) {
        table_number(table, json_integer_value(value));
    } else if (json_is_boolean(value)) {
        table_text(table, json_is_true(value) ? "yes" : "no");
    } else {
        table_text(table, json_string_value(value));
    }
}

/* `columns` is pairs of a heading and a key. */
static void print_items(const json_t *items, const char *const *columns) {
    enum { COLUMN_COUNT_MAX = 12 };
    if (json_array_size(items) == 0) return;
    const char *headings[COLUMN_COUNT_MAX + 1] = {0};
    for (size_t i = 0; columns[2 * i] != NULL; i++) headings[i] = columns[2 * i];
    AUTO(table) table = {.headings = headings};
    for (size_t row = 0; row < json_array_size(items); row++) {
        for (const char *const *column = columns; *column != NULL; column += 2) {
            add_cell(&table, column[1], json_object_get(json_array_get(items, row), column[1]));
        }
    }
    terminal_print("%s", "");
    table_print(&table);
}

static void print_facts(const json_t *object, const char *const *facts) {
    AUTO(table) table = {0};
    for (; *facts != NULL; facts += 2) {
        table_text(&table, facts[0]);
        add_cell(&table, facts[1], json_object_get(object, facts[1]));
    }
    table_print(&table);
}

static json_t *summarize_log(const struct image_log *log) {
    AUTO(view) view = log_state_view(&log->state);
    json_t *item = data_log_json(log);
    json_object_set_new(item, "log", json_sprintf("%" PRIu64, log->id));
    set_number(item, "start_offset", view.bounds.start);
    set_number(item, "end_offset", view.bounds.end);
    set_number(item, "extent_count", (int64_t)view_extent_count(&view));
    set_number(item, "size_bytes", (int64_t)view_size_bytes(&view));
    return item;
}

static void describe_directory(struct invocation *call, struct image *image, json_t *out) {
    json_object_set_new(out, "cluster_id", json_string(UUID_TEXT(image->facts.cluster_id)));
    set_number(out, "incarnation", image->facts.incarnation);
    set_number(out, "journal_record_count", (int64_t)image->records.count);
    json_object_set_new(out, "bucket_url", terminal_json_text(bytes_of(image->bucket_url)));
    json_t *logs = add_array(out, "logs");
    MAP_EACH(log, image->logs) add_item(logs, summarize_log(log));
    if (call->is_json) return;
    print_facts(out, CHOICES("Cluster", "cluster_id", "Incarnation", "incarnation",
                             "Journal records to replay", "journal_record_count", "Bucket",
                             "bucket_url"));
    print_items(logs, CHOICES("TOPIC", "topic", ">PARTITION", "partition", "SNAPSHOT", "snapshot",
                              "LOG", "log", ">START", "start_offset", ">END", "end_offset",
                              ">EXTENTS", "extent_count", ">BYTES", "size_bytes"));
}

static const char *place_of(const struct image_blob *blob) {
    if (!blob_is_at(blob, IN_BUCKET)) {
        return blob->has_file[SPOOL_DATA]          ? "disk"
               : blob->tails[SPOOL_DATA].count > 0 ? "journal"
                                                   : "missing";
    }
    return blob_is_at(blob, ON_DISK) ? "both" : "bucket";
}

static void describe_extents(struct image *image, const struct view *view, json_t *parts) {
    const struct extent *last = NULL;
    for (size_t i = 0; i < view_extent_count(view); i++) {
        const struct extent *extent = view_extent(view, i);
        int64_t offset = MAX(last == NULL ? 0 : last->offsets.end, view->bounds.start);
        if (offset < extent->offsets.start) {
            set_offsets(add_item(parts, json_pack("{s:s}", "kind", "hole")),
                        (struct offset_range){offset, extent->offsets.start});
        }
        /* A cut may leave the extent of a patch between two of one blob. */
        for (size_t back = 1; back <= MIN(i, 2); back++) {
            const struct extent *before = view_extent(view, i - back);
            if (before->blob != extent->blob) continue;
            if (before->end_pos >= extent->start_pos) break;
            set_span(add_item(parts, json_pack("{s:s, s:o}", "kind", "gap", "blob",
                                               blob_id_json(extent->blob))),
                     before->end_pos, extent->start_pos);
            break;
        }
        json_t *item = add_item(parts, json_pack("{s:s, s:o, s:s, s:b}", "kind",
                                                 extent == &view->active ? "active" : "extent",
                                                 "blob", blob_id_json(extent->blob), "place",
                                                 place_of(image_find_blob(image, extent->blob->id)),
                                                 "has_holes", extent->has_holes));
        set_offsets(item, extent->offsets);
        set_span(item, extent->start_pos, extent->end_pos);
        set_number(item, "last_append_ms", extent->last_wall_ms);
        set_number(item, "aborted_count", extent->aborted_count);
        last = extent;
    }
}

static void describe_producers(const struct log_state *state, json_t *items) {
    struct producer_states producers = {0};
    producers_list(&state->producers, &producers);
    ARRAY_EACH(producer, &producers) {
        json_t *item = add_item(items, json_object());
        set_number(item, "producer_id", producer->id);
        set_number(item, "epoch", producer->epoch);
        set_number(item, "last_sequence", producer_last_sequence(producer));
        set_number(item, "transaction_offset", producer->txn_first_offset);
    }
    ARRAY_DEINIT(&producers);
}

static void describe_log(struct invocation *call, struct image *image, const struct image_log *log,
                         json_t *out) {
    AUTO(view) view = log_state_view(&log->state);
    json_object_update_new(out, summarize_log(log));
    set_number(out, "version", (int64_t)version_number(view.version));
    set_number(out, "stable_offset", view.bounds.stable);
    set_number(out, "compacted_offset", version_compaction(view.version).offset);
    json_t *parts = add_array(out, "parts");
    describe_extents(image, &view, parts);
    json_t *epochs = add_array(out, "epochs");
    for (size_t i = 0; i < version_epoch_count(view.version); i++) {
        json_t *item = add_item(epochs, json_object());
        set_number(item, "epoch", version_epoch(view.version, i).epoch);
        set_number(item, "start_offset", version_epoch(view.version, i).offset);
    }
    json_t *producers = add_array(out, "producers");
    describe_producers(&log->state, producers);
    if (call->is_json) return;
    print_facts(out,
                CHOICES("Topic", "topic", "Partition", "partition", "Snapshot", "snapshot", "Log",
                        "log", "Version", "version", "Start", "start_offset", "Last stable",
                        "stable_offset", "End", "end_offset", "Compacted to", "compacted_offset"));
    print_items(parts,
                CHOICES("KIND", "kind", ">FIRST", "first_offset", ">LAST", "last_offset", "BLOB",
                        "blob", ">POS", "pos", ">BYTES", "size_bytes", "PLACE", "place", "HOLES",
                        "has_holes", ">ABORTED", "aborted_count", "APPENDED", "last_append_ms"));
    print_items(epochs, CHOICES(">EPOCH", "epoch", ">FROM", "start_offset"));
    print_items(producers, CHOICES(">PRODUCER", "producer_id", ">EPOCH", "epoch", ">SEQUENCE",
                                   "last_sequence", ">OPEN FROM", "transaction_offset"));
}

static bool find_log(struct invocation *call, struct image *image, const struct image_log **out,
                     struct error *err) {
    const char *topic = invocation_text(call, "--topic");
    const char *snapshot = invocation_text(call, "--snapshot");
    int64_t partition = invocation_number(call, "--partition", 0);
    struct nearest_name nearest = {.wanted = bytes_of(topic)};
    int32_t partition_count = 0;
    MAP_EACH(log, image->logs) {
        *out = log;
        if (topic == NULL && log->id == (uint64_t)invocation_number(call, "--log", 0)) return true;
        if (topic == NULL || strcmp(log->snapshot ?: "", snapshot ?: "") != 0) continue;
        if (log->partition == 0) nearest_name_offer(&nearest, log->topic);
        if (strcmp(log->topic, topic) != 0) continue;
        if (log->partition == partition) return true;
        partition_count++;
    }
    if (topic == NULL) return error_set(err, ERR_NOT_FOUND, "no topic or snapshot has that log");
    if (partition_count > 0) {
        return error_set(err, ERR_NOT_FOUND, "%s has partitions 0 to %" PRId32, topic,
                         partition_count - 1);
    }
    if (snapshot != NULL && nearest.name == NULL) {
        return error_set(err, ERR_NOT_FOUND, "there is no snapshot %s", QUOTED(bytes_of(snapshot)));
    }
    return error_set(err, ERR_NOT_FOUND, "there is no topic %s%s%s", QUOTED(bytes_of(topic)),
                     nearest.name == NULL ? "" : ": the nearest is ", nearest.name ?: "");
}

static void describe_batch(const struct batch_header *header, json_t *item) {
    static const char *const codecs[BATCH_CODEC_MASK + 1] = {"none", "gzip", "snappy", "lz4",
                                                             "zstd"};
    set_offsets(item, (struct offset_range){header->base_offset, batch_end_offset(header)});
    set_number(item, "record_count", header->record_count);
    set_number(item, "leader_epoch", header->leader_epoch);
    set_number(item, "max_timestamp_ms", header->max_timestamp);
    set_number(item, "producer_id", header->producer_id);
    set_number(item, "base_sequence", header->base_sequence);
    json_object_set_new(item, "codec",
                        json_string(codecs[header->attributes & BATCH_CODEC_MASK] ?: "?"));
}

static bool describe_batches(struct image *image, struct image_blob *blob, json_t *parts,
                             struct error *err) {
    AUTO(salvage_scan) scan = salvage_scan_open(image, blob);
    uint64_t end_pos = BLOB_HEADER_BYTES;
    for (bool has_batch = true; has_batch;) {
        has_batch = salvage_scan_next(&scan);
        uint64_t pos = has_batch ? scan.pos : end_pos;
        bool is_used = false;
        ARRAY_EACH(use, &blob->uses) {
            if (!has_batch) pos = MAX(pos, use->extent.end_pos);
            is_used |= use->extent.start_pos < pos && use->extent.end_pos > end_pos;
        }
        if (pos > end_pos) {
            set_span(add_item(parts, json_pack("{s:s}", "kind", is_used ? "damaged" : "gap")),
                     end_pos, pos);
        }
        if (!has_batch) break;
        uint16_t attributes = scan.header.attributes;
        const char *kind = attributes & BATCH_CONTROL         ? "marker"
                           : attributes & BATCH_TRANSACTIONAL ? "transactional"
                                                              : "batch";
        json_t *item = add_item(parts, json_pack("{s:s}", "kind", kind));
        end_pos = pos + scan.header.size;
        set_span(item, pos, end_pos);
        describe_batch(&scan.header, item);
    }
    return salvage_scan_check(&scan, err);
}

/* Takes an id, or the name or path of one of the blob's files. */
static bool find_blob(struct image *image, const char *text, struct image_blob **out,
                      struct error *err) {
    const char *name = strrchr(text, '/') == NULL ? text : strrchr(text, '/') + 1;
    size_t digit_count = strspn(name, "0123456789abcdefABCDEF");
    if (digit_count == 0 || digit_count > BLOB_ID_DIGITS || isalnum((uint8_t)name[digit_count])) {
        return error_set(err, ERR_INVALID, "%s is no blob's id, such as 0000010000000002",
                         QUOTED(bytes_of(text)));
    }
    *out = image_find_blob(image, strtoull(name, NULL, 16));
    return (*out != NULL && (*out)->uses.count > 0) ||
           error_set(err, ERR_NOT_FOUND, "no log refers to blob %.*s", (int)digit_count, name);
}

static bool describe_blob(struct invocation *call, struct image *image, json_t *out,
                          struct error *err) {
    struct image_blob *blob = NULL;
    if (!find_blob(image, invocation_text(call, "--blob"), &blob, err)) return false;
    if (!blob_is_at(blob, ON_DISK) && image->options.bucket == NULL) {
        return error_set(
            err, ERR_INVALID,
            "it is only in the bucket: give the broker's settings with --config or --set");
    }
    json_object_set_new(out, "blob", blob_id_json(&blob->handle));
    json_object_set_new(out, "place", json_string(place_of(blob)));
    json_t *uses = add_array(out, "extents");
    ARRAY_EACH(use, &blob->uses) {
        if (extent_size_bytes(&use->extent) == 0) continue;
        json_t *item = add_item(uses, data_log_json(use->log));
        set_offsets(item, use->extent.offsets);
        set_span(item, use->extent.start_pos, use->extent.end_pos);
    }
    json_t *parts = add_array(out, "parts");
    if (!image_verify_blob(image, blob, err) || !describe_batches(image, blob, parts, err)) {
        return false;
    }
    if (call->is_json) return true;
    print_facts(out, CHOICES("Blob", "blob", "Place", "place"));
    print_items(uses, CHOICES("TOPIC", "topic", ">PARTITION", "partition", "SNAPSHOT", "snapshot",
                              ">FIRST", "first_offset", ">LAST", "last_offset", ">POS", "pos",
                              ">BYTES", "size_bytes"));
    print_items(parts,
                CHOICES("KIND", "kind", ">POS", "pos", ">BYTES", "size_bytes", ">FIRST",
                        "first_offset", ">LAST", "last_offset", ">RECORDS", "record_count", "CODEC",
                        "codec", ">EPOCH", "leader_epoch", ">PRODUCER", "producer_id", ">SEQUENCE",
                        "base_sequence", "LATEST", "max_timestamp_ms"));
    return true;
}

static void describe_record(struct image *image, const struct salvaged_record *record,
                            json_t *item) {
    static const char *const kinds[] = {
        [CHANGE_CREATE] = "create",   [CHANGE_APPEND] = "append",
        [CHANGE_TRIM] = "trim",       [CHANGE_SEAL] = "seal",
        [CHANGE_EDIT] = "edit",       [CHANGE_EXPIRE_PRODUCERS] = "expire",
        [CHANGE_ROLL] = "roll",       [CHANGE_INSTALL] = "install",
        [CHANGE_REPLACE] = "replace",
    };
    AUTO(change) change = {0};
    struct error err;
    bool is_read = change_decode(record->bytes, &image->resolver, &change, &err);
    set_number(item, "seq", (int64_t)record->seq);
    set_number(item, "size_bytes", (int64_t)record->bytes.size);
    json_object_set_new(item, "intact", json_boolean(record->is_certain));
    bool is_known = is_read && change.kind < COUNT_OF(kinds);
    json_object_set_new(item, "kind", json_string(is_known ? kinds[change.kind] : "unreadable"));
    if (!is_read) return;
    json_object_set_new(item, "log", json_sprintf("%" PRIu64, change.log_id));
    const struct image_log *log = image_find_log(image, change.log_id);
    if (log != NULL) json_object_update_new(item, data_log_json(log));
    if (change.kind == CHANGE_TRIM) set_number(item, "first_offset", change.offset);
    if (change.kind != CHANGE_APPEND) return;
    json_object_set_new(item, "blob", blob_id_json(change.blob));
    set_number(item, "append_ms", change.wall_ms);
    describe_batch(&change.header, item);
}

static bool describe_journal(struct invocation *call, struct image *image, json_t *out,
                             struct error *err) {
    AUTO(found_frames) found = {0};
    if (!image_find_frames(image, &found, err)) return false;
    json_t *frames = add_array(out, "frames");
    ARRAY_EACH(frame, &found) {
        json_t *item = add_item(frames, json_pack("{s:o, s:b}", "file",
                                                  json_sprintf("journal/%03zu", frame->file_number),
                                                  "intact", frame->is_intact));
        set_span(item, frame->pos, frame->pos + FRAME_HEADER_BYTES + frame->header.payload_bytes);
        set_number(item, "number", (int64_t)frame->header.number);
        set_number(item, "synced_count", (int64_t)frame->header.synced_count);
        if (frame->is_intact) set_number(item, "first_seq", (int64_t)frame->first_seq);
    }
    json_t *records = add_array(out, "records");
    ARRAY_EACH(record, &image->records) {
        describe_record(image, record, add_item(records, json_object()));
    }
    if (call->is_json) return true;
    terminal_print("Since the checkpoint: %zu frame%s and %zu record%s.", found.count,
                   plural((int64_t)found.count), image->records.count,
                   plural((int64_t)image->records.count));
    print_items(frames,
                CHOICES(">FRAME", "number", "FILE", "file", ">POS", "pos", ">BYTES", "size_bytes",
                        ">SYNCED", "synced_count", ">FIRST SEQ", "first_seq", "INTACT", "intact"));
    print_items(records, CHOICES(">SEQ", "seq", "KIND", "kind", "TOPIC", "topic", ">PARTITION",
                                 "partition", "SNAPSHOT", "snapshot", ">FIRST", "first_offset",
                                 ">LAST", "last_offset", "BLOB", "blob", ">BYTES", "size_bytes",
                                 "TIME", "append_ms", "INTACT", "intact"));
    return true;
}

bool data_inspect(struct invocation *call, struct image *image, struct error *err) {
    AUTO_JSON json_t *out = json_object();
    const struct image_log *log = NULL;
    if (invocation_has(call, "--journal")) {
        if (!describe_journal(call, image, out, err)) return false;
    } else if (invocation_has(call, "--blob")) {
        if (!describe_blob(call, image, out, err)) return false;
    } else if (invocation_has(call, "--topic") || invocation_has(call, "--log")) {
        if (!find_log(call, image, &log, err)) return false;
        describe_log(call, image, log, out);
    } else {
        describe_directory(call, image, out);
    }
    if (call->is_json) terminal_print_json(out);
    if (image->damages.count > 0) {
        terminal_warn("%s is damaged, and this is what can be salvaged. `varve data verify` says "
                      "what is lost.",
                      image->options.dir);
    }
    return true;
}
