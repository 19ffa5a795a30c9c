#include "clean/round.h"

#include "clean/plan.h"
#include "clean/rewrite.h"
#include "partition/leadership.h"
#include "store/stored_log.h"

enum {
    PHASE_COUNT = 3,
    DELETION_POLL_US = 100 * 1000,
    DELETION_POLL_COUNT = 50,
};

/* Clients whose numbers are doubles can still add a record's delta to it. */
static const int64_t HORIZON_MS_MAX = (int64_t)1 << 52;

struct work {
    struct round *round;
    struct pace *pace;
    struct extents extents; /* Each is emptied when the rewrite reaches it. */
    struct compaction_mark mark;
    struct sieve_rules rules;
    struct workspace workspace;
    struct superseded superseded;
    struct sieve sieve;

    struct edit edit; /* In the making. It has an output blob if it has inputs. */
    struct blob_builder output;
    uint64_t removed_count;
    bool awaits_deletion; /* An edit has been made since the last wait for room. */
};

static void work_cleanup(struct work *work) {
    blob_builder_cleanup(&work->output);
    edit_deinit(&work->edit);
    sieve_cleanup(&work->sieve);
    superseded_cleanup(&work->superseded);
    workspace_cleanup(&work->workspace);
    sieve_rules_cleanup(&work->rules);
    extents_deinit(&work->extents);
}

static int64_t wall_ms_of(const struct work *work) {
    return clock_wall_ms(store_host(work->pace->store).clock);
}

static bool take_range(struct work *work, struct error *err) {
    struct round *round = work->round;
    AUTO(view) view = partition_view(round->partition);
    round->cut_count = version_compaction(view.version).cut_count;
    int64_t wall_ms = wall_ms_of(work);
    size_t planned_count = compaction_plan(&view, &round->config, wall_ms).extent_count;
    round->is_cut_short = round->extent_count_max > 0 && round->extent_count_max < planned_count;
    round->extent_count = round->is_cut_short ? round->extent_count_max : planned_count;
    for (size_t i = round->extent_count; i < planned_count; i++) {
        if (!key_index_remove(view_extent(&view, i), work->pace, err)) return false;
    }

    work->mark = version_compaction(view.version);
    uint64_t size = 0;
    uint64_t offset_count = 0;
    int64_t end = work->mark.offset;
    for (size_t i = 0; i < round->extent_count; i++) {
        const struct extent *extent = view_extent(&view, i);
        *ARRAY_PUSH(&work->extents) = extent_copy(extent);
        end = extent->offsets.end;
        size += extent_size_bytes(extent);
        offset_count += (uint64_t)(extent->offsets.end - extent->offsets.start);
    }
    round->progress->done_bytes = 0;
    round->progress->total_bytes = PHASE_COUNT * size;

    struct producer_states producers = {0};
    partition_list_producers(round->partition, &producers);
    work->mark.offset = MAX(work->mark.offset, end);
    work->rules = sieve_rules_of(&view, end, &producers, wall_ms);
    ARRAY_DEINIT(&producers);
    work->sieve = sieve_of(&work->rules);
    work->workspace = workspace_new(round->memory_bytes, offset_count);
    work->workspace.open_index_count_max += round->spare_file_count;
    return true;
}

static bool index_extents(struct work *work, enum key_index_check check, struct error *err) {
    struct round *round = work->round;
    round->indexed_count = 0;
    round->progress->done_bytes = 0;
    ARRAY_EACH(extent, &work->extents) {
        if (!key_index_ensure(extent, &work->extents, check, &work->workspace, work->pace, err)) {
            return false;
        }
        round->indexed_count++;
        round->progress->done_bytes += extent_size_bytes(extent);
    }
    return true;
}

static bool merge_indexes(struct work *work, struct error *err) {
    superseded_cleanup(&work->superseded);
    if (!superseded_find(&work->extents, &work->rules, &work->workspace, work->pace,
                         &work->superseded, err)) {
        return false;
    }
    work->round->progress->done_bytes += work->round->progress->total_bytes / PHASE_COUNT;
    return true;
}

/* The merge checks the entries as it reads them. Only if it meets damage are they all checked. */
static bool find_superseded(struct work *work, struct error *err) {
    if (!index_extents(work, KEY_INDEX_CHECK_NOTES, err)) return false;
    if (merge_indexes(work, err)) return true;
    return (err->code == ERR_DAMAGED || err->code == ERR_NOT_FOUND) &&
           index_extents(work, KEY_INDEX_CHECK_ALL, err) && merge_indexes(work, err);
}

static bool submit(struct work *work, int64_t due_wall_ms, struct error *err) {
    AUTO(edit) edit = TAKE(work->edit);
    AUTO(blob_builder) output = TAKE(work->output);
    int64_t freed_bytes = -(int64_t)extent_size_bytes(&output.extent);
    ARRAY_EACH(input, &edit.inputs) freed_bytes += (int64_t)extent_size_bytes(input);
    if (extent_size_bytes(&output.extent) > 0) {
        if (!blob_builder_finish(&output, err)) return false;
        *ARRAY_PUSH(&edit.outputs) = extent_copy(&output.extent);
    }
    edit.is_compaction = true;
    edit.mark = work->mark;
    edit.mark.due_wall_ms = due_wall_ms;
    if (!pace_check(work->pace, err)) return false;
    if (!partition_edit(work->round->partition, &edit, NULL, err)) return false;

    work->awaits_deletion = true;
    work->round->freed_bytes += freed_bytes;
    work->round->removed_count += work->removed_count;
    work->pace->totals->removed_record_count += TAKE(work->removed_count);
    return true;
}

static bool submit_any(struct work *work, struct error *err) {
    return work->edit.inputs.count == 0 || submit(work, 0, err);
}

/* If the disk may not hold a copy of `extent`, waits for the blobs replaced so far to be deleted. A
 * reader may hold them for long, and the copy may be small, so it goes on after a while. */
static bool make_room(struct work *work, const struct extent *extent, struct error *err) {
    int64_t room_bytes = 0;
    int64_t needed_bytes = (int64_t)extent_size_bytes(extent);
    if (!store_measure_room(work->pace->store, &room_bytes, err)) return false;
    if (room_bytes >= needed_bytes) return true;
    if (!submit_any(work, err)) return false;
    if (!TAKE(work->awaits_deletion)) return true;
    for (int i = 0; i < DELETION_POLL_COUNT && room_bytes < needed_bytes; i++) {
        if (!pace_sleep(work->pace, DELETION_POLL_US, err)) return false;
        if (!store_measure_room(work->pace->store, &room_bytes, err)) return false;
    }
    return true;
}

/* Shows `sieve` the extent's batches, up to the first that would change. */
static bool survey(struct work *work, const struct extent *extent, struct sieve *sieve,
                   bool *would_change, struct error *err) {
    if (!superseded_seek(&work->superseded, extent->offsets.start, err)) return false;
    *would_change = work->superseded.offset < extent->offsets.end;
    if (*would_change) return true;

    AUTO(key_index) index = {0};
    if (!key_index_open(extent, work->pace, &index, err)) {
        /* Whoever shares the blob may have replaced its index. A rewrite needs none. */
        *would_change = err->code == ERR_NOT_FOUND;
        return *would_change;
    }
    struct run_reader notes = run_reader_of(index.notes, work->workspace.block, work->pace);
    for (const uint64_t *item; !*would_change && (item = run_reader_next(&notes, err)) != NULL;) {
        struct batch_note note = key_index_note(item);
        if (note.offsets.start < extent->offsets.start) continue;
        if (note.offsets.start >= extent->offsets.end) break;
        *would_change = sieve_would_change(sieve, &note);
        sieve_keep(sieve, &note);
    }
    return !notes.has_failed;
}

static bool joins_edit(const struct work *work, const struct extent *extent, bool would_change) {
    const struct topic_config *config = &work->round->config;
    uint64_t made_bytes = extent_size_bytes(&work->output.extent);
    return work->edit.inputs.count > 0 &&
           compaction_may_join(&work->edit.inputs, made_bytes, extent, config) &&
           (would_change ||
            compaction_is_worth_joining(extent_size_bytes(extent), made_bytes, config));
}

static bool joins_next(const struct work *work, struct extent *extent, const struct extent *next) {
    const struct topic_config *config = &work->round->config;
    uint64_t size = extent_size_bytes(extent);
    return next != NULL && compaction_may_join(&(struct extents){extent, 1}, size, next, config) &&
           compaction_is_worth_joining(size, extent_size_bytes(next), config) &&
           compaction_is_worth_joining(extent_size_bytes(next), size, config);
}

static bool add_to_edit(struct work *work, const struct extent *extent, struct error *err) {
    if (!make_room(work, extent, err)) return false;
    if (work->edit.inputs.count == 0) {
        blob_builder_init(&work->output, store_new_blob(work->pace->store));
        work->output.tail_bytes_max = work->workspace.buffer_bytes;
    }
    *ARRAY_PUSH(&work->edit.inputs) = extent_copy(extent);
    struct rewrite rewrite = {
        .sieve = &work->sieve,
        .superseded = &work->superseded,
        .output = &work->output,
        .horizon_ms =
            wall_ms_of(work) + MIN(work->round->config.delete_retention_ms, HORIZON_MS_MAX),
        .buffer_bytes = work->workspace.buffer_bytes,
        .pace = work->pace,
    };
    if (!rewrite_extent(&rewrite, extent, err)) return false;
    work->removed_count += rewrite.removed_count;
    return true;
}

static bool visit(struct work *work, struct extent *extent, const struct extent *next,
                  struct error *err) {
    /* Retention has dropped it meanwhile. Trying to replace it would end the round. */
    if (extent->offsets.end <= partition_bounds(work->round->partition).start) return true;

    AUTO(sieve) surveyed = sieve_copy(&work->sieve);
    bool would_change = false;
    if (!survey(work, extent, &surveyed, &would_change, err)) return false;
    if (joins_edit(work, extent, would_change)) return add_to_edit(work, extent, err);
    if (!submit_any(work, err)) return false;
    if (would_change || joins_next(work, extent, next)) return add_to_edit(work, extent, err);
    sieve_cleanup(&work->sieve);
    work->sieve = TAKE(surveyed);
    return true;
}

bool round_can_succeed(const struct round *round) {
    AUTO(view) view = partition_view(round->partition);
    return partition_presence(round->partition) == PRESENCE_LED &&
           !partition_compaction_is_held(round->partition) &&
           version_compaction(view.version).cut_count == round->cut_count;
}

bool round_run(struct round *round, struct error *err) {
    AUTO(work) work = {.round = round, .pace = &round->pace};
    if (!take_range(&work, err) || !find_superseded(&work, err)) return false;
    for (size_t i = 0; i < work.extents.count; i++) {
        AUTO(extent) extent = TAKE(work.extents.items[i]);
        const struct extent *next = i + 1 < work.extents.count ? &work.extents.items[i + 1] : NULL;
        if (!visit(&work, &extent, next, err)) return false;
        round->progress->done_bytes += extent_size_bytes(&extent);
    }
    return submit(&work, round->is_cut_short ? 0 : work.sieve.due_wall_ms, err);
}
