/* In a scratch file each run follows a head that gives its count, so that no list of the runs takes
 * up memory. A pass merges them, as many at a time as memory allows, into a new file. */
#include "clean/sorter.h"

#include "blob/blob_table.h"
#include "clean/radix_sort.h"
#include "store/stored_log.h"

#include <math.h>

struct run_head {
    uint64_t count, inverse;
};

struct sorter sorter_of(size_t item_words, struct words memory, struct pace *pace) {
    size_t block_count = MIN(memory.count / RUN_BLOCK_WORDS / 12 + 1, RUN_BUFFER_BLOCK_COUNT_MAX);
    struct words output = words_take(&memory, block_count * RUN_BLOCK_WORDS);
    CHECK(merge_width(memory) >= 2);
    return (struct sorter){
        .pace = pace, .item_words = item_words, .memory = memory, .output = output};
}

void sorter_cleanup(struct sorter *sorter) {
    file_close(TAKE(sorter->scratch));
}

size_t sorter_width(const struct sorter *sorter) {
    return merge_width(sorter->memory);
}

static bool begin_run(struct sorter *sorter, struct run_writer *out, struct error *err) {
    if (sorter->scratch == NULL) {
        struct disk *disk = store_host(sorter->pace->store).disk;
        AUTO_FREE char *path = blob_table_scratch_path(store_blobs(sorter->pace->store));
        if (!disk_open(disk, path, FILE_CREATE, &sorter->scratch, err)) return false;
        if (!disk_remove(disk, path, err)) return false;
    }
    struct run start = {
        .file = sorter->scratch,
        .pos = sorter->scratch_bytes + sizeof(struct run_head),
        .item_words = sorter->item_words,
    };
    *out = run_writer_of(start, sorter->output, sorter->pace);
    return true;
}

static bool end_run(struct sorter *sorter, struct run_writer *writer, struct error *err) {
    struct run_head head = {writer->run.count, ~writer->run.count};
    if (!run_writer_finish(writer, err) ||
        !file_write(sorter->scratch, sorter->scratch_bytes, bytes_at(&head, sizeof head), err)) {
        return false;
    }
    sorter->scratch_bytes = run_end_pos(&writer->run);
    sorter->run_count++;
    return true;
}

static void sort_held(struct sorter *sorter) {
    radix_sort(sorter->memory.items, sorter->used / sorter->item_words, sorter->item_words,
               sorter->pace);
}

static bool spill(struct sorter *sorter, struct error *err) {
    sort_held(sorter);
    struct run_writer writer;
    if (!begin_run(sorter, &writer, err)) return false;
    for (size_t i = 0; i < sorter->used; i += sorter->item_words) {
        if (!run_writer_add(&writer, sorter->memory.items + i, err)) return false;
    }
    sorter->used = 0;
    return end_run(sorter, &writer, err);
}

bool sorter_add(struct sorter *sorter, const uint64_t *item, struct error *err) {
    size_t item_words = sorter->item_words;
    if (sorter->used + item_words > sorter->memory.count && !spill(sorter, err)) return false;
    uint64_t *slot = sorter->memory.items + sorter->used;
    for (size_t i = 0; i < item_words; i++) slot[i] = item[i];
    sorter->used += item_words;
    return true;
}

bool sorter_add_runs(struct sorter *sorter, const struct merge_sources *sources,
                     struct error *err) {
    CHECK(sorter->used == 0);
    struct run_writer writer;
    if (!begin_run(sorter, &writer, err)) return false;
    struct merge merge;
    merge_init(&merge, sources, sorter->memory, sorter->pace);
    for (const uint64_t *item; (item = merge_next(&merge, err)) != NULL;) {
        if (!run_writer_add(&writer, item, err)) return false;
    }
    return !merge.has_failed && end_run(sorter, &writer, err);
}

/* Lists the `count` runs that follow `*last`, and moves it on. */
static bool list_runs(struct run *last, uint64_t count, struct merge_sources *out,
                      struct error *err) {
    for (out->count = 0; out->count < count;) {
        struct run_head head = {0};
        size_t read_bytes = 0;
        uint64_t pos = run_end_pos(last);
        if (!file_read(last->file, pos, &head, sizeof head, &read_bytes, err)) return false;
        if (head.count != ~head.inverse) {
            return error_set(err, ERR_DAMAGED, "%s at pos %" PRIu64 ": a run has a bad head",
                             last->file->path, pos);
        }
        last->pos = pos + sizeof head;
        last->count = head.count;
        ARRAY_PUSH(out)->run = *last;
    }
    return true;
}

/* The same width in all passes leaves the largest buffers, and the fewest matches. */
static uint64_t choose_width(uint64_t run_count, size_t width_max) {
    double pass_count = ceil(log((double)run_count) / log((double)width_max));
    return MIN((uint64_t)pow((double)run_count, 1 / pass_count) + 1, width_max);
}

static bool run_pass(struct sorter *sorter, struct error *err) {
    AUTO(file) *input = TAKE(sorter->scratch);
    AUTO(merge_sources) sources = {0};
    struct run last = {.file = input, .item_words = sorter->item_words};
    uint64_t width = choose_width(sorter->run_count, sorter_width(sorter));
    sorter->scratch_bytes = 0;
    for (uint64_t left = TAKE(sorter->run_count); left > 0; left -= sources.count) {
        if (!list_runs(&last, MIN(left, width), &sources, err)) return false;
        if (!sorter_add_runs(sorter, &sources, err)) return false;
    }
    return true;
}

bool sorter_finish(struct sorter *sorter, struct error *err) {
    if (sorter->run_count == 0) {
        sort_held(sorter);
        return true;
    }
    if (sorter->used > 0 && !spill(sorter, err)) return false;
    while (sorter->run_count > sorter_width(sorter)) {
        if (!run_pass(sorter, err)) return false;
    }
    AUTO(merge_sources) sources = {0};
    struct run last = {.file = sorter->scratch, .item_words = sorter->item_words};
    if (!list_runs(&last, sorter->run_count, &sources, err)) return false;
    sorter_finish_with(sorter, &sources);
    return true;
}

void sorter_finish_with(struct sorter *sorter, const struct merge_sources *sources) {
    CHECK(sorter->used == 0);
    merge_init(&sorter->merge, sources, sorter->memory, sorter->pace);
}

const uint64_t *sorter_next(struct sorter *sorter, struct error *err) {
    if (sorter->given < sorter->used) {
        sorter->given += sorter->item_words;
        return sorter->memory.items + sorter->given - sorter->item_words;
    }
    const uint64_t *item = merge_next(&sorter->merge, err);
    sorter->has_failed = sorter->merge.has_failed;
    return item;
}
