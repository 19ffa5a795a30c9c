#include "blob/file_cache.h"

void file_cache_init(struct file_cache *cache, struct disk *disk, size_t open_count_max) {
    *cache = (struct file_cache){.disk = disk, .open_count_max = MAX(open_count_max, 1)};
    mutex_init(&cache->mutex, RANK_LEAF);
}

void file_cache_deinit(struct file_cache *cache) {
    CHECK(cache->open_count == 0);
    mutex_deinit(&cache->mutex);
}

static struct file *pin_locked(struct file_cache *cache, struct file_slot *slot) {
    if (slot->link.is_listed) list_remove(&cache->idle, &slot->link);
    slot->pin_count++;
    return slot->file;
}

struct file *file_cache_pin(struct file_cache *cache, struct file_slot *slot) {
    LOCK_SCOPE(&cache->mutex);
    return slot->file == NULL ? NULL : pin_locked(cache, slot);
}

static struct file *take_file_locked(struct file_cache *cache, struct file_slot *slot) {
    CHECK(slot->pin_count == 0);
    if (slot->file == NULL) return NULL;
    list_remove(&cache->idle, &slot->link);
    cache->open_count--;
    return TAKE(slot->file);
}

static struct file *take_victim(struct file_cache *cache) {
    LOCK_SCOPE(&cache->mutex);
    if (cache->open_count < cache->open_count_max || cache->idle.first == NULL) return NULL;
    return take_file_locked(cache, CONTAINER_OF(cache->idle.first, struct file_slot, link));
}

bool file_cache_open(struct file_cache *cache, struct file_slot *slot, const char *path,
                     unsigned flags, struct file **out, struct error *err) {
    for (struct file *victim; (victim = take_victim(cache)) != NULL;) file_close(victim);

    AUTO(file) *opened = NULL; /* Closed after the unlock if another thread was quicker. */
    if (!disk_open(cache->disk, path, flags, &opened, err)) return false;
    LOCK_SCOPE(&cache->mutex);
    if (slot->file == NULL) {
        slot->file = TAKE(opened);
        cache->open_count++;
    }
    *out = pin_locked(cache, slot);
    return true;
}

void file_cache_unpin(struct file_cache *cache, struct file_slot *slot) {
    LOCK_SCOPE(&cache->mutex);
    CHECK(slot->pin_count > 0);
    if (--slot->pin_count == 0) list_append(&cache->idle, &slot->link);
}

void file_cache_close(struct file_cache *cache, struct file_slot *slot) {
    mutex_lock(&cache->mutex);
    struct file *file = take_file_locked(cache, slot);
    mutex_unlock(&cache->mutex);
    file_close(file);
}

size_t file_cache_open_count(struct file_cache *cache) {
    LOCK_SCOPE(&cache->mutex);
    return cache->open_count;
}
