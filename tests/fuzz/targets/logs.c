/* What makes up a log on the disk: the journal, the state, and the indexes of blobs. */
#include "base/crc32c.h"
#include "blob/blob.h"
#include "blob/layout.h"
#include "blob/log_read.h"
#include "blob/log_search.h"
#include "clean/key_index.h"
#include "fuzz/targets/target.h"
#include "journal/replay.h"
#include "journal/salvage.h"
#include "log/log_state.h"
#include "support/store_rig.h"
#include "wire/batch_builder.h"

enum { SECRET = 7, JOURNAL_FILE_BYTES = 8 * DISK_BLOCK_BYTES, FRAME_FIELDS_BYTES = 4 };

static void write_file(struct disk *disk, const char *path, uint64_t pos, struct bytes bytes) {
    AUTO(file) *file = NULL;
    assert_ok(disk_open(disk, path, FILE_CREATE, &file, &err));
    assert_ok(file_write(file, pos, bytes, &err));
}

/* Each part is a frame: its file and flaws, its use, its number and how many were synced, a byte
 * each, and then its payload. */
static void write_frames(struct sim_host *sim, const struct pool *pool, struct bytes input) {
    uint64_t ends[2] = {0};
    while (input.size > 0) {
        struct reader in = reader_of(fuzz_take_part(&input));
        uint8_t flags = reader_u8(&in);
        struct frame_header header = {.use = reader_u8(&in)};
        header.number = reader_u8(&in);
        header.synced_count = reader_u8(&in);
        header.payload_bytes = (uint32_t)reader_left(&in);
        size_t size = frame_size_bytes(&header);
        if (ends[flags & 1] + size > JOURNAL_FILE_BYTES) continue;
        AUTO_FREE uint8_t *frame = mem_alloc_raw(size);
        reader_copy(&in, frame + FRAME_HEADER_BYTES, header.payload_bytes);
        frame_seal(frame, &header, SECRET);
        CHECK(frame_solve_secret(bytes_at(frame, size)) == SECRET);
        if (flags & 2) frame[flags >> 2] ^= 1;
        AUTO_FREE char *path = pool_path(pool, flags & 1);
        write_file(sim->host.disk, path, ends[flags & 1], bytes_at(frame, size));
        ends[flags & 1] += size;
    }
}

static bool decode_record(struct journal_reader *reader, uint64_t seq, struct bytes record,
                          struct error *err) {
    AUTO(bytes) exact = fuzz_copy(record);
    AUTO(change) change = {0};
    (void)!change_decode(exact, fuzz_blobs(), &change, err);
    return true;
}

static void run_journal(struct bytes input) {
    AUTO(sim_host) *sim = sim_host_new(1, 1);
    struct disk *disk = sim->host.disk;
    struct pool pool;
    assert_ok(disk_make_dir(disk, "/j", &err) &&
              pool_open(&pool, sim->host, "/j", POOL_MAY_BE_NEW, &err));
    for (int i = 0; i < 2; i++) assert_ok(pool_add_fresh(&pool, JOURNAL_FILE_BYTES, &err));
    write_frames(sim, &pool, input);
    struct journal_position position = {0};
    struct error refusal;
    CHECK(journal_replay(&pool, SECRET, &(struct journal_reader){decode_record}, &position,
                         &refusal) ||
          refusal.code == ERR_DAMAGED);
    pool_deinit(&pool);

    AUTO(found_frames) frames = {0};
    AUTO(salvaged_records) records = {0};
    assert_ok(journal_find_frames(disk, "/j", SECRET, &frames, &err));
    assert_ok(journal_find_records(disk, "/j", &frames, 0, &records, &err));
    for (size_t i = 1; i < records.count; i++)
        CHECK(records.items[i - 1].seq < records.items[i].seq);
}

static void put_append(struct writer *out, int64_t offset, uint16_t attributes) {
    AUTO(blob_handle) *blob = fuzz_blobs()->resolve(fuzz_blobs(), 2);
    change_encode_head(&(struct change){CHANGE_APPEND, 1, .wall_ms = 1000, .blob = blob}, out);
    size_t pos = out->size;
    if (attributes & BATCH_CONTROL) {
        batch_marker_write(&(struct marker){MARKER_ABORT, 5}, out);
    } else {
        struct batch_header header = batch_header_plain(CODEC_NONE);
        header.attributes = attributes;
        header.producer_id = 5;
        header.producer_epoch = 0;
        header.base_sequence = (int32_t)offset;
        AUTO(batch_builder) builder = {0};
        batch_builder_init(&builder, &header, out);
        batch_builder_append(&builder, 1000, bytes_of("k"), bytes_of("v"));
        batch_builder_finish(&builder);
    }
    batch_stamp(out->data + pos, offset, 0);
}

/* The second record is split over two frames. */
static void write_journal_seeds(struct seeds *seeds) {
    AUTO(writer) record = {0};
    AUTO(writer) out = {0};
    put_append(&record, 0, 0);
    uint32_t size = (uint32_t)record.size;
    const struct fragment fragments[] = {
        {1, size, 0, size}, {2, size, 0, 9}, {2, size, 9, size - 9}};
    for (size_t i = 0; i < COUNT_OF(fragments); i++) {
        AUTO(writer) frame = {0};
        uint8_t fields[FRAME_FIELDS_BYTES] = {i / 2, 1 + i / 2, i, i};
        writer_bytes(&frame, bytes_at(fields, sizeof fields));
        fragment_write_header(&fragments[i], &frame);
        writer_bytes(&frame, bytes_at(record.data + fragments[i].pos, fragments[i].size));
        fuzz_put_part(&out, writer_result(&frame));
    }
    seeds_add(seeds, writer_result(&out));
}

const struct fuzz_target journal_target = {"journal", run_journal, write_journal_seeds};

static void apply_record(struct log_state *state, struct bytes record) {
    AUTO(bytes) exact = fuzz_copy(record);
    AUTO(change) change = {0};
    struct error err;
    if (!change_decode(exact, fuzz_blobs(), &change, &err) || state->applied_seq == UINT64_MAX)
        return;
    change.log_id = state->id;
    if (log_state_check(state, &change, &err))
        log_state_apply(state, &change, state->applied_seq + 1);
}

/* A state, and then changes. Whatever passes their checks must be stored and load again. */
static void run_log_state(struct bytes input) {
    AUTO(bytes) sealed = fuzz_seal(fuzz_take_part(&input));
    AUTO(log_state) state = {0};
    struct error refusal;
    if (!log_state_decode(sealed, fuzz_blobs(), &state, &refusal)) log_state_init(&state, 1, 0);
    while (input.size > 0) apply_record(&state, fuzz_take_part(&input));

    AUTO(view) view = log_state_view(&state);
    struct aborted_ranges aborted = {0};
    view_aborted(&view, state.offsets, &aborted);
    ARRAY_DEINIT(&aborted);
    view_epoch_end(&view, view_epoch_at(&view, state.offsets.start));
    AUTO(writer) out = {0};
    AUTO(log_state) again = {0};
    log_state_encode(&state, &out);
    assert_ok(log_state_decode(writer_result(&out), fuzz_blobs(), &again, &err));
}

static void write_log_state_seeds(struct seeds *seeds) {
    enum { APPEND_HEAD_BYTES = 26 };
    AUTO(log_state) state = {0};
    log_state_init(&state, 1, 0);
    for (int step = 0; step < 8; step++) {
        AUTO(writer) record = {0};
        struct change change = {step == 7 ? CHANGE_TRIM : CHANGE_SEAL, 1, .offset = 2};
        if (step == 3 || step == 7) {
            change_encode_head(&change, &record);
        } else if (step == 5) {
            struct extent first = *version_extent(state.version, 0);
            change_encode_head(&(struct change){CHANGE_EDIT, 1}, &record);
            edit_encode(&(struct edit){{&first, 1}, {&first, 1}, true}, &record);
        } else if (step == 6) {
            change_encode_head(&(struct change){CHANGE_REPLACE, 1, .offset = -1, .head_end = 3},
                               &record);
            version_encode(state.version, &record);
        } else {
            put_append(&record, state.offsets.end,
                       step == 2   ? BATCH_CONTROL
                       : step == 0 ? 0
                                   : BATCH_TRANSACTIONAL);
            if (step == 0) record.size = APPEND_HEAD_BYTES + change_make_reference(record.data);
        }
        AUTO(writer) encoded = {0};
        AUTO(writer) out = {0};
        log_state_encode(&state, &encoded);
        fuzz_put_part(&out, bytes_at(encoded.data, encoded.size - sizeof(uint32_t)));
        fuzz_put_part(&out, writer_result(&record));
        seeds_add(seeds, writer_result(&out));
        apply_record(&state, writer_result(&record));
    }
}

const struct fuzz_target log_state_target = {"log_state", run_log_state, write_log_state_seeds};

enum { INDEXED_BATCH_COUNT = 8, ENTRY_FIELDS_BYTES = INDEX_ENTRY_BYTES - sizeof(uint32_t) };

/* A closed store whose one blob has an index entry for each batch but the first. */
static struct store_rig *indexed_rig(void) {
    static struct store_rig *rig;
    if (rig != NULL) return rig;
    rig = store_rig_new(1);
    assert_ok(store_rig_open(rig, &err));
    for (int i = 0; i < INDEXED_BATCH_COUNT; i++) {
        store_rig_append_value(rig, 0, 100);
        sim_host_run_for(rig->sim, 1000);
    }
    store_rig_close(rig);
    assert_ok(store_rig_open(rig, &err));
    return rig;
}

static void read_through_index(const struct view *view) {
    struct error err;
    for (int64_t offset = 0; offset < view->bounds.end; offset++) {
        struct offset_range offsets = {offset, view->bounds.end - offset % 2};
        AUTO(log_scan) scan = log_scan_of(view, offsets);
        struct found_record found;
        if (log_scan_next(&scan, &err)) CHECK(scan.header.base_offset == offset);
        (void)!log_search_time(view, offsets, 1000 + offset % 2, READ_BLOCKING, &found, &err);
        (void)!log_search_latest(view, offsets, READ_BLOCKING, &found, &err);
    }
}

/* A header, and then the blocks of its runs, each without its check. */
static void write_keys(struct store_rig *rig, const char *path, struct bytes input) {
    AUTO(bytes) header = fuzz_seal(fuzz_take_part(&input));
    AUTO(writer) out = {0};
    writer_bytes(&out, header);
    while (input.size > 0) {
        struct bytes words = fuzz_take_part(&input);
        uint32_t crc = crc32c_extend((uint32_t)out.size, words);
        writer_bytes(&out, words);
        writer_u32(&out, (uint32_t)(words.size / sizeof(uint64_t)));
        writer_u32(&out, crc);
    }
    assert_ok(disk_remove(rig->sim->host.disk, path, &err));
    write_file(rig->sim->host.disk, path, 0, writer_result(&out));
}

static void read_keys(struct store_rig *rig, const struct extent *extent) {
    struct pace_totals totals = {0};
    struct pace pace = {rig->store, &totals};
    AUTO(key_index) index = {0};
    struct error err;
    if (!key_index_open(extent, &pace, &index, &err)) return;
    uint64_t block[RUN_BLOCK_WORDS];
    struct run_reader reader =
        run_reader_of(index.notes, (struct words){block, RUN_BLOCK_WORDS}, &pace);
    for (const uint64_t *item; (item = run_reader_next(&reader, &err)) != NULL;)
        key_index_note(item);
    reader = run_reader_of(index.entries, (struct words){block, RUN_BLOCK_WORDS}, &pace);
    while (run_reader_next(&reader, &err) != NULL) continue;
}

/* The entries of the sparse index, and then the key index. No entry may lead to a wrong batch. */
static void run_index(struct bytes input) {
    struct store_rig *rig = indexed_rig();
    AUTO(view) view = partition_view(rig->partitions[0]);
    struct blob *blob = blob_of(view.active.blob);
    AUTO_FREE char *index_path = spool_path(&blob->home->dir, blob->handle.id, SPOOL_INDEX);
    AUTO_FREE char *keys_path = blob_keys_path(blob);
    struct reader entries = reader_of(fuzz_take_part(&input));
    for (uint32_t i = 0; i < view.active.index_count; i++) {
        uint8_t fields[ENTRY_FIELDS_BYTES];
        reader_copy(&entries, fields, sizeof fields);
        AUTO(bytes) entry = fuzz_seal(bytes_at(fields, sizeof fields));
        write_file(rig->sim->host.disk, index_path, index_entry_pos(i), entry);
    }
    sim_content_sync(&sim_volume_find(rig->sim->disk.volume, index_path)->content);
    blob_files(blob)->hint_count = 0;
    read_through_index(&view);
    write_keys(rig, keys_path, input);
    read_keys(rig, &view.active);
    assert_ok(disk_sync_dir(rig->sim->host.disk, blob->home->dir.path, &err));
}

static void write_index_seeds(struct seeds *seeds) {
    struct store_rig *rig = indexed_rig();
    AUTO(view) view = partition_view(rig->partitions[0]);
    struct blob *blob = blob_of(view.active.blob);
    AUTO(writer) out = {0};
    writer_u16(&out, (uint16_t)(view.active.index_count * ENTRY_FIELDS_BYTES));
    for (uint32_t i = 0; i < view.active.index_count; i++) {
        struct index_entry entry;
        assert_ok(blob_read_index(blob, i, 1, READ_BLOCKING, &entry, &err));
        index_entry_encode(&entry, writer_extend(&out, INDEX_ENTRY_BYTES));
        out.size -= sizeof(uint32_t);
    }

    struct pace_totals totals = {0};
    struct pace pace = {rig->store, &totals};
    AUTO(workspace) workspace = workspace_new(WORKSPACE_BYTES_MIN, 100);
    assert_ok(key_index_ensure(&view.active, &(struct extents){&view.active, 1},
                               KEY_INDEX_CHECK_ALL, &workspace, &pace, &err));
    AUTO(key_index) index = {0};
    assert_ok(key_index_open(&view.active, &pace, &index, &err));
    uint8_t file[DISK_BLOCK_BYTES];
    size_t size = 0;
    assert_ok(file_read(index.parts.file, 0, file, sizeof file, &size, &err));
    memset(file + 3 * sizeof(uint64_t), 0, sizeof(uint32_t)); /* The salt. */
    fuzz_put_part(&out, bytes_at(file, index.parts.pos - sizeof(uint32_t)));
    const struct run *runs[] = {&index.parts, &index.notes, &index.entries};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        size_t run_bytes = runs[i]->count * RUN_WIDE_WORDS * sizeof(uint64_t);
        if (run_bytes > 0) fuzz_put_part(&out, bytes_at(file + runs[i]->pos, run_bytes));
    }
    seeds_add(seeds, writer_result(&out));
}

const struct fuzz_target index_target = {"index", run_index, write_index_seeds};
