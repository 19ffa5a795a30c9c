#include "log/log_state.h"

#include "base/envelope.h"

/* Version 2 adds the lineage, and is written only for a log that has one. */
static const struct envelope STATE_ENVELOPE = {"VRVL", 2};
static const struct envelope FIRST_ENVELOPE = {"VRVL", 1};

void log_state_init(struct log_state *state, uint64_t id, int32_t epoch) {
    *state = (struct log_state){.id = id, .version = version_new(epoch)};
}

void log_state_deinit(struct log_state *state) {
    version_unref(TAKE(state->version));
    extent_deinit(&state->active);
    producers_deinit(&state->producers);
    lineage_deinit(&state->lineage);
}

struct log_state log_state_copy(const struct log_state *state) {
    bool has_active = extent_size_bytes(&state->active) > 0;
    struct log_state copy = {
        .id = state->id,
        .offsets = state->offsets,
        .version = has_active ? version_add_extent(state->version, &state->active)
                              : version_ref(state->version),
        .lineage = lineage_copy(&state->lineage),
    };
    producers_copy_open(&state->producers, &copy.producers);
    return copy;
}

bool log_state_begin(const struct change *change, struct blob_resolver *blobs,
                     struct log_state *out, struct error *err) {
    if (change->kind == CHANGE_CREATE) {
        log_state_init(out, change->log_id, change->epoch);
        return true;
    }
    if (change->kind != CHANGE_INSTALL) {
        return error_set(err, ERR_DAMAGED, "the checkpoint lacks its log");
    }
    AUTO(log_state) state = {0};
    if (!log_state_decode(change->state, blobs, &state, err)) return false;
    if (state.id != change->log_id) return error_set(err, ERR_DAMAGED, "it holds another log");
    *out = TAKE(state);
    return true;
}

int64_t log_state_shared_end(const struct log_state *a, const struct log_state *b) {
    return lineage_shared_end(&a->lineage, a->id, &b->lineage, b->id);
}

static struct epoch_start last_epoch(const struct log_state *state) {
    return version_epoch(state->version, version_epoch_count(state->version) - 1);
}

int32_t log_state_epoch(const struct log_state *state) {
    return last_epoch(state).epoch;
}

struct view log_state_view(const struct log_state *state) {
    int64_t stable = producers_stable_offset(&state->producers, state->offsets.end);
    return (struct view){
        .bounds.start = state->offsets.start,
        .bounds.stable = MAX(stable, state->offsets.start),
        .bounds.end = state->offsets.end,
        .bounds.leader_epoch = log_state_epoch(state),
        .version = version_ref(state->version),
        .active = extent_copy(&state->active),
    };
}

bool log_state_must_roll(const struct log_state *state, const struct batch_header *header,
                         int64_t wall_ms, int64_t segment_bytes, int64_t segment_ms) {
    if (state->active.blob == NULL) return true;
    /* A new epoch may follow the loss of the blob's end, which its key index can outlive. */
    if (last_epoch(state).offset == state->offsets.end) return true;
    uint64_t size = state->active.end_pos - BLOB_HEADER_BYTES + header->size;
    if (size > (uint64_t)segment_bytes || wall_ms - state->origin.wall_ms > segment_ms) return true;
    /* Retention goes by records' timestamps, so new records must not keep old ones alive. */
    return state->origin.timestamp >= 0 && header->max_timestamp > state->origin.timestamp &&
           header->max_timestamp - state->origin.timestamp > segment_ms;
}

static bool check_replace(const struct log_state *state, const struct change *change,
                          struct error *err) {
    int64_t end = change->head_end;
    if (end < 0 || end > state->offsets.end || change->offset > end ||
        version_find(change->head, end) < version_extent_count(change->head)) {
        return error_set(err, ERR_INVALID, "the new extents do not fit the log");
    }
    AUTO(view) view = log_state_view(state);
    size_t next = view_find(&view, end);
    bool is_sealed = next <= version_extent_count(state->version);
    if (is_sealed &&
        (next == view_extent_count(&view) || view_extent(&view, next)->offsets.start >= end)) {
        return true;
    }
    return error_set(err, ERR_CONFLICT, "no sealed extent ends at offset %" PRId64, end);
}

bool log_state_check(const struct log_state *state, const struct change *change,
                     struct error *err) {
    AUTO(version) *edited = NULL;
    switch (change->kind) {
    case CHANGE_CREATE:
    case CHANGE_INSTALL:
        return state->applied_seq == 0 || error_set(err, ERR_INVALID, "the log exists already");
    case CHANGE_APPEND:
        if (change->header.base_offset == state->offsets.end &&
            batch_end_offset(&change->header) > state->offsets.end &&
            change->header.leader_epoch >= log_state_epoch(state)) {
            return true;
        }
        return error_set(err, ERR_INVALID, "a batch at offset %" PRId64 " does not follow %" PRId64,
                         change->header.base_offset, state->offsets.end);
    case CHANGE_TRIM:
        return change->offset <= state->offsets.end ||
               error_set(err, ERR_INVALID, "a trim passes the end");
    case CHANGE_EDIT: return version_apply(state->version, &change->edit, &edited, err);
    case CHANGE_REPLACE: return check_replace(state, change, err);
    case CHANGE_SEAL:
    case CHANGE_ROLL:
    case CHANGE_EXPIRE_PRODUCERS: break;
    }
    return true;
}

/* Takes `next`. */
static void set_version(struct log_state *state, struct version *next) {
    version_unref(state->version);
    state->version = next;
}

void log_state_raise_epoch(struct log_state *state, int32_t epoch) {
    if (epoch <= log_state_epoch(state)) return;
    struct epoch_start start = {.epoch = epoch, .offset = state->offsets.end};
    set_version(state, version_add_epoch(state->version, start));
}

static void seal(struct log_state *state) {
    if (extent_size_bytes(&state->active) == 0) return;
    AUTO(extent) sealed = state->active;
    set_version(state, version_add_extent(state->version, &sealed));
    state->active = extent_follow(&sealed);
}

static void roll(struct log_state *state) {
    seal(state);
    extent_deinit(&state->active);
}

static struct placement append(struct log_state *state, const struct change *change) {
    const struct batch_header *header = &change->header;
    log_state_raise_epoch(state, header->leader_epoch);
    if (change->blob != state->active.blob) {
        roll(state);
        state->active = extent_begin(blob_handle_ref(change->blob), &state->tip);
        state->origin = (struct blob_origin){change->wall_ms, header->max_timestamp};
    }
    struct aborted_range aborted;
    if (producers_apply(&state->producers, header, &change->marker, change->wall_ms, &aborted)) {
        extent_add_aborted(&state->active, &aborted);
    }
    state->offsets.end = batch_end_offset(header);
    return extent_grow(&state->active, &state->tip, header, change->wall_ms, change->index_choice);
}

static void trim(struct log_state *state, int64_t offset) {
    if (offset <= state->offsets.start) return;
    state->offsets.start = offset;
    set_version(state, version_trim(state->version, offset));
    if (offset == state->offsets.end) extent_deinit(&state->active);
}

static void edit(struct log_state *state, const struct edit *checked) {
    struct version *next = NULL;
    struct error err;
    CHECK(version_apply(state->version, checked, &next, &err));
    set_version(state, next);
}

/* A trim that has passed the head meanwhile stands, as it has dropped later records too. */
static void replace(struct log_state *state, const struct change *change) {
    if (change->offset >= 0 && state->offsets.start <= change->head_end) {
        state->offsets.start = change->offset;
    }
    AUTO(version) *joined = version_replace_head(state->version, change->head_end, change->head);
    set_version(state, version_trim(joined, state->offsets.start));
}

struct placement log_state_apply(struct log_state *state, const struct change *change,
                                 uint64_t seq) {
    CHECK(change->log_id == state->id && seq > state->applied_seq);
    state->applied_seq = seq;
    switch (change->kind) {
    case CHANGE_CREATE:
    case CHANGE_INSTALL: break;
    case CHANGE_APPEND: return append(state, change);
    case CHANGE_TRIM: trim(state, change->offset); break;
    case CHANGE_SEAL: seal(state); break;
    case CHANGE_ROLL: roll(state); break;
    case CHANGE_EDIT: edit(state, &change->edit); break;
    case CHANGE_REPLACE: replace(state, change); break;
    case CHANGE_EXPIRE_PRODUCERS: producers_drop_idle(&state->producers, change->wall_ms); break;
    }
    return (struct placement){0};
}

void log_state_encode(const struct log_state *state, struct writer *out) {
    bool has_lineage = state->lineage.count > 0;
    size_t start_pos = envelope_begin(has_lineage ? &STATE_ENVELOPE : &FIRST_ENVELOPE, out);
    writer_u64(out, state->id);
    writer_u64(out, state->applied_seq);
    writer_i64(out, state->offsets.start);
    writer_i64(out, state->offsets.end);
    version_encode(state->version, out);
    extent_encode(&state->active, out);
    writer_u64(out, state->tip.start_pos);
    writer_i64(out, state->tip.max_timestamp);
    writer_u32(out, state->tip.wall_s);
    writer_i64(out, state->origin.wall_ms);
    writer_i64(out, state->origin.timestamp);
    producers_encode(&state->producers, out);
    if (has_lineage) lineage_encode(&state->lineage, out);
    envelope_end(start_pos, out);
}

static bool is_consistent(const struct log_state *state) {
    struct offset_range offsets = state->offsets;
    if (offsets.start < 0 || offsets.start > offsets.end) return false;
    if (last_epoch(state).offset > offsets.end) return false;
    int64_t sealed_end_max = offsets.end;
    if (extent_size_bytes(&state->active) > 0) {
        sealed_end_max = state->active.offsets.start;
        if (state->active.offsets.end != offsets.end || sealed_end_max >= offsets.end) return false;
    }
    return sealed_end_max >= 0 &&
           version_find(state->version, sealed_end_max) == version_extent_count(state->version);
}

bool log_state_decode(struct bytes bytes, struct blob_resolver *blobs, struct log_state *out,
                      struct error *err) {
    struct reader in;
    if (!envelope_open(&STATE_ENVELOPE, bytes, &in, err)) return false;
    AUTO(log_state) state = {.id = reader_u64(&in)};
    state.applied_seq = reader_u64(&in);
    state.offsets.start = reader_i64(&in);
    state.offsets.end = reader_i64(&in);
    state.version = version_decode(&in, blobs);
    state.active = extent_decode(&in, blobs);
    state.tip.start_pos = reader_u64(&in);
    state.tip.max_timestamp = reader_i64(&in);
    state.tip.wall_s = reader_u32(&in);
    state.origin.wall_ms = reader_i64(&in);
    state.origin.timestamp = reader_i64(&in);
    producers_decode(&state.producers, &in);
    if (reader_left(&in) > 0) state.lineage = lineage_decode(&in);
    if (reader_ok(&in) && !is_consistent(&state)) reader_fail(&in, "its offsets disagree");
    if (!envelope_close(&in, err)) return false;
    *out = TAKE(state);
    return true;
}
