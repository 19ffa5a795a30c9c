#include "api/fetch_session.h"

#include "base/metrics.h"
#include "partition/topics.h"

enum { KEY_BYTES_MAX = sizeof(int32_t) + TOPIC_NAME_BYTES_MAX + 1 };

struct session_slot {
    struct fetch_slot slot;
    UT_hash_handle hh;
    uint8_t key[]; /* The partition's index, then its topic. */
};

struct fetch_sessions {
    struct fetch_sessions_options options;
    struct mutex mutex; /* RANK_FETCH_SESSION. Guards the fields below. */
    struct fetch_session *table;
    struct list idle; /* Those not held, longest unused first. */
    size_t size_bytes;
    uint64_t eviction_count;
};

void fetch_slots_mark_due(struct fetch_slots *slots, struct fetch_slot *slot) {
    if (!slot->due_link.is_listed) list_append(&slots->due, &slot->due_link);
}

/* Names that are too long for any topic may share a key: they get the same error anyway. */
static struct bytes make_key(struct bytes topic, int32_t index, uint8_t key[KEY_BYTES_MAX]) {
    size_t topic_bytes = MIN(topic.size, KEY_BYTES_MAX - sizeof index);
    memcpy(key, &index, sizeof index);
    mem_copy(key + sizeof index, topic.data, topic_bytes);
    return bytes_at(key, sizeof index + topic_bytes);
}

static struct session_slot *find_slot(const struct fetch_session *session, struct bytes key) {
    struct session_slot *found = NULL;
    HASH_FIND(hh, session->table, key.data, key.size, found);
    return found;
}

static size_t slot_cost_bytes(size_t topic_bytes) {
    return sizeof(struct session_slot) + sizeof(int32_t) + topic_bytes;
}

struct fetch_slot *fetch_session_put(struct fetch_session *session, struct bytes topic,
                                     const struct fetch_request_partition *asked) {
    uint8_t buffer[KEY_BYTES_MAX];
    struct bytes key = make_key(topic, asked->partition, buffer);
    struct session_slot *kept = find_slot(session, key);
    if (kept == NULL) {
        topic.size = key.size - sizeof(int32_t); /* Or each partition would copy a huge name. */
        kept = mem_alloc(slot_cost_bytes(topic.size));
        memcpy(kept->key, key.data, key.size);
        kept->slot.topic = bytes_at(kept->key + sizeof(int32_t), topic.size);
        kept->slot.reported_start = kept->slot.reported_end = -1;
        HASH_ADD_KEYPTR(hh, session->table, kept->key, key.size, kept);
        session->size_bytes += slot_cost_bytes(topic.size);
    }
    kept->slot.asked = *asked;
    fetch_slots_mark_due(&session->slots, &kept->slot);
    return &kept->slot;
}

static void remove_slot(struct fetch_session *session, struct session_slot *kept) {
    struct fetch_slot *slot = &kept->slot;
    CHECK(session->table != NULL);
    watch_stop(&slot->watch);
    if (slot->due_link.is_listed) list_remove(&session->slots.due, &slot->due_link);
    if (slot->news_link.is_listed) list_remove(&session->slots.news, &slot->news_link);
    session->size_bytes -= slot_cost_bytes(slot->topic.size);
    HASH_DEL(session->table, kept);
    mem_free(kept);
}

void fetch_session_forget(struct fetch_session *session, struct bytes topic, int32_t index) {
    uint8_t buffer[KEY_BYTES_MAX];
    struct session_slot *kept = find_slot(session, make_key(topic, index, buffer));
    if (kept != NULL) remove_slot(session, kept);
}

void fetch_session_mark_all_due(struct fetch_session *session) {
    for (struct session_slot *kept = session->table; kept != NULL; kept = kept->hh.next) {
        fetch_slots_mark_due(&session->slots, &kept->slot);
    }
}

void fetch_session_unbind_all(struct fetch_session *session) {
    for (struct session_slot *kept = session->table; kept != NULL; kept = kept->hh.next) {
        watch_stop(&kept->slot.watch);
        kept->slot.partition = NULL;
        fetch_slots_mark_due(&session->slots, &kept->slot);
    }
}

bool fetch_session_is_empty(const struct fetch_session *session) {
    return session->table == NULL;
}

/* Sessions that have left the cache, to be freed once its lock is released. */
struct retired {
    struct list sessions;
};

static void retired_cleanup(struct retired *retired) {
    for (struct link *link; (link = list_pop(&retired->sessions)) != NULL;) {
        struct fetch_session *session = CONTAINER_OF(link, struct fetch_session, idle_link);
        while (session->table != NULL) remove_slot(session, session->table);
        watch_set_deinit(&session->slots.watches);
        mem_free(session);
    }
}

static struct fetch_session *find_locked(const struct fetch_sessions *sessions, int32_t id) {
    struct fetch_session *session = NULL;
    MAP_FIND(sessions->table, &id, session);
    return session;
}

static void close_locked(struct fetch_sessions *sessions, struct fetch_session *session,
                         struct retired *retired) {
    CHECK(sessions->table != NULL);
    HASH_DEL(sessions->table, session);
    sessions->size_bytes -= session->counted_bytes;
    session->is_closed = true;
    if (!session->idle_link.is_listed) return;
    list_remove(&sessions->idle, &session->idle_link);
    list_append(&retired->sessions, &session->idle_link);
}

static bool has_room_locked(const struct fetch_sessions *sessions, size_t count, size_t bytes) {
    return HASH_COUNT(sessions->table) + count <= sessions->options.count_max &&
           sessions->size_bytes + bytes <= sessions->options.bytes_max;
}

/* Sessions in steady use are never evicted, or clients would take turns to evict each other. */
static bool make_room_locked(struct fetch_sessions *sessions, size_t count, size_t bytes,
                             int64_t now_ms, struct retired *retired) {
    if (bytes > sessions->options.bytes_max) return false;
    LIST_EACH(link, &sessions->idle) {
        struct fetch_session *oldest = CONTAINER_OF(link, struct fetch_session, idle_link);
        int64_t unused_ms_max = has_room_locked(sessions, count, bytes)
                                    ? FETCH_SESSION_EXPIRY_MS
                                    : FETCH_SESSION_EVICTABLE_MS;
        if (now_ms - oldest->released_ms < unused_ms_max) break;
        close_locked(sessions, oldest, retired);
        sessions->eviction_count++;
    }
    return has_room_locked(sessions, count, bytes);
}

struct fetch_sessions *fetch_sessions_new(const struct fetch_sessions_options *options) {
    struct fetch_sessions *sessions = MEM_NEW(struct fetch_sessions);
    sessions->options = *options;
    mutex_init(&sessions->mutex, RANK_FETCH_SESSION);
    return sessions;
}

void fetch_sessions_free(struct fetch_sessions *sessions) {
    if (sessions == NULL) return;
    CHECK(sessions->idle.count == HASH_COUNT(sessions->table));
    AUTO(retired) retired = {0};
    while (sessions->table != NULL) close_locked(sessions, sessions->table, &retired);
    mutex_deinit(&sessions->mutex);
    mem_free(sessions);
}

struct fetch_session *fetch_sessions_open(struct fetch_sessions *sessions, enum topic_naming naming,
                                          size_t partition_count, int64_t now_ms) {
    /* An id that cannot be guessed also keeps a restarted broker from reusing one. */
    int32_t id = (int32_t)(random_u64(sessions->options.random) % INT32_MAX) + 1;
    size_t expected_bytes = partition_count * slot_cost_bytes(sizeof(struct uuid));
    AUTO(retired) retired = {0};
    LOCK_SCOPE(&sessions->mutex);
    if (!make_room_locked(sessions, 1, expected_bytes, now_ms, &retired)) return NULL;
    while (find_locked(sessions, id) != NULL) id = id % INT32_MAX + 1;
    struct fetch_session *session = MEM_NEW(struct fetch_session);
    session->id = id;
    session->naming = naming;
    session->next_epoch = 1;
    session->counted_bytes = expected_bytes;
    sessions->size_bytes += expected_bytes;
    watch_set_init(&session->slots.watches);
    MAP_ADD(sessions->table, id, session);
    return session;
}

enum kafka_error fetch_sessions_resume(struct fetch_sessions *sessions, int32_t id, int32_t epoch,
                                       enum topic_naming naming, struct fetch_session **out) {
    LOCK_SCOPE(&sessions->mutex);
    struct fetch_session *session = find_locked(sessions, id);
    if (session == NULL) return KAFKA_FETCH_SESSION_ID_NOT_FOUND;
    bool is_held = !session->idle_link.is_listed;
    if (is_held || epoch != session->next_epoch) return KAFKA_INVALID_FETCH_SESSION_EPOCH;
    if (naming != session->naming) return KAFKA_FETCH_SESSION_TOPIC_ID_ERROR;
    session->next_epoch = epoch % INT32_MAX + 1;
    list_remove(&sessions->idle, &session->idle_link);
    *out = session;
    return KAFKA_NONE;
}

void fetch_sessions_release(struct fetch_sessions *sessions, struct fetch_session *session,
                            int64_t now_ms) {
    AUTO(retired) retired = {0};
    LOCK_SCOPE(&sessions->mutex);
    if (!session->is_closed) {
        sessions->size_bytes -= TAKE(session->counted_bytes);
        if (make_room_locked(sessions, 0, session->size_bytes, now_ms, &retired)) {
            session->counted_bytes = session->size_bytes;
            sessions->size_bytes += session->size_bytes;
        } else {
            close_locked(sessions, session, &retired);
            sessions->eviction_count++;
        }
    }
    session->released_ms = now_ms;
    list_append(session->is_closed ? &retired.sessions : &sessions->idle, &session->idle_link);
}

void fetch_sessions_close(struct fetch_sessions *sessions, int32_t id) {
    AUTO(retired) retired = {0};
    LOCK_SCOPE(&sessions->mutex);
    struct fetch_session *session = find_locked(sessions, id);
    if (session != NULL) close_locked(sessions, session, &retired);
}

void fetch_sessions_write_metrics(struct fetch_sessions *sessions, struct writer *page) {
    LOCK_SCOPE(&sessions->mutex);
    metrics_gauge(page, "varve_fetch_sessions", "Incremental fetch sessions in the cache.",
                  HASH_COUNT(sessions->table));
    metrics_gauge(page, "varve_fetch_session_bytes", "Memory that fetch sessions take.",
                  (double)sessions->size_bytes);
    metrics_counter(page, "varve_fetch_session_evictions_total",
                    "Fetch sessions dropped for disuse or for lack of room.",
                    (double)sessions->eviction_count);
}
