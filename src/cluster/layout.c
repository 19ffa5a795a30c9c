#include "cluster/layout.h"

struct member_slot {
    uint32_t session;
    enum standing standing;
    bool is_alive;
    int32_t node_id;
    struct bytes encoded; /* Owned. Null until its member key is seen. */
};

struct owner_slot {
    uint64_t log_id;
    struct owner owner;
    UT_hash_handle hh;
};

struct waiter {
    struct link link;
    int64_t revision;
    struct task *task;
};

static const char *const standing_names[] = {"sealed", "starting", "serving", "draining",
                                             "leaving"};

const char *standing_name(enum standing standing) {
    return standing_names[standing];
}

const struct node *nodes_find(struct nodes nodes, uint32_t session) {
    ARRAY_EACH(node, &nodes) {
        if (node->session == session) return node;
    }
    return NULL;
}

bool nodes_have_other_serving(struct nodes nodes, uint32_t session) {
    ARRAY_EACH(node, &nodes) {
        if (node->session != session && node->standing == STANDING_SERVING) return true;
    }
    return false;
}

const struct node *nodes_controller(struct nodes nodes) {
    ARRAY_EACH(node, &nodes) {
        if (node->standing != STANDING_SEALED) return node;
    }
    return NULL;
}

static void remove_member(struct layout_content *content, size_t index) {
    bytes_free(&content->members.items[index]->encoded);
    mem_free(content->members.items[index]);
    ARRAY_REMOVE(&content->members, index, 1);
}

void layout_content_cleanup(struct layout_content *content) {
    while (content->members.count > 0) remove_member(content, content->members.count - 1);
    ARRAY_DEINIT(&content->members);
    ARRAY_DEINIT(&content->tallies);
    struct owner_slot *next = content->owners;
    HASH_CLEAR(hh, content->owners);
    while (next != NULL) {
        AUTO_FREE struct owner_slot *slot = next;
        next = slot->hh.next;
    }
}

/* Where it is, or would be. */
static size_t index_of(const struct layout_content *content, uint32_t session) {
    size_t low = 0;
    for (size_t high = content->members.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (content->members.items[middle]->session < session) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct member_slot *find_member(const struct layout_content *content, uint32_t session) {
    size_t index = index_of(content, session);
    bool exists =
        index < content->members.count && content->members.items[index]->session == session;
    return exists ? content->members.items[index] : NULL;
}

/* A standing of a later release counts as one that takes no logs. */
static enum standing parse_standing(struct bytes value) {
    if (bytes_is_null(value)) return STANDING_SEALED;
    for (size_t i = STANDING_STARTING; i < COUNT_OF(standing_names); i++) {
        if (bytes_equal(value, bytes_of(standing_names[i]))) return (enum standing)i;
    }
    return STANDING_DRAINING;
}

static bool set_member(struct member_slot *slot, struct bytes value, struct error *err) {
    AUTO(arena) arena = {0};
    struct peer_member member = {0};
    if (!bytes_is_null(value) && !member_decode(value, &arena, &member, err)) return false;
    bytes_free(&slot->encoded);
    slot->encoded = bytes_copy(value);
    slot->node_id = member.node_id;
    return true;
}

static bool apply_session(struct layout_content *content, const struct etcd_pair *pair,
                          struct error *err) {
    uint64_t session = 0;
    bool is_member = key_parse(pair->key, KEY_MEMBER, &session);
    bool is_open = !is_member && key_parse(pair->key, KEY_OPEN, &session);
    if (!is_member && !is_open && !key_parse(pair->key, KEY_ALIVE, &session)) return true;
    size_t index = index_of(content, (uint32_t)session);
    struct member_slot *slot = find_member(content, (uint32_t)session);
    if (slot == NULL) {
        slot = *ARRAY_INSERT(&content->members, index) = MEM_NEW(struct member_slot);
        slot->session = (uint32_t)session;
    }
    if (is_member && !set_member(slot, pair->value, err)) return false;
    if (is_open) slot->standing = parse_standing(pair->value);
    if (!is_member && !is_open) slot->is_alive = !bytes_is_null(pair->value);
    if (bytes_is_null(slot->encoded) && slot->standing == STANDING_SEALED && !slot->is_alive) {
        remove_member(content, index);
    }
    return true;
}

static struct log_tally *find_tally(const struct layout_content *content, uint32_t session) {
    ARRAY_EACH(tally, &content->tallies) {
        if (tally->session == session) return tally;
    }
    return NULL;
}

static void count_log(struct layout_content *content, uint32_t session) {
    struct log_tally *tally = find_tally(content, session);
    if (tally == NULL) {
        *ARRAY_PUSH(&content->tallies) = (struct log_tally){session, 1};
    } else {
        tally->count++;
    }
}

static void discount_log(struct layout_content *content, uint32_t session) {
    struct log_tally *tally = find_tally(content, session);
    CHECK(tally != NULL);
    if (--tally->count > 0) return;
    ARRAY_REMOVE(&content->tallies, (size_t)(tally - content->tallies.items), 1);
}

static bool apply_owner(struct layout_content *content, uint64_t log_id, struct bytes value,
                        struct error *err) {
    struct owner owner = {0};
    if (!bytes_is_null(value) && !owner_parse((const char *)value.data, &owner)) {
        return error_set(err, ERR_DAMAGED, "it names no owner");
    }
    struct owner_slot *slot = NULL;
    MAP_FIND(content->owners, &log_id, slot);
    if (slot != NULL) discount_log(content, slot->owner.session);
    if (bytes_is_null(value)) {
        if (slot != NULL) HASH_DEL(content->owners, slot);
        mem_free(slot);
        return true;
    }
    if (slot == NULL) {
        slot = MEM_NEW(struct owner_slot);
        slot->log_id = log_id;
        MAP_ADD(content->owners, log_id, slot);
    }
    slot->owner = owner;
    count_log(content, owner.session);
    return true;
}

static bool apply(struct layout_content *content, const struct etcd_pair *pair, struct error *err) {
    uint64_t log_id = 0;
    if (key_parse(pair->key, KEY_OWNER, &log_id)) {
        return apply_owner(content, log_id, pair->value, err);
    }
    if (strcmp(pair->key, KEY_FORMAT) != 0) return apply_session(content, pair, err);
    return key_parse((const char *)pair->value.data, "", &content->format) ||
           error_set(err, ERR_DAMAGED, "it holds no number");
}

bool layout_content_apply(struct layout_content *content, const struct etcd_pair *pair,
                          struct error *err) {
    content->stamp = MAX(content->stamp, pair->revision);
    return apply(content, pair, err) ||
           error_wrap(err, "the key %s in etcd", QUOTED(bytes_of(pair->key)));
}

static struct node node_of(const struct member_slot *slot, struct arena *arena) {
    struct node node = {slot->session, slot->standing, slot->is_alive};
    struct error err;
    CHECK(member_decode(slot->encoded, arena, &node.member, &err));
    return node;
}

struct nodes layout_content_nodes(const struct layout_content *content, struct arena *arena) {
    struct nodes nodes = {ARENA_ARRAY(arena, struct node, content->members.count)};
    ARRAY_EACH(slot, &content->members) {
        if (!bytes_is_null((*slot)->encoded)) nodes.items[nodes.count++] = node_of(*slot, arena);
    }
    return nodes;
}

void layout_init(struct layout *layout, struct executor *executor) {
    *layout = (struct layout){executor};
    mutex_init(&layout->mutex, RANK_LEAF);
}

void layout_deinit(struct layout *layout) {
    CHECK(layout->waiters.count == 0);
    layout_content_cleanup(&layout->content);
    mutex_deinit(&layout->mutex);
}

bool layout_apply(struct layout *layout, struct etcd_pairs events, struct error *err) {
    LOCK_SCOPE(&layout->mutex);
    ARRAY_EACH(event, &events) {
        if (!layout_content_apply(&layout->content, event, err)) return false;
    }
    return true;
}

void layout_swap(struct layout *layout, struct layout_content *content) {
    LOCK_SCOPE(&layout->mutex);
    struct layout_content retired = layout->content;
    layout->content = *content;
    layout->content.stamp = MAX(content->stamp, retired.stamp);
    *content = retired;
}

void layout_reach(struct layout *layout, int64_t revision) {
    LOCK_SCOPE(&layout->mutex);
    layout->revision = MAX(layout->revision, revision);
    LIST_EACH(link, &layout->waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        if (waiter->revision > layout->revision) continue;
        list_remove(&layout->waiters, link);
        executor_post(layout->executor, waiter->task);
        mem_free(waiter);
    }
}

int64_t layout_stamp(struct layout *layout) {
    LOCK_SCOPE(&layout->mutex);
    return layout->content.stamp;
}

bool layout_await(struct layout *layout, int64_t revision, struct task *reached) {
    LOCK_SCOPE(&layout->mutex);
    if (revision <= layout->revision) return true;
    struct waiter *waiter = MEM_NEW(struct waiter);
    *waiter = (struct waiter){.revision = revision, .task = reached};
    list_append(&layout->waiters, &waiter->link);
    return false;
}

uint64_t layout_format(struct layout *layout) {
    LOCK_SCOPE(&layout->mutex);
    return layout->content.format;
}

struct nodes layout_nodes(struct layout *layout, struct arena *arena) {
    LOCK_SCOPE(&layout->mutex);
    return layout_content_nodes(&layout->content, arena);
}

static bool is_open(const struct member_slot *slot) {
    return slot != NULL && slot->standing != STANDING_SEALED && !bytes_is_null(slot->encoded);
}

uint32_t layout_controller(struct layout *layout) {
    LOCK_SCOPE(&layout->mutex);
    ARRAY_EACH(slot, &layout->content.members) {
        if (is_open(*slot)) return (*slot)->session;
    }
    return 0;
}

bool layout_find_node(struct layout *layout, uint32_t session, struct arena *arena,
                      struct node *out) {
    LOCK_SCOPE(&layout->mutex);
    const struct member_slot *slot = find_member(&layout->content, session);
    if (is_open(slot)) *out = node_of(slot, arena);
    return is_open(slot);
}

struct leader layout_leader(struct layout *layout, uint64_t log_id) {
    LOCK_SCOPE(&layout->mutex);
    struct owner_slot *slot = NULL;
    MAP_FIND(layout->content.owners, &log_id, slot);
    if (slot == NULL) return (struct leader){.owner.epoch = -1, .node_id = -1};
    const struct member_slot *member = find_member(&layout->content, slot->owner.session);
    return (struct leader){slot->owner, true, member != NULL,
                           is_open(member) ? member->node_id : -1};
}

struct owned_logs layout_logs(struct layout *layout, uint32_t session) {
    struct owned_logs logs = {0};
    LOCK_SCOPE(&layout->mutex);
    for (const struct owner_slot *slot = layout->content.owners; slot != NULL;
         slot = slot->hh.next) {
        if (session != EVERY_SESSION && slot->owner.session != session) continue;
        *ARRAY_PUSH(&logs) = (struct owned_log){slot->log_id, slot->owner};
    }
    return logs;
}

size_t layout_count_logs(struct layout *layout, uint32_t session) {
    LOCK_SCOPE(&layout->mutex);
    const struct log_tally *tally = find_tally(&layout->content, session);
    return tally == NULL ? 0 : tally->count;
}
