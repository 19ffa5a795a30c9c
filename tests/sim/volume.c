#include "sim/volume.h"

#include "os/disk.h"

struct sim_inode *sim_inode_ref(struct sim_inode *inode) {
    if (inode != NULL) inode->ref_count++;
    return inode;
}

void sim_inode_unref(struct sim_volume *volume, struct sim_inode *inode) {
    if (inode == NULL || --inode->ref_count > 0) return;
    list_remove(&volume->inodes, &inode->link);
    sim_content_deinit(&inode->content);
    mem_free(inode);
}

static struct sim_inode *add_inode(struct sim_volume *volume) {
    struct sim_inode *inode = MEM_NEW(struct sim_inode);
    list_append(&volume->inodes, &inode->link);
    return inode;
}

static void assign(struct sim_volume *volume, struct sim_inode **slot, struct sim_inode *inode) {
    struct sim_inode *before = *slot;
    *slot = sim_inode_ref(inode);
    sim_inode_unref(volume, before);
}

static void set_cached(struct sim_volume *volume, struct sim_name *name, struct sim_inode *inode) {
    if (name->cached != NULL) name->cached->is_named = false;
    if (inode != NULL) inode->is_named = true;
    assign(volume, &name->cached, inode);
}

static struct sim_name *find_or_add_name(struct sim_volume *volume, const char *path) {
    if (path == NULL) return NULL;
    struct sim_name *name = NULL;
    HASH_FIND_STR(volume->names, path, name);
    if (name != NULL) return name;
    name = MEM_NEW(struct sim_name);
    name->path = mem_strdup(path);
    HASH_ADD_KEYPTR(hh, volume->names, name->path, strlen(path), name);
    return name;
}

static void note_change(struct sim_volume *volume, const char *from, const char *to,
                        struct sim_inode *inode) {
    struct sim_name_change *change = ARRAY_PUSH(&volume->unsynced_changes);
    change->from = find_or_add_name(volume, from);
    change->to = find_or_add_name(volume, to);
    change->inode = sim_inode_ref(inode);
}

static void make_durable(struct sim_volume *volume, const struct sim_name_change *change) {
    if (change->from != NULL) assign(volume, &change->from->durable, NULL);
    if (change->to != NULL) assign(volume, &change->to->durable, change->inode);
}

struct sim_volume *sim_volume_new(void) {
    return MEM_NEW(struct sim_volume);
}

static struct sim_inode *copy_of(struct sim_inode *inode) {
    return inode == NULL ? NULL : inode->copy;
}

static const char *path_of(const struct sim_name *name) {
    return name == NULL ? NULL : name->path;
}

struct sim_volume *sim_volume_copy(struct sim_volume *volume) {
    struct sim_volume *copy = sim_volume_new();
    LIST_EACH(link, &volume->inodes) {
        struct sim_inode *inode = CONTAINER_OF(link, struct sim_inode, link);
        inode->copy = sim_inode_ref(add_inode(copy));
        inode->copy->content = sim_content_copy(&inode->content);
        inode->copy->is_dir = inode->is_dir;
    }
    for (struct sim_name *name = volume->names; name != NULL; name = name->hh.next) {
        if (name->cached == NULL && name->durable == NULL) continue;
        struct sim_name *twin = find_or_add_name(copy, name->path);
        set_cached(copy, twin, copy_of(name->cached));
        assign(copy, &twin->durable, copy_of(name->durable));
    }
    ARRAY_EACH(change, &volume->unsynced_changes) {
        note_change(copy, path_of(change->from), path_of(change->to), change->inode->copy);
    }
    LIST_EACH(link, &copy->inodes)
        sim_inode_unref(copy, CONTAINER_OF(link, struct sim_inode, link));
    return copy;
}

void sim_volume_free(struct sim_volume *volume) {
    if (volume == NULL) return;
    ARRAY_EACH(change, &volume->unsynced_changes) sim_inode_unref(volume, change->inode);
    ARRAY_DEINIT(&volume->unsynced_changes);
    struct sim_name *name = volume->names;
    HASH_CLEAR(hh, volume->names);
    while (name != NULL) {
        struct sim_name *next = name->hh.next;
        sim_inode_unref(volume, name->cached);
        sim_inode_unref(volume, name->durable);
        mem_free(name->path);
        mem_free(name);
        name = next;
    }
    CHECK(volume->inodes.count == 0);
    mem_free(volume);
}

struct sim_inode *sim_volume_find(struct sim_volume *volume, const char *path) {
    struct sim_name *name = NULL;
    HASH_FIND_STR(volume->names, path, name);
    return name == NULL ? NULL : name->cached;
}

bool sim_volume_has_parent(struct sim_volume *volume, const char *path) {
    const char *slash = strrchr(path, '/');
    if (slash == NULL || slash == path) return true;
    AUTO_FREE char *parent = mem_format("%.*s", (int)(slash - path), path);
    struct sim_inode *inode = sim_volume_find(volume, parent);
    return inode != NULL && inode->is_dir;
}

bool sim_path_is_in(const char *path, const char *dir) {
    size_t size = strlen(dir);
    return strncmp(path, dir, size) == 0 && strrchr(path, '/') == path + size;
}

void sim_volume_make_dir(struct sim_volume *volume, const char *path) {
    for (size_t size = 1; size <= strlen(path); size++) {
        if (path[size] != '/' && path[size] != 0) continue;
        AUTO_FREE char *prefix = mem_format("%.*s", (int)size, path);
        struct sim_name *name = find_or_add_name(volume, prefix);
        if (name->cached != NULL) continue;
        struct sim_inode *inode = add_inode(volume);
        inode->is_dir = true;
        set_cached(volume, name, inode);
        assign(volume, &name->durable, inode);
    }
}

struct sim_inode *sim_volume_create(struct sim_volume *volume, const char *path) {
    struct sim_inode *inode = add_inode(volume);
    note_change(volume, NULL, path, inode);
    set_cached(volume, find_or_add_name(volume, path), inode);
    return inode;
}

void sim_volume_move(struct sim_volume *volume, const char *from, const char *to) {
    struct sim_name *source = find_or_add_name(volume, from);
    struct sim_inode *inode = source->cached;
    note_change(volume, from, to, inode);
    set_cached(volume, source, NULL);
    if (to != NULL) set_cached(volume, find_or_add_name(volume, to), inode);
}

void sim_volume_sync_dir(struct sim_volume *volume, const char *path) {
    size_t kept_count = 0;
    ARRAY_EACH(change, &volume->unsynced_changes) {
        if (sim_path_is_in(path_of(change->to != NULL ? change->to : change->from), path)) {
            make_durable(volume, change);
            sim_inode_unref(volume, change->inode);
        } else {
            volume->unsynced_changes.items[kept_count++] = *change;
        }
    }
    volume->unsynced_changes.count = kept_count;
}

uint64_t sim_volume_used_bytes(const struct sim_volume *volume) {
    uint64_t block_count = 0;
    LIST_EACH(link, &volume->inodes) {
        const struct sim_inode *inode = CONTAINER_OF(link, struct sim_inode, link);
        if (!inode->is_named && inode->open_count == 0) continue;
        block_count += (inode->content.cached.size + DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES;
    }
    return block_count * DISK_BLOCK_BYTES;
}

static int choose_kept_percent(struct prng *prng) {
    static const int choices[] = {0, 0, 30, 70, 95, 100};
    return choices[prng_index(prng, COUNT_OF(choices))];
}

void sim_volume_cut_power(struct sim_volume *volume, struct prng *prng) {
    int kept_percent = choose_kept_percent(prng);
    ARRAY_EACH(change, &volume->unsynced_changes) {
        if (prng_chance(prng, kept_percent)) make_durable(volume, change);
        sim_inode_unref(volume, change->inode);
    }
    volume->unsynced_changes.count = 0;
    for (struct sim_name *name = volume->names; name != NULL; name = name->hh.next) {
        set_cached(volume, name, NULL);
    }
    for (struct sim_name *name = volume->names; name != NULL; name = name->hh.next) {
        set_cached(volume, name, name->durable);
    }
    LIST_EACH(link, &volume->inodes) {
        struct sim_inode *inode = CONTAINER_OF(link, struct sim_inode, link);
        CHECK(inode->open_count == 0);
        sim_content_cut_power(&inode->content, prng, choose_kept_percent(prng));
    }
}
