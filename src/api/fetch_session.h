/* The partitions that a fetch follows, and the cache that keeps them between the fetches of a
 * session. A poll looks only at slots that are due, so idle partitions cost it nothing.
 *
 * F1: A slot that is not due has nothing to read, and its watch will tell when that changes.
 * F2: One fetch at a time holds a session, and only the holder touches its slots. */
#pragma once

#include "base/map.h"
#include "log/view.h"
#include "os/random.h"
#include "partition/watch.h"
#include "wire/kafka_error.h"
#include "wire/messages.h"

struct fetch_slot {
    struct bytes topic; /* The name or, from Fetch v13, the 16 bytes of the id. */
    struct fetch_request_partition asked;
    struct partition *partition; /* Or NULL. The watch, or else the request, holds it. */
    struct watch watch;
    struct link due_link, news_link;

    /* What the latest look found. */
    enum kafka_error error;
    struct log_bounds bounds;
    struct epoch_end divergence; /* Its offset is -1 for none. */
    struct fetch_read *read;     /* While a reply is built. */

    int64_t reported_start, reported_end; /* What the client knows, or -1. */
};

struct fetch_slots {
    struct watch_set watches;
    struct list due;  /* In the order in which they get to read. */
    struct list news; /* Those that an incremental reply may have to list. */
};

void fetch_slots_mark_due(struct fetch_slots *slots, struct fetch_slot *slot);

enum topic_naming { TOPICS_BY_NAME, TOPICS_BY_ID };

struct fetch_session {
    int32_t id;
    struct fetch_slots slots;
    enum isolation isolation; /* Of the latest fetch, as is the next. */
    uint64_t access_stamp;
    uint64_t owner; /* A hash of its principal. */

    /* Private. */
    struct session_slot *table;
    size_t size_bytes;
    enum topic_naming naming; /* This and the rest are guarded by the cache's lock. */
    int32_t next_epoch;
    bool is_closed;
    size_t counted_bytes;
    int64_t released_ms;
    struct link idle_link;
    UT_hash_handle hh;
};

/* Adds the partition or updates what is asked of it, and makes it due. Copies `topic`. */
struct fetch_slot *fetch_session_put(struct fetch_session *session, struct bytes topic,
                                     const struct fetch_request_partition *asked);
void fetch_session_forget(struct fetch_session *session, struct bytes topic, int32_t index);
void fetch_session_mark_all_due(struct fetch_session *session);
/* So that each slot looks up its topic again. */
void fetch_session_unbind_all(struct fetch_session *session);
bool fetch_session_is_empty(const struct fetch_session *session);

enum {
    FETCH_SESSION_EVICTABLE_MS = 5 * 1000, /* Unused this long, it gives way to a new one. */
    FETCH_SESSION_EXPIRY_MS = 5 * 60 * 1000,
};

/* Any thread may call. */
struct fetch_sessions;

struct fetch_sessions_options {
    struct random *random;
    size_t count_max;
    size_t bytes_max;
};

struct fetch_sessions *fetch_sessions_new(const struct fetch_sessions_options *options);
void fetch_sessions_free(struct fetch_sessions *sessions); /* None may be held. */

/* A new session, which the caller holds. NULL if those in use leave no room for it. */
struct fetch_session *fetch_sessions_open(struct fetch_sessions *sessions, enum topic_naming naming,
                                          size_t partition_count, int64_t now_ms);

/* Holds the session and advances its epoch. A refusal changes nothing. */
enum kafka_error fetch_sessions_resume(struct fetch_sessions *sessions, int32_t id, int32_t epoch,
                                       enum topic_naming naming, struct fetch_session **out);

/* Ends the hold. A session that has outgrown the cache is closed. */
void fetch_sessions_release(struct fetch_sessions *sessions, struct fetch_session *session,
                            int64_t now_ms);

/* An unknown id is no error. A session that is held lasts until its release. */
void fetch_sessions_close(struct fetch_sessions *sessions, int32_t id);

void fetch_sessions_write_metrics(struct fetch_sessions *sessions, struct writer *page);
