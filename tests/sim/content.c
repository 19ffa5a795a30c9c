#include "sim/content.h"

#include "os/disk.h"

enum { PAGE_BYTES = DISK_BLOCK_BYTES };

/* It never changes once it is shared. */
struct sim_page {
    size_t ref_count;
    uint8_t data[PAGE_BYTES];
};

static const uint8_t zeros[PAGE_BYTES];

static struct sim_page *page_ref(struct sim_page *page) {
    if (page != NULL) page->ref_count++;
    return page;
}

static void page_unref(struct sim_page *page) {
    if (page != NULL && --page->ref_count == 0) mem_free(page);
}

static const uint8_t *page_data(const struct sim_page *page) {
    return page == NULL ? zeros : page->data;
}

static struct sim_page *page_at(const struct sim_pages *pages, size_t index) {
    return index < pages->count ? pages->items[index] : NULL;
}

static void set_page(struct sim_pages *pages, size_t index, struct sim_page *page) {
    if (page == page_at(pages, index)) return;
    while (pages->count <= index) ARRAY_PUSH(pages);
    page_unref(pages->items[index]);
    pages->items[index] = page_ref(page);
}

/* False if the page held these bytes already. */
static bool patch_page(struct sim_pages *pages, size_t index, size_t pos, struct bytes bytes) {
    const uint8_t *before = page_data(page_at(pages, index));
    if (memcmp(before + pos, bytes.data, bytes.size) == 0) return false;
    struct sim_page *page = mem_alloc_raw(sizeof *page);
    page->ref_count = 0;
    memcpy(page->data, before, PAGE_BYTES);
    memcpy(page->data + pos, bytes.data, bytes.size);
    set_page(pages, index, page);
    return true;
}

static bool clear_page_from(struct sim_pages *pages, size_t index, uint64_t size) {
    size_t kept = index == size / PAGE_BYTES ? size % PAGE_BYTES : 0;
    if (kept > 0) return patch_page(pages, index, kept, bytes_at(zeros, PAGE_BYTES - kept));
    bool had_data = page_at(pages, index) != NULL;
    set_page(pages, index, NULL);
    return had_data;
}

static struct sim_pages copy_pages(const struct sim_pages *pages) {
    struct sim_pages copy = {.count = pages->count, .capacity = pages->count, .size = pages->size};
    copy.items = mem_alloc_array(pages->count, sizeof *copy.items);
    for (size_t i = 0; i < pages->count; i++) copy.items[i] = page_ref(pages->items[i]);
    return copy;
}

static void release_pages(struct sim_pages *pages) {
    ARRAY_EACH(page, pages) page_unref(*page);
    ARRAY_DEINIT(pages);
}

static void forget_unsynced(struct sim_content *content) {
    ARRAY_EACH(write, &content->unsynced_writes) page_unref(write->page);
    ARRAY_DEINIT(&content->unsynced_writes);
    ARRAY_DEINIT(&content->unsynced_sizes);
}

static bool take_forgotten(struct sim_content *content, size_t index) {
    for (size_t i = 0; i < content->forgotten_pages.count; i++) {
        if (content->forgotten_pages.items[i] != index) continue;
        ARRAY_REMOVE(&content->forgotten_pages, i, 1);
        return true;
    }
    return false;
}

static void note_write(struct sim_content *content, size_t index, struct sim_page *page) {
    take_forgotten(content, index);
    *ARRAY_PUSH(&content->unsynced_writes) = (struct sim_page_write){index, page_ref(page)};
}

void sim_content_deinit(struct sim_content *content) {
    forget_unsynced(content);
    ARRAY_DEINIT(&content->forgotten_pages);
    release_pages(&content->cached);
    release_pages(&content->durable);
}

struct sim_content sim_content_copy(const struct sim_content *content) {
    struct sim_content copy = {copy_pages(&content->cached), copy_pages(&content->durable)};
    ARRAY_EACH(write, &content->unsynced_writes) note_write(&copy, write->index, write->page);
    ARRAY_EACH(size, &content->unsynced_sizes) *ARRAY_PUSH(&copy.unsynced_sizes) = *size;
    ARRAY_EACH(index, &content->forgotten_pages) *ARRAY_PUSH(&copy.forgotten_pages) = *index;
    return copy;
}

size_t sim_content_read(const struct sim_content *content, uint64_t pos, void *out, size_t size) {
    size = MIN(size, content->cached.size - MIN(pos, content->cached.size));
    for (size_t done = 0; done < size;) {
        size_t skipped = (pos + done) % PAGE_BYTES;
        size_t piece = MIN(size - done, PAGE_BYTES - skipped);
        const struct sim_page *page = page_at(&content->cached, (pos + done) / PAGE_BYTES);
        memcpy((uint8_t *)out + done, page_data(page) + skipped, piece);
        done += piece;
    }
    return size;
}

void sim_content_write(struct sim_content *content, uint64_t pos, struct bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        size_t index = (pos + done) / PAGE_BYTES;
        size_t skipped = (pos + done) % PAGE_BYTES;
        struct bytes piece = bytes_slice(bytes, done, MIN(bytes.size - done, PAGE_BYTES - skipped));
        if (patch_page(&content->cached, index, skipped, piece) || take_forgotten(content, index)) {
            note_write(content, index, page_at(&content->cached, index));
        }
        done += piece.size;
        if (pos + done > content->cached.size) sim_content_resize(content, pos + done);
    }
}

void sim_content_resize(struct sim_content *content, uint64_t size) {
    for (size_t index = size / PAGE_BYTES; index < content->cached.count; index++) {
        if (size >= content->cached.size) break;
        if (clear_page_from(&content->cached, index, size) || take_forgotten(content, index)) {
            note_write(content, index, page_at(&content->cached, index));
        }
    }
    content->cached.size = size;
    *ARRAY_PUSH(&content->unsynced_sizes) = size;
}

void sim_content_sync(struct sim_content *content) {
    ARRAY_EACH(write, &content->unsynced_writes) {
        set_page(&content->durable, write->index, write->page);
    }
    content->durable.size = content->cached.size;
    forget_unsynced(content);
}

void sim_content_fail_sync(struct sim_content *content, struct prng *prng) {
    ARRAY_EACH(write, &content->unsynced_writes) {
        take_forgotten(content, write->index);
        if (prng_chance(prng, 50)) {
            set_page(&content->durable, write->index, write->page);
        } else {
            *ARRAY_PUSH(&content->forgotten_pages) = write->index;
        }
        page_unref(write->page);
    }
    content->unsynced_writes.count = 0;
}

void sim_content_evict_forgotten(struct sim_content *content) {
    ARRAY_EACH(index, &content->forgotten_pages) {
        set_page(&content->cached, *index, page_at(&content->durable, *index));
        if (*index >= content->cached.size / PAGE_BYTES) {
            clear_page_from(&content->cached, *index, content->cached.size);
        }
    }
    content->forgotten_pages.count = 0;
}

void sim_content_cut_power(struct sim_content *content, struct prng *prng, int kept_percent) {
    struct sim_pages *durable = &content->durable;
    bool tears = prng_chance(prng, 50);
    ARRAY_EACH(write, &content->unsynced_writes) {
        bool is_kept = prng_chance(prng, kept_percent);
        for (size_t pos = 0; pos < PAGE_BYTES; pos += SIM_SECTOR_BYTES) {
            if (tears) is_kept = prng_chance(prng, kept_percent);
            struct bytes sector = bytes_at(page_data(write->page) + pos, SIM_SECTOR_BYTES);
            if (is_kept) patch_page(durable, write->index, pos, sector);
        }
    }
    ARRAY_EACH(size, &content->unsynced_sizes) {
        if (prng_chance(prng, kept_percent)) durable->size = *size;
    }
    for (size_t index = durable->size / PAGE_BYTES; index < durable->count; index++) {
        clear_page_from(durable, index, durable->size);
    }
    forget_unsynced(content);
    content->forgotten_pages.count = 0;
    release_pages(&content->cached);
    content->cached = copy_pages(durable);
}
