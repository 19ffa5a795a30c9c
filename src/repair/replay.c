/* Applies the journal's records to the logs. Where some are lost, a log takes what had reached its
 * blob's file, and gets a hole for the rest. The journal gives no positions in blobs, so after a
 * hole the log's appends are diverted to a new one. */
#include "blob/layout.h"
#include "repair/blob_copy.h"
#include "repair/internal.h"
#include "wire/batch_builder.h"

struct replay {
    struct image *image;
    uint64_t last_seq;
    uint64_t unknown_seq; /* The last that may have been an append to any log, or 0. */
    size_t dropped_count; /* Of changes that are no appends. */
};

static void add_tail(struct image *image, struct image_blob *blob, enum spool_kind kind,
                     uint64_t pos, struct bytes bytes) {
    if (pos == SPOOL_HEADER_BYTES) {
        uint8_t *header = arena_alloc_raw(&image->arena, SPOOL_HEADER_BYTES);
        blob_header_encode(blob->handle.id, kind, header);
        *ARRAY_PUSH(&blob->tails[kind]) = (struct tail){0, bytes_at(header, SPOOL_HEADER_BYTES)};
    }
    *ARRAY_PUSH(&blob->tails[kind]) = (struct tail){pos, bytes};
}

/* The batch must live as long as the image. */
static void append(struct image *image, struct image_log *log, struct change *change) {
    struct placement placement = image_apply(log, change);
    struct image_blob *blob = image_blob_of(placement.blob);
    blob->was_used = blob->has_grown = true;
    if (!bytes_is_null(change->batch)) {
        add_tail(image, blob, SPOOL_DATA, placement.pos, change->batch);
    }
    if (placement.choice == INDEX_SKIP) return;
    uint8_t *entry = arena_alloc_raw(&image->arena, INDEX_ENTRY_BYTES);
    index_entry_encode(&placement.entry, entry);
    add_tail(image, blob, SPOOL_INDEX, index_entry_pos(placement.entry_number),
             bytes_at(entry, INDEX_ENTRY_BYTES));
}

/* `change` is a copy that owns nothing. */
static void append_diverted(struct image *image, struct image_log *log, struct change change) {
    struct blob_handle *active = log->state.active.blob;
    bool is_ours = active != NULL && image_is_new_id(image, active->id);
    log->diverted_id = change.blob == NULL ? 0 : change.blob->id;
    change.blob = is_ours ? active : &image_blob(image, image_new_id(image))->handle;
    change.index_choice =
        is_ours ? extent_choose_index(&log->state.active, &log->state.tip, change.wall_ms)
                : INDEX_SKIP;
    append(image, log, &change);
}

/* It ends in an empty batch, as it may be the last thing in the log. */
static void add_hole(struct image *image, struct image_log *log, struct blob_handle *blob,
                     int64_t end_offset) {
    struct log_state *state = &log->state;
    image_add_loss(image, log, (struct offset_range){state->offsets.end, end_offset});
    log->may_lack_markers |= state->producers.open.count > 0;
    struct batch_header header = batch_header_plain(CODEC_NONE);
    header.base_offset = end_offset - 1;
    header.leader_epoch = log_state_epoch(state);
    AUTO(writer) batch = {0};
    batch_write_empty(&header, &batch);
    struct change change = {.kind = CHANGE_APPEND, .blob = blob};
    change.wall_ms = state->active.last_wall_ms ?: clock_wall_ms(image->options.host.clock);
    struct error err;
    CHECK(change_set_batch(&change, arena_copy(&image->arena, writer_result(&batch)), &err));
    append_diverted(image, log, change);
}

/* No CRC covers a batch's epoch. */
static bool has_likely_epoch(const struct image *image, const struct image_log *log,
                             const struct batch_header *header) {
    int32_t epoch = log_state_epoch(&log->state);
    int32_t most = log->is_rebuilt ? INT32_MAX / 2 : MAX(epoch, image->facts.epoch_floor);
    return header->leader_epoch >= epoch && header->leader_epoch <= most;
}

static struct blob_copy open_copy(struct image *image, struct image_blob *blob) {
    return blob_copy_open(image, blob, blob_is_at(blob, ON_DISK) ? ON_DISK : IN_BUCKET);
}

static bool read_sound_header(struct blob_copy *copy, uint64_t pos, struct batch_header *out) {
    return blob_copy_read_header(copy, pos, UINT64_MAX, out) && out->base_offset >= 0 &&
           out->base_offset < INT64_MAX / 2 && blob_copy_crc_matches(copy, pos, out);
}

/* The log must choose as the blob's index did, since other logs may be using that. */
static void take_stored(struct image_log *log, struct blob_copy *copy, uint64_t pos,
                        struct change *change) {
    struct index_entry entry;
    bool is_first = pos == BLOB_HEADER_BYTES;
    bool has_entry =
        blob_copy_read_entry(copy, is_first ? 0 : log->state.active.index_count, &entry);
    change->index_choice = has_entry && entry.pos == pos ? INDEX_ADD : INDEX_SKIP;
    if (change->index_choice == INDEX_ADD || (is_first && has_entry)) {
        change->wall_ms = (int64_t)entry.wall_s * 1000;
    }
    if (change->header.attributes & BATCH_CONTROL) {
        AUTO_FREE uint8_t *batch = mem_alloc_raw(change->header.size);
        blob_copy_read(copy, SPOOL_DATA, pos, batch, change->header.size);
        struct error err;
        if (!batch_marker_read(bytes_at(batch, change->header.size), &change->header,
                               &change->marker, &err)) {
            change->marker = (struct marker){.kind = MARKER_COMMIT};
        }
    }
    image_apply(log, change);
    copy->blob->was_used = copy->blob->has_grown = true;
}

static bool catch_up(struct image *image, struct image_log *log, struct blob_handle *blob,
                     int64_t end_offset, struct error *err) {
    struct log_state *state = &log->state;
    if (blob == NULL || state->offsets.end >= end_offset) return true;
    AUTO(blob_copy) copy = open_copy(image, image_blob_of(blob));
    struct change change = {.kind = CHANGE_APPEND, .blob = blob};
    change.wall_ms = state->active.last_wall_ms ?: clock_wall_ms(image->options.host.clock);
    const struct batch_header *header = &change.header;
    uint64_t pos = blob == state->active.blob ? state->active.end_pos : BLOB_HEADER_BYTES;
    for (; read_sound_header(&copy, pos, &change.header); pos += header->size) {
        if (batch_end_offset(header) > end_offset || header->base_offset < state->offsets.end ||
            !has_likely_epoch(image, log, header)) {
            break;
        }
        if (header->base_offset > state->offsets.end && !log->is_stray) {
            if (pos > BLOB_HEADER_BYTES) break;
            add_hole(image, log, NULL, header->base_offset);
        }
        if (log->is_stray && pos == BLOB_HEADER_BYTES) {
            state->offsets = (struct offset_range){header->base_offset, header->base_offset};
        }
        take_stored(log, &copy, pos, &change);
    }
    return blob_copy_check(&copy, err);
}

bool image_adopt_blob(struct image *image, struct image_blob *blob, struct error *err) {
    struct image_log *log = image_add_empty_log(image, image_new_id(image));
    log->is_stray = log->is_rebuilt = true;
    if (!catch_up(image, log, &blob->handle, INT64_MAX, err)) return false;
    image_apply(log, &(struct change){.kind = CHANGE_ROLL});
    return true;
}

/* Brings the log as near to `end_offset` as its files allow. `blob` has the batch that follows. */
static bool approach(struct image *image, struct image_log *log, struct blob_handle *blob,
                     int64_t end_offset, struct error *err) {
    return catch_up(image, log, log->state.active.blob, end_offset, err) &&
           (blob == log->state.active.blob || catch_up(image, log, blob, end_offset, err));
}

static void place_append(struct image *image, struct image_log *log, struct change *change,
                         bool is_blob_certain) {
    bool may_begin = is_blob_certain && !image_blob_of(change->blob)->was_used &&
                     change->blob->id != log->diverted_id && change->index_choice == INDEX_SKIP;
    if (change->blob == log->state.active.blob || may_begin) {
        append(image, log, change);
    } else if (bytes_is_null(change->batch)) { /* Where it is in its blob is no longer known. */
        add_hole(image, log, change->blob, batch_end_offset(&change->header));
    } else {
        append_diverted(image, log, *change);
    }
}

/* Whether the log's next append, after `record`, goes on where this one ends. */
static bool is_confirmed(struct image *image, const struct salvaged_record *record,
                         const struct change *change) {
    const struct salvaged_record *end = image->records.items + image->records.count;
    for (record++; record < end; record++) {
        struct reader in = reader_of(record->bytes);
        uint8_t kind = reader_u8(&in);
        if (kind != CHANGE_APPEND && kind != CHANGE_APPEND_BY_REFERENCE) continue;
        if (reader_u64(&in) != change->log_id) continue;
        AUTO(change) next = {0};
        struct error err;
        return change_decode(record->bytes, &image->resolver, &next, &err) &&
               next.blob == change->blob &&
               next.header.base_offset == batch_end_offset(&change->header);
    }
    return false;
}

/* A record from a damaged frame counts only as far as other things bear it out. Even with a bad
 * CRC, it may tell which offsets are lost. */
static bool replay_doubtful(struct replay *replay, const struct salvaged_record *record,
                            struct error *err) {
    struct image *image = replay->image;
    if (record->bytes.size < BATCH_HEADER_BYTES && record->bytes.data[0] != CHANGE_APPEND) {
        replay->dropped_count += record->seq > image->facts.position.seq;
        return true;
    }
    AUTO(change) change = {0};
    bool is_whole = change_decode(record->bytes, &image->resolver, &change, err);
    const struct batch_header *header = &change.header;
    struct image_log *log = image_find_log(image, change.log_id);
    if (log != NULL && record->seq <= log->state.applied_seq) return true;
    AUTO(log_state) state = {0};
    if (is_whole && log == NULL && change.kind == CHANGE_INSTALL &&
        log_state_begin(&change, &image->resolver, &state, err)) { /* It has a CRC of its own. */
        log = image_put_log(image, &state);
        log->state.applied_seq = log->append_seq = record->seq;
        return true;
    }
    bool is_likely = log != NULL && change.kind == CHANGE_APPEND && header->size > 0 &&
                     header->record_count - (int64_t)1 == header->last_offset_delta &&
                     header->base_offset >= log->state.offsets.end &&
                     header->base_offset < INT64_MAX / 2;
    bool has_witness = is_likely && is_confirmed(image, record, &change);
    if (!has_witness && !(is_likely && header->base_offset == log->state.offsets.end)) {
        replay->unknown_seq = record->seq;
        return true;
    }
    bool is_intact = is_whole && !bytes_is_null(change.batch) &&
                     batch_crc_matches(change.batch, header) &&
                     has_likely_epoch(image, log, header);
    int64_t offset = is_intact ? header->base_offset : batch_end_offset(header);
    if (!approach(image, log, change.blob, offset, err)) return false;
    if (log->state.offsets.end < offset) add_hole(image, log, change.blob, offset);
    if (is_intact) place_append(image, log, &change, has_witness);
    log->state.applied_seq = log->append_seq = record->seq;
    return true;
}

static bool find_log(struct image *image, const struct salvaged_record *record,
                     const struct change *change, struct image_log **out, struct error *err) {
    *out = image_find_log(image, change->log_id);
    if (*out != NULL) return true;
    AUTO(log_state) state = {0};
    bool is_begun = log_state_begin(change, &image->resolver, &state, err);
    if (!is_begun && err->code == ERR_UNSUPPORTED) return false;
    *out = is_begun ? image_put_log(image, &state) : image_add_empty_log(image, change->log_id);
    (*out)->is_rebuilt = !is_begun || record->seq <= image->facts.position.seq;
    (*out)->append_seq = is_begun ? record->seq : 0;
    if (!is_begun && image->damages.count == 0) {
        image_add_damage(image, "checkpoint.db", -1, "it lacks log %" PRIu64, change->log_id);
    }
    return true;
}

static void refuse(struct replay *replay, const struct salvaged_record *record, const char *cause) {
    replay->dropped_count++;
    if (replay->image->damages.count > 0) return; /* That is the cause. */
    image_add_damage(replay->image, "journal", -1, "record %" PRIu64 ": %s", record->seq, cause);
}

static bool replay_certain(struct replay *replay, const struct salvaged_record *record,
                           struct error *err) {
    struct image *image = replay->image;
    AUTO(change) change = {0};
    struct image_log *log = NULL;
    if (!change_decode(record->bytes, &image->resolver, &change, err)) {
        if (err->code == ERR_UNSUPPORTED) return error_wrap(err, "the journal");
        refuse(replay, record, err->text);
        return true;
    }
    if (!find_log(image, record, &change, &log, err)) return false;
    if (record->seq <= log->state.applied_seq) {
        if (record->seq > image->facts.position.seq) refuse(replay, record, "its log is newer");
        return true;
    }
    int64_t offset = change.kind == CHANGE_APPEND ? change.header.base_offset
                     : change.kind == CHANGE_TRIM ? change.offset
                                                  : 0;
    if (offset > log->state.offsets.end) {
        if (image->damages.count == 0) refuse(replay, record, "it does not follow its log's end");
        if (!approach(image, log, change.blob, offset, err)) return false;
        if (log->state.offsets.end < offset) add_hole(image, log, change.blob, offset);
    }
    if (!log_state_check(&log->state, &change, err)) {
        refuse(replay, record, err->text);
    } else if (change.kind == CHANGE_APPEND) {
        place_append(image, log, &change, true);
        log->append_seq = record->seq;
    } else {
        image_apply(log, &change);
    }
    log->state.applied_seq = record->seq;
    return true;
}

/* A rewind or cut names all the extents before it, and so may have filled a hole again. */
static void drop_made_good_losses(struct image *image) {
    __typeof__(image->losses) losses = TAKE(image->losses);
    ARRAY_EACH(loss, &losses) {
        AUTO(view) view = log_state_view(&loss->log->state);
        struct offset_range rest = loss->offsets;
        for (size_t i = view_find(&view, rest.start); i < view_extent_count(&view); i++) {
            const struct extent *extent = view_extent(&view, i);
            if (extent->offsets.start >= rest.end) break;
            if (image_is_new_id(image, extent->blob->id)) continue;
            image_add_loss(image, loss->log,
                           (struct offset_range){rest.start, extent->offsets.start});
            rest.start = extent->offsets.end;
        }
        image_add_loss(image, loss->log, rest);
    }
    ARRAY_DEINIT(&losses);
}

static bool end_replay(struct replay *replay, struct error *err) {
    struct image *image = replay->image;
    uint64_t checkpoint_seq = image->facts.position.seq;
    if (image->is_checkpoint_damaged && replay->last_seq < checkpoint_seq) {
        replay->unknown_seq = MAX(replay->unknown_seq, checkpoint_seq);
    }
    image->may_lack_ends = replay->unknown_seq > checkpoint_seq;
    MAP_EACH(log, image->logs) {
        if (replay->unknown_seq > MAX(log->append_seq, log->is_rebuilt ? 0 : checkpoint_seq)) {
            if (!catch_up(image, log, log->state.active.blob, INT64_MAX, err)) return false;
            log->may_lack_end = true;
        }
        /* Its blob may be finished and uploaded by now. */
        if (log->is_rebuilt) image_apply(log, &(struct change){.kind = CHANGE_ROLL});
    }
    if (replay->dropped_count > 0) {
        image_add_note(image,
                       "%zu of the journal's changes that add no records cannot be applied. What "
                       "was deleted, cut or compacted shortly before the stop may be back.",
                       replay->dropped_count);
    }
    return true;
}

static void mark_used(const struct image_log *log) {
    AUTO(view) view = log_state_view(&log->state);
    for (size_t i = 0; i < view_extent_count(&view); i++) {
        image_blob_of(view_extent(&view, i)->blob)->was_used = true;
    }
    if (view.active.blob != NULL) image_blob_of(view.active.blob)->was_used = true;
}

bool image_replay_journal(struct image *image, struct error *err) {
    bool may_lack_end = false;
    if (!image_read_journal(image, &may_lack_end, err)) return false;
    struct replay replay = {image, image->is_checkpoint_damaged ? 0 : image->facts.position.seq};
    MAP_EACH(log, image->logs) mark_used(log);
    ARRAY_EACH(record, &image->records) {
        if (record->seq > replay.last_seq + 1) replay.unknown_seq = record->seq - 1;
        replay.last_seq = record->seq;
        if (!(record->is_certain ? replay_certain : replay_doubtful)(&replay, record, err)) {
            return false;
        }
    }
    drop_made_good_losses(image);
    if (may_lack_end) replay.unknown_seq = UINT64_MAX;
    MAP_EACH(log, image->logs) mark_used(log);
    return end_replay(&replay, err);
}
