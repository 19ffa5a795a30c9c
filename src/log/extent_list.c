#include "log/extent_list.h"

#include "base/refcount.h"

enum { PAGE_EXTENT_COUNT_MAX = 128 };

struct extent_page {
    struct refcount refs;
    uint64_t size_bytes;
    ARRAY_FIELDS(struct extent);
};

static void page_unref(struct extent_page *page) {
    if (!refcount_drop(&page->refs)) return;
    ARRAY_EACH(extent, page) extent_deinit(extent);
    ARRAY_DEINIT(page);
    mem_free(page);
}

static struct extent_page *page_new(void) {
    struct extent_page *page = MEM_NEW(struct extent_page);
    refcount_init(&page->refs);
    return page;
}

static struct extent_page *page_copy(const struct extent_page *source) {
    struct extent_page *page = page_new();
    page->size_bytes = source->size_bytes;
    ARRAY_EACH(extent, source) *ARRAY_PUSH(page) = extent_copy(extent);
    return page;
}

void extent_list_deinit(struct extent_list *list) {
    ARRAY_EACH(listed, &list->pages) page_unref(listed->page);
    ARRAY_DEINIT(&list->pages);
    *list = (struct extent_list){0};
}

static size_t room_in_last_page(const struct extent_list *list) {
    if (list->pages.count == 0) return 0;
    return PAGE_EXTENT_COUNT_MAX - list->pages.items[list->pages.count - 1].page->count;
}

void extent_list_add(struct extent_list *list, struct extent extent) {
    if (room_in_last_page(list) == 0) {
        *ARRAY_PUSH(&list->pages) = (struct listed_page){page_new(), list->count};
        list->owns_last_page = true;
    }
    struct listed_page *last = &list->pages.items[list->pages.count - 1];
    if (!list->owns_last_page) {
        struct extent_page *shared = last->page;
        last->page = page_copy(shared);
        page_unref(shared);
        list->owns_last_page = true;
    }
    *ARRAY_PUSH(last->page) = extent;
    last->page->size_bytes += extent_size_bytes(&extent);
    list->size_bytes += extent_size_bytes(&extent);
    list->count++;
}

static void share_page(struct extent_list *list, struct extent_page *page) {
    refcount_add(&page->refs);
    *ARRAY_PUSH(&list->pages) = (struct listed_page){page, list->count};
    list->owns_last_page = false;
    list->size_bytes += page->size_bytes;
    list->count += page->count;
}

static const struct listed_page *find_page(const struct extent_list *list, size_t index) {
    CHECK(index < list->count);
    size_t low = 0;
    for (size_t high = list->pages.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(list->pages.items[middle].first_index <= index ? &low : &high) = middle;
    }
    return &list->pages.items[low];
}

void extent_list_add_from(struct extent_list *list, const struct extent_list *source, size_t start,
                          size_t end) {
    if (start >= end) return;
    CHECK(end <= source->count);
    for (const struct listed_page *listed = find_page(source, start); start < end; listed++) {
        struct extent_page *page = listed->page;
        size_t page_end = MIN(end, listed->first_index + page->count);
        if (page_end - start == page->count && page->count > room_in_last_page(list)) {
            share_page(list, page);
        } else {
            for (size_t i = start; i < page_end; i++) {
                extent_list_add(list, extent_copy(&page->items[i - listed->first_index]));
            }
        }
        start = page_end;
    }
}

const struct extent *extent_list_at(const struct extent_list *list, size_t index) {
    const struct listed_page *listed = find_page(list, index);
    return &listed->page->items[index - listed->first_index];
}
