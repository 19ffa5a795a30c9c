/* What remote.c (readers), remote_tickets.c (whose turn it is) and remote_chunks.c (memory and
 * downloads) share. Nothing else includes this. */
#pragma once

#include "base/map.h"
#include "blob/remote.h"
#include "os/job.h"

enum {
    REMOTE_TRAIL_COUNT = 4096,
    REMOTE_RUN_CHUNK_COUNT = 8, /* A GET stays within one aligned run of this many chunks. */
};

enum chunk_state { CHUNK_WANTED, CHUNK_LOADING, CHUNK_READY };

struct remote_chunk {
    struct chunk_id {
        uint64_t blob_id, generation, number;
    } id;
    UT_hash_handle hh;
    struct blob_object object;
    enum chunk_state state;
    size_t stored_bytes;
    uint8_t *stored;   /* NULL while it is only wanted. */
    size_t hold_count; /* Of tickets and copies. */
    size_t copy_count;
    bool was_read;
    uint64_t needed_in; /* The latest survey in which a ticket could not do without it. */
    int64_t idle_since_ms;
    struct list *list; /* While it is ready: `held`, `used` or `unread`. */
    struct link link;
};

struct remote_ticket {
    struct ticket_id {
        uint64_t blob_id;
        int64_t place;
    } id;
    UT_hash_handle hh;            /* Among the orphans. */
    struct remote_client *client; /* NULL for an orphan. */
    struct link link, client_link;
    ARRAY(struct remote_chunk *) chunks;
    struct error *failure;
    bool is_pending; /* Its reader was told so, and has not been woken. */
    bool is_used;    /* Since its client last rested. */
    int64_t idle_since_ms;
};

struct remote {
    struct remote_options options;
    size_t chunk_bytes; /* Of content. */
    struct job job;     /* Ends what has been idle for long. */

    struct mutex mutex; /* RANK_BLOB. Guards the fields below, and all chunks and tickets. */
    struct remote_chunk *chunks;
    struct list held, used, unread; /* The last two are idle, and least recently used first. */
    size_t used_bytes, idle_bytes, peak_bytes;
    size_t ahead_bytes; /* Of chunks with memory that no one has asked for yet. */
    size_t loading_count;
    struct list unsent; /* Downloads that remote_unlock will submit. */

    struct list tickets; /* Oldest first. */
    struct remote_ticket *orphans;
    bool is_crowded; /* A ticket waits for room. */
    uint64_t survey_count;

    int64_t due_ms; /* Of the job, or INT64_MAX. */
    bool is_interrupted;
    struct task *stopped;
    uint64_t hit_count, miss_count, download_count;
    struct remote_trail trails[REMOTE_TRAIL_COUNT];
};

void remote_unlock(struct remote *remote);
void remote_wake_by_locked(struct remote *remote, int64_t due_ms);

/* Chunks. One that has no memory exists only while it is held. */
static inline size_t chunk_weight_bytes(const struct remote_chunk *chunk) {
    return chunk->stored_bytes + sizeof *chunk;
}
struct remote_chunk *chunks_find_locked(struct remote *remote, const struct blob_object *object,
                                        uint64_t number);
struct remote_chunk *chunks_get_locked(struct remote *remote, const struct blob_object *object,
                                       uint64_t number); /* Hold or load it at once. */
void chunks_hold_locked(struct remote *remote, struct remote_chunk *chunk);
void chunks_release_locked(struct remote *remote, struct remote_chunk *chunk);
void chunks_load_locked(struct remote *remote, struct remote_chunk *chunk);
void chunks_unload_locked(struct remote *remote, struct remote_chunk *chunk);

/* Unloads idle chunks until `size` more bytes fit, or none is left. */
void chunks_make_room_locked(struct remote *remote, size_t size);
bool chunks_load_ahead_locked(struct remote *remote, const struct blob_object *object,
                              uint64_t number);
void chunks_expire_locked(struct remote *remote, int64_t now_ms);

/* Tickets. Taking one gives NULL if the client has too many. */
struct remote_ticket *tickets_take_locked(struct remote *remote, struct remote_client *client,
                                          struct ticket_id id);
void tickets_hold_locked(struct remote *remote, struct remote_ticket *ticket,
                         struct remote_chunk *chunk);
void tickets_orphan_locked(struct remote *remote, struct remote_ticket *ticket);
void tickets_end_locked(struct remote *remote, struct remote_ticket *ticket);

/* Starts the downloads that have their turn. Call it after whatever may have made room. */
void tickets_serve_locked(struct remote *remote);

/* Wakes the tickets that have all of their chunks. */
void tickets_wake_locked(struct remote *remote);

/* Fails the tickets that hold `chunk`, or all if it is NULL. */
void tickets_fail_locked(struct remote *remote, const struct remote_chunk *chunk,
                         const struct error *err);
void tickets_expire_locked(struct remote *remote, int64_t now_ms);
